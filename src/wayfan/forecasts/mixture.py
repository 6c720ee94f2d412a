"""Pool forecasts' weighted modes, which have no fixed order, and reduce them to K."""

import math
from collections.abc import Sequence

import numpy as np

from wayfan.core.forecast import Forecast, log_of
from wayfan.core.kernels import fast_kernel
from wayfan.forecasts.worlds import are_joint, merge_worlds
from wayfan.metrics.base import Reducer

STARTS = 4
MAX_ITERATIONS = 30
_SAME_MODE = 1e-6  # squared metres, summed over a path


def pool(forecasts: Sequence[Forecast], weights: Sequence[float] | np.ndarray | None = None) -> Forecast:
    """One mixture of all the modes of forecasts whose rows are in one order, in the first one's frame.

    It is joint if they all are.
    """
    shares = np.ones(len(forecasts)) if weights is None else np.asarray(weights, np.float64)
    log_shares = log_of(shares / shares.sum())
    return Forecast(
        **forecasts[0].identity(),
        modes=np.concatenate([part.turned_to(forecasts[0].yaw).modes for part in forecasts], 1, dtype=np.float32),
        log_confidence=np.concatenate(
            [f.log_confidence + share for f, share in zip(forecasts, log_shares, strict=True)], 1
        ),
        world=forecasts[0].world if are_joint(forecasts) else None,
    )


def reduce_forecast(forecast: Forecast, count: int, reducer: Reducer) -> Forecast:
    """A joint forecast is reduced by whole worlds."""
    if forecast.world is not None:
        return merge_worlds(lambda moments: reduce_forecast(moments, count, reducer), forecast)
    modes, confidence = reduce_modes(forecast.modes, forecast.confidence, count, reducer)
    return Forecast(**forecast.identity(), modes=modes, log_confidence=log_of(confidence))


def reduce_modes(modes: np.ndarray, weights: np.ndarray, count: int, reducer: Reducer) -> tuple[np.ndarray, np.ndarray]:
    """Modes [N, M, T, 2] with weights [N, M], to float32 [N, count, T, 2] and confidences [N, count], likeliest first.

    `gmm` minimises the given modes' weighted NLL under a mixture of unit Gaussians, by EM from several starts.
    `kmeans` assigns each mode wholly to its nearest centre. If no more than `count` modes differ, they are kept.
    """
    points = np.array(modes, np.float32, order="C").reshape(*weights.shape, -1)
    centres = np.zeros((len(points), count, points.shape[2]), np.float32)
    confidence = np.zeros((len(points), count))
    shares = np.array(weights / weights.sum(1, keepdims=True), np.float64, order="C")
    _reduce_all(points, shares, reducer == "gmm", centres, confidence)
    order = np.argsort(-confidence, axis=1, kind="stable")
    rows = np.arange(len(points))[:, None]
    return centres[rows, order].reshape(len(points), count, *modes.shape[2:]), confidence[rows, order]


@fast_kernel
def _reduce_all(
    points: np.ndarray, weights: np.ndarray, is_soft: bool, out: np.ndarray, confidence: np.ndarray
) -> None:
    count = out.shape[1]
    centres = np.empty_like(out[0])
    shares = np.empty(count)
    for sample in range(len(points)):
        own = points[sample]
        weight = weights[sample]
        between = _merge_duplicates(own, weight)
        distinct = int(np.count_nonzero(weight))
        untried = weight.copy()
        least = math.inf
        for _ in range(1 if distinct <= count else min(STARTS, distinct)):
            first = untried.argmax()
            untried[first] = 0
            for centre, seed in enumerate(_spread_seeds(between, weight, first, count)):
                _copy(own[max(seed, 0)], centres[centre])
                shares[centre] = 0 if seed < 0 else weight[seed] if distinct <= count else 1 / count
            cost = 0.0 if distinct <= count else _improve(own, weight, centres, shares, is_soft)
            if not cost >= least:  # a NaN among the modes is passed on, not hidden
                least = cost
                for centre in range(count):
                    _copy(centres[centre], out[sample, centre])
                    confidence[sample, centre] = shares[centre]


