"""`paired`, `gmm` and `kmeans`: merge the members' modes into K, under one weight for each member."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from typing import ClassVar, Self, cast

import numpy as np

from wayfan.core.cores import usable_cores
from wayfan.core.forecast import Forecast, Truth
from wayfan.core.prefetch import prefetch
from wayfan.ensembling.blender import Blender, BlendOptions, MemberForecasts
from wayfan.ensembling.pairing import average_paired
from wayfan.forecasts.mixture import Reducer, pool, reduce_forecast
from wayfan.metrics.base import Metric
from wayfan.metrics.scores import sample_errors

MAX_ROWS_TO_FIT = 20_000  # neighbouring frames are alike, so more add little
_MOVES = (4, 4, 2, 2)  # the factor by which a weight is tried up and down, in each sweep
_SHRINKING = (1, 0.75, 0.5, 0.25)  # shares of the way from the best weights to equal ones


@dataclass(frozen=True)
class WeightedBlender(Blender):
    reducer: Reducer
    modes: int
    weights: Sequence[float]
    is_paired: bool = False

    takes_weights = True
    method: ClassVar[str]

    @classmethod
    def fit(cls, members: MemberForecasts, truth: Truth | None, options: BlendOptions) -> Self:
        count = len(members.forecasts)
        reducer = options.metric.reducer if cls.method == "paired" else cast(Reducer, cls.method)
        blender = cls(reducer, options.modes, options.weights or (1 / count,) * count, cls.method == "paired")
        return blender if options.weights or truth is None else blender._fitted(members, truth, options.metric)

    def merge(self, members: MemberForecasts) -> Forecast:
        if self.is_paired:
            return average_paired(members.forecasts, self.weights, self.modes, self.reducer)
        return reduce_forecast(pool(members.forecasts, self.weights), self.modes, self.reducer)

    def blend_chunks(self, members: MemberForecasts) -> Iterator[Forecast]:
        return prefetch(self.merge, members.chunks(), workers=min(usable_cores(), 8))

    def _fitted(self, members: MemberForecasts, truth: Truth, metric: Metric) -> Self:
        """Search the weights, one member at a time, for the best score of the reduced blend itself."""
        rows = slice(None, None, -(-len(truth) // MAX_ROWS_TO_FIT))
        members = members.take(rows)
        truth = truth.take(rows)
        steps = truth.valid.sum(1)

        @cache
        def errors(weights: tuple[float, ...]) -> np.ndarray:
            return sample_errors(replace(self, weights=weights).blend(members), truth, metric)[metric.name]

        def cost(weights: tuple[float, ...]) -> float:
            return metric.sign * metric.total(errors(weights), steps)

        best = _normalised(np.array(self.weights))
        for move, member in product(_MOVES, range(len(best))):
            is_member = np.arange(len(best)) == member
            best = min(
                best, *(_normalised(np.where(is_member, factor, 1) * best) for factor in (move, 1 / move)), key=cost
            )
        # A member that only drags the blend down is dropped, which no finite number of moves achieves.
        for member in np.argsort(best)[:-1]:
            best = min(best, _normalised((np.arange(len(best)) != member) * best), key=cost)
        # Take the weights nearest to equal ones that the best do not beat by one standard error, by scene.
        for share in _SHRINKING:
            shrunk = _normalised(share * np.array(self.weights) + (1 - share) * np.array(best))
            interval = metric.interval(errors(best), steps, truth.scene_id, rival=errors(shrunk))
            if interval is None or cost(shrunk) - cost(best) <= (interval[1] - interval[0]) / (2 * 1.96):
                return replace(self, weights=shrunk)
        return replace(self, weights=best)


WEIGHTED: dict[str, type[WeightedBlender]] = {
    name: type(name, (WeightedBlender,), {"method": name}) for name in ("paired", "gmm", "kmeans")
}


def default_method(metric: Metric, can_be_checked: bool) -> str:
    """Pairing assumes that members foresee the same outcomes, so it is the default only if that can be checked."""
    return "paired" if metric.reducer == "gmm" and can_be_checked else metric.reducer


def _normalised(weights: np.ndarray) -> tuple[float, ...]:
    return tuple(np.round(weights / weights.sum(), 9).tolist())
