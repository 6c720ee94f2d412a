"""From tables as they were saved to clean, sorted observations."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from wayfan.core.channels import Channel, encoded
from wayfan.core.errors import WayfanError
from wayfan.core.scene import Kind
from wayfan.core.units import axis_scales, metres_in
from wayfan.datasets.features import read_codes, read_features
from wayfan.datasets.table.clocks import clock_change, in_utc
from wayfan.datasets.table.grouping import GatheredRows
from wayfan.datasets.table.ids import join_ids
from wayfan.datasets.table.params import FILE, TableParams
from wayfan.datasets.table.preparing import point_of_box, prepared
from wayfan.datasets.table.repeats import ConflictError, without_repeats
from wayfan.datasets.table.runs import numbered
from wayfan.datasets.table.workers import each, warn, with_findings
from wayfan.io.cells import Block, Table, plain_name
from wayfan.io.lists import STEP, ListTable
from wayfan.io.reshaping import WideTable
from wayfan.io.times import read_times

MAX_HORIZON = 1_000_000
MAX_COORDINATE = 1e12
CHANNEL_PREFIX = "channel "  # before a number among the rows; no column of a file has a space
_JOB = "number of job"  # a column that says which of the blocks that are read together a row is from
_ROWS_TOGETHER = 1 << 16
_NO_LATITUDE = 91  # what a ship sends when it has no fix
_NO_IDS = pa.array(["", "total", "grand total"])  # a spreadsheet may end in a row of sums
_WORDS_OF_KIND = {
    Kind.CYCLIST: r"cycl|bike|motor(?!_?veh)|scooter|moped",
    Kind.PEDESTRIAN: r"(^|_)ped|person|people|human|walk|player|skater|worker",
    Kind.VEHICLE: r"car|veh|truck|bus|van$|lorry|taxi|tram|trailer|^av$",
}


def read_rows(tables: Mapping[str, Table], params: TableParams, keep_blanks: bool = False) -> pd.DataFrame:
    """Read these tables, which are keyed by their files' stems, into memory, sorted by scene, track and time.

    The columns are those of `read_parts`, with `scene` and `track` as categories, and NaN for a heading, size or
    velocity that the tables lack.
    """
    gathered = GatheredRows(params, None)
    gathered.add(tables, read_parts(tables, params, keep_blanks))
    return in_time_order(gathered.all_rows(), params, gathered.tables)


def read_parts(
    tables: Mapping[str, Table], params: TableParams, keep_blanks: bool = False, first_file: int = 0
) -> Iterator[pa.Table]:
    """Read the observations of these tables, a block at a time.

    The columns are `scene` and `track`, dictionary-encoded; `label`, the time as text; `time`, `x` and `y` in the
    data's units; where the data has them, `heading` in radians, and `length`, `width`, `vx` and `vy` in metres;
    `kind`; `is_target`; the features; the channels' numbers; and `file` and `line`, for messages. With `keep_blanks`,
    rows with no position stay, with NaN for `x` and `y`.
    """
    jobs = (
        _Job(block, stem, file)
        for file, (stem, table) in enumerate(tables.items(), first_file)
        for block in _blocks_of(table, params)
    )

    def read(alike: list[_Job]) -> list[pa.Table]:
        joined = _read_together(alike, params, keep_blanks) if len(alike) > 1 else None
        return [_read_blocks([job], params, keep_blanks) for job in alike] if joined is None else [joined]

    return chain.from_iterable(each(read, _small_ones_together(jobs)))


class _Job(NamedTuple):
    block: Block
    stem: str
    file: int


def _small_ones_together(jobs: Iterable[_Job]) -> Iterator[list[_Job]]:
    """Group the blocks of small files that have the same columns, as a block costs milliseconds however short."""
    group: list[_Job] = []
    rows = 0
    for job in jobs:
        count = len(job.block.lines)
        if group and (rows + count > _ROWS_TOGETHER or job.block.cells.schema != group[0].block.cells.schema):
            yield group
            group, rows = [], 0
        group.append(job)
        rows += count
    if group:
        yield group


def _read_together(jobs: Sequence[_Job], params: TableParams, keep_blanks: bool) -> pa.Table | None:
    """Read several blocks as one. Give None if there is anything to say about a file, or to guess from it."""
    blocks = [job.block for job in jobs]
    if any(block.decimal_mark == "," for block in blocks):
        return None
    cells = pa.Table.from_batches([block.cells for block in blocks])
    wanted = params.columns
    for name, column in zip(cells.column_names, cells.columns, strict=True):
        is_text = name in wanted and "string" in str(column.type) and not column.type.num_fields
        if is_text and pc.any(pc.match_substring_regex(column.combine_chunks().cast(pa.string()), r",|\..*\.")).as_py():
            return None  # what parts a number's thousands is judged file by file
    with suppress(WayfanError):
        part, findings = with_findings(lambda jobs: _read_blocks(jobs, params, keep_blanks), jobs)
        return None if findings else part
    return None


def _blocks_of(table: Table, params: TableParams) -> Iterator[Block]:
    if params.lists and STEP not in table.columns and params.lists.keys() <= set(table.columns):
        table = ListTable(table, params.lists)
    if params.wide and params.x not in table.columns:  # a data frame may come in either shape
        table = WideTable(table, params.wide, params.x, params.y)
    table.require(params.columns if params.target in table.columns else params.required_columns)
    return table.blocks()


def in_time_order(rows: pd.DataFrame, params: TableParams, tables: Sequence[Table]) -> pd.DataFrame:
    """Give each track one row for each time, in order. The tracks are whole, with their rows as the files had them."""
    if rows.empty:
        return rows
    if params.time_zone:
        rows = in_utc(rows, params.time_zone, tables)
    repeated_hour = clock_change(rows, params, tables)
    track = numbered(rows["scene"].array.codes, rows["track"].array.codes)
    time = rows["time"].to_numpy()
    if ((np.diff(time) < 0) & (np.diff(track) == 0)).any():
        rows = rows.take(np.lexsort((time, track)))  # stable, so rows that tie stay in the order of their lines
    rows.index = pd.RangeIndex(len(rows))
    try:
        rows = without_repeats(rows, params, tables)
    except ConflictError:
        if repeated_hour:
            raise WayfanError(repeated_hour) from None
        raise
    if repeated_hour:
        warn("repeated hour", 1, lambda count: repeated_hour)
    return rows


def usual_kind(name: str) -> Kind | None:
    return next((kind for kind, words in _WORDS_OF_KIND.items() if re.search(words, plain_name(name))), None)


def kind_of(name: str, params: TableParams) -> Kind:
    given = {key.lower(): value for key, value in params.classes.items()}.get(name.lower())
    return Kind[given.upper()] if given else usual_kind(name) or Kind[params.default_class.upper()]


def in_radians(heading: np.ndarray, unit: str) -> np.ndarray:
    """Convert to radians anticlockwise from +x. A bearing past 360 is unknown: ships send 511 for that."""
    if unit == "compass":
        return np.radians(90 - np.where(heading > 360, np.nan, heading))
    return np.radians(heading) if unit == "degrees" else heading


def _read_blocks(jobs: Sequence[_Job], params: TableParams, keep_blanks: bool) -> pa.Table:
    """Read blocks that have the same columns. A message is right about the file only if there is just one."""
    blocks = [job.block for job in jobs]
    block = blocks[0]
    if len(blocks) > 1:
        (cells,) = pa.Table.from_batches([block.cells for block in blocks]).combine_chunks().to_batches()
        block = replace(block, cells=cells, lines=np.concatenate([block.lines for block in blocks]))
    block = block.with_columns({_JOB: pa.array(np.arange(len(jobs)).repeat([len(block.lines) for block in blocks]))})
    stems = pa.array([job.stem for job in jobs])
    block, position = _observations(prepared(block, params), params, keep_blanks)
    along_x, along_y = axis_scales(params.units)
    scale = metres_in(params.units)

    def optional(column: str) -> np.ndarray:
        return block.numbers(column, may_be_empty=True)

    def joined(columns: Sequence[str]) -> pa.Array:
        ids, like = block.distinct([_JOB if name == FILE else name for name in columns])
        labels = [stems.take(ids.cells[_JOB]) if name == FILE else ids.labels(name) for name in columns]
        return join_ids(labels).dictionary_encode().take(like)

    def channel_values(channel: Channel) -> np.ndarray:
        values = optional(channel.column)
        block.refuse_any(np.abs(values) > MAX_COORDINATE, channel.column, "is too large to forecast")
        return values

    time, label = read_times(block, params.time, params.time_unit == "datetime", params.time_format)
    columns = {"scene": joined(params.scene), "track": joined(params.track)}
    columns |= {"time": time, "label": label.dictionary_decode(), "x": position[:, 0], "y": position[:, 1]}
    if params.heading:
        columns["heading"] = in_radians(optional(params.heading), params.heading_unit)
    for name, factor in {"length": scale, "width": scale, "vx": along_x, "vy": along_y}.items():
        if column := getattr(params, name):
            columns[name] = optional(column) * factor
    columns |= {"kind": _kinds(block, params), "is_target": _targets(block, params)}
    if params.speed:
        speed = optional(params.speed) * scale
        columns |= {"vx": speed * np.cos(columns["heading"]), "vy": speed * np.sin(columns["heading"])}
    if params.horizon:
        steps = optional(params.horizon)
        steps = np.where(columns["is_target"] & ~np.isnan(position[:, 0]), steps, np.nan_to_num(steps))
        columns["horizon"] = steps
        is_count = (steps >= 0) & (steps <= MAX_HORIZON) & (steps % 1 == 0)
        block.refuse_any(~is_count, params.horizon, f"is not a number of steps from 0 to {MAX_HORIZON:,}")
    if params.site:
        columns["site"] = read_codes(block, params.site)
    columns |= read_features(block, params.features)
    if (numbers := encoded(params.channels, channel_values)) is not None:
        columns |= {f"{CHANNEL_PREFIX}{number}": values for number, values in enumerate(numbers.T)}
    files = np.array([job.file for job in jobs], np.int32)
    return pa.table(columns | {"file": files[block.cells[_JOB].to_numpy()], "line": block.lines})


def _observations(block: Block, params: TableParams, keep_blanks: bool) -> tuple[Block, np.ndarray]:
    """Keep the rows that say where a known agent is, and give those positions."""
    position = _positions(block, params)
    is_seen = np.isfinite(position[:, 0]) & np.isfinite(position[:, 1])
    if keep_blanks:
        position[~is_seen] = np.nan
        is_seen |= block.is_filled(params.time)
    has_id = np.ones(len(is_seen), bool)
    for column in set(params.track) - {FILE}:
        ids, like = block.distinct([column])
        has_id &= ~pc.is_in(pc.utf8_lower(ids.text(column)), _NO_IDS).to_numpy(zero_copy_only=False)[like]
    for what, is_left_out in (("an empty position", ~is_seen), ("no track id", is_seen & ~has_id)):
        if is_left_out.any():
            first = f"{block.line_word} {block.lines[is_left_out.argmax()]}"
            wording = partial(_left_out, block.path, what, first)
            warn((block.path, what), int(is_left_out.sum()), wording)
    is_kept = is_seen & has_id
    return block.take(is_kept), position if is_kept.all() else position.compress(is_kept, 0)


def _left_out(path: Path, what: str, first: str, count: int) -> str:
    return f"{path}: {count:,} rows with {what} are left out, the first at {first}."


def _positions(block: Block, params: TableParams) -> np.ndarray:
    """Read the positions [N, 2], with NaN where a tracker lost sight of the agent."""
    position = np.array([block.numbers(name, may_be_empty=True) for name in (params.x, params.y)]).T
    position = point_of_box(block, position, params)
    limits = [("coordinate", MAX_COORDINATE)] * 2
    if params.units == "degrees":
        limits = [("longitude", 360), ("latitude", 90)]
        position[position[:, 1] == _NO_LATITUDE] = np.nan
    for name, values, (noun, limit) in zip((params.x, params.y), position.T, limits, strict=True):
        block.refuse_any(np.abs(values) > limit, name, f"is too large for a {noun}")
    return position


def _kinds(block: Block, params: TableParams) -> np.ndarray:
    if params.agent_class is None:
        return np.full(len(block.lines), kind_of("", params), np.uint8)
    block, like = block.distinct([params.agent_class])
    names = block.labels(params.agent_class, may_be_empty=True).dictionary_encode()
    kinds = np.array([kind_of(name, params) for name in names.dictionary.to_pylist()], np.uint8)
    return kinds[names.indices.to_numpy()][like]


def _targets(block: Block, params: TableParams) -> np.ndarray:
    if params.target is None or params.target not in block.cells.schema.names:
        return np.ones(len(block.lines), bool)
    block, like = block.distinct([params.target])
    flags = pc.utf8_lower(block.labels(params.target, may_be_empty=True))
    is_marked = pc.is_in(flags, pa.array([value.lower() for value in params.target_values]))
    return is_marked.to_numpy(zero_copy_only=False)[like]
