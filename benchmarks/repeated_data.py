"""Large data sets for scale.py, made of copies of a small one's training scenes."""

import json
import shutil
from pathlib import Path

import numpy as np

from wayfan.datasets.av2.scenarios import scenario_files
from wayfan.datasets.lyft.zarr_records import RecordArray, write_records

_NANOSECONDS_BETWEEN_COPIES = 10**15


def repeat_lyft(store: Path, target: Path, times: int) -> None:
    """Each copy has files and scene ids of its own, so no cache can tell that it is one."""
    scenes, frames = (_tiled(store / name, times) for name in ("scenes", "frames"))
    copy_of_scene, copy_of_frame = (np.repeat(np.arange(times), len(rows) // times) for rows in (scenes, frames))
    scenes["frame_index_interval"] += copy_of_scene[:, None] * (len(frames) // times)
    frames["timestamp"] += copy_of_frame * _NANOSECONDS_BETWEEN_COPIES
    for name, field in {"agents": "agent", "traffic_light_faces": "traffic_light_faces"}.items():
        frames[f"{field}_index_interval"] += copy_of_frame[:, None] * _repeat_chunks(store / name, target / name, times)
    write_records(target / "scenes", scenes, 10_000)
    write_records(target / "frames", frames, 10_000)


def _tiled(folder: Path, times: int) -> np.ndarray:
    records = RecordArray(folder, ())
    return np.tile(records.read(0, records.length), times)


def _repeat_chunks(folder: Path, target: Path, times: int) -> int:
    """Returns the rows in one copy, which is a whole number of chunks."""
    records = RecordArray(folder, ())
    header, *chunks = records.files()
    rows = len(chunks) * records.chunk_rows
    target.mkdir(parents=True)
    (target / header.name).write_text(json.dumps(json.loads(header.read_text()) | {"shape": [rows * times]}))
    for number, chunk in enumerate(chunks * times):
        shutil.copyfile(chunk, target / str(number))
    return rows


def repeat_av2(split: Path, target: Path, times: int) -> None:
    for copy in range(times):
        for path in scenario_files(split):
            (folder := target / f"{path.stem}-{copy}").mkdir(parents=True)
            for file in path.parent.glob(f"*{path.stem.removeprefix('scenario')}.*"):
                shutil.copyfile(file, folder / file.name)
