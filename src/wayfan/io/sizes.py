"""How large a file may be, and how one that is too large is known before it has been read."""

import io
from pathlib import Path
from typing import Any

import pyarrow as pa

from wayfan.core.errors import WayfanError

MAX_ROWS = 500_000_000
MAX_PACKING = 200  # bytes of text for each byte of a packed file. Tracks give 3 to 20
_WINDOW = 1 << 26  # bytes of text over which that is measured
_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}


def refuse_too_many_rows(path: Path, rows: int, limit: int | None = None, is_estimate: bool = False) -> None:
    if rows > (limit := limit or MAX_ROWS):
        count = f"about {int(float(f'{rows:.2g}')):,}" if is_estimate else f"{rows:,}"
        raise WayfanError(f"{path} has {count} rows, and the limit for one file is {limit:,}. Split it by scene.")


class Unpacked(io.RawIOBase):
    """The bytes of a file, unpacked if its name ends in .gz, .bz2 or .zst. Any part that swells absurdly is refused."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._streams: list[pa.NativeFile] = []
        self._file = pa.OSFile(str(path))
        self._streams += [self._file, pa.input_stream(self._file, _CODECS.get(path.suffix))]
        self._given = 0
        self._window_start = (0, 0)  # the bytes given, and the bytes of the file taken

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._streams[-1].readinto(buffer)
        self._given += count
        if (given := self._given - self._window_start[0]) >= _WINDOW:
            if given > MAX_PACKING * (self._file.tell() - self._window_start[1]):
                raise WayfanError(
                    f"{self._path} unpacks to more than {MAX_PACKING} times its size, which no table of tracks does. "
                    "If the file is sound, unpack it first."
                )
            self._window_start = (self._given, self._file.tell())
        return count

    def close(self) -> None:
        for stream in reversed(self._streams):
            stream.close()
        super().close()

    def refuse_if_too_long(self, head: bytes) -> None:
        """Estimate the lines from the `head`, which has just been read. A packed file is read on for a while."""
        size = self._path.stat().st_size
        sample = _WINDOW // MAX_PACKING
        if size <= sample:
            return
        while self._path.suffix in _CODECS and self._file.tell() <= sample and self.read(1 << 20):
            pass
        lines = head.count(b"\n") / len(head) * self._given * size / self._file.tell() if head else 0
        refuse_too_many_rows(self._path, int(lines), is_estimate=True)
