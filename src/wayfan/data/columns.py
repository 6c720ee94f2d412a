"""A folder of append-only columns that is read back through memory maps."""

import hashlib
import os
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO, Self

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from wayfan.core.errors import WayfanError
from wayfan.core.files import read_json, write_json

Schema = dict[str, tuple[str, tuple[int, ...]]]  # column: (dtype, shape of one row)
_MANIFEST = "manifest.json"


class ColumnWriter:
    def __init__(self, folder: Path, schema: Schema) -> None:
        self._folder, self._schema = folder, dict(schema)
        self._stack = ExitStack()
        self._files: dict[str, BinaryIO] = {}
        self._digest = hashlib.sha256()
        self.lengths = dict.fromkeys(schema, 0)
        self.facts: dict[str, Any] = {}

    def append(self, **columns: ArrayLike) -> None:
        for name, values in columns.items():
            dtype, shape = self._schema[name]
            rows = np.ascontiguousarray(values, dtype).reshape(-1, *shape)
            if name not in self._files:
                self._files[name] = self._stack.enter_context((self._folder / name).open("wb"))
            self._files[name].write(rows.reshape(-1).data)
            self._digest.update(rows.reshape(-1).data)
            self.lengths[name] += len(rows)

    def append_text(self, name: str, texts: Iterable[str]) -> None:
        """Text needs no entry in the schema. It is kept as Arrow keeps it: UTF-8 bytes and their bounds."""
        content, bounds = f"{name}.utf8", f"{name}.bounds"
        if content not in self._schema:
            self._schema |= {content: ("u1", ()), bounds: ("i8", ())}
            self.lengths |= {content: 0, bounds: 0}
            self.append(**{bounds: [0]})
        encoded = [text.encode() for text in texts]
        ends = self.lengths[content] + np.cumsum([len(text) for text in encoded])
        self.append(**{content: np.frombuffer(b"".join(encoded), np.uint8), bounds: ends})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        with self._stack:
            if error is None:
                for file in self._files.values():
                    file.flush()
                    os.fsync(file.fileno())
                columns = {name: [dtype, [self.lengths[name], *shape]] for name, (dtype, shape) in self._schema.items()}
                manifest = {"columns": columns, "digest": self._digest.hexdigest(), "facts": self.facts}
                write_json(self._folder / _MANIFEST, manifest)


class Columns:
    def __init__(self, folder: Path) -> None:
        manifest = read_json(folder / _MANIFEST)
        self.digest: str = manifest["digest"]  # of the content, so it survives a move of the source files
        self.facts: dict[str, Any] = manifest["facts"]
        self._arrays = {name: _map(folder / name, *layout) for name, layout in manifest["columns"].items()}

    def __getitem__(self, name: str) -> np.ndarray:
        return self._arrays[name]

    def text(self, name: str, rows: np.ndarray) -> np.ndarray:
        """str [N]: the chosen rows of a text column."""
        content, bounds = self[f"{name}.utf8"], self[f"{name}.bounds"]
        texts = pa.LargeStringArray.from_buffers(len(bounds) - 1, pa.py_buffer(bounds), pa.py_buffer(content))
        return texts.take(rows).to_numpy(zero_copy_only=False)


def _map(path: Path, dtype: str, shape: list[int]) -> np.ndarray:
    if shape[0] == 0:  # an empty file cannot be mapped
        return np.frombuffer(b"", dtype).reshape(shape)
    if not path.is_file() or path.stat().st_size != np.dtype(dtype).itemsize * np.prod(shape):
        raise WayfanError(f"{path} is missing or has the wrong size.")
    return np.asarray(np.memmap(path, dtype, "r", shape=tuple(shape)))
