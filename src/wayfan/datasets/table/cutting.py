"""Cut recordings into scenes. For training and validation, those are the stretches between pauses."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa

from wayfan.core.scene import Role
from wayfan.core.scene_batch import SceneBatch
from wayfan.datasets.table.frame_rows import FRAME_ORDER, FrameRows
from wayfan.datasets.table.params import TableParams
from wayfan.datasets.table.recordings import Clock, Recordings
from wayfan.datasets.table.resampling import Grid, TrackRows, batches_of, on_frames, with_motion
from wayfan.datasets.table.runs import ends_of, numbered, paired, spread, starts_of
from wayfan.forecasts.joining import name_of_part
from wayfan.io import spilling

LONGEST_PAUSE = 300  # steps with no row at all; a longer pause is not stored, and no window spans it

Batches = Iterator[tuple[np.ndarray, SceneBatch]]  # each with the recording [S] that each of its scenes is cut from


@dataclass(frozen=True)
class Windows:
    """W stretches of time that become scenes, in order. They may overlap, but none lies within another."""

    recording: np.ndarray  # int [W]
    first: np.ndarray  # [W], the seconds of the earliest row
    last: np.ndarray  # [W], likewise

    def cut(self, seen: TrackRows) -> Iterator[TrackRows]:
        """Yield the rows of some windows at a time. Their `scene` is the window, and each has tracks of its own."""
        if np.array_equal(self.recording, np.arange(seen.scene.max(initial=-1) + 1)) and self._holds_all(seen):
            yield seen
            return
        moment = paired(seen.scene, seen.seconds)
        earliest = np.searchsorted(paired(self.recording, self.last), moment)
        beyond = np.searchsorted(paired(self.recording, self.first), moment, "right")
        opened, closed = (np.bincount(window, minlength=len(self.first) + 1) for window in (earliest, beyond))
        sizes = np.cumsum(opened - closed)[:-1]
        turn = (np.cumsum(sizes) - sizes) // max(len(moment), spilling.CHUNK_ROWS)
        for low, high in pairwise([*np.flatnonzero(starts_of(turn)), len(turn)]):
            row, place = spread(beyond.clip(low, high) - earliest.clip(low, high))
            window = earliest[row].clip(low, high) + place
            if len(row):
                order = np.argsort(window, kind="stable")
                rows = seen.take(row[order])
                yield replace(rows, scene=window[order], number=numbered(window[order], rows.number))

    def _holds_all(self, seen: TrackRows) -> bool:
        """Tell whether there is nothing to cut, where each recording has one window."""
        return bool(((seen.seconds >= self.first[seen.scene]) & (seen.seconds <= self.last[seen.scene])).all())


def scenes_in(
    recordings: Recordings,
    windows: Windows,
    grid: Grid,
    cut: Callable[[TrackRows], Iterator[TrackRows]],
    params: TableParams,
    folder: Path | None,
) -> Batches:
    """Make the windows' scenes of what `cut` takes from each chunk. A large recording is sorted in `folder`."""
    spool = spilling.Spool(folder)

    def placed(seen: TrackRows) -> Iterator[FrameRows]:
        return (on_frames(rows, grid, params) for rows in cut(seen))

    def kept(seen: TrackRows) -> list[Callable[[], pa.Table]]:
        return [spool.keep(table, table.nbytes) for table in (rows.packed() for rows in placed(seen))]

    if not len(windows.first):
        return
    chunks: Iterator[tuple[FrameRows, bool]]
    if recordings.is_whole:
        (whole,) = recordings.map(placed)
        chunks = ((rows.sorted(), False) for rows in whole)
    else:
        parts = [load for loads in recordings.map(kept) for load in loads]
        by_frame = spilling.sorted_chunks((load() for load in parts), FRAME_ORDER, spool)
        chunks = ((FrameRows.unpacked(rows), goes_on) for rows, goes_on in by_frame)
    yield from ((windows.recording[scenes], batch) for scenes, batch in batches_of(chunks, grid, params))


def labelled_scenes(recordings: Recordings, parts: range, params: TableParams, folder: Path | None) -> Batches:
    """Cut the recordings into scenes to train or validate on. Those split by time give just `parts`."""
    clock = recordings.clock
    part = _parts_of_times(clock, params)
    kept = np.flatnonzero((part >= parts.start) & (part < parts.stop))
    scene, seconds, part = clock.scene[kept], clock.time[kept], part[kept]
    is_first = starts_of(scene, part)
    is_first[1:] |= np.diff(seconds) > max(LONGEST_PAUSE * recordings.step, params.max_gap)
    windows = Windows(scene[is_first], seconds[is_first], seconds[np.roll(is_first, -1)])
    names = recordings.names[windows.recording]
    if params.split_by == "time":
        names = np.array(list(map(name_of_part, names, part[is_first] + 1)), object)
    grid = Grid(names, windows.first, np.full(len(names), params.max_gap), recordings.step, Role.CANDIDATE)

    def cut(seen: TrackRows) -> Iterator[TrackRows]:
        return (with_motion(rows, params, recordings.step) for rows in windows.cut(seen))

    return scenes_in(recordings, windows, grid, cut, params, folder)


def parts_of(seen: TrackRows, params: TableParams) -> list[TrackRows]:
    """Cut one recording as `split_by` does."""
    clock = Clock.of(seen.scene, seen.seconds, np.ones(len(seen.scene), bool), seen.is_target)
    part = _parts_of_times(clock, params)[np.searchsorted(clock.time, seen.seconds)]
    return [seen.take(part == number) for number in range(params.parts if params.split_by == "time" else 1)]


def first_validation_part(params: TableParams) -> int:
    return min(max(round(params.parts * (1 - params.val_share)), 1), params.parts - 1)


def _parts_of_times(clock: Clock, params: TableParams) -> np.ndarray:
    """Number the times [T] by stretches with equally many target rows. The `split_gap` after each cut gets -1."""
    if params.split_by == "scene":
        return np.zeros(len(clock.time), np.int64)
    counts = np.where(np.bincount(clock.scene, clock.targets)[clock.scene] > 0, clock.targets, clock.rows)
    running = np.cumsum(counts)
    before = (running - counts)[starts_of(clock.scene)]
    totals = running[ends_of(clock.scene)] - before
    places = np.floor((totals[:, None] - 1) * (np.arange(1, params.parts) / params.parts)).astype(np.int64)
    cuts = np.searchsorted(running, before[:, None] + places, "right").ravel()  # the last time of each part
    passed = np.searchsorted(cuts, np.arange(len(running)))
    part = passed - clock.scene * (params.parts - 1)
    return np.where((part == 0) | (clock.time > clock.time[cuts[passed - 1]] + params.split_gap), part, -1)
