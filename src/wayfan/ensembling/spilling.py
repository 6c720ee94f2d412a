"""Keep large forecasts and labels in temporary files, so that a blend holds only the rows that it is working on."""

import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import IO, Any, Generic, Self, TypeVar

import numpy as np

from wayfan.core.files import explaining_write_errors
from wayfan.core.forecast import Forecast, Rows
from wayfan.ensembling.blender import MemberForecasts

MAX_BYTES_IN_MEMORY = 16_000_000  # of one array
_BYTES_TO_MAP = 32_000_000  # at once, as mapped pages count as memory

Reader = Callable[[np.ndarray | slice], Forecast]  # from row numbers
Kind = TypeVar("Kind", bound=Rows)


class _SpilledArray:
    """Rows that are appended, and then read in any order. They move to a file once they are many."""

    def __init__(self, first: np.ndarray) -> None:
        self.dtype = first.dtype
        self.shape = (0, *first.shape[1:])
        self.row_bytes = first[:1].nbytes or 1
        self._parts: list[np.ndarray] = []
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def append(self, rows: np.ndarray) -> None:
        self._parts.append(np.ascontiguousarray(rows, self.dtype).reshape(len(rows), *self.shape[1:]))
        self.shape = (self.shape[0] + len(rows), *self.shape[1:])
        if self.shape[0] * self.row_bytes > MAX_BYTES_IN_MEMORY:
            with explaining_write_errors(Path(tempfile.gettempdir())):
                if self._file is None:
                    self._file = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as the array
                    weakref.finalize(self, self._file.close)
                self._file.writelines(part.data for part in self._parts)
                self._file.flush()
            self._parts = []

    def __getitem__(self, rows: np.ndarray | slice) -> np.ndarray:
        if self._file is None or isinstance(rows, slice):
            return self._whole()[rows]
        found = np.empty((len(rows), *self.shape[1:]), self.dtype)
        stretch = rows * self.row_bytes // _BYTES_TO_MAP
        for number in np.unique(stretch):
            found[stretch == number] = self._whole()[rows[stretch == number]]
        return found

    def _whole(self) -> np.ndarray:
        with self._lock:  # mapping a file moves its position
            if self._file is not None:
                return np.asarray(np.memmap(self._file, self.dtype, "r", shape=self.shape))
            if len(self._parts) > 1:
                self._parts = [np.concatenate(self._parts)]
            return self._parts[0]


class Spilled(Generic[Kind]):
    """Forecasts or labels, added a batch at a time and then read. Only ids and single numbers stay in memory."""

    def __init__(self, batches: Iterable[Kind] = (), ids: Rows | None = None) -> None:
        """`ids` has the ids and frames of all the rows, if they are to be shared with it."""
        self._shared = {} if ids is None else ids.identity()
        self._arrays: dict[str, _SpilledArray] = {}
        self._rest: list[Kind] = []
        for batch in batches:
            self.add(batch)

    def add(self, batch: Kind) -> None:
        large = {name: array for name, array in batch.arrays().items() if array.ndim > 1 and name != "origin"}
        for name, array in large.items():
            self._arrays.setdefault(name, _SpilledArray(array)).append(array)
        # They are copied, as a view would keep all that was read with it.
        small = {name: array.copy() for name, array in batch.arrays().items() if name not in {*large, *self._shared}}
        fields: dict[str, Any] = small | dict.fromkeys([*large, *self._shared])
        self._rest.append(replace(batch, **fields))

    @cached_property
    def ids(self) -> Kind:
        """All the rows, but with None for each array of paths or confidences. Nothing can be added after this."""
        rest = self._rest
        del self._rest
        return replace(type(rest[0]).concatenate(rest), **self._shared)

    def __len__(self) -> int:
        return len(self.ids)

    def rows_in(self, size: int) -> int:
        """Count the rows that take so many bytes."""
        return size // sum(array.row_bytes for array in self._arrays.values()) + 1

    def take(self, rows: np.ndarray | slice) -> Kind:
        """Read a slice, or numbered rows."""
        arrays: dict[str, Any] = {name: array[rows] for name, array in self._arrays.items()}
        return replace(self.ids.take(rows), **arrays)


def reader_of(forecast: Forecast) -> Reader:
    return Spilled([forecast]).take


@dataclass(frozen=True)
class _LazyForecasts(Sequence[Forecast]):
    members: Sequence[Spilled[Forecast]]
    rows: np.ndarray

    def __len__(self) -> int:
        return len(self.members)

    def __getitem__(self, member: Any) -> Any:
        if isinstance(member, slice):
            return [spilled.take(self.rows) for spilled in self.members[member]]
        return self.members[member].take(self.rows)


@dataclass(frozen=True)
class SpilledMembers(MemberForecasts):
    """A member's rows are read each time that it is asked for."""

    forecasts: _LazyForecasts

    @classmethod
    def of(cls, members: Sequence[Spilled[Forecast]], embedding: np.ndarray | None = None) -> Self:
        return cls(_LazyForecasts(members, np.arange(len(members[0]))), embedding)

    def __len__(self) -> int:
        return len(self.forecasts.rows)

    def take(self, rows: np.ndarray | slice) -> Self:
        embedding = None if self.embedding is None else self.embedding[rows]
        return type(self)(replace(self.forecasts, rows=self.forecasts.rows[rows]), embedding)

    def compact(self) -> Self:
        members = [Spilled(chunk.forecasts[member] for chunk in self.chunks()) for member in range(len(self.forecasts))]
        return self.of(members, self.embedding)

    @property
    def world(self) -> np.ndarray | None:
        worlds = [member.ids.world for member in self.forecasts.members]
        return None if any(world is None for world in worlds) else np.asarray(worlds[0])[self.forecasts.rows]
