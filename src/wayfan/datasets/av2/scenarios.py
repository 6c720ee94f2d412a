"""Argoverse 2's scenario files as scenes, and its map files as maps."""

import json
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from pydantic import Field

from wayfan.core.cores import usable_cores
from wayfan.core.errors import WayfanError
from wayfan.core.files import read_bytes
from wayfan.core.prefetch import prefetch
from wayfan.core.scene import Kind, Lane, Observations, RoadMap, Role, Scene
from wayfan.datasets import motion
from wayfan.datasets.base import DataParams, FrameCount, IndexedSource, Split
from wayfan.io.parquet import read_columns

STEP_SECONDS = 0.1
LAST_OBSERVED = 49
FUTURE = 60
SCORED = 2  # the object_category of a scored track; the focal one's is higher
READERS = min(usable_cores(), 8)
MAX_MAP_BYTES = 1 << 26

KINDS = {"vehicle": Kind.VEHICLE, "bus": Kind.VEHICLE, "pedestrian": Kind.PEDESTRIAN}
KINDS |= dict.fromkeys(("cyclist", "motorcyclist"), Kind.CYCLIST)
BUS_SIZE = (12.0, 2.6)
_COLUMNS = {
    **dict.fromkeys(("scenario_id", "city", "focal_track_id", "track_id", "object_type"), pa.string()),
    **dict.fromkeys(("object_category", "timestep"), pa.int64()),
    **dict.fromkeys(("position_x", "position_y", "heading", "velocity_x", "velocity_y"), pa.float64()),
}


class Av2Params(DataParams):
    """`train`, `val` and `test` are folders under `root`."""

    format: str = "av2"
    min_future: FrameCount = 1
    fold_group: str = Field("scene", description="What stays in one fold: a `scene` or `city`.")
    targets: Literal["focal", "scored"] = Field(
        "focal",
        description="The agents to train on: the `focal` one, or all that are `scored`. The `val` and `test` splits "
        "use the focal one.",
    )
    multi_agent: bool = Field(
        False,
        description="The multi-agent challenge: all scored agents are the samples of every split. The metric is then "
        "`joint_brier_min_fde` by default.",
    )
    maps: bool = Field(True, description="Whether to read the lanes, crossings and drivable areas.")


class Av2Source(IndexedSource):
    step_seconds = STEP_SECONDS

    def __init__(self, params: Av2Params, root: Path, split: Split) -> None:
        self.path = root / getattr(params, split)
        self.scene_files = scenario_files(self.path)
        if not self.scene_files:
            raise WayfanError(
                f"{self.path} holds no scenario_*.parquet files. Point --data at the folder that holds Argoverse 2's "
                f"train/, val/ and test/, or set data_params.{split}."
            )
        self.map_files = [_map_file(path) for path in self.scene_files] if params.maps else []
        self.scene_count = len(self.scene_files)
        role = Role.REQUIRED if split == "test" else Role.CANDIDATE
        with_scored = params.multi_agent or (split == "train" and params.targets == "scored")
        self._read = partial(read_scenario, role=role, with_scored=with_scored)
        self.options = f"{role.name} scored={with_scored} maps={params.maps}"

    def scene_at(self, number: int) -> Scene:
        return self._read(self.scene_files[number], number if self.map_files else -1)

    def map_at(self, number: int) -> RoadMap:
        return read_map(self.map_files[number])

    def scenes_from(self, start: int) -> Iterator[Scene]:
        return prefetch(self.scene_at, range(start, self.scene_count), READERS)

    def maps_from(self, start: int) -> Iterator[RoadMap]:
        return prefetch(self.map_at, range(start, self.map_count), READERS)


