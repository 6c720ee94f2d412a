"""NumPy arrays of (scene, agent, step, value), read as a table with a row for each agent and step."""

import math
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa

from wayfan.core.errors import WayfanError, first_few
from wayfan.io.cells import Block, Table
from wayfan.io.delimited import NoHeaderError

AXES = ("scene_id", "track_id", "step")
_VALUES_IN_BLOCK = 1 << 21
_MOST_VALUES_IN_TRACK = 1 << 25
_MOST_STEPS = 2_000_000_000  # padding too


class _Stored(NamedTuple):
    shape: tuple[int, ...]
    is_fortran: bool
    dtype: np.dtype
    values: IO[bytes]


class ArrayTable(Table):
    """An `.npy` file, or the one array of four axes in an `.npz`. It is streamed, and nothing is ever unpickled.

    `names` are those of the first values. Steps that hold only zeros, or no x, are padding and give no row.
    """

    def __init__(self, path: Path, names: Sequence[str] | None = None) -> None:
        self.path = path
        self._names = list(names or ("x", "y"))
        self.columns = self.spelled = [*AXES, *self._names]
        with self._opened() as array:
            self.shape = array.shape
        if self.shape[3] < len(self._names):
            raise NoHeaderError(
                f"{path} has {self.shape[3]} values at each step, too few for {first_few(self._names)}."
            )
        if math.prod(self.shape[:3]) > _MOST_STEPS or math.prod(self.shape[2:]) > _MOST_VALUES_IN_TRACK:
            raise WayfanError(f"{path} has the shape {self.shape}, which is too large for one file. Split it.")

    def blocks(self) -> Iterator[Block]:
        scenes, agents, steps, width = self.shape
        stride = max(_VALUES_IN_BLOCK // (steps * width), 1)
        with self._opened() as array:
            for first in range(0, scenes * agents, stride):
                count = min(stride, scenes * agents - first)
                content = array.values.read(count * steps * width * array.dtype.itemsize)
                values = np.frombuffer(content, array.dtype).reshape(count, steps, width)
                track, step = np.nonzero(_is_observed(values))
                if len(step):
                    named = values[track, step, : len(self._names)].T.astype(np.float64, order="C")
                    cells = pa.record_batch([*np.divmod(first + track, agents), step.copy(), *named], self.columns)
                    yield Block(self.path, cells, (first + track) * steps + step, "row")

    @contextmanager
    def _opened(self) -> Iterator[_Stored]:
        try:
            with ExitStack() as stack:
                if self.path.suffix.lower() == ".npy":
                    files: dict[str, IO[bytes]] = {self.path.name: stack.enter_context(self.path.open("rb"))}
                else:
                    archive = stack.enter_context(zipfile.ZipFile(self.path))
                    files = {name: stack.enter_context(archive.open(name)) for name in archive.namelist()[:100]}
                yield self._only_fitting({name.removesuffix(".npy"): _start_of(file) for name, file in files.items()})
        except (OSError, ValueError, EOFError, RuntimeError, TokenError, zipfile.BadZipFile, zlib.error) as error:
            raise WayfanError(f"{self.path} is cut short, or not a NumPy file: {str(error)[:200]}") from error

    def _only_fitting(self, arrays: dict[str, _Stored]) -> _Stored:
        fitting = [
            array
            for array in arrays.values()
            if len(array.shape) == 4 and min(array.shape) > 0 and array.dtype.kind in "fiu"
        ]
        if len(fitting) != 1:
            held = [
                f"{name} of {'pickled objects, which are never loaded' if array.dtype.hasobject else array.shape}"
                for name, array in arrays.items()
            ]
            raise NoHeaderError(
                f"{self.path} must hold one array of numbers whose axes are scene, agent, step and value. It holds "
                f"{first_few(held) or 'none'}. Save such an array, or pass a data frame: wayfan.init(frame, name=...)."
            )
        if fitting[0].is_fortran:
            raise WayfanError(f"{self.path} is in Fortran order. Save it again after np.ascontiguousarray.")
        return fitting[0]


def _start_of(file: IO[bytes]) -> _Stored:
    """Read an array's header, which leaves the file at its first value."""
    formats = np.lib.format
    read = formats.read_array_header_1_0 if formats.read_magic(file) == (1, 0) else formats.read_array_header_2_0
    return _Stored(*read(file), file)


def _is_observed(values: np.ndarray) -> np.ndarray:
    """Mark the steps [A, T] of tracks [A, T, V] that are no padding. A lone step of zeros may be a track's origin."""
    is_set = (values != 0).any(2)
    around = np.pad(is_set, ((0, 0), (1, 1)), constant_values=True)
    return (is_set | (around[:, :-2] & around[:, 2:])) & ~np.isnan(values[..., 0])