@fast_kernel
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for index in range(len(source)):
        target[index] = source[index]


@fast_kernel
def _squared_distance(points: np.ndarray, point: int, others: np.ndarray, other: int) -> float:
    total = np.float32(0)
    for axis in range(points.shape[1]):
        total += (points[point, axis] - others[other, axis]) ** 2
    return float(total)


@fast_kernel
def _merge_duplicates(points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Move each repeated point's weight to its first copy. Returns the squared distances [M, M]."""
    between = np.zeros((len(points), len(points)))
    for point in range(len(points)):
        for earlier in range(point):
            between[point, earlier] = _squared_distance(points, point, points, earlier)
            between[earlier, point] = between[point, earlier]
            if between[point, earlier] < _SAME_MODE and weights[earlier] > 0:
                weights[earlier] += weights[point]
                weights[point] = 0
    return between


@fast_kernel
def _spread_seeds(between: np.ndarray, weights: np.ndarray, first: int, count: int) -> np.ndarray:
    """From `first`, add whichever point most lowers the weighted distance to the nearest seed; -1 once none is left."""
    seeds = np.full(count, -1)
    nearest = between[first].copy()
    seeds[0] = first
    for slot in range(1, count):
        least = math.inf
        for candidate in range(len(weights)):
            if weights[candidate] > 0 and nearest[candidate] > 0:
                cost = 0.0
                for point in range(len(weights)):
                    cost += weights[point] * min(nearest[point], between[candidate, point])
                if cost < least:
                    seeds[slot] = candidate
                    least = cost
        if seeds[slot] >= 0:
            for point in range(len(weights)):
                nearest[point] = min(nearest[point], between[seeds[slot], point])
    return seeds


@fast_kernel
def _improve(points: np.ndarray, weights: np.ndarray, centres: np.ndarray, shares: np.ndarray, is_soft: bool) -> float:
    """Run EM, or Lloyd's algorithm, on `centres` and `shares` in place. Returns the cost."""
    claims = np.empty((len(points), len(centres)))
    cost = math.inf
    previous = math.inf
    for _ in range(MAX_ITERATIONS):
        cost = _assign(points, weights, centres, shares, is_soft, claims)
        for centre in range(len(centres)):
            shares[centre] = claims[:, centre].sum()
            if shares[centre] > 0:
                centres[centre] = 0
                for point in range(len(points)):
                    pull = claims[point, centre] / shares[centre]
                    if pull > 1e-9:
                        for axis in range(points.shape[1]):
                            centres[centre, axis] += np.float32(pull) * points[point, axis]
        if previous - cost < 1e-3:
            break
        previous = cost
    return cost


@fast_kernel
def _assign(
    points: np.ndarray, weights: np.ndarray, centres: np.ndarray, shares: np.ndarray, is_soft: bool, claims: np.ndarray
) -> float:
    """Split each point's weight among the centres, into `claims` [M, K]. Returns the cost."""
    priors = np.log(shares + 1e-300)
    cost = 0.0
    for point in range(len(points)):
        best = 0
        total = 0.0
        for centre in range(len(centres)):
            claims[point, centre] = is_soft * priors[centre] - _squared_distance(points, point, centres, centre) / 2
            best = centre if claims[point, centre] > claims[point, best] else best
        top = claims[point, best]
        for centre in range(len(centres)):
            gap = claims[point, centre] - top
            claims[point, centre] = 1.0 if centre == best else math.exp(gap) if is_soft and gap > -30 else 0.0
            total += claims[point, centre]
        for centre in range(len(centres)):
            claims[point, centre] *= weights[point] / total
        cost -= weights[point] * (top + math.log(total))
    return cost
