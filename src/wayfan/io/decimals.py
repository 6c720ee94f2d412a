"""Print millions of numbers to five decimals, which Python's own formatting takes many seconds over."""

from itertools import pairwise

import numpy as np

from wayfan.core.kernels import kernel

MAX_MAGNITUDE = 1e12
_DECIMALS = 5
_WIDEST = len(",-1000000000000.00000")
_COMMA, _MINUS, _POINT, _ZERO = b",-.0"


def format_rows(values: np.ndarray) -> list[bytes]:
    """Each row of values [N, C] as b',1.00000,-2.50000'. Magnitudes must be under MAX_MAGNITUDE."""
    text = np.empty(values.size * _WIDEST, np.uint8)
    bounds = _print_rows(np.ascontiguousarray(values, np.float64), text)
    return [text[start:stop].tobytes() for start, stop in pairwise(bounds.tolist())]


@kernel
def _print_rows(values: np.ndarray, text: np.ndarray) -> np.ndarray:
    """Unsigned throughout, as that divides and indexes faster."""
    bounds = np.zeros(len(values) + 1, np.int64)
    one = np.uint64(1)
    ten = np.uint64(10)
    end = np.uint64(0)
    for row in range(len(values)):
        for value in values[row]:
            text[end] = _COMMA
            text[end + one] = _MINUS
            start = end + one + np.uint64(value < 0)
            units = np.uint64(np.rint(abs(value) * 10**_DECIMALS))
            point = start + one
            rest = units // np.uint64(10 ** (_DECIMALS + 1))
            while rest:
                point = point + one
                rest = rest // ten
            text[point] = _POINT
            end = point + np.uint64(_DECIMALS + 1)
            for place in range(_DECIMALS):
                text[end - np.uint64(place + 1)] = _ZERO + np.uint8(units % ten)
                units = units // ten
            while point > start:
                point -= one
                text[point] = _ZERO + np.uint8(units % ten)
                units = units // ten
        bounds[row + 1] = end
    return bounds
