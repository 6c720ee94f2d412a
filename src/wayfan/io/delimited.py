"""Read CSV-like text as people really save it."""

import csv
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from wayfan.core.errors import WayfanError, first_few
from wayfan.io.cells import NUMBER_WITH, Block, Table, plain_name
from wayfan.io.headers import joined_header
from wayfan.io.text import read_head, read_pieces

HEADER_LINES = 100
SEPARATORS = ",;\t|"
_NUMBER_CELL = rf"""(^|[{SEPARATORS} "'])[-+.\N{{MINUS SIGN}}]*(?!1/[a-z])\d"""  # 1/s is a unit

# A line that is a number with this decimal mark, and none with the other
_NEEDS_MARK = {
    mark: re.compile(f"(?m)^(?={NUMBER_WITH[mark]})(?!{NUMBER_WITH[other]})") for mark, other in (".,", ",.")
}

HeaderTest = Callable[[list[str]], bool]


class NoHeaderError(WayfanError):
    """No line near the top of a file names the wanted columns."""


class TextTable(Table):
    """A table whose header is the first line that has all the `key_columns`, or whose names pass that test.

    A file that has no such line may be given the names of its first columns, as `header`. The first
    `skip_lines` lines are not looked at. Where every row must hold a number, a first row with none may hold units.
    """

    line_word = "line"

    def __init__(
        self,
        path: Path,
        key_columns: Sequence[str] | HeaderTest,
        header: Sequence[str] | None = None,
        encoding: str | None = None,
        skip_lines: int = 0,
        may_have_units: bool = False,
    ) -> None:
        self.path = path
        self.encoding, head = read_head(path, encoding)
        head = head[skip_lines:] or [""]
        found = _find_header(path, head, key_columns) if header is None else _with_header(path, head[0], header)
        above, self._separator, spelled = found
        self.title = head[: max(above - 1, 0)]  # the lines above the header
        first_row = next((line for line in head[above:] if line.strip()), "")
        if self._separator == " " and spelled[0] == "#" and len(first_row.split()) == len(spelled) - 1:
            spelled = spelled[1:]  # the header is written as a comment
        names = list(map(plain_name, spelled))
        if may_have_units and first_row and not re.search(_NUMBER_CELL, first_row):
            self.units = dict(zip(names, map(plain_name, _split(first_row, self._separator)), strict=False))
            above = head.index(first_row, above) + 1
        self._lines_above = skip_lines + above
        quirks = {
            f"the encoding {self.encoding}": self.encoding != "utf-8",
            "lines above the header": bool(self.title),
            f"{self._separator!r} between cells": self._separator != ",",
            "capitals or spaces in the header": names != spelled,
        }
        self.quirks = [quirk for quirk, is_present in quirks.items() if is_present]  # how it differs from plain CSV
        self.columns = [name for name in names if name]
        self.spelled = [spelling for name, spelling in zip(names, spelled, strict=True) if name]
        self._all_columns = [name or f"unnamed {index}" for index, name in enumerate(names)]
        self._decimal_mark = _decimal_mark(head[above:], self._separator)
        rows = [line for line in head[above:] if line.strip(f"{SEPARATORS} \x1a")][-5:]
        fitting = [row for row in rows if len(_split(row, self._separator)) >= len(self.columns) or "\t" in row]
        self.has_rows_of_numbers = sum(bool(re.search(_NUMBER_CELL, row)) for row in fitting) > len(rows) / 2
        if not callable(key_columns):
            self.require(key_columns)

    def blocks(self) -> Iterator[Block]:
        line = self._lines_above + 1
        for text in read_pieces(self.path, self.encoding, self._lines_above):
            cells = self._parse(text, line)
            filled = _filled_rows(cells)
            if filled.any():
                yield Block(self.path, cells, line + np.arange(len(cells)), "line", self._decimal_mark).take(filled)
            line += len(cells)

    def typed_batches(self, types: Mapping[str, pa.DataType]) -> Iterator[pa.RecordBatch]:
        """Quicker than `blocks`, for files that a program wrote. Any other raises ArrowInvalid."""
        if self.quirks or self._decimal_mark == ",":
            raise pa.ArrowInvalid("not a plain CSV file")
        converting = pyarrow.csv.ConvertOptions(column_types=types, include_columns=list(types), null_values=[])
        return pyarrow.csv.open_csv(self.path, pyarrow.csv.ReadOptions(use_threads=False), convert_options=converting)

    def _parse(self, text: str, first_line: int) -> pa.RecordBatch:
        """A row for each line. Arrow gets no Python object: its threads abort the process if they hold one at exit."""
        content = pa.array([text]).buffers()[2]
        try:
            table = pyarrow.csv.read_csv(
                content,
                pyarrow.csv.ReadOptions(use_threads=False, block_size=len(content) + 1, column_names=self._all_columns),
                pyarrow.csv.ParseOptions(delimiter=self._separator, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(self._all_columns, pa.string()), check_utf8=False
                ),
            )
        except pa.ArrowInvalid as error:
            tidied = re.sub(rf"(?m)^[{SEPARATORS} \x1a]+$\n?", "\n", text)
            if tidied == text and self._separator == " ":  # columns may be lined up, or split by tabs
                tidied = "\n".join(" ".join(line.split()) for line in text.split("\n"))
            if tidied != text:
                return self._parse(tidied, first_line)
            if odd := re.search(r"Row #(\d+): Expected (\d+) columns, got (\d+)", str(error)):
                fault = f"{odd[3]} cells, but the header has {odd[2]}. Is the file cut short?"
                raise WayfanError(f"{self.path}, line {first_line + int(odd[1]) - 1}: {fault}") from None
            raise WayfanError(f"Cannot read {self.path} as a table: {error}.") from error
        return table.combine_chunks().to_batches()[0]


