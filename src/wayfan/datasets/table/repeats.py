"""Rows that give one agent's place at one time twice: copies, the work of a coarse clock, or a fault."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from wayfan.core.errors import WayfanError
from wayfan.datasets.table.jumps import moves_of
from wayfan.datasets.table.params import TableParams
from wayfan.datasets.table.runs import numbered, starts_of
from wayfan.datasets.table.workers import warn
from wayfan.io.cells import Table

_NOT_COMPARED = ["scene", "track", "time", "label", "file", "line"]
_REACH = 2  # times as far as an agent goes in one tick of the clock


class ConflictError(WayfanError):
    """Two rows say different things about one agent at one time."""


def without_repeats(rows: pd.DataFrame, params: TableParams, tables: Sequence[Table]) -> pd.DataFrame:
    """Keep the first row of each track and time, in sorted rows. Those that differ must be the clock's doing."""
    track = numbered(rows["scene"].array.codes, rows["track"].array.codes)
    repeats = np.flatnonzero(~starts_of(track, rows["time"].to_numpy()))
    if not len(repeats):
        return rows
    values = rows.drop(columns=_NOT_COMPARED)
    later, earlier = (values.iloc[chosen].to_numpy(float) for chosen in (repeats, repeats - 1))
    differs = ((later != earlier) & ~(np.isnan(later) & np.isnan(earlier))).any(1)
    rows = rows.drop(index=repeats[~differs]).reset_index(drop=True)
    if not differs.any():
        return rows
    track = np.delete(track, repeats[~differs])
    is_repeat = ~starts_of(track, rows["time"].to_numpy())
    _require_coarse_clock(rows, track, is_repeat, params, tables)
    example = _pair(rows, int(is_repeat.argmax()), tables)
    warn(
        "coarse clock",
        int(is_repeat.sum()),
        lambda count: (
            f"{count:,} rows repeat the time of their track's row before, as {params.time} is rounded, and are left "
            f"out. One such pair is {example}."
        ),
    )
    return rows[~is_repeat].reset_index(drop=True)


def _require_coarse_clock(
    rows: pd.DataFrame, track: np.ndarray, is_repeat: np.ndarray, params: TableParams, tables: Sequence[Table]
) -> None:
    """Refuse the repeats unless they are few, and each lies as near to the row before as one tick would take it."""
    time, shift = moves_of(rows, params.units)
    distance = np.hypot(*shift.T)
    is_tied = is_repeat | np.roll(is_repeat, -1)
    if is_tied.mean() > 0.5:
        # Two agents that share an id make a zigzag; one agent under a coarse clock goes on.
        onward = (shift[:-1] * shift[1:]).sum(1)[is_repeat[:-1] & (np.diff(track) == 0)]
        if (onward > 0).sum() > max(3 * (onward < 0).sum(), 3):
            raise ConflictError(
                f"The clock is too coarse: {is_tied.mean():.0%} of the rows share their {params.time} with another row "
                f"of their track, such as {_pair(rows, int(is_repeat.argmax()), tables)}. Name a finer column in "
                "data_params.time, such as a frame number."
            )
        raise _conflict(rows, np.flatnonzero(is_repeat), tables)
    is_plain = (time > 0) & ~is_tied & ~np.roll(is_tied, 1) & np.isfinite(distance)
    is_faulty = is_repeat
    if is_plain.any():
        speeds = distance[is_plain] / time[is_plain]
        fastest = np.full(track[-1] + 1, np.quantile(speeds, 0.99))
        np.maximum.at(fastest, track[is_plain], speeds)
        tick = np.diff(np.unique(rows["time"])).min()
        is_near = (distance <= _REACH * tick * fastest[track]) & ~starts_of(rows["file"].to_numpy())
        is_faulty = is_repeat & ~is_near
    if is_faulty.any():
        raise _conflict(rows, np.flatnonzero(is_faulty), tables)


def _conflict(rows: pd.DataFrame, faulty: np.ndarray, tables: Sequence[Table]) -> ConflictError:
    row = rows.iloc[faulty[0] - 1]
    more = f", and {len(faulty) - 1:,} more pairs disagree too" if len(faulty) > 1 else ""
    return ConflictError(
        f"{_pair(rows, faulty[0], tables)} disagree about track {row['track']} at time {row['label']} in scene "
        f"{row['scene']}{more}. Remove the wrong rows, or add the column that tells them apart to data_params.scene or "
        "data_params.track."
    )


def _pair(rows: pd.DataFrame, second: int, tables: Sequence[Table]) -> str:
    """Name the lines of a row and of the one before."""
    table, other = (tables[file] for file in rows["file"].iloc[[second - 1, second]])
    line, other_line = rows["line"].iloc[[second - 1, second]]
    also = "" if other is table else f"{other.path}, "
    return f"{table.path}, {table.line_word} {line} and {also}{other.line_word} {other_line}"
