"""Parquet files and data frames, read as a text table is."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa

from wayfan.io.array_tables import ArrayTable
from wayfan.io.cells import Block, Table, plain_name
from wayfan.io.containers import is_array, is_json_lines, is_text
from wayfan.io.delimited import HeaderTest, TextTable
from wayfan.io.json_lines import JsonLinesTable
from wayfan.io.parquet import column_names, is_parquet, open_parquet
from wayfan.io.text import guess_encoding, is_unicode

_ROWS_IN_BLOCK = 1 << 18


def open_table(path: Path, key_columns: Sequence[str] | HeaderTest, **text_options: Any) -> Table:
    """Open a file of any kind that is read. Of the options, an array takes `header`, and JSON lines `encoding`."""
    table: Table
    if is_array(path):
        table = ArrayTable(path, text_options.get("header"))
    elif is_json_lines(path):
        table = JsonLinesTable(path, text_options.get("encoding"))
    elif is_parquet(path):
        table = ParquetTable(path)
    else:
        return TextTable(path, key_columns, **text_options)
    table.require(() if callable(key_columns) else key_columns)
    return table


def guess_encoding_of_table(path: Path, code_page: str | None = None) -> str:
    """Guess from the whole file. One that is not Unicode is in `code_page`, if the data's is known."""
    guessed = guess_encoding(path) if is_text(path) else "utf-8"
    return code_page if code_page and not is_unicode(code_page) and not is_unicode(guessed) else guessed


class ParquetTable(Table):
    """Folders named `key=value` count as columns, as that is where a partitioned table keeps them."""

    def __init__(self, path: Path) -> None:
        self.spelled = column_names(path)
        stored = list(map(plain_name, self.spelled))
        folders = (folder.split("=", 1) for folder in path.absolute().parent.parts if "=" in folder)
        self._constants = {plain_name(key): unquote(value) for key, value in folders if plain_name(key) not in stored}
        self.path = path
        self.columns = [*stored, *self._constants]

    def blocks(self) -> Iterator[Block]:
        done = 0
        with open_parquet(self.path) as file:
            for stored in filter(len, file.iter_batches(_ROWS_IN_BLOCK)):
                constants = [pa.repeat(value, len(stored)) for value in self._constants.values()]
                cells = pa.record_batch([*stored.columns, *constants], self.columns)
                yield Block(self.path, cells, done + 1 + np.arange(len(cells)), "row")
                done += len(cells)


class FrameTable(Table):
    """A pandas frame, whose named index counts as columns, or an Arrow table. Rows are counted by position, from 0."""

    def __init__(self, frame: pd.DataFrame | pa.Table) -> None:
        self._is_arrow = isinstance(frame, pa.Table)
        levels = [] if self._is_arrow else [n for n in frame.index.names if n is not None and n not in frame.columns]
        self._frame = frame.reset_index(levels) if levels else frame
        self.path = Path("the data frame")
        self.columns = list(map(plain_name, frame.column_names if self._is_arrow else self._frame.columns))

    def blocks(self) -> Iterator[Block]:
        if len(self._frame):
            if self._is_arrow:
                arrays = [column.combine_chunks() for column in self._frame.columns]
            else:
                arrays = [_array(column) for _, column in self._frame.items()]
            cells = pa.record_batch(arrays, self.columns)
            yield Block(self.path, cells, np.arange(len(cells)), "row")


def labels_of(column: pd.Series) -> pa.Array:
    """One column of a data frame as text, as its `FrameTable` reads ids."""
    block = Block(Path("the data frame"), pa.record_batch([_array(column)], ["id"]), np.arange(len(column)), "row")
    return block.labels("id", may_be_empty=True)


def _array(column: pd.Series) -> pa.Array:
    try:
        array = pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # numbers and text in one column, or ids of over 64 bits
        array = pa.array(column.astype("string"), from_pandas=True)
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
