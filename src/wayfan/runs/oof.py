"""Write a trained run's forecasts: of held-out samples into oof/, and of any split as a submission."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from wayfan.core.errors import WayfanError
from wayfan.core.forecast import Forecast, Truth
from wayfan.datasets.base import Format
from wayfan.experiment.schema import Experiment
from wayfan.experiment.splits import folds_fingerprint, open_held_out, open_split
from wayfan.forecasts.oof import Provenance, read_oof, read_provenance, write_oof
from wayfan.metrics.scores import MeanScores, sample_errors
from wayfan.runs.leaks import refuse_leak
from wayfan.runs.predictor import CheckpointChoice, Predictor
from wayfan.runs.run import Fold, Run, folds_of
from wayfan.training.checkpoints import read_checkpoint
from wayfan.training.distributed.ranks import SOLO, Ranks
from wayfan.training.inference import Prediction

log = logging.getLogger(__name__)

BEST = CheckpointChoice()


def trained_folds(run: Run, experiment: Experiment) -> list[Fold]:
    """Those that are finished; or, if none is, those that are begun."""
    every = folds_of(experiment)
    begun = [fold for fold in every if run.checkpoints(fold).files()]
    if not begun:
        raise WayfanError(f"{run.folder} holds no checkpoint yet. Train first.")
    if every == [None]:
        return every
    finished = [fold for fold in begun if read_checkpoint(run.checkpoints(fold).find("last"))["is_finished"]]
    if finished != every:
        log.warning(
            f"{len(finished)} of the {len(every)} folds of '{run.name}' are finished. Using {finished or begun}."
        )
    return finished or begun


def refresh_oof(
    run: Run, experiment: Experiment, folds: Sequence[Fold], choice: CheckpointChoice = BEST, ranks: Ranks = SOLO
) -> dict[str, Any]:
    """Bring these folds' OOF files up to date, then score all that the run has, into metrics.json."""
    for fold in folds:
        _refresh_fold(run, experiment, fold, choice, ranks)
    return ranks.on_first(lambda: _rescore(run, experiment, folds, choice))


def _rescore(run: Run, experiment: Experiment, folds: Sequence[Fold], choice: CheckpointChoice) -> dict[str, Any]:
    others = [] if choice.variant else [fold for fold in folds_of(experiment) if run.oof_file(fold).exists()]
    scored = [fold for fold in folds_of(experiment) if fold in [*folds, *others]]
    metrics = score_oof([run.oof_file(fold, choice.variant) for fold in scored], experiment)
    # Of several merged checkpoints, the last one named is recorded.
    entries = {fold: _last_entry(run.checkpoints(fold).find(choice.epochs[-1])) for fold in scored}
    if None in entries:  # with the scores that only the model's type can make, such as recall
        metrics |= {
            name: value for name, value in entries[None].items() if name not in {*metrics, "train_loss", "step"}
        }
    else:
        metrics |= {"folds": scored, "fold_epochs": {fold: entry["epoch"] for fold, entry in entries.items()}}
    seconds = sum(read_checkpoint(run.checkpoints(fold).find("last"))["seconds"] for fold in scored)
    metrics["train_seconds"] = round(seconds, 1)
    run.write_metrics(metrics, choice.variant)
    return metrics


def _last_entry(path: Path) -> dict[str, Any]:
    """Of a checkpoint's history. Its scores are left out if the weights have moved on since."""
    checkpoint = read_checkpoint(path)
    entry = checkpoint["history"][-1] if checkpoint["history"] else {}
    return entry if entry.get("step") == checkpoint["step"] else {"epoch": checkpoint["epoch"]}


def score_oof(paths: Sequence[Path], experiment: Experiment) -> dict[str, Any]:
    means = MeanScores(experiment.format.metric)
    provenance = read_provenance(paths[0])
    for path in paths:
        for forecast, truth in read_oof(path):
            means.add(experiment.format.as_submitted(forecast), truth)
    return {
        **means.result(),
        "root": experiment.data_params.root,
        "data": provenance.data,
        "simulated": provenance.simulated,
    }


def write_scored(
    path: Path, batches: Iterable[tuple[Forecast, Truth]], fold: Fold, provenance: Provenance, data_format: Format
) -> None:
    def columns(forecast: Forecast, truth: Truth) -> dict[str, np.ndarray]:
        errors = sample_errors(data_format.as_submitted(forecast), truth)
        return errors if fold is None else {"fold": np.full(len(truth), fold), **errors}

    write_oof(path, ((*batch, columns(*batch)) for batch in batches), provenance)


def predict_test(
    run: Run, experiment: Experiment, choice: CheckpointChoice = BEST, ranks: Ranks = SOLO
) -> Iterator[Prediction]:
    predictor = Predictor(run, experiment, trained_folds(run, experiment), choice)
    return predictor.predict(ranks.first_then_rest(lambda: open_split(experiment, "test")), ranks=ranks)


def write_submission(path: Path, experiment: Experiment, forecasts: Iterable[Forecast]) -> None:
    """Forecasts with more modes than the competition takes are reduced to that many."""
    data_format = experiment.format
    window = experiment.model_params
    if window.future_step_size != 1:
        raise WayfanError(f"A submission needs every step, but future_step_size is {window.future_step_size}.")
    if data_format.submission_steps not in (None, window.future_num_frames):
        log.warning(
            f"{path} will have {window.future_num_frames} steps; the competition wants {data_format.submission_steps}."
        )
    data_format.write_submission(path, map(data_format.as_submitted, forecasts))


def _refresh_fold(run: Run, experiment: Experiment, fold: Fold, choice: CheckpointChoice, ranks: Ranks) -> None:
    predictor = Predictor(run, experiment, [fold], choice)
    samples = ranks.first_then_rest(lambda: open_held_out(experiment, fold))
    store = samples.store
    path = run.oof_file(fold, choice.variant)
    if fold is not None and store.fingerprint != predictor.checkpoints[0]["fingerprints"]["train"]:
        raise WayfanError(f"{store.path} is not the data that the folds of '{run.name}' divide. Check --data.")
    refuse_leak(predictor.checkpoints[0], predictor.paths[0], samples, "Check --data.")
    folds = folds_fingerprint(experiment, store)
    weights = predictor.weights_fingerprint
    provenance = Provenance(store.fingerprint, folds, weights, store.simulated, experiment.format.units)
    if not ranks.on_first(lambda: _is_current(path, provenance, len(samples))):
        batches = ((batch.forecast, batch.truth) for batch in predictor.predict(samples, ranks=ranks))
        ranks.consume_on_first(
            batches, lambda batches: write_scored(path, batches, fold, provenance, experiment.format)
        )


def _is_current(path: Path, provenance: Provenance, rows: int) -> bool:
    try:
        return read_provenance(path) == provenance and sum(len(truth) for _, truth in read_oof(path)) == rows
    except WayfanError:
        return False
