"""The cells of a table as numbers or labels, with errors that name the line and the column."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from types import MappingProxyType
from typing import NoReturn
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wayfan.core.errors import WayfanError, first_few

_FEW_ROWS = 512  # for so few, finding those that repeat costs more than it saves
_NO_VALUE = pa.array(["", "-", "?", "na", "n/a", "#n/a", "<na>", "nan", "nat", "none", "null", "\\n"])
_ROUNDED = r"^\d([.,]\d*)?[eE]\+\d+$"
ROUNDED_FAULT = "has been rounded, as a spreadsheet or a float column does. Use the original file"
# A number whose decimal mark is the key, and whose thousands may be grouped by the other mark
NUMBER_WITH = {
    mark: rf"^[-+]?(\d*|[1-9]\d{{0,2}}([{other}]\d{{3}})+)([{mark}]\d*)?([eE][-+]?\d+)?$"
    for mark, other in (".,", ",.")
}


@dataclass(frozen=True)
class Block:
    """Some rows of a table. Those of a text file are still text, so that long ids never pass through a float."""

    path: Path
    cells: pa.RecordBatch
    lines: np.ndarray  # int [N], each row's line in the file
    line_word: str = "line"
    decimal_mark: str | None = "."  # what the rest of the file suggests, if anything

    def numbers(self, column: str, may_be_empty: bool = False) -> np.ndarray:
        """float64 [N], all finite; but NaN for an empty cell, where that is allowed."""
        values = None if self.decimal_mark == "," else _cast(self.cells[column], pa.float64())
        if values is None:
            values = self._cast_or_refuse(self._plain_numbers(column), pa.float64(), column, "is not a number")
        if (is_faulty := np.isinf(values) if may_be_empty else ~np.isfinite(values)).any():
            row = int(is_faulty.argmax())
            self.refuse(row, column, "is not a finite number" if self.text(column)[row].as_py() else "is not a number")
        return values

    def is_filled(self, column: str) -> np.ndarray:
        return ~pc.is_in(pc.utf8_lower(self.text(column)), _NO_VALUE).to_numpy(zero_copy_only=False)

    def is_numeric(self, column: str) -> bool:
        """By most of its filled cells, so that one bad cell is reported as that."""
        text = self.text(column).filter(self.is_filled(column))
        is_number = pc.match_substring_regex(text, r"^[-+\x{2212}]?[\d.,'\pZ]+([eE][-+]?\d+)?$")
        is_date = pc.match_substring_regex(text, r"^\d\d?\.\d\d?\.\d{4}$")
        return (pc.mean(pc.and_not(is_number, is_date)).as_py() or 0) > 0.5

    def integers(self, column: str) -> np.ndarray:
        """int64 [N]. `7.0` is 7, but `7.000` is refused, as it may mean 7000."""
        return self._cast_or_refuse(self._ids(column), pa.int64(), column, "is not a whole number")

    def labels(self, column: str, may_be_empty: bool = False) -> pa.Array:
        """Ids as text. A whole number is the same id with `.0` and without."""
        ids = self._ids(column)
        if not may_be_empty:
            self.refuse_any(pc.equal(ids, ""), column, "is no id. Fill it in, or remove the row")
        return ids

    def text(self, column: str) -> pa.Array:
        """Trimmed, and empty where there is no value."""
        cells = self.cells[column]
        try:
            if pa.types.is_floating(cells.type):
                cells = _float_text(cells)
            text = cells.cast(pa.string()).fill_null("")
            return pc.utf8_trim_whitespace(pc.ascii_rtrim(text, "\0"))  # fixed-width exports pad with NULs
        except pa.ArrowException:
            raise WayfanError(f"{self.path}: the column {column} holds {cells.type}, not numbers or text.") from None

    def take(self, is_kept: np.ndarray) -> "Block":
        return self if is_kept.all() else replace(self, cells=self.cells.filter(is_kept), lines=self.lines[is_kept])

    def distinct(self, columns: Sequence[str]) -> tuple["Block", np.ndarray]:
        """Keep these columns, and the first row of each set of their values. Say which of those [N] each row is like.

        What is worked out for them then holds for every row, and a fault is still found at its first line.
        """
        if len(self.lines) < _FEW_ROWS or not all(_is_plain(self.cells[name].type) for name in columns):
            return self, np.arange(len(self.lines))
        like, *others = (_numbered(self.cells[name]) for name in columns)
        for values in others:
            like = _numbered(pa.array(like * len(like) + values))
        last = int(like.argmax())  # where the last value first comes
        first = np.searchsorted(np.maximum.accumulate(like[: last + 1]), np.arange(like[last] + 1))
        cells = pa.record_batch({name: self.cells[name].take(first) for name in columns})
        return replace(self, cells=cells, lines=self.lines[first]), like

    def with_columns(self, columns: Mapping[str, pa.Array]) -> "Block":
        """Added, or in place of those with the same names."""
        by_name = dict(zip(self.cells.schema.names, self.cells.columns, strict=True))
        return replace(self, cells=pa.record_batch(by_name | dict(columns)))

    @property
    def accented_columns(self) -> list[str]:
        """Those with any text outside ASCII."""
        return [
            field.name
            for field, cells in zip(self.cells.schema, self.cells.columns, strict=True)
            if "string" in str(field.type) and not field.type.num_fields
            if not _is_ascii(cells.cast(pa.string()))
        ]

    def composed(self, columns: Collection[str] | None = None) -> "Block":
        """Compose the accents of these columns, or of all."""
        block = self.with_columns({})  # which keeps one of any columns that share a name
        accented = [name for name in block.accented_columns if columns is None or name in columns]
        return block.with_columns({name: composed(block.text(name)) for name in accented})

    def refuse(self, row: int, column: str, fault: str) -> NoReturn:
        text = self.text(column)[row].as_py()[:40]
        what = repr(text) if text else "an empty cell"
        raise WayfanError(f"{self.path}, {self.line_word} {self.lines[row]}, column {column}: {what} {fault}.")

    def _ids(self, column: str) -> pa.Array:
        text = self.text(column)
        is_word = pc.utf8_is_alpha(pc.utf8_slice_codeunits(text, 0, 1))
        if pa.types.is_integer(self.cells[column].type) or pc.all(is_word).as_py():
            return text  # on a few rows, compiling the patterns would take most of the time
        ids = pc.replace_substring_regex(text, r'^(?:="(.*)"|(-?\d+)[.,](?:0{0,2}|0{4,}))$', r"\1\2")
        self.refuse_any(pc.match_substring_regex(ids, _ROUNDED), column, ROUNDED_FAULT)
        return ids

    def _plain_numbers(self, column: str) -> pa.Array:
        """The cells with a decimal point and nothing between thousands; null where there is no value."""
        cells = pc.replace_substring(self.text(column), "\N{MINUS SIGN}", "-")
        cells = pc.replace_substring_regex(cells, r"(\d)[\pZ'\x{2019}](\d{3})", r"\1\2")
        cells = pc.replace_substring_regex(cells, r"(\d{4})[\pZ'\x{2019}](\d{3})", r"\1\2")
        cells = pc.if_else(pc.is_in(pc.utf8_lower(cells), _NO_VALUE), None, cells)
        fits = {mark: pc.match_substring_regex(cells, pattern).fill_null(True) for mark, pattern in NUMBER_WITH.items()}
        marks = [mark for mark, fit in fits.items() if pc.all(fit, min_count=0).as_py()]
        if not marks:
            usual = max(fits, key=lambda mark: pc.sum(fits[mark]).as_py())
            self.refuse_any(pc.invert(fits[usual]), column, "is not a number like the others in its column")
        if len(marks) == 2 and self.decimal_mark is None:
            fault = "may have a decimal comma or a thousands separator. Save the file with decimal points"
            self.refuse_any(pc.match_substring(cells, ","), column, fault)
        mark = marks[0] if len(marks) == 1 else self.decimal_mark or "."
        return pc.replace_substring(pc.replace_substring(cells, "," if mark == "." else ".", ""), ",", ".")

    def refuse_any(self, is_faulty: pa.Array | np.ndarray, column: str, fault: str) -> None:
        if (row := pc.index(pa.array(is_faulty), True).as_py()) >= 0:
            self.refuse(row, column, fault)

    def _cast_or_refuse(self, cells: pa.Array, to: pa.DataType, column: str, fault: str) -> np.ndarray:
        values = _cast(cells, to)
        if values is None:
            self.refuse(
                next(row for row in range(len(cells)) if _cast(cells[row : row + 1], to) is None), column, fault
            )
        return values


class Table(ABC):
    """Named columns in a file, or in memory. Names are as `plain_name` gives them."""

    path: Path
    columns: list[str]
    spelled: list[str]  # the names as a file has them
    line_word = "row"
    encoding = "utf-8"
    has_rows_of_numbers = True  # unlike prose that mentions the names of columns
    units: Mapping[str, str] = MappingProxyType({})  # by column, from a row under the header

    def require(self, columns: Sequence[str]) -> None:
        if missing := [name for name in columns if name not in self.columns]:
            others = f" It has {first_few(self.columns, limit=30)}." if len(self.columns) <= 60 else ""
            noun = "columns" if len(missing) > 1 else "column"
            raise WayfanError(f"{self.path} lacks the {noun} {first_few(missing)}.{others}")
        if repeated := [name for name, count in Counter(self.columns).items() if count > 1 and name in columns]:
            raise WayfanError(f"{self.path} has more than one column named {first_few(repeated)}.")

    @abstractmethod
    def blocks(self) -> Iterator[Block]:
        """The rows that are not empty, a few megabytes at a time."""


def plain_name(name: object) -> str:
    """`Track ID` is `track_id`, and `x [m]` is `x_m`."""
    return re.sub(r"[\W_]+", "_", normalize("NFKC", str(name)).lower()).strip("_")


def composed(text: pa.Array) -> pa.Array:
    """Each letter and its accent as one character, as in Unicode's NFC. macOS may save them as two."""
    coded = text.dictionary_encode()
    return pa.array([normalize("NFC", each) for each in coded.dictionary.to_pylist()], pa.string()).take(coded.indices)