def _find_header(path: Path, head: list[str], wanted: Sequence[str] | HeaderTest) -> tuple[int, str, list[str]]:
    is_header = wanted if callable(wanted) else set(wanted).issubset
    lines = (
        (number, separator, _split(line, separator))
        for separators in (SEPARATORS, " ")
        for number, line in enumerate(head[:HEADER_LINES], start=1)
        for separator in separators
        if separator in line
    )
    for number, separator, row in lines:
        cells = joined_header(row, (_split(line, separator) for line in reversed(head[: number - 1])))
        if is_header(list(map(plain_name, cells))):
            return number, separator, cells
    columns = "that names its columns" if callable(wanted) else f"with the columns {first_few(wanted, limit=12)}"
    raise NoHeaderError(f"{path} has no header line {columns}. It starts with {head[0][:200]!r}.")


def _with_header(path: Path, first_line: str, header: Sequence[str]) -> tuple[int, str, list[str]]:
    for separator in SEPARATORS + " ":
        if (spare := len(_split(first_line, separator)) - len(header)) >= 0:
            return 0, separator, [*header, *[""] * spare]
    raise NoHeaderError(f"data_params.header has {len(header)} names, but {path} starts with {first_line[:200]!r}.")


def _decimal_mark(lines: list[str], separator: str) -> str | None:
    """The only mark that some cell of these lines must have; failing that, the one that goes with the separator."""
    cells = list(islice(chain.from_iterable(_split(line, separator) for line in lines), 2000))
    text = "\n".join(map(str.strip, cells))
    certain = {mark for mark, pattern in _NEEDS_MARK.items() if pattern.search(text)}
    if len(certain) == 1:
        return certain.pop()
    return "," if separator == ";" and any("," in cell for cell in cells) else None


def _split(line: str, separator: str) -> list[str]:
    return next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True), [])


def _filled_rows(cells: pa.RecordBatch) -> np.ndarray:
    filled = np.zeros(len(cells), bool)
    for column in cells.columns:
        filled |= pc.utf8_length(pc.utf8_trim_whitespace(column)).to_numpy() > 0
        if filled.all():
            break
    return filled
