"""`paired`, `gmm` and `kmeans`: merge the members' modes into K, under one weight for each member."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import product
from typing import Any, Self

import numpy as np

from wayfan.core.forecast import Forecast, Truth
from wayfan.core.prefetch import prefetch
from wayfan.ensembling.blender import Blender, MemberForecasts
from wayfan.ensembling.pairing import average_paired
from wayfan.forecasts.mixture import Reducer, pool, reduce_forecast
from wayfan.metrics.scores import score

MAX_ROWS_TO_FIT = 20_000  # neighbouring frames are alike, so more add little
_MOVES = (4, 4, 2, 2)  # the factor by which a weight is tried up and down, in each sweep


@dataclass(frozen=True)
class WeightedBlender(Blender):
    reducer: Reducer
    modes: int
    weights: Sequence[float]
    is_paired: bool = False

    def merge(self, members: MemberForecasts) -> Forecast:
        if self.is_paired:
            return average_paired(members.forecasts, self.weights, self.modes, self.reducer)
        return reduce_forecast(pool(members.forecasts, self.weights), self.modes, self.reducer)

    def blend_chunks(self, members: MemberForecasts) -> Iterator[Forecast]:
        return prefetch(self.merge, members.chunks(), workers=min(os.cpu_count() or 1, 8))

    def state(self) -> dict[str, Any]:
        return asdict(self)

    def fitted(self, members: MemberForecasts, truth: Truth, metric: str) -> Self:
        """Search the weights, one member at a time, for the best score of the reduced blend itself."""
        rows = slice(None, None, -(-len(truth) // MAX_ROWS_TO_FIT))
        members = members.take(rows)
        truth = truth.take(rows)
        costs: dict[tuple[float, ...], float] = {}

        def cost(weights: tuple[float, ...]) -> float:
            if weights not in costs:
                costs[weights] = score(replace(self, weights=weights).blend(members), truth)[metric]
            return costs[weights]

        best = _normalised(np.array(self.weights))
        for move, member in product(_MOVES, range(len(best))):
            is_member = np.arange(len(best)) == member
            best = min(
                best, *(_normalised(np.where(is_member, factor, 1) * best) for factor in (move, 1 / move)), key=cost
            )
        # A member that only drags the blend down is dropped, which no finite number of moves achieves.
        for member in np.argsort(best)[:-1]:
            best = min(best, _normalised((np.arange(len(best)) != member) * best), key=cost)
        return replace(self, weights=best)


def _normalised(weights: np.ndarray) -> tuple[float, ...]:
    return tuple(np.round(weights / weights.sum(), 9).tolist())
