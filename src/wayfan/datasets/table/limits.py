"""Hold new tracks to the speeds of the training data: one stray row would send a forecast hundreds of metres off."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from wayfan.core.errors import first_few
from wayfan.core.kernels import kernel
from wayfan.core.settings import rounded
from wayfan.datasets.table.params import TableParams
from wayfan.datasets.table.resampling import TrackRows
from wayfan.datasets.table.runs import quantiles, starts_of
from wayfan.datasets.table.workers import warn

log = logging.getLogger(__name__)

BRISK = 0.9  # the quantile of speeds that is `usual_speed`
_LONGEST_MOVE = 3.5  # steps; over a longer gap an agent may have done anything
_TRUSTED_ROWS = 3  # that must agree, for a track to have jumped and stayed
_MOST_SPEEDS = 10_000  # that are kept of each chunk


def measure_limits(recordings: Sequence[TrackRows], step: float) -> dict[str, float]:
    """Return `usual_speed` and `max_speed_change` for training tracks, or nothing if they stand still."""
    moves = [_moves(seen, step) for seen in recordings]
    speeds = _lengths(np.concatenate([velocity for velocity, _ in moves]))
    changes = _lengths(np.concatenate([velocity - _steady(velocity) for velocity, _ in moves]))
    if not speeds.any():
        return {}
    usual = np.quantile(speeds[speeds > 0], BRISK)
    limit = max(usual, 5 * np.quantile(changes, 0.99), min(np.quantile(changes, 0.9999), 3 * usual))
    return {"usual_speed": rounded(usual, 2), "max_speed_change": rounded(limit, 2)}


class SpeedLimits:
    """Moves stray rows back, chunk by chunk, and notes the speeds so as to warn of unusual ones at the end."""

    def __init__(self, params: TableParams) -> None:
        self._params = params
        self._speeds: list[tuple[np.ndarray, int]] = []  # some of each chunk's, and its number of moving tracks

    def mended(self, seen: TrackRows, scene_names: np.ndarray) -> TrackRows:
        params = self._params
        if params.usual_speed is None and params.max_speed_change is None:
            return seen
        velocity, seconds = _moves(seen, params.step or 1)
        speed = np.abs(velocity)
        moving = np.flatnonzero(speed > 0)
        self._speeds.append((speed[moving[:: len(moving) // _MOST_SPEEDS + 1]], starts_of(seen.number[moving]).sum()))
        steady = _steady(velocity)
        is_wild = np.abs(velocity - steady) > (params.max_speed_change or np.inf)
        if not is_wild.any():
            return seen
        if params.usual_speed:  # in other units every move is wild
            is_wild &= ~np.isin(seen.scene, seen.scene[is_wild & (np.abs(steady) > 10 * params.usual_speed)])
        wild = seen.take(is_wild)
        wild = wild.take(starts_of(wild.number))
        if names := list(map("track {} of scene {}".format, wild.track, scene_names[wild.scene])):
            warn(
                "leaps",
                len(names),
                lambda count: (
                    "These leap as no training track does, and are forecast without the leap: "
                    f"{first_few(names, total=count)}. If the rows are right, raise data_params.max_speed_change."
                ),
            )
        return replace(seen, position=_without_excess(seen, np.where(is_wild, (velocity - steady) * seconds, 0)))

    def warn_of_other_speeds(self) -> None:
        params = self._params
        if params.usual_speed and (tracks := sum(count for _, count in self._speeds)):
            speeds = np.concatenate([speeds for speeds, _ in self._speeds])
            _warn_of_other_speeds(speeds, tracks, params.usual_speed, params.symbols.speed)


def _warn_of_other_speeds(speeds: np.ndarray, tracks: int, usual: float, unit: str) -> None:
    """Allow few tracks to differ more, as one agent may well be parked."""
    brisk = np.quantile(speeds[speeds > 0], BRISK)
    tolerance = 2.5 if tracks >= 30 else 8
    if brisk > tolerance * usual or (tracks >= 3 and brisk < usual / tolerance):
        ratio = f"{brisk / usual:.0f} times as fast" if brisk > usual else f"{usual / brisk:.0f} times as slowly"
        log.warning(
            f"The tracks to forecast are unlike the training data: they move {ratio} ({brisk:.3g} {unit} against "
            f"{usual:.3g}), so the forecasts may be poor. Check the units of their positions and times."
        )


def _moves(seen: TrackRows, step: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the velocity since the row before, complex [N] in m/s, and the seconds [N] that it is taken over.

    Both are NaN at the start of a track and after a long gap. Rows count as at least half a step apart.
    """
    seconds = np.where(np.diff(seen.number, prepend=-1) == 0, np.diff(seen.seconds, prepend=0), np.nan)
    longest = np.full(len(seconds), _LONGEST_MOVE * step)
    if (seconds > longest).any():
        follows = np.isfinite(seconds)
        usual = quantiles(seen.scene[follows], seconds[follows], 0.5, seen.scene[-1] + 1)
        longest = _LONGEST_MOVE * np.fmax(step, usual[seen.scene])
    seconds = np.where(seconds <= longest, np.maximum(seconds, step / 2), np.nan)
    return np.diff(seen.position @ [1, 1j], prepend=0) * (1 / seconds), seconds


def _steady(velocity: np.ndarray) -> np.ndarray:
    """Take the median of each velocity [N] and the two on either side in its track. Of two middles, take the slower."""
    is_known = np.isfinite(velocity)  # a NaN parts two tracks
    return _median_of_five(velocity.real.copy(), is_known) + 1j * _median_of_five(velocity.imag.copy(), is_known)


@kernel
def _median_of_five(values: np.ndarray, is_known: np.ndarray) -> np.ndarray:
    medians = np.full(len(values), np.nan)
    window = np.empty(5)
    for row in range(len(values)):
        if not is_known[row]:
            continue
        first = last = row
        while first > max(row - 2, 0) and is_known[first - 1]:
            first -= 1
        while last < min(row + 2, len(values) - 1) and is_known[last + 1]:
            last += 1
        count = last - first + 1
        for filled in range(count):  # an insertion sort
            place = filled
            while place and window[place - 1] > values[first + filled]:
                window[place] = window[place - 1]
                place -= 1
            window[place] = values[first + filled]
        lower, upper = window[(count - 1) // 2], window[count // 2]
        medians[row] = lower if abs(lower) <= abs(upper) else upper
    return medians


def _without_excess(seen: TrackRows, excess: np.ndarray) -> np.ndarray:
    """Return positions [N, 2] whose moves lack `excess`, complex [N]. Each track's last long stretch stays put."""
    position = seen.position.copy()
    for number in np.unique(seen.number[excess != 0]):
        rows = slice(*np.searchsorted(seen.number, [number, number + 1]))
        stretch = np.cumsum(excess[rows] != 0)
        lengths = np.minimum(np.bincount(stretch), _TRUSTED_ROWS)
        trusted = np.flatnonzero(lengths == lengths.max())[-1]
        offset = np.cumsum(excess[rows])
        offset -= offset[stretch == trusted][0]
        position[rows] -= np.column_stack([offset.real, offset.imag])
    return position


def _lengths(vectors: np.ndarray) -> np.ndarray:
    return np.abs(vectors[np.isfinite(vectors)])
