"""Search a blend's weights, reduction and temperature, for the best score of what it would submit."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import product
from typing import TYPE_CHECKING, Any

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
_SHARES = (1 / 2, 1 / 4, 1 / 8)  # of the blend, that each step of a climb offers to one member
_SURE = 2  # standard errors of a gain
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

    def is_surely_worse(self, blend: "Blend", rival: "Blend", rows: np.ndarray) -> bool:
        """Say whether the rival gains more than the choice of scenes could give it by luck."""

        def gain(rows: np.ndarray) -> float:
            return self.cost(blend, rows) - self.cost(rival, rows)

        if not (whole := gain(rows)) > _LEAST_GAIN * abs(self.cost(rival, rows)):
            return False
        luck = np.std([gain(rows[drawn]) for drawn in resampled_scenes(self.scene[rows], _RESAMPLES)])
        return not whole < _SURE * luck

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
    """Give what finds the best reduction and temperature on any of these scenes; with `climbs`, the weights too.

    It starts from equal weights and the metric's usual reduction. A few scenes are easily overfitted, so it changes
    only what is surely worse.
    """
    metric = options.metric
    trials = _Trials(members, truth, metric, options.search_samples or MAX_ROWS_FOR_REDUCTION)
    selections = [name for name in SELECTIONS if metric.has_metres or not name.startswith("cover_")]
    reductions = ("kmeans", "gmm", "paired", *selections)

    def fit(_: MemberForecasts, seen: Truth) -> "Blend":
        rows = trials.rows_of(seen)
        cost = partial(trials.cost, rows=rows)
        is_surely_worse = partial(trials.is_surely_worse, rows=rows)

        def kept(held: "Blend", rival: "Blend") -> "Blend":
            return rival if is_surely_worse(held, rival) else held

        def varied(held: "Blend", field: str, values: Iterable[Any]) -> "Blend":
            return kept(held, min((replace(held, **{field: value}) for value in values), key=cost))

        def climbed(equal: "Blend") -> "Blend":
            teams = _teams(equal, cost)
            best = next(team for team in teams if not is_surely_worse(team, min(teams, key=cost)))
            for share in _SHARES:
                best = varied(best, "weights", _moves(best.weights, share))
            return best

        best = varied(start, "reduction", reductions)
        if climbs:  # from both, as a reduction may have won only by ignoring a member that the climb leaves out
            best = kept(climbed(start), climbed(best))
        return varied(best, "temperature", _TEMPERATURES)

    return fit


def _teams(start: "Blend", cost: Callable[["Blend"], float]) -> list["Blend"]:
    """Give equal weights to all members, then to all but the worst, and so on down to the best alone."""
    alone = np.eye(len(start.weights))
    order = np.argsort([cost(replace(start, weights=_normalised(member))) for member in alone], kind="stable")
    return [replace(start, weights=_normalised(team)) for team in alone[order].cumsum(0)[::-1]]


def _moves(weights: Sequence[float], share: float) -> list[tuple[float, ...]]:
    """Hand this share of the blend to each member in turn."""
    return [_normalised((1 - share) * np.array(weights) + share * member) for member in np.eye(len(weights))]


def _shrunk(best: np.ndarray, winners: np.ndarray, scenes: int) -> tuple[float, ...]:
    """Keep of each weight's departure from equality only what exceeds its variance over resampled scenes [R, M]."""
    departure = best - 1 / len(best)
    noise = winners.var(0) * scenes / (scenes - 1) if scenes > 1 else np.inf
    return _normalised(best - departure * np.minimum(noise / np.maximum(departure**2, 1e-12), 1))


def _normalised(weights: np.ndarray) -> tuple[float, ...]:
    return tuple(np.round(weights / weights.sum(), 9).tolist())
