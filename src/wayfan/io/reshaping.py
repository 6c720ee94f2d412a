"""Tables that are made from others: a wide one turned long, and one with further columns."""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from wayfan.core.errors import WayfanError, first_few
from wayfan.io.cells import Block, Table, composed

log = logging.getLogger(__name__)

WidePattern = Literal["{track}_{column}", "{column}_{track}", "{column}{track}"]
TRACK_ID = "track_id"


def tracks_in_columns(columns: Sequence[str], pattern: str, x: str, y: str) -> list[str]:
    matches = (re.fullmatch(pattern.format(track="(.+)", column=x), name) for name in columns)
    return [match[1] for match in matches if match and pattern.format(track=match[1], column=y) in columns]


class WideTable(Table):
    """A row for each track that has a position. `home_7_x` becomes `x`, with `home_7` as the `track_id`."""

    def __init__(self, table: Table, pattern: str, x: str, y: str) -> None:
        self._table = table
        self._position = (x, y)
        tracks = tracks_in_columns(table.columns, pattern, x, y)
        if not tracks:
            example = " and ".join(pattern.format(track="7", column=name) for name in (x, y))
            raise WayfanError(f"{table.path} has no columns such as {example}, which data_params.wide asks for.")
        xs = tracks_in_columns(table.columns, pattern, x, x)
        ys = tracks_in_columns(table.columns, pattern, y, y)
        if halves := sorted(set(xs) ^ set(ys)):
            log.warning(
                f"{table.path}: these have only one of {x} and {y}, so they are no tracks: {first_few(halves)}."
            )
        # What every track has, and so what it can be asked for
        matches = (re.fullmatch(pattern.format(track=tracks[0], column="(.+)"), name) for name in table.columns)
        self._sources = {
            name: sources
            for name in (match[1] for match in matches if match)
            for sources in [{track: pattern.format(track=track, column=name) for track in tracks}]
            if set(sources.values()) <= set(table.columns)
        }
        table.require([source for sources in self._sources.values() for source in sources.values()])
        of_a_track = re.compile(pattern.format(track=f"({'|'.join(tracks)})", column="(.+)"))
        of_track = [TRACK_ID, *self._sources]
        self._shared = [name for name in table.columns if name not in of_track and not of_a_track.fullmatch(name)]
        self.columns = [*self._shared, *of_track]
        self.path = table.path
        self.line_word = table.line_word

    def blocks(self) -> Iterator[Block]:
        tracks = list(self._sources[self._position[0]])
        for block in self._table.blocks():
            track, row = np.indices((len(tracks), len(block.lines))).reshape(2, -1)
            cells = {name: block.cells[name].take(row) for name in self._shared}
            cells[TRACK_ID] = pa.array(tracks).take(track)
            for name, sources in self._sources.items():
                cells[name] = pa.concat_arrays([block.text(source) for source in sources.values()])
            long = replace(block, cells=pa.record_batch(cells), lines=block.lines[row])
            is_present = long.is_filled(self._position[0]) | long.is_filled(self._position[1])
            if is_present.any():
                yield long.take(is_present)


class HeldTable(Table):
    """Some rows of a table, in memory."""

    def __init__(self, table: Table, blocks: Sequence[Block]) -> None:
        self._blocks = blocks
        self.columns = table.columns
        self.path = table.path
        self.line_word = table.line_word

    def blocks(self) -> Iterator[Block]:
        return iter(self._blocks)


class TableWithConstant(Table):
    """Each row gains a column with this value."""

    def __init__(self, table: Table, column: str, value: str) -> None:
        self._table = table
        self._value = value
        self.columns = [*table.columns, column]
        self.path = table.path
        self.line_word = table.line_word

    def blocks(self) -> Iterator[Block]:
        for block in self._table.blocks():
            yield block.with_columns({self.columns[-1]: pa.repeat(self._value, len(block.lines))})


class JoinedTable(Table):
    """Each row gains the `added` cells of the side table's row that has the same `keys`."""

    def __init__(self, table: Table, side: Table, keys: Sequence[str], added: Sequence[str]) -> None:
        table.require(keys)
        side.require([*keys, *added])
        self._table = table
        self._side = side
        self._keys = keys
        self._added = added
        self.columns = [*table.columns, *added]
        self.path = table.path
        self.line_word = table.line_word

    def blocks(self) -> Iterator[Block]:
        side = self._side
        parts = [
            pa.table({name: block.text(name) for name in self._added} | {" key": self._key(block), " ": block.lines})
            for block in side.blocks()
        ]
        if not parts:
            raise WayfanError(f"{side.path} has a header but no rows.")
        rows = pa.concat_tables(parts)
        if (is_repeat := pd.Index(rows[" key"]).duplicated()).any():
            raise WayfanError(
                f"{side.path}, {side.line_word} {rows[' '][is_repeat.argmax()]}: an earlier row has the same "
                f"{' and '.join(self._keys) or 'keys'}. data_params.join must name columns that tell the rows apart."
            )
        for block in self._table.blocks():
            found = pc.index_in(self._key(block), rows[" key"])
            if found.null_count:
                log.warning(f"{self.path}: {found.null_count:,} rows have no match in {side.path.name}.")
            yield block.with_columns({name: rows[name].take(found).combine_chunks() for name in self._added})

    def _key(self, block: Block) -> pa.Array:
        labels = (composed(block.labels(name, may_be_empty=True)) for name in self._keys)
        return pc.binary_join_element_wise(pa.repeat("", len(block.lines)), *labels, "\0")
