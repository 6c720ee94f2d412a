"""A CSV file of how fast a run went, one row for each logged step."""

import time
from collections.abc import Mapping
from pathlib import Path

from wayfan.core.files import explaining_write_errors, read_bytes, write_bytes

_HEADER = b"step,unix_time,ranks,samples_per_second,data_wait_share\n"


class ThroughputLogger:
    def __init__(self, path: Path, first_step: int, rank_count: int) -> None:
        """Drops what an earlier process logged from `first_step` on, and a row that it left half written."""
        self._path = path
        self._rank_count = rank_count
        rows = read_bytes(path).splitlines(keepends=True) if path.exists() else []
        kept = [row for row in rows if row.endswith(b"\n") and 0 < _step_of(row) < first_step]
        write_bytes(path, b"".join([_HEADER, *kept]))

    def add(self, reading: Mapping[str, float], step: int) -> None:
        speed = reading["samples_per_second"]
        waiting = reading["data_wait_share"]
        with explaining_write_errors(self._path), self._path.open("a") as file:
            file.write(f"{step},{time.time():.3f},{self._rank_count},{speed:.2f},{waiting:.4f}\n")


def _step_of(row: bytes) -> int:
    text = row.partition(b",")[0]
    return int(text) if text.isdigit() else 0
