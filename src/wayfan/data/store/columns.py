"""Append-only columns: in memory, or in a folder that is read back through memory maps."""

import math
import mmap
import os
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO, get_args
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import ArrayLike

from wayfan.core.errors import WayfanError
from wayfan.core.files import read_json, write_json
from wayfan.core.ids import LabelType

Schema = dict[str, tuple[str, tuple[int, ...]]]  # column: (dtype, shape of one row)
SECONDS_BETWEEN_SAVES = 2.0  # the most work that an interruption can lose
_WRITE_BYTES = 1 << 24  # Linux caches large writes in huge pages, which shuffled reads then reach faster
_MANIFEST = "manifest.json"
_TOTALS = ("_start", ".bounds")  # end the names of columns of running totals, each of which opens with a lone 0

# A file that is mapped twice counts twice in the memory of the process, so stores share their maps.
_mapped: WeakValueDictionary[tuple, np.memmap] = WeakValueDictionary()


@dataclass(frozen=True)
class Columns:
    arrays: Mapping[str, np.ndarray]  # read-only
    facts: dict[str, Any]
    maps: Sequence[mmap.mmap] = ()  # that the arrays lie in

    def __getitem__(self, name: str) -> np.ndarray:
        return self.arrays[name]

    def __contains__(self, name: str) -> bool:
        return name in self.arrays

    def release(self) -> None:
        """Hand back the pages that were read, so that a pass does not hold all the columns. The system caches them."""
        for mapped in self.maps:
            if hasattr(mmap, "MADV_DONTNEED") and len(mapped) >= _WRITE_BYTES:
                mapped.madvise(mmap.MADV_DONTNEED)

    def text(self, name: str, rows: np.ndarray) -> np.ndarray:
        """str [N]: the chosen rows of a text column."""
        content = self[f"{name}.utf8"].data
        bounds = self[f"{name}.bounds"]
        spans = zip(bounds[rows].tolist(), bounds[1:][rows].tolist(), strict=True)
        return np.array([str(content[start:stop], "utf8") for start, stop in spans], object)


class ColumnWriter:
    """Writes into memory. Rows come in items, such as scenes, each of which ends with `end_item`."""

    def __init__(self, schema: Schema) -> None:
        self.items = 0
        self.lengths = dict.fromkeys(schema, 0)
        self.facts: dict[str, Any] = {}
        self._schema = dict(schema)
        self._files: dict[str, Any] = {}

    @property
    def size(self) -> int:
        """In bytes."""
        return sum(_size(dtype, [self.lengths[name], *shape]) for name, (dtype, shape) in self._schema.items())

    def append(self, **columns: ArrayLike) -> None:
        for name, values in columns.items():
            dtype, shape = self._schema[name]
            rows = np.ascontiguousarray(values, dtype).reshape(-1, *shape)
            self._write(name, rows)
            self.lengths[name] += len(rows)

    def append_records(self, records: np.ndarray) -> None:
        """Each field goes to a column of its own, which needs no entry in the schema."""
        for name in records.dtype.names or ():
            self._schema.setdefault(name, (records[name].dtype.str, records[name].shape[1:]))
            self.lengths.setdefault(name, 0)
            self.append(**{name: records[name]})

    def append_text(self, name: str, texts: Iterable[str]) -> None:
        """Text needs no entry in the schema. It is kept as UTF-8 bytes and their bounds."""
        content = f"{name}.utf8"
        bounds = f"{name}.bounds"
        if content not in self._schema:
            self._schema |= {content: ("u1", ()), bounds: ("i8", ())}
            self.lengths |= {content: 0, bounds: 0}
            self.append(**{bounds: [0]})
        encoded = list(map(str.encode, texts))
        ends: np.ndarray = self.lengths[content] + np.cumsum(np.fromiter(map(len, encoded), np.int64, len(encoded)))
        self.append(**{content: np.frombuffer(b"".join(encoded), np.uint8), bounds: ends})

    def end_item(self, count: int = 1) -> None:
        self.items += count

    def columns(self) -> Columns:
        arrays = {
            name: np.frombuffer(self._files.get(name, BytesIO()).getvalue(), dtype).reshape(-1, *shape)
            for name, (dtype, shape) in self._schema.items()
        }
        return Columns(arrays, self.facts)

    def _write(self, name: str, rows: np.ndarray) -> None:
        if name not in self._files:
            self._files[name] = self._open(name)
        self._files[name].write(rows.reshape(-1).data)

    def _open(self, name: str) -> BinaryIO:
        return BytesIO()


