"""Reduce many weighted modes to the few that a metric rewards. A joint forecast is reduced by whole worlds."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from wayfan.core.forecast import Forecast, Mixing
from wayfan.core.kernels import fast_kernel, filling_kernel
from wayfan.forecasts.greedy import pick_greedily
from wayfan.metrics.hits import REACH, speed_scale
from wayfan.metrics.top_k import without_ties

_ITERATIONS = 10
_BLUR = 0.3  # of a cluster's mean distance: the truth lies near a mode, not on it, so no mode pins a median down


def likeliest(forecast: Forecast, count: int) -> Forecast:
    return tempered(forecast.picked(np.argsort(-forecast.log_confidence, axis=1, kind="stable")[:, :count]), 1)


def tempered(forecast: Forecast, temperature: float) -> Forecast:
    """Apply a temperature. Above 1 the confidences grow more alike; they keep their order, and sum to 1."""
    logits = forecast.log_confidence.astype(np.float64) / temperature
    return replace(forecast, log_confidence=logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))


def medians(forecast: Forecast, count: int, waypoints: int) -> Forecast:
    """Weighted k-medians, each with its cluster's mass. Distances are means over `waypoints`; the last is the end."""
    return _select(forecast, count, waypoints, None)


def cover(forecast: Forecast, count: int, metres: float) -> Forecast:
    """Choose next, each time, the mode that ends within `metres` of the most mass not yet hit.

    That mass is its confidence, so a near-duplicate gets little, as mAP wants.
    """
    return _select(forecast, count, 1, np.full((len(forecast), 2), metres))


def cover_by_speed(forecast: Forecast, count: int) -> Forecast:
    """Cover with the reach of Waymo's last box, laid along the agent's heading. The path is taken to be as long."""
    seconds = max(REACH)
    first_step = np.einsum("nk,nkd->nd", forecast.confidence, forecast.modes[:, :, 0])
    speed = np.hypot(*first_step.T) * forecast.modes.shape[2] / seconds
    return _select(forecast, count, 1, speed_scale(speed)[:, None] * REACH[seconds])


def ranked_greedily(forecast: Forecast) -> Forecast:
    """Rank next, each time, the mode that most lowers the minADE that the forecast itself expects.

    The confidences are dealt out again in that order, so they no longer belong to their modes.
    """
    modes = forecast.points
    rows = np.arange(len(forecast))
    count = modes.shape[1]
    between = np.stack([np.linalg.norm(modes - modes[:, [mode]], axis=-1).mean(2) for mode in range(count)], 1)
    confidence = forecast.confidence
    is_padding = np.isneginf(forecast.log_confidence)
    nearest = np.full(confidence.shape, np.inf)  # from each mode to those that are ranked
    order = np.zeros(confidence.shape, int)
    for rank in range(count):
        costs = np.einsum("nkm,nm->nk", np.minimum(between, nearest[:, None]), confidence)
        costs[is_padding] = np.finfo(float).max
        costs[rows[:, None], order[:, :rank]] = np.inf
        order[:, rank] = costs.argmin(1)
        nearest = np.minimum(nearest, between[rows, order[:, rank]])
    dealt = without_ties(np.sort(forecast.log_confidence, axis=1)[:, ::-1])
    return replace(forecast.picked(order), log_confidence=dealt)


def _select(forecast: Forecast, count: int, waypoints: int, reach: np.ndarray | None) -> Forecast:
    """Likeliest first. `reach` [N, 2] is the metres ahead and sideways within which a mode hits, if hits count."""
    samples, pooled, steps, _ = forecast.modes.shape
    world = np.arange(samples) if forecast.world is None else forecast.world
    _, first_rows, world, agents = np.unique(world, return_index=True, return_inverse=True, return_counts=True)
    horizon = np.full(samples, steps) if forecast.horizon is None else forecast.horizon.clip(1, steps)
    at = (horizon[:, None] * np.arange(1, waypoints + 1) - 1) // waypoints
    points = forecast.points[np.arange(samples)[:, None], :, at]
    if reach is not None:
        points = points / reach[:, None, None, [0, 1, 1][: points.shape[3]]]
    by_world = np.zeros((samples, waypoints, 3, pooled), np.float32)
    by_world[:, :, : points.shape[3]] = points[np.argsort(world, kind="stable")].swapaxes(2, 3)
    starts = np.r_[0, np.cumsum(agents)] * waypoints
    weights = np.array(forecast.confidence[first_rows].astype(np.float32), np.float64, order="C")
    mixes, masses = np.zeros((len(agents), count, pooled), np.float32), np.zeros((len(agents), count))
    _select_all(by_world.reshape(-1, 3, pooled), starts, weights, reach is not None, mixes, masses)
    return tempered(forecast.mixed(Mixing(mixes[world], masses[world])), 1)


