"""Search a blend's weights, reduction and temperature, for the best score of what it would submit."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial, reduce
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from wayfan.core.forecast import Forecast, Truth
from wayfan.ensembling.blender import BlendOptions, Fit, MemberForecasts
from wayfan.forecasts.selection import SELECTIONS
from wayfan.metrics.base import Metric
from wayfan.metrics.intervals import resampled_scenes
from wayfan.metrics.scores import metric_values

if TYPE_CHECKING:
    from wayfan.ensembling.blend import Blend

# Neighbouring frames are alike, so more rows add little.
MAX_ROWS_FOR_WEIGHTS = 20_000
MAX_ROWS_FOR_REDUCTION = 10_000
_MOVES = (4, 4, 2, 2)  # the factor by which a weight is tried up and down, in each sweep
_RESAMPLES = 50
_TEMPERATURES = (0.5, 2, 4)
_SHARES = (1 / 2, 1 / 4, 1 / 8, 1 / 16)  # of the blend, that each sweep of a climb offers to each member
_LEAST_GAIN = 1e-6  # of the score: anything less is rounding


class _Trials:
    """Scores blends on a seeded choice of the samples. Each is scored once, however many of the fits try it."""

    def __init__(self, members: MemberForecasts, truth: Truth, metric: Metric, limit: int) -> None:
        rows = members.some_rows(limit)
        self._members = members.take(rows).compact() if len(rows) < len(members) else members
        self._truth = truth.take(rows)
        self._metric = metric
        self._steps = self._truth.valid.sum(1)
        self._values = lru_cache(1024)(self._score)
        self.scene = np.unique(self._truth.scene_id, return_inverse=True)[1]

    def rows_of(self, seen: Truth) -> np.ndarray:
        """Number the rows that are in these scenes."""
        return np.flatnonzero(pd.Index(self._truth.scene_id, object).isin(seen.scene_id))

    def cost(self, blend: "Blend", rows: np.ndarray) -> float:
        return self._metric.sign * self._metric.total(self._values(blend)[rows], self._steps[rows])

    def _score(self, blend: "Blend") -> np.ndarray:
        def merged(rows: slice) -> tuple[Forecast, Truth]:
            return blend.merge(self._members.take(rows)), self._truth.take(rows)

        # The metric may be a user's, so it is called from one thread.
        chunks = blend.for_each(merged, self._members.slices())
        return np.concatenate([metric_values(*chunk, self._metric) for chunk in chunks])


def weight_search(start: "Blend", members: MemberForecasts, truth: Truth, options: BlendOptions) -> Fit:
    """Give what searches the weights on any of these scenes, a member at a time, and shrinks them by how they vary."""
    trials = _Trials(members, truth, options.metric, options.search_samples or MAX_ROWS_FOR_WEIGHTS)

    def fit(_: MemberForecasts, seen: Truth) -> "Blend":
        if not len(rows := trials.rows_of(seen)):
            return start
        tried: dict[tuple[float, ...], Blend] = {}

        def cost(weights: tuple[float, ...], rows: np.ndarray = rows) -> float:
            return trials.cost(tried.setdefault(weights, replace(start, weights=weights)), rows)

        best = _normalised(np.array(start.weights))
        for move, member in product(_MOVES, range(len(best))):
            is_member = np.arange(len(best)) == member
            moved = (_normalised(np.where(is_member, factor, 1) * best) for factor in (move, 1 / move))
            best = min(best, *moved, key=cost)
        # A member that only drags the blend down is dropped, which no finite number of moves achieves.
        for member in np.argsort(best)[:-1]:
            best = min(best, _normalised((np.arange(len(best)) != member) * best), key=cost)
        scene = trials.scene[rows]
        winners = [min(tried, key=partial(cost, rows=rows[drawn])) for drawn in resampled_scenes(scene, _RESAMPLES)]
        return replace(start, weights=_shrunk(np.array(best), np.array(winners), len(np.unique(scene))))

    return fit


def reduction_search(
    start: "Blend", members: MemberForecasts, truth: Truth, options: BlendOptions, climbs: bool
) -> Fit:
    """Give what finds the best reduction and temperature on any of these scenes; with `climbs`, the weights first."""
    metric = options.metric
    trials = _Trials(members, truth, metric, options.search_samples or MAX_ROWS_FOR_REDUCTION)

    def fit(_: MemberForecasts, seen: Truth) -> "Blend":
        rows = trials.rows_of(seen)

        def better(held: "Blend", rival: "Blend") -> "Blend":
            old, new = trials.cost(held, rows), trials.cost(rival, rows)
            return rival if old - new > _LEAST_GAIN * abs(old) else held

        best = _climbed(start, better) if climbs else start
        selections = [name for name in SELECTIONS if metric.has_metres or not name.startswith("cover_")]
        for reduction in ("kmeans", "gmm", "paired", *selections):
            best = better(best, replace(best, reduction=reduction))
        for temperature in _TEMPERATURES:
            best = better(best, replace(best, temperature=temperature))
        return best

    return fit


def _climbed(start: "Blend", better: Callable[["Blend", "Blend"], "Blend"]) -> "Blend":
    """Begin with the best member alone, and give a share to each member that improves the blend, in smaller steps."""
    alone = np.eye(len(start.weights))
    best = reduce(better, (replace(start, weights=tuple(member.tolist())) for member in alone))
    for share, member in product(_SHARES, alone):
        weights = (1 - share) * np.array(best.weights) + share * member
        best = better(best, replace(start, weights=tuple(weights.tolist())))
    return best


def _shrunk(best: np.ndarray, winners: np.ndarray, scenes: int) -> tuple[float, ...]:
    """Keep of each weight's departure from equality only what exceeds its variance over resampled scenes [R, M]."""
    departure = best - 1 / len(best)
    noise = winners.var(0) * scenes / (scenes - 1) if scenes > 1 else np.inf
    return _normalised(best - departure * np.minimum(noise / np.maximum(departure**2, 1e-12), 1))


def _normalised(weights: np.ndarray) -> tuple[float, ...]:
    return tuple(np.round(weights / weights.sum(), 9).tolist())
