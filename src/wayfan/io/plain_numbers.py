"""A quick way through CSV files that hold nothing but numbers, as programs write them.

It gives up on anything else, and leaves it to `delimited`, which reads more kinds of file and explains their faults.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from wayfan.core.kernels import filling_kernel, inline

_BLOCK_BYTES = 1 << 20  # stays in cache
_COMMA, _MINUS, _POINT, _ZERO, _RETURN, _NEWLINE = b",-.0\r\n"
_ID_DIGITS = 19
_LARGEST_ID = np.uint64(2**63 - 1)
_EXACT_DIGITS = 15  # so many fit a float64, and then one division gives the nearest float
_POWERS_OF_TEN = np.array([float(10**power) for power in range(_EXACT_DIGITS)])


def read_plain_numbers(
    path: Path, id_columns: Sequence[str], value_columns: Sequence[str]
) -> tuple[np.ndarray, np.ndarray] | None:
    """int64 [N, ids] and finite float64 [N, values], if the file has just these columns, in this order."""
    header = ",".join([*id_columns, *value_columns]).encode()
    with path.open("rb") as file:
        if file.readline(len(header) + 2) not in (header + b"\n", header + b"\r\n"):
            return None
    rows = sum(map(_count_lines, _blocks(path)))
    done = 0
    if not 0 < rows * (len(id_columns) + len(value_columns)) < path.stat().st_size:
        return None
    ids = np.empty((rows, len(id_columns)), np.int64)
    values = np.empty((rows, len(value_columns)))
    for text in _blocks(path):
        start = done
        done = done + _count_lines(text)
        if not _read_block(text, ids[start:done], values[start:done]):
            return None
    return (ids, values) if done == rows else None


def _blocks(path: Path) -> Iterator[np.ndarray]:
    """The bytes after the header, in blocks that end with a newline."""
    with path.open("rb") as file:
        file.readline()
        while block := file.read(_BLOCK_BYTES) + file.readline(_BLOCK_BYTES):
            yield np.frombuffer(block if block.endswith(b"\n") else block + b"\n", np.uint8)


def _count_lines(text: np.ndarray) -> int:
    return int(np.count_nonzero(text == _NEWLINE))


def _read_block(text: np.ndarray, ids: np.ndarray, values: np.ndarray) -> bool:
    hard_text = np.empty_like(text)
    hard_bounds = np.empty(values.size + 1, np.int64)
    hard_count = _parse(text, ids, values, hard_text, hard_bounds)
    if hard_count <= 0:
        return hard_count == 0
    hard = pa.Array.from_buffers(pa.large_binary(), hard_count, [None, *map(pa.py_buffer, (hard_bounds, hard_text))])
    try:
        values[np.isnan(values)] = numbers = hard.cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        return False
    return bool(np.isfinite(numbers).all())


@filling_kernel
def _parse(
    text: np.ndarray, ids: np.ndarray, values: np.ndarray, hard_text: np.ndarray, hard_bounds: np.ndarray
) -> int:
    """Values that are not short decimals become NaN, and their text is set aside. Returns their count, or -1."""
    at = hard_count = hard_bounds[0] = 0
    for row in range(len(values)):
        for column in range(ids.shape[1]):
            number, end = _digits(text, at, np.uint64(0))
            if not 0 < end - at <= _ID_DIGITS or number > _LARGEST_ID or text[end] != _COMMA:
                return -1
            ids[row, column] = number
            at = end + 1
        for column in range(values.shape[1]):
            values[row, column], end = _short_decimal(text, at)
            if np.isnan(values[row, column]) or not _ends_cell(text[end]):
                values[row, column] = np.nan
                end = _set_aside(text, at, hard_text, hard_bounds, hard_count)
                hard_count += 1
            is_last = column == values.shape[1] - 1
            end += is_last and text[end] == _RETURN
            if text[end] != (_NEWLINE if is_last else _COMMA):
                return -1
            at = end + 1
    return hard_count


@inline
def _short_decimal(text: np.ndarray, at: int) -> tuple[float, int]:
    """The number that starts here, or NaN; and where it ends."""
    is_negative = text[np.uint64(at)] == _MINUS
    start = at + is_negative
    units, point = _digits(text, start, np.uint64(0))
    end = point
    decimals = 0
    if text[np.uint64(point)] == _POINT:
        units, end = _digits(text, point + 1, units)
        decimals = end - point - 1
    if point == start or point - start + decimals > _EXACT_DIGITS:
        return np.nan, end
    return (1 - 2 * is_negative) * (np.int64(units) / _POWERS_OF_TEN[decimals]), end


@inline
def _digits(text: np.ndarray, at: int, number: np.uint64) -> tuple[np.uint64, int]:
    """Append the digits that start here to a number, and say where they end."""
    while np.uint8(text[np.uint64(at)] - _ZERO) < 10:
        number = number * np.uint64(10) + np.uint64(text[np.uint64(at)] - _ZERO)
        at += 1
    return number, at


@inline
def _set_aside(text: np.ndarray, at: int, hard_text: np.ndarray, hard_bounds: np.ndarray, count: int) -> int:
    """Copy the cell that starts here, and say where it ends."""
    bound = hard_bounds[count]
    while not _ends_cell(text[at]):
        hard_text[bound] = text[at]
        at = at + 1
        bound = bound + 1
    hard_bounds[count + 1] = bound
    return at


@inline
def _ends_cell(byte: int) -> bool:
    return (byte == _COMMA) | (byte == _RETURN) | (byte == _NEWLINE)
