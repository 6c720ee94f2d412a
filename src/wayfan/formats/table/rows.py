"""From tables as they were saved to one clean, sorted data frame of observations."""

import logging
import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from wayfan.core.errors import WayfanError
from wayfan.core.scene import Kind
from wayfan.formats.cells import Block, Table, plain_name
from wayfan.formats.table.params import FILE, TableParams
from wayfan.formats.times import read_times
from wayfan.formats.units import metres_in

log = logging.getLogger(__name__)

MAX_ROWS = 50_000_000  # that are held at once
MAX_COORDINATE = 1e12
_KEYS = ["scene", "track", "time"]
_WORDS_OF_KIND = {
    Kind.CYCLIST: r"cycl|bike|motor(?!_?veh)|scooter|moped",
    Kind.PEDESTRIAN: r"(^|_)ped|person|people|human|walk|player|skater|worker",
    Kind.VEHICLE: r"car|veh|truck|bus|van$|lorry|taxi|tram|trailer|^av$",
}


def read_rows(tables: Mapping[str, Table], params: TableParams) -> pd.DataFrame:
    """The rows of these tables, keyed by their files' stems, sorted by scene, track and time.

    The columns are `scene`, `track` and `label` (the time as text), which are categories; `time`, `x` and `y` in the
    data's units; `heading` in radians, and `length`, `width`, `vx` and `vy` in metres, or NaN; `kind`; `is_target`;
    and `file` and `line`, for messages.
    """
    parts, count, sources = [], 0, list(tables.values())
    for file, (name, table) in enumerate(tables.items()):
        table.require(params.columns)
        for block in table.blocks():
            parts.append(_read_block(block, name, file, params))
            if (count := count + len(block.lines)) > MAX_ROWS:
                raise WayfanError(
                    f"{table.path} takes the rows that must be read together past {MAX_ROWS:,}. Keep each scene in "
                    f"one of several files, and put '{FILE}' in data_params.scene."
                )
    if not sum(map(len, parts)):
        raise WayfanError(f"{sources[0].path} has no rows with a position.")
    rows = pa.concat_tables(parts).to_pandas()
    for key in ("scene", "track"):  # so that the order of the rows makes no difference
        rows[key] = rows[key].cat.reorder_categories(sorted(rows[key].cat.categories))
    rows = rows.sort_values([*_KEYS, "file", "line"], ignore_index=True)
    return _without_duplicates(rows, sources)


def usual_kind(name: str) -> Kind | None:
    return next((kind for kind, words in _WORDS_OF_KIND.items() if re.search(words, plain_name(name))), None)


def kind_of(name: str, params: TableParams) -> Kind:
    given = {key.lower(): value for key, value in params.classes.items()}.get(name.lower())
    return Kind[given.upper()] if given else usual_kind(name) or Kind[params.default_class.upper()]


def _read_block(block: Block, stem: str, file: int, params: TableParams) -> pa.Table:
    block, position = _with_positions(block, params)
    count, scale = len(position), metres_in(params.units)

    def optional(column: str | None) -> np.ndarray:
        return np.full(count, np.nan) if column is None else block.numbers(column, may_be_empty=True)

    def joined(columns: Sequence[str]) -> pa.Array:
        labels = [pa.repeat(stem, count) if name == FILE else block.labels(name) for name in columns]
        return pc.binary_join_element_wise(*labels, "/").dictionary_encode()

    time, label = read_times(block, params.time, params.time_unit == "datetime", params.time_format)
    columns = {"scene": joined(params.scene), "track": joined(params.track), "time": time, "label": label}
    columns |= {
        "x": position[:, 0],
        "y": position[:, 1],
        "heading": in_radians(optional(params.heading), params.heading_unit),
    }
    columns |= {name: optional(getattr(params, name)) * scale for name in ("length", "width", "vx", "vy")}
    columns |= {"kind": _kinds(block, params), "is_target": _targets(block, params)}
    return pa.table(columns | {"file": np.full(count, file), "line": block.lines})


def _with_positions(block: Block, params: TableParams) -> tuple[Block, np.ndarray]:
    """Without the rows that have no position, which is how trackers say that they lost sight of an agent."""
    position = np.stack([block.numbers(name, may_be_empty=True) for name in (params.x, params.y)], 1)
    limits = (360, 90) if params.units == "degrees" else (MAX_COORDINATE, MAX_COORDINATE)
    for row, axis in np.argwhere(np.abs(position) > limits)[:1]:
        noun = ("longitude", "latitude")[axis] if params.units == "degrees" else "coordinate"
        block.refuse(row, (params.x, params.y)[axis], f"is too large for a {noun}")
    is_seen = np.isfinite(position).all(1)
    if not is_seen.all():
        first = f"{block.line_word} {block.lines[is_seen.argmin()]}"
        log.warning(
            f"{block.path}: {(~is_seen).sum():,} rows with an empty position are left out, the first at {first}."
        )
    return block.take(is_seen), position[is_seen]


def in_radians(heading: np.ndarray, unit: str) -> np.ndarray:
    return heading if unit == "radians" else np.radians(90 - heading if unit == "compass" else heading)


def _kinds(block: Block, params: TableParams) -> np.ndarray:
    if params.agent_class is None:
        return np.full(len(block.lines), kind_of("", params), np.uint8)
    names = block.labels(params.agent_class, may_be_empty=True).dictionary_encode()
    return np.array([kind_of(name, params) for name in names.dictionary.to_pylist()], np.uint8)[
        names.indices.to_numpy()
    ]


def _targets(block: Block, params: TableParams) -> np.ndarray:
    if params.target is None:
        return np.ones(len(block.lines), bool)
    flags = pc.utf8_lower(block.labels(params.target, may_be_empty=True))
    return pc.is_in(flags, pa.array([value.lower() for value in params.target_values])).to_numpy(zero_copy_only=False)


def _without_duplicates(rows: pd.DataFrame, tables: Sequence[Table]) -> pd.DataFrame:
    repeats = np.flatnonzero(rows.duplicated(_KEYS))
    values = rows.drop(columns=[*_KEYS, "label", "file", "line"])
    later, earlier = (values.iloc[chosen].to_numpy(float) for chosen in (repeats, repeats - 1))
    conflicts = repeats[((later != earlier) & ~(np.isnan(later) & np.isnan(earlier))).any(1)]
    if len(conflicts):
        first, second = rows.iloc[conflicts[0] - 1], rows.iloc[conflicts[0]]
        table, other = tables[first["file"]], tables[second["file"]]
        also = "" if other is table else f"{other.path}, "
        raise ConflictError(
            f"{table.path}, {table.line_word} {first['line']} and {also}{other.line_word} {second['line']} disagree "
            f"about track {first['track']} at time {first['label']} in scene {first['scene']}"
            f"{f', and {len(conflicts) - 1:,} more pairs disagree too' * (len(conflicts) > 1)}. Remove the wrong rows, "
            "or add the column that tells them apart to data_params.scene or data_params.track."
        )
    return rows.drop(index=repeats).reset_index(drop=True) if len(repeats) else rows


class ConflictError(WayfanError):
    """Two rows say different things about one agent at one time."""
