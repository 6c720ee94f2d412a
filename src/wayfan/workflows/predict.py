"""Write a trained run's forecasts: of held-out samples into oof/, and of any split as a submission."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from wayfan.core.errors import WayfanError
from wayfan.core.forecast import Forecast, Truth
from wayfan.core.mixture import reduce_forecast, reducer_for
from wayfan.experiment.schema import Experiment
from wayfan.formats.oof import Provenance, read_oof, read_provenance, write_oof
from wayfan.metrics.scores import MeanScores, sample_errors
from wayfan.training.checkpoints import read_checkpoint
from wayfan.training.inference import Prediction
from wayfan.workflows.predictor import Choice, Predictor
from wayfan.workflows.runs import Fold, Run, folds_of
from wayfan.workflows.splits import folds_fingerprint, open_held_out, open_split

log = logging.getLogger(__name__)

BEST = Choice()


def trained_folds(run: Run, experiment: Experiment) -> list[Fold]:
    every = folds_of(experiment)
    folds = [fold for fold in every if run.checkpoints(fold).files()]
    if not folds:
        raise WayfanError(f"{run.folder} holds no checkpoint yet. Train first.")
    if folds != every:
        log.warning(f"Of the {len(every)} folds of '{run.name}', only {folds} are trained.")
    return folds


def refresh_oof(run: Run, experiment: Experiment, folds: Sequence[Fold], choice: Choice = BEST) -> dict[str, Any]:
    """Bring these folds' OOF files up to date, then score all that the run has, into metrics.json."""
    for fold in folds:
        _refresh_fold(run, experiment, fold, choice)
    scored = [fold for fold in folds_of(experiment) if run.oof_file(fold, choice.variant).exists()]
    metrics = score_oof([run.oof_file(fold, choice.variant) for fold in scored], experiment.format.metric)
    epochs = [read_checkpoint(run.checkpoints(fold).find(epoch))["epoch"] for fold in scored for epoch in choice.epochs]
    seconds = sum(read_checkpoint(run.checkpoints(fold).find("last"))["seconds"] for fold in scored)
    metrics |= {"epoch": epochs[0] if len(epochs) == 1 else epochs, "train_seconds": round(seconds, 1)}
    metrics |= {"folds": scored} if experiment.data_params.folds else {}
    run.write_metrics(metrics, choice.variant)
    return metrics


def score_oof(paths: Sequence[Path], metric: str) -> dict[str, Any]:
    means, made = MeanScores(metric), read_provenance(paths[0])
    for path in paths:
        for forecast, truth in read_oof(path):
            means.add(forecast, truth)
    return {**means.result(), "data": made.data, "simulated": made.simulated}


def write_scored(path: Path, batches: Iterable[tuple[Forecast, Truth]], fold: Fold, made: Provenance) -> None:
    def columns(forecast: Forecast, truth: Truth) -> dict[str, np.ndarray]:
        return ({} if fold is None else {"fold": np.full(len(truth), fold)}) | sample_errors(forecast, truth)

    write_oof(path, ((*batch, columns(*batch)) for batch in batches), made)


def predict_test(run: Run, experiment: Experiment, choice: Choice = BEST) -> Iterator[Prediction]:
    return Predictor(run, experiment, trained_folds(run, experiment), choice).predict(open_split(experiment, "test"))


def write_submission(path: Path, experiment: Experiment, forecasts: Iterable[Forecast]) -> None:
    """Forecasts with more modes than the competition takes are reduced to that many."""
    data_format, window = experiment.format, experiment.model_params
    if window.future_step_size != 1:
        raise WayfanError(f"A submission needs every step, but future_step_size is {window.future_step_size}.")
    if window.future_num_frames != data_format.submission_steps:
        log.warning(
            f"{path} will have {window.future_num_frames} steps; the competition wants {data_format.submission_steps}."
        )
    limit, reducer = data_format.submission_modes, reducer_for(data_format.metric)
    fitting = (reduce_forecast(part, limit, reducer) if part.modes.shape[1] > limit else part for part in forecasts)
    data_format.write_submission(path, fitting)


def _refresh_fold(run: Run, experiment: Experiment, fold: Fold, choice: Choice) -> None:
    predictor, samples = Predictor(run, experiment, [fold], choice), open_held_out(experiment, fold)
    store, path = samples.store, run.oof_file(fold, choice.variant)
    trained_on = predictor.checkpoints[0]["fingerprints"]["train"]
    if (store.fingerprint == trained_on) != (fold is not None):
        why = "is what it was trained on" if fold is None else "is not the data that its folds divide"
        raise WayfanError(f"'{run.name}' cannot be scored on {store.path}, which {why}. Check --data.")
    made = Provenance(
        store.fingerprint, folds_fingerprint(experiment, store), predictor.weights_fingerprint, store.simulated
    )
    with suppress(WayfanError):
        if read_provenance(path) == made and sum(len(truth) for _, truth in read_oof(path)) == len(samples):
            return
    write_scored(path, ((batch.forecast, batch.truth) for batch in predictor.predict(samples)), fold, made)
