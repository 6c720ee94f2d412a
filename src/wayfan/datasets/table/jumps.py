"""Positions that no agent could have reached: a receiver with no fix, or an id that passed to another agent."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from wayfan.core.errors import first_few
from wayfan.core.units import Units, axis_scales
from wayfan.datasets.table.params import TableParams
from wayfan.datasets.table.runs import starts_of
from wayfan.datasets.table.workers import warn
from wayfan.forecasts.joining import name_of_part
from wayfan.io.cells import Table

ABSURD_SPEED = 1000  # m/s; without `max_speed`, anything faster is only reported
_STEPS_FOR_A_SECOND = 3  # where seconds are not known
_METRES_IN_DEGREE = 111_195


def without_jumps(rows: pd.DataFrame, params: TableParams, tables: Sequence[Table]) -> pd.DataFrame:
    """Drop stray rows. Where a track jumps and stays, what came before becomes a track of its own."""
    absurd = ABSURD_SPEED if params.has_metres and params.has_seconds else np.inf
    is_wild = wild_rows(rows, params, params.max_speed or absurd)
    if not is_wild.any():
        return rows
    first = rows.iloc[np.flatnonzero(is_wild)[:5]]
    remedy = "They are dropped, or the track is split there."
    if params.max_speed is None:
        remedy = "data_params.max_speed drops them, or splits the track."
    warn("jumps", int(is_wild.sum()), lambda count: f"{describe_wild(first, tables, count)} {remedy}")
    if params.max_speed is None:
        return rows
    rows = rows.assign(is_target=rows.groupby(["scene", "track"], observed=True)["is_target"].cummax())
    rows = rows[~_has_no_fix(rows, params)]
    is_jump = _is_jump(rows, params, params.max_speed)
    is_first = is_jump | ~rows.duplicated(["scene", "track"]).to_numpy()
    is_alone = is_first & np.roll(is_first, -1)
    rows = rows[~(is_alone & (is_jump | np.roll(is_jump, -1)))]
    rows = rows.assign(part=_is_jump(rows, params, params.max_speed))
    parts = rows.groupby(["scene", "track"], observed=True)["part"]
    part = parts.cumsum().to_numpy()
    is_earlier = part < parts.transform("sum").to_numpy()
    track = rows["track"].to_numpy(object, copy=True)
    track[is_earlier] = list(map(name_of_part, track[is_earlier], part[is_earlier] + 1))
    return rows.drop(columns="part").assign(track=pd.Categorical(track))


def wild_rows(rows: pd.DataFrame, params: TableParams, max_speed: float) -> np.ndarray:
    """Mark the rows [N] that have no fix or that jump. They are as `read_rows` gives them."""
    return _has_no_fix(rows, params) | _is_jump(rows, params, max_speed)


def describe_wild(wild: pd.DataFrame, tables: Sequence[Table], total: int | None = None) -> str:
    first = wild.head(5)
    places = [
        f"{tables[file].path.name} {tables[file].line_word} {line}"
        for file, line in zip(first["file"], first["line"], strict=True)
    ]
    examples = first_few(places, total=total or len(wild))
    return f"These rows are at (0, 0) degrees, or too far from the row before: {examples}."


def _has_no_fix(rows: pd.DataFrame, params: TableParams) -> np.ndarray:
    return (rows["x"].to_numpy() == 0) & (rows["y"].to_numpy() == 0) & (params.units == "degrees")


def _is_jump(rows: pd.DataFrame, params: TableParams, max_speed: float) -> np.ndarray:
    """Mark the rows that are too fast. They count as at least a second apart, so that jitter is no jump."""
    return speeds_of(rows, params, 1 if params.has_seconds else _STEPS_FOR_A_SECOND * (params.step or 1)) > max_speed


def speeds_of(rows: pd.DataFrame, params: TableParams, least_seconds: float) -> np.ndarray:
    """Measure each row's speed [N] in m/s since the row before. It is NaN at the start of a track."""
    time, shift = moves_of(rows, params.units)
    return np.sqrt(shift[:, 0] ** 2 + shift[:, 1] ** 2) / np.maximum(time * params.seconds_in_unit, least_seconds)


def moves_of(rows: pd.DataFrame, units: Units) -> tuple[np.ndarray, np.ndarray]:
    """Since the row before: the time [N] in its column's unit, or NaN at the start of a track; and metres [N, 2]."""
    time, east, north = (np.diff(rows[name].to_numpy(), prepend=np.nan) for name in ("time", "x", "y"))
    along_x, along_y = axis_scales(units)
    shift = np.array([east * along_x, north * along_y]).T
    if units == "degrees":
        shift[:, 0] = ((shift[:, 0] + 180) % 360 - 180) * np.cos(np.radians(rows["y"].to_numpy()))
        shift *= _METRES_IN_DEGREE
    time[starts_of(rows["scene"].array.codes, rows["track"].array.codes)] = np.nan
    return time, shift
