"""Open a forecaster for analysis: its held-out forecasts, with the samples and the networks behind them."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from wayfan.analysis.evaluation import Evaluation, Part
from wayfan.analysis.traits import MAX_SAMPLES
from wayfan.core.errors import WayfanError
from wayfan.core.forecast import Forecast, Truth
from wayfan.experiment.splits import open_held_out
from wayfan.runs.forecaster import Forecaster
from wayfan.runs.opening import open_forecaster
from wayfan.runs.run import Workspace

_NO_CURVES = ["ci95", "intervals", "jackknife", "other_jackknives", "scene_scores", "scored_samples", "baseline"]
_NO_CURVES += ["metric", "lower_is_better", "collision_rule", "modes", "effective_scenes"]


def open_run(
    run: str | Path,
    data: str | Path | None = None,
    limit: int = MAX_SAMPLES,
    *,
    like: str | None = None,
    folder: str | Path = ".",
) -> Evaluation:
    """Open a run's held-out forecasts for analysis. Any that `oof/` lacks are made first, as by `predict`.

    Args:
        run: A run, an ensemble or a file of forecasts.
        data: Replaces `data_params.root`.
        limit: The most samples to open. They are evenly spaced among those that it did not train on.
        like: For a file of forecasts, a run on the same data.
        folder: The workspace, which holds `checkpoints/` and `oof/`.

    Returns:
        The forecasts with their labels and scenes, for the functions of `wayfan.analysis`.

    Example:
        >>> wayfan.open_run("mine").cases.sort_values("min_ade").tail()
    """
    if limit < 1:
        raise WayfanError(f"limit must be at least 1, not {limit}.")
    workspace = Workspace(Path(folder))
    return evaluate(open_forecaster(run, workspace, data=data, like=workspace.experiment_of(like, data)), limit)


def evaluate(forecaster: Forecaster, limit: int = MAX_SAMPLES) -> Evaluation:
    experiment = forecaster.experiment
    folds = forecaster.refresh_oof()
    scores = forecaster.oof.read_metrics()
    if not forecaster.oof.is_scored(folds) or scores.get("metric") != experiment.task.metric.name:
        scores = forecaster.score_oof(folds)
    held_out = {fold: open_held_out(experiment, fold) for fold in folds}
    if (span := scores.get("baseline", {}).get("velocity_steps")) is not None:  # choosing it again would be slow
        for fold, samples in held_out.items():
            held_out[fold] = replace(samples, layout=replace(samples.layout, baseline_steps=lambda: span))
    total = sum(map(len, held_out.values()))
    first, _ = next(forecaster.held_out_batches(held_out))
    is_joint = first.world is not None or experiment.task.metric.is_joint
    parts = []
    for fold, samples in held_out.items():
        count = max(limit * len(samples) // total, 1)
        numbers = samples.to_score(count, joint=True) if is_joint else samples.evenly_spaced(count)
        parts.append(Part(fold, samples, numbers, forecaster.network(fold, samples.layout)))
    forecasts, truths = zip(*(rows for part in parts for rows in _read_rows(forecaster, part)), strict=True)
    forecast = Forecast.concatenate(forecasts)
    curves = pd.DataFrame([{"fold": fold, **entry} for fold in held_out for entry in forecaster.history(fold)])
    return Evaluation(
        name=forecaster.name,
        model_type=forecaster.model_type,
        metric=experiment.task.metric.name,
        forecast=experiment.task.finish(forecast),
        unreduced=forecast,
        truth=Truth.concatenate(truths),
        parts=parts,
        curves=curves.drop(columns=_NO_CURVES, errors="ignore"),
        own_scorer=experiment.task.metric,
        is_joint=is_joint,
        coverage=forecaster.calibration.coverage if forecaster.calibration else None,
        whole_scores=scores if len(forecast) < total else {},
    )


def _read_rows(forecaster: Forecaster, part: Part) -> Iterator[tuple[Forecast, Truth]]:
    """Read the part's rows of its OOF file, which is never in memory whole."""
    path = forecaster.oof.file(part.fold)
    stale = WayfanError(f"{path} does not hold the run's held-out samples. Remove it, and predict or blend again.")
    start = 0
    for forecast, truth in forecaster.held_out_batches([part.fold]):
        numbers = part.numbers[slice(*np.searchsorted(part.numbers, (start, start + len(truth))))]
        if len(numbers):
            chosen = truth.take(numbers - start)
            batch = part.samples.batch(numbers, inputs=[])
            for key in ("scene_id", "track_id", "timestamp"):
                if not np.array_equal(getattr(batch, key), getattr(chosen, key)):
                    raise stale
            yield forecast.take(numbers - start), chosen
        start += len(truth)
    if start != len(part.samples):
        raise stale
