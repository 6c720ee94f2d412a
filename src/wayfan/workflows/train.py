"""Train a run, or carry it on."""

import logging
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np

from wayfan.core.errors import WayfanError
from wayfan.data.samples import Samples
from wayfan.experiment.changes import changes_to_result
from wayfan.experiment.loading import find_experiment
from wayfan.experiment.schema import Experiment
from wayfan.metrics.scores import describe
from wayfan.training.checkpoints import Checkpoint, read_checkpoint, set_aside
from wayfan.training.stopping import Stopper
from wayfan.training.trainer import Trainer
from wayfan.workflows.networks import new_network, set_starting_weights
from wayfan.workflows.predict import refresh_oof
from wayfan.workflows.record import RunRecord
from wayfan.workflows.runs import SET_ASIDE, Fold, Run, folds_of
from wayfan.workflows.splits import open_fold, warn_of_filter_mismatch

log = logging.getLogger(__name__)

DEFAULT_FOLDS = 5


@dataclass(frozen=True)
class Request:
    fold: int | Literal["all"] | None = None
    continue_epoch: int | None = None
    fresh: bool = False


def find_experiment_or_run(name: str) -> Path:
    """An experiment's file; or, when only a run has this name, the experiment that the run keeps."""
    try:
        return find_experiment(name)
    except WayfanError:
        if name not in [run.name for run in Run.all()]:
            raise
        return Run(name).experiment_path


def train(run: Run, experiment: Experiment, request: Request, stopper: Stopper) -> None:
    """Train every fold asked for, until each is finished or the stopper ends the call."""
    if request.fold is not None and not experiment.data_params.folds:
        data = experiment.data_params.model_copy(update={"folds": DEFAULT_FOLDS})
        experiment = experiment.model_copy(update={"data_params": data})
    folds = _chosen_folds(experiment, request)
    warn_of_filter_mismatch(experiment)
    open_fold(experiment, folds[0])  # so that faults in the data show before anything is moved
    with run.claimed(folds if _is_same_run(run, experiment) else None):
        _make_way(run, experiment, request, folds)
        for fold in folds:
            if not _train_fold(run, experiment, fold, request.continue_epoch, stopper):
                return
            if fold is not None:
                scores = refresh_oof(run, experiment, [fold])
                log.info(f"Out of fold, over folds {scores['folds']}: {describe(scores, scores['simulated'])}.")


def _chosen_folds(experiment: Experiment, request: Request) -> list[Fold]:
    folds = folds_of(experiment)
    if isinstance(request.fold, int):
        if request.fold not in folds:
            raise WayfanError(f"There is no fold {request.fold}: data_params.folds gives folds 0 to {folds[-1]}.")
        return [request.fold]
    return folds


def _is_same_run(run: Run, experiment: Experiment) -> bool:
    try:
        return not run.blend_path.exists() and not (run.exists() and changes_to_result(run.experiment(), experiment))
    except WayfanError:
        return False


def _make_way(run: Run, experiment: Experiment, request: Request, folds: list[Fold]) -> None:
    """Set the old run aside if asked, and otherwise make sure that it may be carried on."""
    if request.fresh and isinstance(request.fold, int) and _is_same_run(run, experiment):
        old = [run.checkpoints(folds[0]).folder, run.oof_file(folds[0])]
        if old := [path for path in old if path.exists()]:
            log.info(f"Moved fold {folds[0]} to {set_aside(old, run.folder / SET_ASIDE)}.")
    elif request.fresh:
        run.set_aside()
    elif run.blend_path.exists():
        raise WayfanError(f"The run '{run.name}' is an ensemble. Choose another --name, or set it aside with --fresh.")
    elif run.has_checkpoints() and not run.exists():
        raise WayfanError(f"{run.folder} holds checkpoints but no experiment.yaml. Use another --name, or --fresh.")
    elif run.has_checkpoints() and (changes := changes_to_result(run.experiment(), experiment)):
        raise _differs(run, "; ".join(changes))


def _differs(run: Run, how: str) -> WayfanError:
    return WayfanError(
        f"The run '{run.name}' was begun with other settings: {how}. "
        "Restore them, choose another --name, or set the old run aside with --fresh."
    )


def _train_fold(run: Run, experiment: Experiment, fold: Fold, continue_epoch: int | None, stopper: Stopper) -> bool:
    """Returns whether it is finished."""
    title = run.name if fold is None else f"{run.name}, fold {fold}"
    samples, held_out = open_fold(experiment, fold)
    record = RunRecord(run, fold, experiment, samples, held_out, stopper)
    resumed = _point_to_resume_from(run, record, continue_epoch)
    model = new_network(experiment, samples.layout)
    if resumed is None:
        set_starting_weights(model, experiment, fold)
    batch_at = partial(_training_arrays, samples, experiment)
    trainer = Trainer(model, experiment.train_params, experiment.seed, batch_at, len(samples), record, stopper)
    if resumed is not None:
        trainer.load_state_dict(resumed)
    run.keep(experiment)
    record.begin(resumed, trainer.is_finished)
    if not trainer.is_finished:
        log.info(f"{title}: {_plan(trainer, samples, held_out)}")
        with stopper.catching_signals():
            trainer.fit()
    log.info(f"{title} {_outcome(trainer, record, held_out.store.simulated)}")
    return trainer.is_finished and stopper.signal is None


def _point_to_resume_from(run: Run, record: RunRecord, continue_epoch: int | None) -> Checkpoint | None:
    folder = record.checkpoints
    resumed = folder.latest() if continue_epoch is None else read_checkpoint(folder.find(continue_epoch))
    if resumed is not None and resumed["fingerprints"] != record.fingerprints:
        was = resumed["experiment"]["data_params"]["root"] or "the simulated demo"
        raise _differs(run, f"the data (data_params.root, train or val) is not what it trained on, which was {was}")
    if resumed is not None and continue_epoch is not None:
        folder.rewind_to(resumed)
    return resumed


def _training_arrays(samples: Samples, experiment: Experiment, positions: np.ndarray) -> dict[str, np.ndarray]:
    batch = samples.training_batch(positions, experiment.seed, experiment.augment_params)
    return {**batch.inputs, "target": batch.target, "target_valid": batch.target_valid}


def _plan(trainer: Trainer, samples: Samples, held_out: Samples) -> str:
    placement, step = trainer.backend.placement, trainer.position.step
    weights = sum(weight.numel() for weight in trainer.backend.model.parameters())
    return (
        f"{weights:,} parameters on {placement.device} in {placement.precision}; {len(samples):,} training and "
        f"{len(held_out):,} validation samples{' (simulated)' * samples.store.simulated}; "
        f"{trainer.epochs} x {trainer.steps_per_epoch:,} steps{f', resuming at step {step:,}' * (step > 0)}."
    )


def _outcome(trainer: Trainer, record: RunRecord, simulated: bool) -> str:
    if not trainer.is_finished:
        return (
            f"stopped at step {trainer.position.step:,}, saved in {record.checkpoints.last}. Run it again to carry on."
        )
    if record.best is None:
        raise WayfanError("The run is finished, but no validation score was finite. Lower initial_lr, or use fp32.")
    return f"is finished. Best is epoch {record.best['epoch']}: {describe(record.best, simulated)}."
