"""TFRecord files: for each record its length, a check of that, its bytes, and a check of those."""

import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple, TypeVar

import numpy as np

from wayfan.core.errors import WayfanError

MAX_RECORD_BYTES = 1 << 26
_HEADER = struct.Struct("<8sI")
_CHECK = struct.Struct("<I")
Parsed = TypeVar("Parsed")


class Record(NamedTuple):
    path: Path
    number: int  # in its file, from 0
    start: int  # byte

    def __str__(self) -> str:
        return f"{self.path}, record {self.number + 1:,} at byte {self.start:,}"

    def read(self, parse: Callable[[bytes], Parsed]) -> Parsed:
        """A ValueError of `parse` is put down to this record."""
        with _opened(self.path) as file:
            content = file.read(self.length_in(file))
            if file.read(_CHECK.size) != _CHECK.pack(checksum(content)):
                raise self._damaged("its bytes do not match their checksum")
        try:
            return parse(content)
        except ValueError as error:
            raise WayfanError(f"{self}: {error}.") from error

    def length_in(self, file: BinaryIO) -> int:
        """Of its content, which the file is then at."""
        size = file.seek(0, 2)
        file.seek(self.start)
        header = file.read(_HEADER.size)
        if len(header) < _HEADER.size:
            raise self._damaged("the file ends within it")
        written, check = _HEADER.unpack(header)
        if check != checksum(written):
            packed = self.start == 0 and header.startswith(b"\x1f\x8b")
            raise self._damaged(
                "it is compressed, so unpack it" if packed else "its length does not match its checksum"
            )
        length = int.from_bytes(written, "little")
        if length > MAX_RECORD_BYTES:
            raise WayfanError(f"{self}: it has {length:,} bytes, and the limit is {MAX_RECORD_BYTES:,}.")
        if file.tell() + length + _CHECK.size > size:
            raise self._damaged("the file ends within it")
        return length

    def _damaged(self, fault: str) -> WayfanError:
        return WayfanError(f"{self}: {fault}. Download the file again.")


def record_starts(path: Path) -> np.ndarray:
    """int64 [N], from the headers alone."""
    starts = [0]
    with _opened(path) as file:
        size = file.seek(0, 2)
        while starts[-1] < max(size, 1):  # an empty file is a download that failed
            length = Record(path, len(starts) - 1, starts[-1]).length_in(file)
            starts.append(file.tell() + length + _CHECK.size)
    return np.array(starts[:-1], np.int64)


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    try:
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise WayfanError(f"Cannot read {path}: {error.strerror}.") from error


def checksum(content: bytes) -> int:
    """CRC-32C, which is not zlib's, under TFRecord's mask."""
    import google_crc32c  # late, as every format is imported when a path is recognised

    crc = google_crc32c.value(content)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
