"""Mend clocks that run backwards, at midnight or when summer time ends, and measure a scene's time between rows."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from wayfan.core.errors import WayfanError
from wayfan.datasets.table.params import TableParams
from wayfan.datasets.table.runs import ends_of, paired, quantiles, starts_of
from wayfan.datasets.table.workers import warn
from wayfan.io.cells import Table

HOUR = 3600
DAY = 24 * HOUR
_WITH_OFFSET = r":\d\d.*(?:Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)$"


def hourly_extremes(clock: np.ndarray, time: np.ndarray, params: TableParams) -> np.ndarray:
    """Keep the first and last time of each hour, `paired` with the number of its clock. They show any long pause."""
    moments = np.unique(paired(clock, time))
    keys = moments.real, moments.imag * params.seconds_in_unit // HOUR
    return moments[starts_of(*keys) | ends_of(*keys)]


def over_midnight(extremes: Sequence[np.ndarray], params: TableParams) -> Callable[..., np.ndarray]:
    """Make a function of clocks and times [N] that adds a day to the times after midnight.

    Those come before a clock's longest pause, if that is long and there are rows on both sides of midnight.
    """
    moments = np.unique(np.concatenate(extremes))
    clock, time = moments.real.astype(np.int64), moments.imag
    is_last = ends_of(clock)
    pauses = np.where(is_last, 0, np.diff(time, append=0)) * params.seconds_in_unit
    longest = np.lexsort((-pauses, clock))[starts_of(clock)]
    span = (time[is_last] - time[starts_of(clock)]) * params.seconds_in_unit
    wraps = longest[(pauses[longest] >= 8 * HOUR) & (span >= DAY - HOUR) & (span < DAY)]
    next_day_ends = np.full(clock[-1] + 1, -np.inf)
    next_day_ends[clock[wraps]] = time[wraps]
    return lambda clock, time: time + (time <= next_day_ends[clock]) * DAY / params.seconds_in_unit


def spans_midnight(rows: pd.DataFrame, params: TableParams) -> bool:
    """Tell whether some track has rows in both the first and the last minutes of a day that has no date."""
    seconds = _by_track(rows["time"] * params.seconds_in_unit, rows)
    return bool((seconds.min().between(0, 600) & seconds.max().between(DAY - 600, DAY, "left")).any())


def clock_change(rows: pd.DataFrame, params: TableParams, tables: Sequence[Table]) -> str | None:
    """Describe the fault, if a track that is otherwise in order repeats most of an hour."""
    if params.time_unit != "datetime" or params.time_zone:
        return None
    step = rows.groupby(["scene", "track"], observed=True)["time"].diff()
    is_only_one = _by_track(step < 0, rows).transform("sum") == 1
    is_change = is_only_one & (step <= -HOUR / 2) & (rows["time"] // HOUR == (rows["time"] - step) // HOUR)
    if not is_change.any():
        return None
    return (
        f"{_place(rows[is_change], tables)} repeats an hour, as local time does when the clocks go back. "
        "Name the zone, as in data_params.time_zone=Europe/Berlin."
    )


def in_utc(rows: pd.DataFrame, zone: str, tables: Sequence[Table]) -> pd.DataFrame:
    """Convert local times. In the hour that comes twice, a track's second pass starts where its time steps back."""
    wall = pd.DatetimeIndex(pd.to_datetime(rows["time"] // 1, unit="s"))
    passes = [wall.tz_localize(zone, np.full(len(wall), is_summer), "NaT") for is_summer in (True, False)]
    offsets = np.array([(wall - each.tz_convert(None)).total_seconds() for each in passes])
    offsets[:, rows["label"].str.contains(_WITH_OFFSET).to_numpy(bool)] = 0
    if (is_skipped := np.isnan(offsets[0])).any():
        raise WayfanError(f"{_place(rows[is_skipped], tables)} does not exist in {zone}. Check data_params.time_zone.")
    first = offsets.max(0)
    second = offsets.min(0)
    is_second = np.zeros(len(rows), bool)
    if (comes_twice := first != second).any():
        is_second[comes_twice] = _is_second_pass(rows, comes_twice, tables)
        # The offset tells these apart from the first pass, in forecasts too.
        label = rows["label"].to_numpy(object, copy=True)
        label[is_second] += np.array([_offset_text(offset) for offset in second[is_second]], object)
        rows = rows.assign(label=pd.array(label, pd.ArrowDtype(pa.string())))
    return rows.assign(time=rows["time"] - np.where(is_second, second, first))


def _is_second_pass(rows: pd.DataFrame, comes_twice: np.ndarray, tables: Sequence[Table]) -> np.ndarray:
    """Mark the rows [N] of a repeated hour that belong to its second pass."""
    twice = rows[comes_twice]
    nights = [twice["scene"], twice["track"], twice["time"] // DAY]
    change = twice[["time", "x", "y"]].groupby(nights, observed=True).diff()
    has_moved = (change[["x", "y"]] != 0).any(axis=1)
    steps_back = ((change["time"] < 0) | ((change["time"] == 0) & has_moved)).groupby(nights, observed=True)
    count = steps_back.transform("sum")
    if (count > 1).any():
        raise WayfanError(
            f"{_place(twice[count > 1], tables)} comes twice, as the clocks go back, and the rows' order does not say "
            "which is meant. Keep each track's rows in the order of recording, or write times with their offsets."
        )
    others = _by_track(rows["time"].mask(comes_twice), rows)
    came_before = others.ffill()[comes_twice] > twice["time"] - 2 * HOUR
    goes_on = others.bfill()[comes_twice] < twice["time"] + 2 * HOUR
    if (is_unsure := (count == 0) & (came_before == goes_on)).any():
        place = _place(twice[is_unsure], tables)
        warn("unsure hour", 1, lambda _: f"{place} comes twice, as the clocks go back. It is taken for the first.")
    return np.where(count == 1, steps_back.cummax(), goes_on & ~came_before)


def _by_track(values: pd.Series, rows: pd.DataFrame) -> "pd.api.typing.SeriesGroupBy":
    return values.groupby([rows["scene"], rows["track"]], observed=True)


def _offset_text(seconds: float) -> str:
    hours, minutes = divmod(round(abs(seconds) / 60), 60)
    return f"{'-' if seconds < 0 else '+'}{hours:02}:{minutes:02}"


def _place(rows: pd.DataFrame, tables: Sequence[Table]) -> str:
    row = rows.iloc[0]
    table = tables[row["file"]]
    return f"{table.path}, {table.line_word} {row['line']}: the time {row['label']} of track {row['track']}"


def strides_of(scene: np.ndarray, track: np.ndarray, time: np.ndarray) -> np.ndarray:
    """Measure the usual time between a track's rows in each scene [S]. It is NaN where no track has two.

    The rows [N] are sorted, and `scene` counts from 0.
    """
    count = scene.max(initial=0) + 1
    follows = np.flatnonzero(~starts_of(scene, track))
    scene, gaps = scene[follows], time[follows] - time[follows - 1]
    short = quantiles(scene, gaps, 0.25, count, lower=True)  # longer gaps may be dropped rows
    is_usual = np.abs(gaps / short[scene] - 1) < 0.1
    sizes = np.bincount(scene[is_usual], minlength=count)
    return np.bincount(scene[is_usual], gaps[is_usual], count) / np.where(sizes, sizes, np.nan)
