"""The maps and the lights that go with a data frame of tracks."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from wayfan.core.errors import WayfanError
from wayfan.core.scene import LaneLights, RoadMap, Scene
from wayfan.datasets.data_frames.rules import SCENE
from wayfan.io.typed_tables import FrameTable


@dataclass(frozen=True)
class MapFile:
    road_map: RoadMap
    faces: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=["face_id", "lane", "state"]))


def with_lights(scenes: list[Scene], lights: pd.DataFrame, maps: list[MapFile]) -> list[Scene]:
    """`lights` has a row for each lit face and timestamp. As in Lyft's files, a map need not know every face."""
    table = FrameTable(lights)
    keys = ["timestamp", "face_id"]
    if SCENE in table.columns:
        keys.append(SCENE)
    table.require(keys)
    if lights.empty:
        return scenes
    (block,) = table.blocks()
    lit = pd.DataFrame({key: block.labels(key).to_pylist() for key in keys})
    frames = pd.concat(map(_frames_of, scenes))
    if (lit := lit.merge(frames)).empty:
        raise WayfanError("No row of the lights has the timestamp of a row of the tracks. Keep timestamps as integers.")
    of_scene = dict(list(lit.groupby(SCENE)))
    return [
        replace(scene, lights=_lane_lights(of_scene[scene.id], file)) if scene.id in of_scene else scene
        for scene, file in zip(scenes, maps, strict=True)
    ]


def _frames_of(scene: Scene) -> pd.DataFrame:
    frames = {SCENE: scene.id, "timestamp": scene.timestamps, "frame": range(len(scene.timestamps))}
    return pd.DataFrame(frames).drop_duplicates("timestamp")  # a frame with no rows repeats the time before it


def _lane_lights(lit: pd.DataFrame, file: MapFile) -> LaneLights:
    return LaneLights(*lit.merge(file.faces)[["frame", "lane", "state"]].to_numpy(np.int64).T)
