"""Where each track of a test split ends, which is where its forecast starts, and the scenes that lead up to there."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from wayfan.core.errors import WayfanError
from wayfan.core.scene import Role
from wayfan.datasets.table import runs
from wayfan.datasets.table.cutting import Batches, Windows, scenes_in
from wayfan.datasets.table.ids import split_id
from wayfan.datasets.table.limits import SpeedLimits
from wayfan.datasets.table.params import TableParams
from wayfan.datasets.table.recordings import Recordings, step_of
from wayfan.datasets.table.resampling import ALWAYS_BRIDGED, Grid, TrackRows, with_motion
from wayfan.datasets.table.workers import warn
from wayfan.forecasts.joining import without_part

MAX_STRETCH = 4  # of a clock that is stepped by rows
_FEW_SCENES = 5

IsAsked = Callable[[np.ndarray, np.ndarray], np.ndarray]  # bool [K], from the tracks' scenes and ids


def ends_of(recordings: Recordings, params: TableParams) -> pd.DataFrame:
    """Make a row for each track, with the data's id columns and these, whose `@` no column of the data can have.

    `@scene`, `@track` and `@label`, the last time, as in a forecast; `@is_target`; and in steps, `@past` from the
    track's first row to its last, `@frame` from the scene's first row to that, and `@steps_left` to the scene's last.
    `@horizon` is the steps that the data asks for, or 0, and `@step` is one step in the time column's unit.
    """
    clock = recordings.clock

    def frames(seconds: np.ndarray) -> np.ndarray:
        return np.rint(seconds / recordings.step).astype(np.int64)

    def of_chunk(seen: TrackRows) -> pd.DataFrame:
        last = seen.take(_track_ends(seen))
        frame = frames(last.seconds)
        ends = {
            "@scene": recordings.names[last.scene],
            "@track": last.track,
            "@label": last.label,
            "@is_target": last.is_target,
            "@past": frame - frames(seen.seconds[np.searchsorted(seen.number, last.number)]),
            "@frame": frame,
            "@steps_left": last_frames[last.scene] - frame,
            "@horizon": last.side["horizon"] if "horizon" in (last.side.dtype.names or ()) else frame * 0,
            "@step": recordings.stride[last.scene],
        }
        for joined, columns in (("@scene", params.scene), ("@track", params.track)):
            number, names = pd.factorize(ends[joined])
            values = np.array([split_id(name, len(columns)) for name in names], object).reshape(-1, len(columns))
            ends |= dict(zip(columns, values[number].T, strict=True))
        return pd.DataFrame(ends)

    last_frames = frames(clock.time[runs.ends_of(clock.scene)])
    return pd.concat(recordings.map(of_chunk), ignore_index=True)


def ending_scenes(
    recordings: Recordings,
    params: TableParams,
    history: int,
    limits: SpeedLimits,
    is_asked: IsAsked | None = None,
    folder: Path | None = None,
) -> Batches:
    """Make one short scene for each time at which asked tracks end, with `history` frames before it.

    Without `is_asked`, the targets are asked for.
    """
    step = recordings.step
    count = len(recordings.names)

    def asked_ends(seen: TrackRows) -> np.ndarray:
        rows = _track_ends(seen)
        if is_asked is None:
            return rows[seen.is_target[rows]]
        return rows[is_asked(recordings.names[seen.scene[rows]], seen.take(rows).track)]

    def survey(seen: TrackRows) -> tuple[np.ndarray, np.ndarray]:
        follows = np.flatnonzero(~runs.starts_of(seen.number))
        gaps = seen.seconds[follows] - seen.seconds[follows - 1]
        is_quick = not (gaps > ALWAYS_BRIDGED * step).any()
        short_gap = np.zeros(count) if is_quick else runs.quantiles(seen.scene[follows], gaps, 0.1, count)
        return runs.paired(seen.scene, seen.seconds)[asked_ends(seen)], short_gap

    moments, short_gaps = zip(*recordings.map(survey), strict=True)
    ends = np.unique(np.concatenate(moments))
    recording, last = ends.real.astype(np.int64), ends.imag
    has_ends = np.bincount(recording, minlength=count) > 0
    max_gap = _gaps_to_bridge(np.fmin.reduce(short_gaps) * has_ends, recordings.names, params)
    clock = recordings.clock
    earliest = runs.paired(recording, last - ((history + 2) * step + max_gap[recording]))
    windows = Windows(recording, clock.time[np.searchsorted(runs.paired(clock.scene, clock.time), earliest)], last)
    start = last - step * np.floor((last - windows.first) / step + 0.5)
    grid = Grid(recordings.names[recording], start, max_gap[recording], step, Role.REQUIRED)

    def cut(seen: TrackRows) -> Iterator[TrackRows]:
        is_end = np.zeros(len(seen.scene), bool)
        is_end[asked_ends(seen)] = True
        seen = replace(seen, is_target=is_end)
        seen = limits.mended(seen if has_ends.all() else seen.take(has_ends[seen.scene]), recordings.names)
        for rows in windows.cut(with_motion(seen, params, step, max_gap[seen.scene])):
            yield replace(rows, is_target=rows.is_target & (rows.seconds == last[rows.scene]))

    return scenes_in(recordings, windows, grid, cut, params, folder)


def usual_gaps(recordings: Recordings, params: TableParams) -> np.ndarray:
    """Measure the median seconds between the distinct times of each scene that has several."""
    clock = recordings.data_clock
    follows = np.flatnonzero(~runs.starts_of(clock.scene))
    gaps = (clock.time[follows] - clock.time[follows - 1]) * params.seconds_in_unit
    medians = runs.quantiles(clock.scene[follows], gaps, 0.5, len(recordings.names))
    return medians[np.isfinite(medians)]


def refuse_other_rate(path: Path, parts: Iterable[np.ndarray], params: TableParams) -> None:
    """Refuse rows whose `usual_gaps` are far from a step. A few scenes may be further."""
    if not len(gaps := np.concatenate([[], *parts])):
        return
    gap, step = float(np.median(gaps)), step_of(params)
    limit = ALWAYS_BRIDGED if len(gaps) >= _FEW_SCENES else MAX_STRETCH
    if not 1 / limit < gap / step < limit:
        raise WayfanError(
            f"{path} has rows at {_rate(gap, params)}, but data_params.step_by is rows, which takes each for one step "
            f"at {_rate(step, params)}. Give rows at that rate, or train with step_by: time."
        )


def _track_ends(seen: TrackRows) -> np.ndarray:
    """Find each track's last row. Of a track that was split at a jump, only the last part counts."""
    last_rows = np.flatnonzero(runs.ends_of(seen.number))
    names = seen.take(last_rows).track
    return last_rows[without_part(names) == names]


def _gaps_to_bridge(short_gap: np.ndarray, names: np.ndarray, params: TableParams) -> np.ndarray:
    """Give each scene's `max_gap` [S]. Rows that are slower than the model's steps are interpolated."""
    step = step_of(params)
    is_slow = short_gap > max(params.max_gap, ALWAYS_BRIDGED * step)
    if is_slow.any():
        message = (
            f"Scene {names[is_slow][0]} has rows at {_rate(short_gap[is_slow][0], params)}, but the model steps at "
            f"{_rate(step, params)}. The history between rows is interpolated, and the forecast has the model's steps."
        )
        warn("slow rows", 1, lambda count: message)
    return np.where(is_slow, 2.5 * short_gap, params.max_gap)


def _rate(step: float, params: TableParams) -> str:
    return f"{1 / step:.3g} Hz" if params.has_seconds else f"one in {step:.3g} {params.symbols.time}"
