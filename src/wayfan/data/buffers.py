"""Reuse the memory of large arrays. Having the system map fresh pages costs more than drawing a raster does."""

import math
import weakref
from collections import deque
from contextlib import suppress

import numpy as np

_spare: deque[np.ndarray] = deque(maxlen=8)


def recycled_bytes(shape: tuple[int, ...]) -> np.ndarray:
    """An uninitialised uint8 array. Its memory is reused only after it, and every view of it, has been dropped."""
    size = math.prod(shape)
    memory = None
    with suppress(IndexError):
        while memory is None or not size <= len(memory) <= 2 * size:
            memory = _spare.pop()
        return _lend(memory, shape)
    return _lend(np.empty(size, np.uint8), shape)


def _lend(memory: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    # Going through a memoryview makes `loan`, not `memory`, the base that all views keep alive.
    loan = np.frombuffer(memory.data, np.uint8, math.prod(shape))
    weakref.finalize(loan, _spare.append, memory)
    return loan.reshape(shape)
