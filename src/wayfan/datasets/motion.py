"""Velocity and heading for data that gives positions alone. Each row's depend on no later row.

Rows are sorted by track, then time. `is_first` marks where a track starts.
"""

import math
from typing import NamedTuple

import numpy as np

from wayfan.core.kernels import kernel
from wayfan.core.scene import Kind

# Length and width in metres, by Kind, for data that gives none
USUAL_SIZE = np.zeros((len(Kind), 2))
USUAL_SIZE[[Kind.VEHICLE, Kind.CYCLIST, Kind.PEDESTRIAN, Kind.OTHER]] = (4.6, 1.9), (1.8, 0.7), (0.6, 0.6), (1.0, 1.0)


class WindowStart(NamedTuple):
    """Where the test's tracks begin, so that a window in a longer track can be made to look like them."""

    lag: int  # frames before the present
    derives_velocity: bool
    min_move: float | None  # metres that set a heading; None if the data gives headings


def starts_of_runs(track: np.ndarray, time: np.ndarray, longest_step: float | np.ndarray) -> np.ndarray:
    """bool [N]: where a track starts, or starts again after a longer step than this."""
    return np.r_[True, (track[1:] != track[:-1]) | (np.diff(time) > longest_step)][: len(track)]


def frames_around(frame: np.ndarray, is_first: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """int [N] twice: how many frames each row's run reaches back, and ahead."""
    run = np.cumsum(is_first) - 1
    return frame - frame[is_first][run], frame[np.roll(is_first, -1)][run] - frame


def backward_velocity(position: np.ndarray, seconds: np.ndarray, is_first: np.ndarray, shortest: float) -> np.ndarray:
    """[N, 2] in m/s, since the row before; or since the one before that, if under `shortest` seconds passed."""
    earlier = np.arange(len(position)) - ~is_first
    earlier = np.where(seconds - seconds[earlier] < shortest, earlier[earlier], earlier)
    return (position - position.take(earlier, 0)) / np.maximum(seconds - seconds[earlier], 1e-12)[:, None]


def travel_heading(position: np.ndarray, is_first: np.ndarray, min_move: float) -> np.ndarray:
    """[N] radians: the direction of the last move of `min_move` metres, so that a parked car does not spin."""
    return _travel_heading(np.array(position, np.float64, order="C"), np.array(is_first), float(min_move))


def recent_heading(
    position: np.ndarray, seconds: np.ndarray, is_first: np.ndarray, min_move: float, reach: float
) -> np.ndarray:
    """[N] radians: the direction from the latest row that is `min_move` metres away, within `reach` seconds; or 0."""
    arrays = (np.array(position, np.float64, order="C"), np.array(seconds, np.float64), np.array(is_first))
    return _recent_heading(*arrays, float(min_move), float(reach))


@kernel
def _recent_heading(
    position: np.ndarray, seconds: np.ndarray, is_first: np.ndarray, min_move: float, reach: float
) -> np.ndarray:
    heading = np.zeros(len(position))
    for row in range(len(position)):
        earlier = row
        while not is_first[earlier] and seconds[row] - seconds[earlier - 1] <= reach:
            earlier -= 1
            east = position[row, 0] - position[earlier, 0]
            north = position[row, 1] - position[earlier, 1]
            if math.hypot(east, north) >= min_move:
                heading[row] = math.atan2(north, east)
                break
    return heading


@kernel
def _travel_heading(position: np.ndarray, is_first: np.ndarray, min_move: float) -> np.ndarray:
    heading = np.zeros(len(position))
    anchor = 0
    for row in range(len(position)):
        east = position[row, 0] - position[anchor, 0]
        north = position[row, 1] - position[anchor, 1]
        if is_first[row]:
            anchor = row
        elif math.hypot(east, north) >= min_move:
            heading[row] = math.atan2(north, east)
            anchor = row
        else:
            heading[row] = heading[row - 1]
    return heading
