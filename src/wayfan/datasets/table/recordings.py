"""Clean rows as recordings: in metres, and in seconds from the start of their scene."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd

from wayfan.core.errors import WayfanError
from wayfan.core.ids import renumbered
from wayfan.core.units import directions_east, nearest_meridian, projected, to_metres
from wayfan.datasets.table import labels
from wayfan.datasets.table.clocks import strides_of
from wayfan.datasets.table.jumps import without_jumps
from wayfan.datasets.table.params import TableParams
from wayfan.datasets.table.resampling import TrackRows, targets_of, track_rows_of
from wayfan.datasets.table.runs import ends_of, numbered, paired, quantiles, starts_of
from wayfan.datasets.table.side import side_of
from wayfan.datasets.table.workers import each
from wayfan.io import spilling
from wayfan.io.cells import Table

Result = TypeVar("Result")

MAX_STEPS = 100_000_000  # that one scene may span
MAX_FRAMES_A_TIME = 50  # frames that are stored for each distinct time in the data
MOST_TIMES = 1 << 21  # in a clock; past these, it keeps two for each step


class KeptRows(NamedTuple):
    """A chunk of clean rows, which may be on disk."""

    load: Callable[[], pd.DataFrame]
    count: int  # type: ignore[assignment]


def is_heavy(count: int) -> bool:
    """Tell whether a chunk of so many rows should have the memory to itself."""
    return count > 2 * spilling.CHUNK_ROWS


@dataclass(frozen=True)
class Clock:
    """The T distinct times of some scenes, in order, with the number of rows at each."""

    scene: np.ndarray
    time: np.ndarray
    rows: np.ndarray
    targets: np.ndarray  # of those rows

    @classmethod
    def of(cls, scene: np.ndarray, time: np.ndarray, rows: np.ndarray, targets: np.ndarray) -> "Clock":
        """Count up entries that are in any order."""
        tick, times = pd.factorize(time, sort=True)
        entry, moments = renumbered(scene * len(times) + tick)
        counts = (np.bincount(entry, values).astype(np.int64) for values in (rows, targets))
        return cls(moments // len(times), times[moments % len(times)], *counts)

    @classmethod
    def joined(cls, clocks: Sequence["Clock"]) -> "Clock":
        return cls.of(*map(np.concatenate, zip(*(vars(clock).values() for clock in clocks), strict=True)))

    def merged(self, is_kept: np.ndarray) -> "Clock":
        """Count the rows of each other entry under the kept one before it."""
        kept = np.flatnonzero(is_kept)
        counts = (np.add.reduceat(values, kept, dtype=np.int64) for values in (self.rows, self.targets))
        return Clock(self.scene[kept], self.time[kept], *counts)

    def thinned(self, step: float) -> "Clock":
        """Keep the first and the last time of each step, which is all that pauses and windows need."""
        steps = self.time // step
        return self.merged(starts_of(self.scene, steps) | ends_of(self.scene, steps))


class _Survey(NamedTuple):
    """What one chunk says of its S scenes."""

    names: np.ndarray
    files: np.ndarray
    clock: Clock
    stride: np.ndarray
    east: np.ndarray


class Recordings:
    """S whole scenes in one chunk, or one large scene whose tracks are in several.

    What takes a whole scene to know is worked out first, so that each chunk can then be treated alone.
    """

    def __init__(self, chunks: Sequence[KeptRows], params: TableParams, tables: Sequence[Table]) -> None:
        self.is_whole = len(chunks) == 1
        self.step = step_of(params)
        self._chunks = chunks
        self._params = params
        survey = self._surveyed()
        self.names = survey.names  # str [S]
        self.files = [tables[file].path for file in survey.files]  # the first of each scene's
        step_in_unit = self.step / params.seconds_in_unit
        self.stride = np.where(np.isnan(survey.stride), step_in_unit, survey.stride)  # [S], a step on the data's clock
        self.data_clock = survey.clock  # in the time column's unit
        self._meridian = nearest_meridian(survey.east)
        self._first = np.flatnonzero(starts_of(survey.clock.scene))
        self.clock = replace(survey.clock, time=self._seconds(survey.clock.scene, survey.clock.time))
        self._refuse_explosion(tables)

    def map(self, work: Callable[[TrackRows], Result]) -> Iterator[Result]:
        """Do some work on the rows of each chunk."""
        if self.is_whole:
            return iter([work(self._whole)])
        return each(lambda chunk: work(self._track_rows(chunk.load())), self._chunks, _is_heavy_chunk)

    def __iter__(self) -> Iterator[tuple[str, TrackRows]]:
        """Yield each scene's name and rows. A large scene comes several times, with some of its tracks."""
        for seen in self.map(lambda seen: seen):
            bounds = pairwise(np.searchsorted(seen.scene, np.arange(len(self.names) + 1)))
            alone = replace(seen, scene=np.zeros_like(seen.scene))
            yield from zip(self.names, (alone.take(slice(*rows)) for rows in bounds), strict=True)

    @cached_property
    def _whole_rows(self) -> pd.DataFrame:
        return self._chunks[0].load()

    @cached_property
    def _whole(self) -> TrackRows:
        return self._track_rows(self._whole_rows)

    def _surveyed(self) -> _Survey:
        if self.is_whole:
            return self._survey(self._whole_rows)
        params = self._params
        surveys = each(lambda chunk: self._survey(chunk.load()), self._chunks, _is_heavy_chunk)
        total = next(surveys)
        clocks = [total.clock]
        for survey in surveys:
            stride = np.where(np.isnan(total.stride), survey.stride, total.stride)
            total = total._replace(stride=stride, east=total.east + survey.east)
            clocks.append(survey.clock)
            if sum(len(clock.time) for clock in clocks) > 2 * len(clocks[0].time):  # seldom, so that time stays linear
                clocks = [Clock.joined(clocks)]
                if len(clocks[0].time) > MOST_TIMES and params.step_by == "time":
                    clocks = [clocks[0].thinned(self.step / params.seconds_in_unit)]
        return total._replace(clock=Clock.joined(clocks))

    def _survey(self, rows: pd.DataFrame) -> _Survey:
        params = self._params
        scenes = rows["scene"].array
        scene = numbered(scenes.codes)
        number = numbered(scene, rows["track"].array.codes)
        first = np.flatnonzero(starts_of(scene))
        time = rows["time"].to_numpy()
        stride = np.full(len(first), np.nan)
        east = np.zeros(len(first), complex)
        if params.step_by == "stride":
            stride = strides_of(scene, number, time)
        if params.units == "degrees":
            east = np.add.reduceat(directions_east(rows["x"].to_numpy()), first)
        clock = Clock.of(scene, time, np.ones(len(time), bool), targets_of(rows, number))
        names = scenes.categories.to_numpy(object)[scenes.codes[first]]
        return _Survey(names, rows["file"].to_numpy()[first], clock, stride, east)

    def _seconds(self, scene: np.ndarray, time: np.ndarray) -> np.ndarray:
        params = self._params
        clock = self.data_clock
        if params.step_by == "rows":
            return (
                np.searchsorted(paired(clock.scene, clock.time), paired(scene, time)) - self._first[scene]
            ) * self.step
        seconds = (time - clock.time[self._first][scene]) * params.seconds_in_unit
        if params.step_by == "stride":
            return seconds / (self.stride * params.seconds_in_unit)[scene] * self.step
        return seconds

    def _track_rows(self, rows: pd.DataFrame) -> TrackRows:
        params = self._params
        scene = numbered(rows["scene"].array.codes)
        points = np.column_stack([rows["x"].to_numpy(), rows["y"].to_numpy()])
        position = (
            projected(points, self._meridian[scene]) if params.units == "degrees" else to_metres(points, params.units)
        )
        seen = track_rows_of(rows, position, self._seconds(scene, rows["time"].to_numpy()))
        seen = replace(seen, side=side_of(rows, params, position))
        return labels.counted_from_last_inputs(seen, params, self.step) if params.labels else seen

    def _refuse_explosion(self, tables: Sequence[Table]) -> None:
        scene = self.clock.scene
        steps = self.clock.time / self.step
        gaps = np.where(starts_of(scene), 0, np.diff(steps, prepend=0))
        is_faulty = steps[ends_of(scene)] > MAX_STEPS
        if gaps.max() > MAX_FRAMES_A_TIME:
            is_faulty |= quantiles(scene[gaps > 0], gaps[gaps > 0], 0.5, len(self.names)) > MAX_FRAMES_A_TIME
        if not is_faulty.any():
            return
        leap = np.argmax(gaps * (scene == is_faulty.argmax()))
        before, after = (self._row_at(self.names[scene[leap]], time) for time in self.data_clock.time[leap - 1 :][:2])
        table = tables[after["file"]]
        raise WayfanError(
            f"{table.path}, {table.line_word}s {before['line']} and {after['line']}: the time jumps from "
            f"{before['label']} to {after['label']}, a gap of {gaps[leap]:,.0f} steps. A scene may span {MAX_STEPS:,} "
            f"steps, with typically at most {MAX_FRAMES_A_TIME} between rows. Mend the time if it is wrong, or check "
            "data_params.time_unit and step_seconds."
        )

    def _row_at(self, scene: str, time: float) -> pd.Series:
        every = (chunk.load() for chunk in self._chunks)
        return next(filter(len, (rows[(rows["scene"] == scene) & (rows["time"] == time)] for rows in every))).iloc[0]


def recordings_in_memory(rows: pd.DataFrame, params: TableParams, tables: Sequence[Table]) -> Recordings:
    """Take rows as `read_rows` gives them."""
    rows = without_jumps(rows, params, tables)
    if rows.empty:
        raise WayfanError(f"{tables[0].path} has no rows left once the stray ones are dropped.")
    return Recordings([KeptRows(lambda: rows, len(rows))], params, tables)


def step_of(params: TableParams) -> float:
    if params.step is None:
        raise WayfanError(
            "A table needs data_params.step_seconds, the time between two frames. `wayfan init` finds it."
        )
    return params.step


def _is_heavy_chunk(chunk: KeptRows) -> bool:
    return is_heavy(chunk.count)
