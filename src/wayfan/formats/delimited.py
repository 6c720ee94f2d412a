"""Read CSV-like text as people really save it, with errors that name the line and the column."""

import codecs
import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from wayfan.core.errors import WayfanError, first_few

HEAD_BYTES = 1 << 18  # the header must end within this
BLOCK_BYTES = 1 << 24  # and no line may be longer than this
SEPARATORS = ",;\t|"


@dataclass(frozen=True)
class TextBlock:
    """Some rows of a table, still as text, so that long ids never pass through a float."""

    path: Path
    cells: pa.RecordBatch
    lines: np.ndarray  # int [N], each row's line in the file

    def numbers(self, column: str) -> np.ndarray:
        """float64 [N], all finite."""
        cells = self.cells[column]
        values = _cast(cells, pa.float64())
        if values is None:
            cells = pc.replace_substring(pc.utf8_trim_whitespace(cells), ",", ".")
            values = self._cast_or_refuse(cells, pa.float64(), column, "is not a number")
        if not np.isfinite(values).all():
            self.refuse(int(np.isfinite(values).argmin()), column, "is not a finite number")
        return values

    def integers(self, column: str) -> np.ndarray:
        """int64 [N]. `7.0` is 7, but `7.000` is refused, as it may mean 7000."""
        cells = pc.replace_substring_regex(pc.utf8_trim_whitespace(self.cells[column]), r"[.,](0{0,2}|0{4,})$", "")
        is_rounded = pc.match_substring_regex(cells, r"^\d([.,]\d*)?[eE]\+?\d+$").to_numpy(zero_copy_only=False)
        if is_rounded.any():
            fault = "has been rounded, as a spreadsheet or a float column does. Use the original file"
            self.refuse(int(is_rounded.argmax()), column, fault)
        return self._cast_or_refuse(cells, pa.int64(), column, "is not a whole number")

    def refuse(self, row: int, column: str, fault: str) -> NoReturn:
        text = self.cells[column][row].as_py()[:40]
        what = repr(text) if text.strip() else "an empty cell"
        raise WayfanError(f"{self.path}, line {self.lines[row]}, column {column}: {what} {fault}.")

    def _cast_or_refuse(self, cells: pa.Array, to: pa.DataType, column: str, fault: str) -> np.ndarray:
        values = _cast(cells, to)
        if values is None:
            self.refuse(
                next(row for row in range(len(cells)) if _cast(cells[row : row + 1], to) is None), column, fault
            )
        return values


class TextTable:
    """A table whose header is the first line that has all the `key_columns`. Names are lower-cased."""

    def __init__(self, path: Path, key_columns: Sequence[str]) -> None:
        self.path = path
        self._encoding, head = _read_head(path)
        self._header_line, self._separator, spelled = _find_header(path, head, key_columns)
        names = _plain_names(spelled)
        quirks = {
            f"the encoding {self._encoding}": self._encoding != "utf8",
            "lines above the header": self._header_line > 1,
            f"{self._separator!r} between cells": self._separator != ",",
            "capitals or spaces in the header": names != spelled,
        }
        self.quirks = [quirk for quirk, is_present in quirks.items() if is_present]  # how it differs from plain CSV
        self.columns = [name for name in names if name]
        self._all_columns = [name or f"unnamed {index}" for index, name in enumerate(names)]
        if repeated := [name for name, count in Counter(self.columns).items() if count > 1]:
            raise WayfanError(f"{path} has more than one column named {first_few(repeated)}.")

    def require(self, columns: Sequence[str]) -> None:
        if missing := [name for name in columns if name not in self.columns]:
            raise WayfanError(f"{self.path} lacks the column{'s' * (len(missing) > 1)} {first_few(missing)}.")

    def blocks(self) -> Iterator[TextBlock]:
        """The rows that are not empty, a few megabytes at a time."""
        odd_rows: list[pyarrow.csv.InvalidRow] = []
        next_line = self._header_line + 1
        try:
            for cells in self._open(odd_rows):
                skipped = [row.number for row in odd_rows]
                lines = np.setdiff1d(np.arange(len(cells) + len(skipped)) + next_line, skipped)[: len(cells)]
                next_line = lines[-1] + 1 if len(lines) else next_line
                filled = _filled_rows(cells)
                if filled.any():
                    yield TextBlock(self.path, cells if filled.all() else cells.filter(filled), lines[filled])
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


def _read_head(path: Path) -> tuple[str, str]:
    """The file's encoding and its first lines. A name that ends in .gz or .bz2 is unpacked."""
    if not path.is_file():
        raise WayfanError(f"There is no file {path}.")
    try:
        with pa.input_stream(path) as stream:
            head = stream.read(HEAD_BYTES)
    except OSError as error:
        raise WayfanError(f"Cannot read {path}: {error}.") from error
    match = charset_normalizer.from_bytes(head).best()
    if match is None:
        raise WayfanError(f"{path} is not a text file. Unpack it, or save it as CSV.")
    encoding = codecs.lookup(match.encoding).name
    return "utf8" if encoding in ("ascii", "utf-8") else encoding, str(match)


def _find_header(path: Path, head: str, key_columns: Sequence[str]) -> tuple[int, str, list[str]]:
    for number, line in enumerate(re.split(r"\r\n|\r|\n", head)[:100], start=1):
        for separator in SEPARATORS:
            cells = next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True), [])
            if set(key_columns) <= set(_plain_names(cells)):
                return number, separator, cells
    raise WayfanError(f"{path} has no header line with the columns {' and '.join(key_columns)}.")


def _plain_names(cells: list[str]) -> list[str]:
    return [re.sub(r"[\s-]+", "_", cell.strip().lower()) for cell in cells]


def _filled_rows(cells: pa.RecordBatch) -> np.ndarray:
    filled = np.zeros(len(cells), bool)
    for column in cells.columns:
        filled |= pc.utf8_length(pc.utf8_trim_whitespace(column)).to_numpy() > 0
        if filled.all():
            break
    return filled


def _is_blank(row: pyarrow.csv.InvalidRow) -> bool:
    return not row.text.strip(SEPARATORS + " \r\n\x1a")


def _cast(cells: pa.Array, to: pa.DataType) -> np.ndarray | None:
    try:
        return cells.cast(to).to_numpy()
    except pa.ArrowInvalid:
        return None
