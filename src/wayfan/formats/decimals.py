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
    bounds = np.zeros(len(values) + 1, np.int64)
    end = 0
    for row in range(len(values)):
        for value in values[row]:
            text[end], text[end + 1] = _COMMA, _MINUS
            start = end + (2 if value < 0 else 1)
            units = np.int64(np.rint(abs(value) * 10**_DECIMALS))
            end, rest = start + _DECIMALS + 2, units // 10 ** (_DECIMALS + 1)
            while rest:
                end, rest = end + 1, rest // 10
            for place in range(end - 1, start - 1, -1):
                if place == end - _DECIMALS - 1:
                    text[place] = _POINT
                else:
                    text[place], units = _ZERO + units % 10, units // 10
        bounds[row + 1] = end
    return bounds
