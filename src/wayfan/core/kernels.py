"""How hot loops are compiled: cached on disk, and without the GIL so that loader threads overlap with training."""

from collections.abc import Callable
from typing import TypeVar

import numba

Function = TypeVar("Function", bound=Callable)


def kernel(function: Function) -> Function:
    return numba.njit(cache=True, nogil=True, error_model="numpy")(function)


def fast_kernel(function: Function) -> Function:
    """A kernel that may reorder floating-point sums so as to vectorise them."""
    return numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz"})(function)


def inline(function: Function) -> Function:
    """A small helper for kernels. numba's cache misses edits to it: delete `__pycache__` after changing one."""
    return numba.njit(inline="always", error_model="numpy")(function)
