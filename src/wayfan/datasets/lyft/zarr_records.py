"""One-dimensional zarr (storage version 2) arrays of records. zarr 3 cannot open Lyft's, whose fields have shapes."""

import json
import struct
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from wayfan.core.errors import WayfanError, first_few
from wayfan.core.files import read_bytes, read_json

# numcodecs also has a pickle codec, which a data set must never be able to ask for.
COMPRESSORS = ("blosc", "bz2", "gzip", "lz4", "lzma", "zlib", "zstd")
MAX_CHUNK_BYTES = 2 << 30
_BLOSC_HEADER = struct.Struct("<4xI4xI")  # bytes unpacked, bytes packed


class RecordArray:
    """Reads ranges of rows, holding no more than two chunks."""

    def __init__(self, folder: Path, required_fields: tuple[str, ...]) -> None:
        self.folder = folder
        header = folder / ".zarray"
        if not header.is_file():
            raise WayfanError(f"{header} is missing. Copy the store again, with its hidden files.")
        try:
            self._parse(read_json(header))
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise WayfanError(f"{header} does not describe an array of Lyft records: {error}.") from error
        if missing := [name for name in required_fields if name not in (self.dtype.names or ())]:
            raise WayfanError(f"{header} lacks the fields {first_few(missing)}.")
        self._chunk = lru_cache(maxsize=2)(self._decode)

    def _parse(self, header: dict[str, Any]) -> None:
        self.dtype = np.dtype([(name, kind, *map(tuple, shape)) for name, kind, *shape in header["dtype"]])
        (self.length,) = map(int, header["shape"])
        (self.chunk_rows,) = map(int, header["chunks"])
        compressor = header["compressor"]
        if self.dtype.hasobject or header.get("filters"):
            raise ValueError("Python objects and filters are not read")
        if compressor and compressor["id"] not in COMPRESSORS:
            raise ValueError(f"the compressor '{compressor['id']}' is not one of {', '.join(COMPRESSORS)}")
        if self.length < 0 or not 0 < self.chunk_rows * self.dtype.itemsize <= MAX_CHUNK_BYTES:
            raise ValueError(f"a chunk must hold between 1 and {MAX_CHUNK_BYTES:,} bytes")
        import numcodecs  # late, so that a bundle predicts without it

        self._codec = numcodecs.get_codec(compressor) if compressor else None

    def files(self) -> list[Path]:
        files = [self.folder / ".zarray"]
        for index in range(-(-self.length // self.chunk_rows)):
            # zarr would fill a missing chunk with zeros, which here can only hide an incomplete download.
            if not (chunk := self.folder / str(index)).exists():
                raise WayfanError(f"The chunk {chunk} is missing. Download or copy the store again.")
            files.append(chunk)
        return files

    def read(self, start: int, stop: int) -> np.ndarray:
        if not 0 <= start <= stop <= self.length:
            raise WayfanError(f"{self.folder} has {self.length:,} rows, but the store refers to {start:,} to {stop:,}.")
        size = self.chunk_rows
        chunks = range(start // size, -(-stop // size))
        parts = [self._chunk(index)[max(start - index * size, 0) : stop - index * size] for index in chunks]
        # Joined as bytes, as NumPy copies records field by field.
        return np.frombuffer(b"".join(part.data for part in parts), self.dtype)

    def _decode(self, index: int) -> np.ndarray:
        path = self.folder / str(index)
        content = read_bytes(path)
        expected = self.chunk_rows * self.dtype.itemsize
        try:
            # Blosc trusts its header, and would read past the end of a truncated chunk.
            is_blosc = self._codec is not None and self._codec.codec_id == "blosc"
            if is_blosc and _BLOSC_HEADER.unpack_from(content) != (expected, len(content)):
                raise ValueError("its length is not the one in its header")
            content = self._codec.decode(content) if self._codec else content
            if len(content) != expected:
                raise ValueError(f"it holds {len(content):,} bytes, not {expected:,}")
        except Exception as error:  # each codec has error types of its own
            raise WayfanError(f"The chunk {path} is truncated or damaged: {error}. Download it again.") from error
        return np.frombuffer(content, f"V{self.dtype.itemsize}")


def write_records(folder: Path, records: np.ndarray, chunk_rows: int, compress: bool = True) -> None:
    import numcodecs

    # One block for each chunk, as threads would write several in any order, and the bytes would vary.
    codec = numcodecs.Blosc("lz4", 5, numcodecs.Blosc.SHUFFLE, chunk_rows * records.itemsize) if compress else None
    header = {
        "zarr_format": 2,
        "shape": [len(records)],
        "chunks": [chunk_rows],
        "dtype": records.dtype.descr,
        "compressor": codec.get_config() if codec else None,
        "fill_value": None,
        "filters": None,
        "order": "C",
    }
    folder.mkdir(parents=True)
    (folder / ".zarray").write_text(json.dumps(header))
    for index, start in enumerate(range(0, len(records), chunk_rows)):
        rows = records[start : start + chunk_rows]
        chunk = np.zeros(chunk_rows, records.dtype)
        chunk[: len(rows)] = rows
        (folder / str(index)).write_bytes(codec.encode(chunk) if codec else chunk.tobytes())
