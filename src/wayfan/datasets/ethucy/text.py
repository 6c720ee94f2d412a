"""One ETH/UCY file: lines of frame, pedestrian id, x and y, with no header."""

import re
from pathlib import Path

import numpy as np

from wayfan.core.errors import WayfanError
from wayfan.io.text import read_head, read_pieces

FRAME_STEP = 10
MAX_BYTES = 1 << 26
MAX_FRAMES = 10**7


def read_rows(path: Path, encoding: str | None = None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """int frames [N], int ids [N] and metres [N, 2], sorted by id and frame, without exact duplicates."""
    rows, lines = _numbers(path, encoding)
    rows, first = np.unique(rows[:, [1, 0, 2, 3]], axis=0, return_index=True)
    lines = lines[first]
    track = rows[:, 0].astype(np.int64)
    stamp = rows[:, 1].astype(np.int64)
    if (is_repeat := (np.diff(track) == 0) & (np.diff(stamp) == 0)).any():
        row = is_repeat.argmax()
        where = "lines {} and {}".format(*sorted(lines[row : row + 2]))
        raise WayfanError(f"{path}, {where}: pedestrian {track[row]} is in two places in frame {stamp[row]}.")
    if np.ptp(stamp) > MAX_FRAMES:
        raise WayfanError(f"{path}, line {lines[stamp.argmax()]}: its frames span more than {MAX_FRAMES:,}, the limit.")
    if (is_off_step := (stamp - stamp.min()) % FRAME_STEP != 0).any():
        row = is_off_step.argmax()
        raise WayfanError(
            f"{path}, line {lines[row]}: frames should step by {FRAME_STEP}, but {stamp[row]} follows {stamp.min()}. "
            "Scores on another version of a file do not compare with published ones. With a header it reads as a table."
        )
    return stamp, track, rows[:, 2:]


def _numbers(path: Path, encoding: str | None) -> tuple[np.ndarray, np.ndarray]:
    encoding, _ = read_head(path, encoding)
    if path.stat().st_size > MAX_BYTES:
        raise WayfanError(f"{path} is larger than {MAX_BYTES:,} bytes, the limit for a file of this kind.")
    text = "".join(read_pieces(path, encoding))
    rows = []
    lines = []
    for number, line in enumerate(text.splitlines(), start=1):
        if (row := _row(line)) is not None:
            rows.append(row)
            lines.append(number)
        elif line.strip(" \t,;\x1a") and (rows or re.match(r"\s*[-\d]", line)):  # text above the rows is a title
            raise WayfanError(f"{path}, line {number}: {line[:60]!r} is not a whole frame and id, then x and y.")
    if not rows:
        raise WayfanError(f"{path} has no lines of frame, pedestrian id, x and y.")
    return np.array(rows), np.array(lines)


def _row(line: str) -> list[float] | None:
    for cells in (line.replace(";", " ").replace(",", ".").split(), line.split(",")):
        try:
            frame, track, x, y = (float(cell.strip('" ')) for cell in cells)
        except ValueError:
            continue
        if frame.is_integer() and track.is_integer() and abs(frame) + abs(track) + abs(x) + abs(y) < 1e15:
            return [frame, track, x, y]
    return None
