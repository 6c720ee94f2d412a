"""Reduce weighted modes, which have no fixed order, to K."""

import math
from functools import partial

import numpy as np

from wayfan.core.forecast import Forecast, Mixing
from wayfan.core.kernels import fast_kernel, filling_kernel
from wayfan.forecasts.greedy import pick_greedily
from wayfan.forecasts.worlds import mixed_by_world
from wayfan.metrics.base import Reducer

STARTS = 4
MAX_ITERATIONS = 30
_SAME_MODE = 1e-6  # squared metres, summed over a path
_LEAST_PROGRESS = 1e-3  # of the cost, in one iteration


def reduce_forecast(forecast: Forecast, count: int, reducer: Reducer) -> Forecast:
    """Merge its modes into `count`, likeliest first. A joint forecast is reduced by whole worlds."""
    return mixed_by_world(forecast, partial(cluster, count=count, reducer=reducer))


def cluster(paths: np.ndarray, weights: np.ndarray, count: int, reducer: Reducer) -> Mixing:
    """Find `count` modes that stand for the paths [N, M, ...] with these weights [N, M].

    `gmm` minimises the given modes' weighted NLL under a mixture of unit Gaussians, by EM from several starts.
    `kmeans` assigns each mode wholly to its nearest centre. If no more than `count` modes differ, they are kept.
    """
    shares = np.array(weights / weights.sum(1, keepdims=True), np.float64, order="C")
    if count == 1:
        return Mixing(shares[:, None].astype(np.float32), shares.sum(1, keepdims=True))
    points = np.require(paths, np.float32, ["C", "W"]).reshape(*weights.shape, -1)
    mixing = Mixing(np.zeros((len(points), count, points.shape[1]), np.float32), np.zeros((len(points), count)))
    # But for gmm, lengths have no unit, so short paths are stretched to suit the tolerances.
    reach = np.ones(len(points)) if reducer == "gmm" else np.maximum(points.max((1, 2)), -points.min((1, 2)))
    _reduce_all(points, shares, reach.astype(np.float64).clip(1e-20, 1), reducer == "gmm", *mixing)
    return mixing


@fast_kernel
def _reduce_all(
    points: np.ndarray, weights: np.ndarray, reach: np.ndarray, is_soft: bool, out: np.ndarray, confidence: np.ndarray
) -> None:
    """A centre is a mix of the points, so all its distances follow from theirs, and the paths are read only once."""
    _, count, size = out.shape
    between = np.zeros((size, size))  # squared distances of the points
    squared = np.empty((count, size))  # and from each centre to each point
    pulls = np.empty((count, size))  # of each point on each centre
    shares = np.empty(count)
    first_copy = np.empty(size, np.int64)
    for sample in range(len(points)):
        weight = weights[sample].copy()
        _measure_pairs(points[sample], reach[sample] ** -2, between)
        _merge_duplicates(between, weight, first_copy)
        distinct = int(np.count_nonzero(weight))
        untried = weight.copy()
        least = math.inf
        for _ in range(1 if distinct <= count else min(STARTS, distinct)):
            first = untried.argmax()
            untried[first] = 0
            others, _ = pick_greedily(between, weight, between[first].copy(), count - 1)
            for centre in range(count):
                seed = others[centre - 1] if centre else first
                shares[centre] = 0 if seed < 0 else weight[seed] if distinct <= count else 1 / count
                for point in range(size):
                    squared[centre, point] = between[max(seed, 0), point]
                    pulls[centre, point] = point == max(seed, 0)
            cost = 0.0
            if distinct > count and is_soft:
                cost = _run_em(between, weight, squared, shares, pulls)
            elif distinct > count:
                cost = _run_lloyd(between, weight, squared, shares, pulls)
            if not cost >= least:  # a NaN among the modes is passed on, not hidden
                least = cost
                for point, copy in enumerate(first_copy):  # copies share a pull, as their channels may differ
                    part = weights[sample, point] / weight[copy] if weight[copy] > 0 else 1.0
                    for centre in range(count):
                        out[sample, centre, point] = pulls[centre, copy] * part
                for centre in range(count):
                    confidence[sample, centre] = shares[centre]


