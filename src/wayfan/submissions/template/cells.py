"""A template, or a file that is laid out like one, held compactly."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from wayfan.core.errors import WayfanError
from wayfan.io.cells import Block, Table
from wayfan.io.parquet import is_parquet, open_parquet
from wayfan.io.sizes import Unpacked
from wayfan.io.typed_tables import guess_encoding_of_table, open_table
from wayfan.submissions.coded import Coded, narrowed

MAX_CELLS = 200_000_000


@dataclass(frozen=True)
class Part:
    """A few megabytes of rows."""

    lines: np.ndarray  # int [R], each row's line in the file
    columns: dict[str, tuple[Block, np.ndarray]]  # as `Block.distinct` gives them

    @classmethod
    def of(cls, block: Block, columns: Iterable[str]) -> Self:
        def compact(name: str) -> tuple[Block, np.ndarray]:
            cells = block.cells[name]
            cells = cells.cast(pa.string()) if pa.types.is_string_view(cells.type) else cells  # which has no `take`
            distinct, codes = replace(block, cells=pa.record_batch({name: cells}), lines=lines).distinct([name])
            return distinct, narrowed(codes)

        lines = narrowed(block.lines)
        return cls(lines, {name: compact(name) for name in columns})

    def cells(self, column: str, rows: np.ndarray | slice = slice(None)) -> pa.Array:
        """Give a column's cells just as the file has them."""
        distinct, codes = self.columns[column]
        return distinct.cells[column].take(codes[rows])


@dataclass(frozen=True)
class Sheet:
    table: Table
    parts: list[Part]
    compose_accents: bool = True  # in labels, as in the tracks that they name

    def __len__(self) -> int:
        return sum(len(part.lines) for part in self.parts)

    @property
    def lines(self) -> np.ndarray:
        return np.concatenate([part.lines for part in self.parts])

    def place(self, row: int | np.intp) -> str:
        return f"{self.table.path}, {self.table.line_word} {self.lines[row]}"

    def spans(self) -> Iterator[tuple[slice, Part]]:
        """Give each part with its rows in the whole."""
        stop = 0
        for part in self.parts:
            yield slice(stop, stop := stop + len(part.lines)), part

    def block_of(self, columns: dict[str, pa.Array], lines: np.ndarray) -> Block:
        """Make a block of other cells that reads numbers, and words its errors, as this file's do."""
        model, _ = next(iter(self.parts[0].columns.values()))
        return replace(model, cells=pa.record_batch(columns), lines=lines)

    def take(self, rows: np.ndarray, columns: list[str]) -> Self:
        """Keep a few rows, given in rising order, and these columns."""
        chosen = [(part, rows[(rows >= span.start) & (rows < span.stop)] - span.start) for span, part in self.spans()]
        cells = {name: pa.concat_arrays([part.cells(name, kept) for part, kept in chosen]) for name in columns}
        return replace(self, parts=[Part.of(self.block_of(cells, self.lines[rows]), columns)])

    def agrees(self, other: Self, column: str) -> bool:
        """Say whether both have just the same cells in a column, of the same type."""
        first, second = (pa.chunked_array([part.cells(column) for part in sheet.parts]) for sheet in (self, other))
        return first.equals(second)

    def label_parts(self, column: str) -> Iterator[tuple[pa.Array, np.ndarray]]:
        """Give each part's distinct cells as ids, and each row's place among them."""
        for distinct, codes in (part.columns[column] for part in self.parts):
            block = distinct.composed() if self.compose_accents else distinct
            yield block.labels(column, may_be_empty=True), codes

    def coded_labels(self, column: str) -> Coded:
        return Coded.concatenate(Coded.of(labels).take(codes) for labels, codes in self.label_parts(column))

    def labels(self, columns: list[str]) -> pd.DataFrame:
        return pd.DataFrame({name: self.coded_labels(name).decoded().to_pandas() for name in columns})

    def labels_in_row(self, row: int, columns: list[str]) -> list[str]:
        return self.take(np.array([row]), columns).labels(columns).iloc[0].tolist()

    def distinct_texts(self, column: str) -> pa.Array:
        """Give a column's distinct cells, trimmed and in lower case."""
        texts = (part.columns[column][0].text(column) for part in self.parts)
        return pc.unique(pa.chunked_array(map(pc.utf8_lower, texts)))

    def numbers(self, column: str, may_be_empty: bool = False) -> np.ndarray:
        parts = (part.columns[column] for part in self.parts)
        return np.concatenate([distinct.numbers(column, may_be_empty)[codes] for distinct, codes in parts])


def open_sheet(path: Path, encoding: str | None = None) -> Table:
    """Open a file whose header is its first line of several cells, none of which is a number."""

    def is_header(cells: list[str]) -> bool:
        return sum(map(bool, cells)) > 1 and not any(re.fullmatch(r"[\d_]+", cell) for cell in cells)

    return open_table(path, is_header, encoding=encoding)


def read_sheet(path: Path, encoding: str | None = None, compose_accents: bool = True) -> Sheet:
    table = open_sheet(path, encoding)
    _refuse_too_many_cells(table)
    if encoding is None and (encoding := guess_encoding_of_table(path)) != table.encoding:  # its start misled
        table = open_sheet(path, encoding)
    table.require(table.columns)
    if not (parts := [Part.of(block, table.columns) for block in table.blocks()]):
        raise WayfanError(f"{path} has a header but no rows.")
    return Sheet(table, parts, compose_accents)


def _refuse_too_many_cells(table: Table) -> None:
    most_rows = MAX_CELLS // max(len(table.columns), 1)
    if any(rows > most_rows for rows in _rows_so_far(table.path)):
        raise WayfanError(f"{table.path} has more than {MAX_CELLS:,} cells, the limit for a template.")


def _rows_so_far(path: Path) -> Iterator[int]:
    """Count a file's rows as it goes by, which is far quicker than reading them."""
    if is_parquet(path):
        with open_parquet(path) as file:
            yield file.metadata.num_rows
        return
    rows = -1  # for the header
    with suppress(OSError), Unpacked(path) as stream:  # reading the rows explains any damage
        while piece := stream.read(1 << 22):
            yield (rows := rows + (piece.count(b"\n") or piece.count(b"\r")))
