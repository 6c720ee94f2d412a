"""Read CSV-like text as people really save it."""

import codecs
import csv
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from wayfan.core.errors import WayfanError, first_few
from wayfan.io.cells import NUMBER_WITH, Block, Table, plain_name

HEADER_LINES = 100
HEAD_BYTES = 1 << 18  # the header must end within this
BLOCK_BYTES = 1 << 24  # and no line may be longer than this
SEPARATORS = ",;\t|"
ENCODINGS = ["cp1252", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1251", "gb18030", "cp932"]  # beside UTF-8


HeaderTest = Callable[[list[str]], bool]


class NoHeaderError(WayfanError):
    """No line near the top of a file names the wanted columns."""


class TextTable(Table):
    """A table whose header is the first line that has all the `key_columns`, or whose names pass that test.

    A file that has no such line may be given the names of its first columns, as `header`.
    """

    line_word = "line"

    def __init__(
        self, path: Path, key_columns: Sequence[str] | HeaderTest, header: Sequence[str] | None = None
    ) -> None:
        self.path = path
        self._encoding, head = read_head(path)
        found = _find_header(path, head, key_columns) if header is None else _with_header(path, head[0], header)
        self._header_line, self._separator, spelled = found
        names = list(map(plain_name, spelled))
        quirks = {
            f"the encoding {self._encoding}": self._encoding != "utf8",
            "lines above the header": self._header_line > 1,
            f"{self._separator!r} between cells": self._separator != ",",
            "capitals or spaces in the header": names != spelled,
        }
        self.quirks = [quirk for quirk, is_present in quirks.items() if is_present]  # how it differs from plain CSV
        self.columns = [name for name in names if name]
        self._all_columns = [name or f"unnamed {index}" for index, name in enumerate(names)]
        self._decimal_mark = _decimal_mark(head[self._header_line :], self._separator)
        if not callable(key_columns):
            self.require(key_columns)

    def blocks(self) -> Iterator[Block]:
        odd_rows: list[pyarrow.csv.InvalidRow] = []
        next_line = self._header_line + 1
        try:
            for cells in self._open(odd_rows):
                skipped = [row.number for row in odd_rows]
                lines = np.setdiff1d(np.arange(len(cells) + len(skipped)) + next_line, skipped)[: len(cells)]
                next_line = lines[-1] + 1 if len(lines) else next_line
                filled = _filled_rows(cells)
                if filled.any():
                    yield Block(self.path, cells, lines, decimal_mark=self._decimal_mark).take(filled)
        except (pa.ArrowInvalid, UnicodeError) as error:
            if odd_rows and not _is_blank(row := odd_rows[-1]):
                counts = f"{row.actual_columns} cells, but the header has {row.expected_columns}"
                raise WayfanError(f"{self.path}, line {row.number}: {counts}. Is the file cut short?") from None
            if "Empty CSV" not in str(error):
                raise WayfanError(f"Cannot read {self.path} as a table: {error}.") from error

    def _open(self, odd_rows: list[pyarrow.csv.InvalidRow]) -> pyarrow.csv.CSVStreamingReader:
        def note_odd_row(row: pyarrow.csv.InvalidRow) -> str:
            odd_rows.append(row)
            return "skip" if _is_blank(row) else "error"

        return pyarrow.csv.open_csv(
            self.path,
            pyarrow.csv.ReadOptions(
                use_threads=False,
                block_size=BLOCK_BYTES,
                skip_rows=self._header_line,
                column_names=self._all_columns,
                encoding=self._encoding,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self._separator, ignore_empty_lines=False, invalid_row_handler=note_odd_row
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(self._all_columns, pa.string())),
        )


def read_head(path: Path) -> tuple[str, list[str]]:
    """The file's encoding and its first lines. A name that ends in .gz or .bz2 is unpacked."""
    if not path.is_file():
        raise WayfanError(f"There is no file {path}.")
    try:
        with pa.input_stream(path) as stream:
            head = stream.read(HEAD_BYTES)
    except OSError as error:
        raise WayfanError(f"Cannot read {path}: {error}.") from error
    if (decoded := decode(head)) is None:
        raise WayfanError(f"{path} is not a text file. Unpack it, or save it as CSV.")
    return decoded[0], re.split(r"\r\n|\r|\n", decoded[1], maxsplit=2 * HEADER_LINES)[: 2 * HEADER_LINES]


def decode(start: bytes) -> tuple[str, str] | None:
    """The encoding and the text of a file's start, which may end in the middle of a character."""
    with suppress(UnicodeError):
        if b"\0" not in start:
            return "utf8", codecs.getincrementaldecoder("utf-8-sig")().decode(start)
    match = charset_normalizer.from_bytes(start, cp_isolation=ENCODINGS).best()
    return None if match is None else (codecs.lookup(match.encoding).name, str(match))


def _find_header(path: Path, head: list[str], wanted: Sequence[str] | HeaderTest) -> tuple[int, str, list[str]]:
    is_header = wanted if callable(wanted) else set(wanted).issubset
    lines = (
        (number, separator, _split(line, separator))
        for separators in (SEPARATORS, " ")
        for number, line in enumerate(head[:HEADER_LINES], start=1)
        for separator in separators
        if separator in line
    )
    for number, separator, cells in lines:
        if is_header(list(map(plain_name, cells))):
            return number, separator, cells
    columns = "that names its columns" if callable(wanted) else f"with the columns {first_few(wanted, limit=12)}"
    raise NoHeaderError(f"{path} has no header line {columns}. It starts with {head[0][:200]!r}.")


def _with_header(path: Path, first_line: str, header: Sequence[str]) -> tuple[int, str, list[str]]:
    for separator in SEPARATORS + " ":
        if (spare := len(_split(first_line, separator)) - len(header)) >= 0:
            return 0, separator, [*header, *[""] * spare]
    raise WayfanError(f"data_params.header has {len(header)} names, but {path} starts with {first_line[:200]!r}.")


def _decimal_mark(lines: list[str], separator: str) -> str | None:
    """The only mark that some cell of these lines must have; failing that, the one that goes with the separator."""
    cells = list(islice((cell.strip() for line in lines for cell in _split(line, separator)), 2000))
    fits = ([mark for mark, pattern in NUMBER_WITH.items() if re.match(pattern, cell)] for cell in cells)
    certain = {marks[0] for marks in fits if len(marks) == 1}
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


def _is_blank(row: pyarrow.csv.InvalidRow) -> bool:
    return not row.text.strip(SEPARATORS + " \r\n\x1a")