def scenario_files(folder: Path, first_only: bool = False) -> list[Path]:
    """In folders of their own or not, at any depth. A scenario's folder that lacks its file is an error."""
    found = []
    for parent, _, names in os.walk(folder, followlinks=True):
        scenarios = [name for name in names if name.startswith("scenario_") and name.endswith(".parquet")]
        if not scenarios and f"log_map_archive_{Path(parent).name}.json" in names:
            raise WayfanError(f"{parent} holds a map but no scenario file. Download it again, or remove the folder.")
        found += [Path(parent, name) for name in scenarios]
        if found and first_only:
            break
    return sorted(found, key=lambda path: path.name)


def read_scenario(path: Path, map_index: int = -1, role: Role = Role.CANDIDATE, with_scored: bool = False) -> Scene:
    table = read_columns(path, _COLUMNS).sort_by([("track_id", "ascending"), ("timestep", "ascending")])
    rows = {name: table[name].to_numpy() for name in _COLUMNS}
    frame = rows["timestep"]
    track = rows["track_id"]
    is_focal = track == rows["focal_track_id"]
    _check(path, frame, track, is_focal)
    is_target = (is_focal | (with_scored & (rows["object_category"] >= SCORED))) & (frame == LAST_OBSERVED)
    kind = np.array([KINDS.get(name, Kind.OTHER) for name in rows["object_type"]], np.uint8)
    columns = (
        frame,
        track,
        np.stack([rows["position_x"], rows["position_y"]], 1),
        rows["heading"],
        np.stack([rows["velocity_x"], rows["velocity_y"]], 1),
        np.where((rows["object_type"] == "bus")[:, None], BUS_SIZE, motion.USUAL_SIZE[kind]),
        kind,
        is_target * role,
        *motion.frames_around(frame, motion.starts_of_runs(track, frame, 1)),
    )
    return Scene(
        id=rows["scenario_id"][0],
        timestamps=np.arange(frame.max() + 1),
        observations=Observations.by_frame(Observations(*columns)),
        map_index=map_index,
        groups={"city": rows["city"][0]},
    )


def read_map(path: Path) -> RoadMap:
    try:
        content = json.loads(read_bytes(path, MAX_MAP_BYTES))
        lanes, crossings, areas = (
            (content.get(name) or {}).values() for name in ("lane_segments", "pedestrian_crossings", "drivable_areas")
        )
        return RoadMap(
            [Lane(_line(lane["left_lane_boundary"]), _line(lane["right_lane_boundary"])) for lane in lanes],
            [_line(crossing["edge1"] + crossing["edge2"][::-1]) for crossing in crossings],
            [_line(area["area_boundary"]) for area in areas],
        )
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise WayfanError(f"{path} is not an Argoverse 2 map ({error!r:.100}). Download it again.") from error


def _line(points: list[dict[str, Any]]) -> np.ndarray:
    line = np.array([(point["x"], point["y"]) for point in points], np.float64)
    if len(line) < 2 or not np.abs(line).max() < 1e8:
        raise ValueError("a line has under two points, or one that is not finite")
    return line


def _check(path: Path, frame: np.ndarray, track: np.ndarray, is_focal: np.ndarray) -> None:
    if not (is_focal & (frame == LAST_OBSERVED)).any():
        raise WayfanError(f"{path} has no row for its focal track at step {LAST_OBSERVED}.")
    if frame.min() < 0 or frame.max() > LAST_OBSERVED + FUTURE:
        raise WayfanError(f"{path} has timesteps outside 0 to {LAST_OBSERVED + FUTURE}.")
    if len(twice := np.flatnonzero((track[1:] == track[:-1]) & (np.diff(frame) == 0))):
        raise WayfanError(f"{path} has two rows for track {track[twice[0]]} at step {frame[twice[0]]}.")


def _map_file(scenario: Path) -> Path:
    path = scenario.with_name(f"log_map_archive_{scenario.stem.removeprefix('scenario_')}.json")
    if not path.is_file():
        raise WayfanError(f"{path} does not exist. Download it, or set data_params.maps to false to do without maps.")
    return path