@fast_kernel
def _select_all(
    points: np.ndarray, starts: np.ndarray, weights: np.ndarray, covers: bool, mixes: np.ndarray, masses: np.ndarray
) -> None:
    """Give each of G worlds K new modes, as `mixes` [G, K, M] of its M modes, with their `masses` [G, K].

    `points` [P, 3, M] holds x, y and z at every waypoint of every agent. `starts` [G + 1] divides it among the worlds.
    """
    _, count, size = mixes.shape
    distances = np.empty((size, size), np.float32)
    costs = np.empty((size, size))
    for world in range(len(mixes)):
        places = points[starts[world] : starts[world + 1]]
        distances[:] = 0
        for place in range(len(places)):
            for mode in range(size):
                x, y, z = places[place, 0, mode], places[place, 1, mode], places[place, 2, mode]
                _add_distances(places, place, x, y, z, distances, mode)
        for mode in range(size):
            for other in range(size):
                # The chance of a miss rises smoothly through a distance of 1, as the truth lies only near a mode.
                distance = np.float64(distances[mode, other])
                costs[mode, other] = 1 - 1 / (1 + distance**4) if covers else distance
        worst = 1.0 if covers else costs.max() + 1
        picks, gains = pick_greedily(costs, weights[world], np.full(size, worst), count)
        for slot in range(count):
            mixes[world, slot, max(picks[slot], 0)] = 1
            masses[world, slot] = gains[slot]
        if not covers:
            _move_to_medians(places, weights[world], int((picks >= 0).sum()), mixes[world], masses[world])


@filling_kernel
def _add_distances(
    places: np.ndarray, place: int, x: np.float32, y: np.float32, z: np.float32, means: np.ndarray, row: int
) -> None:
    """Add one place's part in the mean distances from a centre to each mode."""
    share = np.float32(1 / len(places))
    for mode in range(places.shape[2]):
        east, north, up = places[place, 0, mode] - x, places[place, 1, mode] - y, places[place, 2, mode] - z
        means[row, mode] += share * np.sqrt(east * east + north * north + up * up)


@fast_kernel
def _move_to_medians(
    places: np.ndarray, weights: np.ndarray, count: int, mixes: np.ndarray, masses: np.ndarray
) -> None:
    """Run Lloyd's algorithm on the first `count` mixes, with a step of Weiszfeld's in place of each mean."""
    size = len(weights)
    distances = np.empty((count, size), np.float32)
    nearest = np.empty(size, np.float32)
    owner = np.zeros(size, np.int32)
    pulls = np.empty(size)
    spread = np.empty(count)
    total = np.empty(count)
    for _ in range(_ITERATIONS if count else 0):
        distances[:] = 0
        nearest[:] = np.inf
        for centre in range(count):
            for place in range(len(places)):
                x = y = z = np.float32(0)
                for mode in range(size):
                    x += mixes[centre, mode] * places[place, 0, mode]
                    y += mixes[centre, mode] * places[place, 1, mode]
                    z += mixes[centre, mode] * places[place, 2, mode]
                _add_distances(places, place, x, y, z, distances, centre)
            for mode in range(size):
                is_nearer = distances[centre, mode] < nearest[mode]
                owner[mode] = centre if is_nearer else owner[mode]
                nearest[mode] = distances[centre, mode] if is_nearer else nearest[mode]
        masses[:] = 0
        spread[:] = 0
        total[:] = 0
        for mode in range(size):
            masses[owner[mode]] += weights[mode]
            spread[owner[mode]] += weights[mode] * nearest[mode]
        for mode in range(size):
            centre = owner[mode]
            pulls[mode] = weights[mode] / (nearest[mode] + _BLUR * spread[centre] / max(masses[centre], 1e-30) + 1e-6)
            total[centre] += pulls[mode]
        for centre in range(count):
            if masses[centre] > 1e-30:
                mixes[centre] = 0
        for mode in range(size):
            centre = owner[mode]
            if masses[centre] > 1e-30:
                mixes[centre, mode] = pulls[mode] / total[centre]


class Selection(NamedTuple):
    label: str
    choose: Callable[[Forecast, int], Forecast]


SELECTIONS = {
    "likeliest": Selection("likeliest", likeliest),
    "end_medians": Selection("medians of end points", partial(medians, waypoints=1)),
    "path_medians": Selection("medians of paths", partial(medians, waypoints=6)),
    **{
        f"cover_{reach}": Selection(f"cover within {reach} m", partial(cover, metres=reach)) for reach in (0.5, 1, 2, 4)
    },
    "cover_speed": Selection("cover by speed", cover_by_speed),
}
