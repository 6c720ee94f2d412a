"""Make an experiment's network: new, started from another run's weights, or as a checkpoint left it."""

import logging
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F

from wayfan.core.errors import WayfanError, first_few
from wayfan.core.seeding import keyed_seed
from wayfan.data.layout import Layout
from wayfan.experiment.schema import Experiment
from wayfan.models.base import Model
from wayfan.training.checkpoints import Checkpoint, read_checkpoint, weights_to_predict_with
from wayfan.workflows.runs import Fold, Run
from wayfan.workflows.splits import folds_fingerprint, open_split

log = logging.getLogger(__name__)


def new_network(experiment: Experiment, layout: Layout) -> Model:
    torch.manual_seed(keyed_seed(experiment.seed, "weights"))
    return experiment.model_type(experiment.model_params, layout)


def trained_network(experiment: Experiment, layout: Layout, checkpoint: Checkpoint, path: Path) -> Model:
    model = new_network(experiment, layout)
    try:
        model.load_state_dict(weights_to_predict_with(checkpoint))
    except RuntimeError as error:
        raise WayfanError(f"{path} does not fit the run's experiment: {' '.join(str(error).split())[:300]}") from error
    return model


def set_starting_weights(model: Model, experiment: Experiment, fold: Fold) -> None:
    """For a run's first step. Resuming never comes here."""
    model.load_pretrained()
    if (source := experiment.train_params.init_from) is not None:
        path = Path(source) if source.endswith(".pt") else _best_of_run(Run.existing(source), fold)
        checkpoint = read_checkpoint(path)
        if fold is not None:
            _refuse_leak(checkpoint, path, experiment, fold)
        _copy_matching(weights_to_predict_with(checkpoint), model, path)


def _best_of_run(run: Run, fold: Fold) -> Path:
    if not run.experiment().data_params.folds:
        return run.checkpoints(None).find("best")
    if fold is None:
        raise WayfanError(f"The run '{run.name}' has folds. Give init_from one file, as in {run.checkpoints(0).best}.")
    return run.checkpoints(fold).find("best")


def _refuse_leak(checkpoint: Checkpoint, path: Path, experiment: Experiment, fold: int) -> None:
    store = open_split(experiment, "train").store
    theirs = checkpoint["fingerprints"]
    is_same_fold = (theirs["folds"], checkpoint["fold"]) == (folds_fingerprint(experiment, store), fold)
    if theirs["train"] == store.fingerprint and not is_same_fold:
        raise WayfanError(
            f"init_from: {path} was trained on scenes that fold {fold} holds out, so its OOF forecasts would be "
            "too good. Start from a run with the same folds, or from one trained on other data."
        )


def _copy_matching(weights: dict[str, Tensor], model: Model, path: Path) -> None:
    own = model.state_dict()
    name = "pooling.weights"  # one for each cell, so they are stretched to another raster size
    if name in own and name in weights and own[name].shape != weights[name].shape:
        stretched = F.interpolate(weights[name][None], own[name].shape[1:], mode="bilinear")[0]
        weights = {**weights, name: stretched * weights[name][0].numel() / stretched[0].numel()}
    matching = {name: value for name, value in weights.items() if name in own and own[name].shape == value.shape}
    if not matching:
        raise WayfanError(f"init_from: no weight of {path} fits this model. Is it of another type or backbone?")
    model.load_state_dict(matching, strict=False)
    left = [name for name in own if name not in matching]
    log.info(f"Took {len(matching)} of {len(own)} tensors from {path}." + (f" New: {first_few(left)}." if left else ""))
