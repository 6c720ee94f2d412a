"""Where a run's error lies, and how two runs differ, as data frames."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from wayfan.analysis.evaluation import Evaluation
from wayfan.analysis.traits import slice_labels
from wayfan.core.errors import WayfanError
from wayfan.core.forecast import Forecast, Truth
from wayfan.forecasts.joining import match_rows
from wayfan.metrics.distances import MISS_METRES, squared_distances
from wayfan.metrics.joint import MOMENT_LABELS
from wayfan.metrics.scores import other_metrics

_ROWS_AT_ONCE = 4096


def scores(*runs: Evaluation) -> pd.DataFrame:
    """Each run's scores. `low` and `high` bound the 95% interval, by scene, of its headline metric.

    With too few scenes, `low` and `high` are NaN.

    Args:
        runs: Any number of runs from `open_run`.

    Example:
        >>> analysis.scores(run, run.baseline)
    """
    rows = []
    for run in runs:
        interval = run.scorer.interval(run.values[run.metric], run.steps, run.truth.scene_id)
        low, high = interval or (np.nan, np.nan)
        of_moments = {name: np.nanmean(run.values[name]) for name in MOMENT_LABELS if name in run.values}
        rows.append({"cases": len(run), **_totals(run, run.errors), **of_moments, "low": low, "high": high})
    return pd.DataFrame(rows, pd.Index([run.name for run in runs], name="run"))


def by_horizon(run: Evaluation) -> pd.DataFrame:
    """At each step, the mean metres from the truth to the likeliest mode and to the nearest, and the miss rate.

    Args:
        run: A run from `open_run`.

    Example:
        >>> analysis.by_horizon(run).plot(y=["likeliest", "nearest"])
    """
    distance = distances(run.forecast, run.truth)
    likeliest = distance[np.arange(len(run)), run.forecast.log_confidence.argmax(1)]
    nearest = distance.min(1)
    cases = pd.Series(run.truth.valid.sum(0))
    columns = {"likeliest": likeliest, "nearest": nearest}
    if run.scorer.has_metres:
        columns["miss_rate"] = nearest > MISS_METRES
    means = {name: np.where(run.truth.valid, values, 0).sum(0, np.float64) / cases for name, values in columns.items()}
    return pd.DataFrame({"cases": cases, **means}).set_axis(
        pd.Index(run.seconds_ahead.round(6), name=run.symbols.times)
    )


def by_slice(run: Evaluation, by: str) -> pd.DataFrame:
    """Mean errors by `speed`, `turning`, `kind`, `history`, or any other column of `run.cases`.

    `share_of_error` is the slice's part of the sum of the headline metric.

    Args:
        run: A run from `open_run`.
        by: A column of `run.cases`. `speed` and `history` are cut into bands.

    Example:
        >>> analysis.by_slice(run, "turning")
    """
    groups = run.cases.groupby(slice_labels(run.cases, by), observed=True)
    table = groups[list(run.errors)].apply(partial(_totals, run))
    table.insert(0, "cases", groups.size())
    table.insert(1, "scenes", groups["scene_id"].nunique())
    return table.assign(share_of_error=groups[run.metric].sum() / run.errors[run.metric].sum())


def worst_cases(run: Evaluation, count: int = 10) -> pd.DataFrame:
    """The rows of `run.cases` with the worst headline score. Neighbouring frames are alike, so a track gives one.

    Args:
        run: A run from `open_run`.
        count: The most rows to give.

    Example:
        >>> analysis.worst_cases(run, 6)
    """
    return _one_for_each_track(run.cases, -run.scorer.sign * run.errors[run.metric], count)


def typical_cases(run: Evaluation, count: int = 10) -> pd.DataFrame:
    """The rows nearest to the median error of the agents that move, one for each track.

    Args:
        run: A run from `open_run`.
        count: The most rows to give.

    Example:
        >>> analysis.typical_cases(run, 6)
    """
    cases = _moving(run)
    return _one_for_each_track(cases, (cases[run.metric] - cases[run.metric].median()).abs(), count)


def good_to_poor_cases(run: Evaluation) -> pd.DataFrame:
    """Three rows of different tracks: those of the agents that move whose errors rank at 10%, 50% and 90%."""
    cases = _moving(run)
    rank = (run.scorer.sign * cases[run.metric]).rank(pct=True, method="first")
    nearest = [_one_for_each_track(cases, (rank - share).abs(), 3) for share in (0.1, 0.5, 0.9)]
    chosen = nearest[0].head(1)
    for more in nearest[1:]:
        chosen = pd.concat([chosen, more]).drop_duplicates(["scene_id", "track_id"]).head(len(chosen) + 1)
    return chosen


def compare(first: Evaluation, second: Evaluation, by: str | None = None) -> pd.DataFrame:
    """Two runs' headline errors on the same cases: over all of them, or by `scene_id` or another slice.

    `gain` is the difference of their scores, and is positive where the first is better. `low` and `high` bound
    its 95% interval, paired and by scene; they are NaN where the scenes are too few.

    Args:
        first: A run from `open_run`.
        second: Another, which held out the same cases.
        by: A column of `first.cases`, to give a row for each of its values or bands.

    Example:
        >>> analysis.compare(run, run.baseline, by="speed")
    """
    metric = first.scorer
    by_agent = by not in (None, "scene_id", "timestamp", "fold")
    errors = (first.agent_values if by_agent else first.values)[first.metric]
    columns = (errors, matched_errors(second, first, by_agent), first.steps, first.truth.scene_id)

    def row(group: pd.DataFrame) -> pd.Series:
        first_values, rival, steps, scene = (column[group.index] for column in columns)
        low, high = metric.interval(first_values, steps, scene, rival) or (np.nan, np.nan)
        totals = {"first": metric.total(first_values, steps), "second": metric.total(rival, steps)}
        gain = metric.gain(first_values, rival, steps)
        return pd.Series(
            {"cases": len(group), "scenes": len(set(scene)), **totals, "gain": gain, "low": low, "high": high}
        )

    labels = pd.Series("all", first.cases.index) if by is None else slice_labels(first.cases, by)
    groups = first.errors.groupby(labels, observed=True)
    return groups.apply(row).astype({"cases": int, "scenes": int})


def distances(forecast: Forecast, truth: Truth) -> np.ndarray:
    """float32 [N, K, T]: metres from each mode to the truth. 0 at unavailable steps, and infinite for padding."""

    def parts() -> Iterator[np.ndarray]:
        for start in range(0, len(truth), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            yield np.sqrt(squared_distances(forecast.take(rows), truth.take(rows)), dtype=np.float32)

    distance = np.concatenate(list(parts()))
    distance[np.isneginf(forecast.log_confidence)] = np.inf
    return distance


def matched_errors(run: Evaluation, other: Evaluation, by_agent: bool = False) -> np.ndarray:
    """The run's `values`, or its `agent_values`, in the other's metric and order."""
    if not np.array_equal(run.seconds_ahead, other.seconds_ahead):
        raise WayfanError(f"'{run.name}' and '{other.name}' forecast different steps, so their errors do not compare.")
    order = match_rows(run.truth, other.truth, f"'{run.name}'", f"'{other.name}'")
    if other.metric not in run.values:
        run = replace(other, forecast=run.forecast.take(order).moved_to(other.truth))
        order = np.arange(len(other))
    return (run.agent_values if by_agent else run.values)[other.metric][order]


def _totals(run: Evaluation, errors: pd.DataFrame) -> pd.Series:
    """The scores of some rows of `run.errors`."""
    rows = errors.index.to_numpy()
    steps = run.truth.valid[rows].sum(1)
    others = {name: other.total(run.values[name][rows], steps) for name, other in other_metrics(run.scorer).items()}
    return pd.Series({**errors.mean(), **others})


def _moving(run: Evaluation) -> pd.DataFrame:
    """The cases whose agents move, or all if none does."""
    moving = run.cases[~run.cases["turning"].isin(["still", "no future"])]
    return moving if len(moving) else run.cases


def _one_for_each_track(cases: pd.DataFrame, rank: pd.Series, count: int) -> pd.DataFrame:
    ranked = cases.loc[rank[cases["future"] > 0].sort_values(kind="stable").index]
    return ranked.drop_duplicates(["scene_id", "track_id"]).head(count)
