"""Find the point that a table gives in place of a position, where an agent was not observed."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from wayfan.datasets.table.runs import numbered, starts_of
from wayfan.datasets.table.workers import warn
from wayfan.io.cells import Table

USUAL_FILLERS = (0, -1, 999, -999, 9999, -9999, 99999, -99999)
_CANDIDATES = 5
LEAP = 4  # times a long step


def without_padding(rows: pd.DataFrame, tables: Sequence[Table]) -> pd.DataFrame:
    """Drop and count the padding of tracks to forecast, which `init` may never have seen. `rows` are `read_rows`'s."""
    scene = rows["scene"].array.codes
    track = numbered(scene, rows["track"].array.codes)
    position = np.column_stack([rows["x"].to_numpy(), rows["y"].to_numpy()])
    for point in padding_points(scene, track, position):
        is_padding = (rows["x"] == point[0]) & (rows["y"] == point[1])
        first = rows[is_padding].iloc[0]
        warn(point, int(is_padding.sum()), partial(_taken_for_padding, tables[first["file"]], first["line"], point))
        rows = rows[~is_padding].reset_index(drop=True)
    return rows


def _taken_for_padding(table: Table, line: int, point: tuple[float, float], count: int) -> str:
    return (
        f"{table.path}: {count:,} rows at ({point[0]:g}, {point[1]:g}) are taken for padding and left out, such as "
        f"{table.line_word} {line}."
    )


def padding_points(scene: np.ndarray, track: np.ndarray, position: np.ndarray) -> list[tuple[float, float]]:
    """List the points that tracks leap to and from. A parked agent arrives at its point as it moves elsewhere.

    `scene` and `track` [N] are numbers, and `position` is [N, 2]. The rows are sorted by track and time.
    """
    place = position @ [1, 1j]
    rows = np.flatnonzero(_may_repeat(position) | (position[:, 0] == position[:, 1]))
    places, visits = _visits(track[rows], place[rows])
    shared = places[visits > 1]
    fillers = [value * (1 + 1j) for value in USUAL_FILLERS if value * (1 + 1j) in places]
    candidates = dict.fromkeys([*fillers, *shared[:_CANDIDATES], *shared[shared.real == shared.imag][:1]])
    if not candidates:
        return []
    follows = np.diff(track) == 0
    length = np.abs(np.diff(place))
    is_candidate = np.isin(place, list(candidates))
    steps = length[follows & ~is_candidate[1:] & ~is_candidate[:-1] & (length > 0)]
    if not len(steps):
        return []
    leap = LEAP * np.quantile(steps, 0.9)
    points = []
    for point in candidates:
        is_there = place == point
        crossings = length[follows & (is_there[1:] != is_there[:-1])]
        if len(crossings):
            is_padding = np.mean(crossings > leap) > 0.6 and (point in fillers or _is_often(track[is_there]))
        else:  # slots that are padded from end to end: no two agents of a scene stand on one point
            is_padding = point in fillers and len(np.unique(track[is_there])) > len(np.unique(scene[is_there]))
        if is_padding:
            points.append((float(point.real), float(point.imag)))
    return points


def _may_repeat(position: np.ndarray) -> np.ndarray:
    """Mark at least the points [N, 2] that occur twice. One number is far quicker to look up than a pair."""
    return pd.Index(position[:, 0] + np.pi * position[:, 1]).duplicated(keep=False)


def _visits(track: np.ndarray, place: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """List the distinct places, with the most visited first, and count the tracks that come to each."""
    number, places = pd.factorize(place)
    order = np.argsort(number, kind="stable")
    visits = np.bincount(number[order][starts_of(number[order], track[order])], minlength=len(places))
    order = np.argsort(-visits, kind="stable")
    return places[order], visits[order]


def _is_often(tracks: np.ndarray) -> bool:
    """Tell padding from a point at which a few tracks happen to jump, by the track of each row there."""
    return len(tracks) >= 10 and len(np.unique(tracks)) >= 3