@filling_kernel
def _measure_pairs(points: np.ndarray, factor: float, between: np.ndarray) -> None:
    for point in range(len(points)):
        for earlier in range(point):
            total = np.float32(0)
            for axis in range(points.shape[1]):
                total += (points[point, axis] - points[earlier, axis]) ** 2
            between[point, earlier] = between[earlier, point] = total * factor


@filling_kernel
def _merge_duplicates(between: np.ndarray, weights: np.ndarray, first_copy: np.ndarray) -> None:
    """Move each repeated point's weight to its `first_copy`."""
    for point in range(len(weights)):
        first_copy[point] = point
        for earlier in range(point):
            if between[point, earlier] < _SAME_MODE and weights[earlier] > 0 and weights[point] > 0:
                first_copy[point] = earlier
                weights[earlier] += weights[point]
                weights[point] = 0


@filling_kernel
def _measure_centre(between: np.ndarray, pulls: np.ndarray, centre: int, squared: np.ndarray) -> None:
    """Fill its row of `squared`: the mean squared distance from its points, less their own spread about it."""
    size = len(between)
    for other in range(size):
        squared[centre, other] = 0
    for point in range(size):
        pull = pulls[centre, point]
        if pull > 1e-12:
            for other in range(size):
                squared[centre, other] += pull * between[point, other]
    spread = 0.0
    for point in range(size):
        spread += pulls[centre, point] * squared[centre, point] / 2
    for other in range(size):
        squared[centre, other] -= spread


@fast_kernel
def _run_lloyd(
    between: np.ndarray, weights: np.ndarray, squared: np.ndarray, shares: np.ndarray, pulls: np.ndarray
) -> float:
    """Run Lloyd's algorithm on `squared`, `shares` and `pulls` in place. Returns the cost."""
    count, size = squared.shape
    nearest = np.empty(size)
    owner = np.zeros(size, np.int64)
    cost = previous = math.inf
    for _ in range(MAX_ITERATIONS):
        nearest[:] = math.inf
        for centre in range(count):
            for point in range(size):
                is_nearer = squared[centre, point] < nearest[point]
                owner[point] = centre if is_nearer else owner[point]
                nearest[point] = squared[centre, point] if is_nearer else nearest[point]
        cost = 0.0
        shares[:] = 0
        for point in range(size):
            cost += weights[point] * nearest[point] / 2
            shares[owner[point]] += weights[point]
        any_moved = False
        for centre in range(count):
            share = shares[centre]
            if share > 0:
                change = 0.0
                for point in range(size):
                    pull = (owner[point] == centre) * weights[point] / share
                    change += abs(pull - pulls[centre, point])
                    pulls[centre, point] = pull
                if change > 0:
                    _measure_centre(between, pulls, centre, squared)
                    any_moved = True
        if not any_moved or previous - cost < _LEAST_PROGRESS:
            break
        previous = cost
    return cost


@fast_kernel
def _run_em(
    between: np.ndarray, weights: np.ndarray, squared: np.ndarray, shares: np.ndarray, pulls: np.ndarray
) -> float:
    """Run EM on `squared`, `shares` and `pulls` in place. Returns the cost."""
    count, size = squared.shape
    claims = np.empty((count, size))
    top = np.empty(size)
    total = np.empty(size)
    cost = previous = math.inf
    for _ in range(MAX_ITERATIONS):
        top[:] = -math.inf
        total[:] = 0
        for centre in range(count):
            prior = math.log(shares[centre] + 1e-300)
            for point in range(size):
                claims[centre, point] = prior - squared[centre, point] / 2
                top[point] = max(top[point], claims[centre, point])
        for centre in range(count):
            for point in range(size):
                gap = claims[centre, point] - top[point]
                claims[centre, point] = 0.0 if gap <= -30 else math.exp(np.float32(gap))
                total[point] += claims[centre, point]
        cost = 0.0
        for point in range(size):
            cost -= weights[point] * (top[point] + math.log(total[point]))
            total[point] = weights[point] / total[point]
        for centre in range(count):
            share = 0.0
            for point in range(size):
                claims[centre, point] *= total[point]
                share += claims[centre, point]
            shares[centre] = share
            if share > 0:
                for point in range(size):
                    pulls[centre, point] = claims[centre, point] / share
                _measure_centre(between, pulls, centre, squared)
        if previous - cost < _LEAST_PROGRESS:
            break
        previous = cost
    return cost