class Draft(ColumnWriter):
    """Items that are written apart, as if they were the first, for `FolderWriter.extend`."""

    def __init__(self, schema: Schema) -> None:
        super().__init__(schema)
        self.writes: list[list[tuple[str, np.ndarray]]] = [[]]  # of each item

    def end_item(self, count: int = 1) -> None:
        assert count == 1
        self.writes.append([])
        self.items += 1

    def _write(self, name: str, rows: np.ndarray) -> None:
        self.writes[-1].append((name, rows.copy()))


class FolderWriter(ColumnWriter):
    """Saves between items every few seconds, and starts after the `items` that the folder has saved already."""

    def __init__(self, schema: Schema, folder: Path, open_files: ExitStack) -> None:
        super().__init__(schema)
        self.folder = folder
        self._open_files = open_files
        self._last_save = time.monotonic()
        with suppress(WayfanError):  # nothing sound was saved
            self._resume(read_json(folder / _MANIFEST))

    def end_item(self, count: int = 1) -> None:
        super().end_item(count)
        if time.monotonic() - self._last_save >= SECONDS_BETWEEN_SAVES:
            self.save()

    def extend(self, draft: Draft) -> None:
        """Just as if its items had been written here."""
        self._schema |= draft._schema
        self.lengths |= {name: 0 for name in draft.lengths if name not in self.lengths}
        totals = {name: self._last_total(name) for name in draft.lengths if name.endswith(_TOTALS)}
        has_zero = {name for name in totals if self.lengths[name]}
        for name, fact in draft.facts.items():
            if name.endswith("_type") and name in self.facts:
                fact = max(fact, self.facts[name], key=get_args(LabelType).index)
            self.facts[name] = fact
        for writes in draft.writes[:-1]:
            for name, rows in writes:
                if name in has_zero:
                    has_zero.remove(name)
                else:
                    self.append(**{name: rows + totals[name] if name in totals else rows})
            self.end_item()

    def _last_total(self, name: str) -> int:
        if not self.lengths[name]:
            return 0
        self._files[name].flush()
        return np.fromfile(self.folder / name, "i8", offset=8 * (self.lengths[name] - 1))[0]

    def columns(self) -> Columns:
        self.save()
        return read_columns(self.folder)

    def save(self) -> None:
        for file in self._files.values():
            file.flush()
            os.fsync(file.fileno())
        columns = {name: [dtype, [self.lengths[name], *shape]] for name, (dtype, shape) in self._schema.items()}
        manifest = {"columns": columns, "facts": self.facts, "items": self.items}
        write_json(self.folder / _MANIFEST, manifest)
        self._last_save = time.monotonic()

    def _resume(self, manifest: dict[str, Any]) -> None:
        saved = manifest["columns"]
        if manifest["items"] and all(_size_on_disk(self.folder / name) >= _size(*saved[name]) for name in saved):
            self.items = manifest["items"]
            self.facts = manifest["facts"]
            for name, (dtype, (length, *shape)) in saved.items():
                self._schema[name] = (dtype, tuple(shape))
                self.lengths[name] = length
                self._files[name] = self._open(name)
        else:
            (self.folder / _MANIFEST).unlink()

    def _open(self, name: str) -> BinaryIO:
        """Drops whatever was written after the last save."""
        file = self._open_files.enter_context((self.folder / name).open("ab", _WRITE_BYTES))
        dtype, shape = self._schema[name]
        file.truncate(_size(dtype, [self.lengths[name], *shape]))
        return file


def read_columns(folder: Path) -> Columns:
    manifest = read_json(folder / _MANIFEST)
    arrays = {name: _map(folder / name, *layout) for name, layout in manifest["columns"].items()}
    bases: list[object] = [array.base for array in arrays.values()]
    maps = [base for base in bases if isinstance(base, mmap.mmap)]
    return Columns({name: np.asarray(array) for name, array in arrays.items()}, manifest["facts"], maps)


def _map(path: Path, dtype: str, shape: list[int]) -> np.ndarray:
    if shape[0] == 0:  # an empty file cannot be mapped
        return np.frombuffer(b"", dtype).reshape(shape)
    if _size_on_disk(path) != _size(dtype, shape):
        raise WayfanError(f"{path} is missing or has the wrong size.")
    file = path.stat()
    key = (file.st_dev, file.st_ino, dtype, *shape)
    if (mapped := _mapped.get(key)) is None:
        mapped = _mapped[key] = np.memmap(str(path), dtype, "r", shape=tuple(shape))  # resolving a Path is slow
    return mapped


def _size(dtype: str, shape: list[int]) -> int:
    return np.dtype(dtype).itemsize * math.prod(shape)


def _size_on_disk(path: Path) -> int:
    return path.stat().st_size if path.is_file() else 0
