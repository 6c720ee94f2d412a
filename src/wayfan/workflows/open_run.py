"""Open a run for analysis: its held-out forecasts, with the samples and the networks behind them."""

from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

from wayfan.analysis.evaluation import Evaluation, Part
from wayfan.analysis.traits import MAX_SAMPLES
from wayfan.core.errors import WayfanError
from wayfan.core.forecast import Forecast, Truth
from wayfan.core.registry import short_name
from wayfan.data.layout import Layout
from wayfan.data.samples import Samples
from wayfan.experiment.schema import Experiment
from wayfan.experiment.splits import open_held_out
from wayfan.forecasts.oof import read_oof
from wayfan.models.base import Model
from wayfan.runs.networks import trained_network
from wayfan.runs.oof import BEST
from wayfan.runs.run import Fold, Run, folds_of
from wayfan.training.checkpoints import read_checkpoint
from wayfan.workflows.predict import validate


def open_run(run: str | Path, data: str | Path | None = None, limit: int = MAX_SAMPLES) -> Evaluation:
    """A run or an ensemble of the current folder, on up to `limit` evenly spaced samples that it did not train on.

    Forecasts that oof/ lacks are made first, as by `predict.py RUN`. `data` replaces `data_params.root`.
    """
    if limit < 1:
        raise WayfanError(f"limit must be at least 1, not {limit}.")
    found = Run.existing(str(run))
    validate(found, None if data is None else Path(data), BEST, None)
    experiment = found.experiment(data)
    is_ensemble = found.blend_path.exists()
    parts = list(_parts(found, experiment, limit))
    forecasts, truths = zip(*(rows for part in parts for rows in _read_rows(found, part)), strict=True)
    forecast = Forecast.concatenate(forecasts)
    return Evaluation(
        name=found.name,
        model_type="ensemble" if is_ensemble else short_name(experiment.model_params.model_type),
        metric=experiment.format.metric,
        forecast=experiment.format.as_submitted(forecast),
        unreduced=forecast,
        truth=Truth.concatenate(truths),
        parts=parts,
        curves=pd.DataFrame() if is_ensemble else _curves(found, [part.fold for part in parts]),
    )


def _parts(run: Run, experiment: Experiment, limit: int) -> Iterator[Part]:
    held_out = {fold: open_held_out(experiment, fold) for fold in folds_of(experiment) if run.oof_file(fold).exists()}
    total = sum(map(len, held_out.values()))
    for fold, samples in held_out.items():
        numbers = samples.evenly_spaced(max(limit * len(samples) // total, 1))
        if run.blend_path.exists():
            yield Part(fold, samples, numbers)
        else:
            path = run.checkpoints(fold).find("best").absolute()
            yield Part(fold, samples, numbers, cache(partial(_network, experiment, samples.layout, path)))


def _network(experiment: Experiment, layout: Layout, path: Path) -> Model:
    return trained_network(experiment, layout, read_checkpoint(path), path)


def _read_rows(run: Run, part: Part) -> Iterator[tuple[Forecast, Truth]]:
    """The part's rows of its OOF file, which is never in memory whole."""
    path = run.oof_file(part.fold)
    start = 0
    stale = WayfanError(f"{path} does not hold the run's held-out samples. Remove it, and predict or blend again.")
    for forecast, truth in read_oof(path):
        numbers = part.numbers[slice(*np.searchsorted(part.numbers, (start, start + len(truth))))]
        if len(numbers):
            chosen = truth.take(numbers - start)
            if not _are_these_samples(chosen, part.samples, numbers):
                raise stale
            yield forecast.take(numbers - start), chosen
        start += len(truth)
    if start != len(part.samples):
        raise stale


def _are_these_samples(truth: Truth, samples: Samples, numbers: np.ndarray) -> bool:
    batch = samples.batch(numbers, inputs=[])
    return all(
        np.array_equal(getattr(batch, key), getattr(truth, key)) for key in ("scene_id", "track_id", "timestamp")
    )


def _curves(run: Run, folds: list[Fold]) -> pd.DataFrame:
    histories = {fold: read_checkpoint(run.checkpoints(fold).find("last"))["history"] for fold in folds}
    rows = [{"fold": fold, **entry} for fold, history in histories.items() for entry in history]
    return pd.DataFrame(rows).drop(columns=["ci95", "intervals"], errors="ignore")