def _is_plain(kind: pa.DataType) -> bool:
    return (
        kind in (pa.string(), pa.large_string(), pa.float32(), pa.float64(), pa.bool_())
        or pa.types.is_integer(kind)
        or pa.types.is_temporal(kind)
        or pa.types.is_dictionary(kind)
    )


def _is_ascii(text: pa.Array) -> bool:
    content = text.buffers()[2] or b""  # quick to scan, but a slice shares it with other cells
    if np.frombuffer(content, np.uint8).max(initial=0) < 128:
        return True
    return pc.all(pc.string_is_ascii(text), min_count=0).as_py()


def _numbered(cells: pa.Array) -> np.ndarray:
    """int64 [N]: a number for each value, in the order in which they first come."""
    plain = cells.indices if pa.types.is_dictionary(cells.type) else cells
    return plain.dictionary_encode("encode").indices.to_numpy().astype(np.int64)


def _float_text(cells: pa.Array) -> pa.Array:
    """Arrow would print a whole number of eleven digits with an exponent, though a float holds it exactly."""
    cells = cells.cast(pa.float32()) if pa.types.is_float16(cells.type) else cells  # which has no arithmetic
    is_whole = pc.and_(pc.equal(cells, pc.floor(cells)), pc.less(pc.abs(cells).cast(pa.float64()), 2.0**53))
    whole = pc.if_else(is_whole, cells, None).cast(pa.int64()).cast(pa.string())
    return pc.if_else(pc.is_nan(cells), None, pc.coalesce(whole, cells.cast(pa.string())))


def _cast(cells: pa.Array, to: pa.DataType) -> np.ndarray | None:
    try:
        return cells.cast(to, safe=not pa.types.is_floating(to)).to_numpy(zero_copy_only=False)
    except pa.ArrowException:
        return None
