"""Decode `semantic_map.pb` into world metres."""

import math
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from wayfan.core.errors import WayfanError
from wayfan.core.files import read_bytes, read_json
from wayfan.core.scene import Lane, Light, RoadMap
from wayfan.io.protos import message_types

WGS84_RADIUS = 6_378_137.0
WGS84_FLATTENING = 1 / 298.257223563
MAP_SCHEMA = Path(__file__).with_name("map.binpb")


@dataclass(frozen=True)
class LyftMap:
    road_map: RoadMap
    lane_ids: list[str]
    lanes_of_control: dict[str, list[int]]
    colour_of_face: dict[str, Light]


def read_map(path: Path, meta_path: Path) -> LyftMap:
    world_from_ecef = _read_world_from_ecef(meta_path)
    lanes: list[Lane] = []
    crosswalks = []
    lane_ids = []
    colour_of_face = {}
    lanes_of_control = defaultdict(list)
    try:
        for entry in message_types(MAP_SCHEMA)["MapFragment"].FromString(read_bytes(path, limit=1 << 30)).elements:
            lane = entry.element.lane
            control = entry.element.control
            if lane.left.east and lane.right.east:
                world_from_local = world_from_ecef @ _origin_pose(lane.frame)
                for governor in lane.controls:
                    lanes_of_control[governor.id.decode()].append(len(lanes))
                lanes.append(Lane(_points(lane.left, world_from_local), _points(lane.right, world_from_local)))
                lane_ids.append(entry.id.id.decode())
            elif control.HasField("crosswalk") and control.east:
                crosswalks.append(_points(control, world_from_ecef @ _origin_pose(control.frame)))
            for field, _ in control.ListFields():
                if (colour := field.name.partition("_")[0].upper()) in Light.__members__:
                    colour_of_face[entry.id.id.decode()] = Light[colour]
    except (DecodeError, ValueError) as error:
        raise WayfanError(f"{path} is truncated, or is not a Lyft map: {error}. Download it again.") from error
    if not lanes:
        raise WayfanError(f"{path} holds no lanes. To do without a map, set data_params.semantic_map to null.")
    return LyftMap(RoadMap(lanes, crosswalks), lane_ids, dict(lanes_of_control), colour_of_face)


def ecef_from_local(latitude: float, longitude: float) -> np.ndarray:
    """[4, 4]: east, north and up from a point on the ellipsoid, given in degrees, into Earth-centred metres."""
    sin_lat = math.sin(math.radians(latitude))
    cos_lat = math.cos(math.radians(latitude))
    sin_lon = math.sin(math.radians(longitude))
    cos_lon = math.cos(math.radians(longitude))
    eccentricity_squared = WGS84_FLATTENING * (2 - WGS84_FLATTENING)
    radius = WGS84_RADIUS / math.sqrt(1 - eccentricity_squared * sin_lat**2)
    return np.array(
        [
            [-sin_lon, -sin_lat * cos_lon, cos_lat * cos_lon, radius * cos_lat * cos_lon],
            [cos_lon, -sin_lat * sin_lon, cos_lat * sin_lon, radius * cos_lat * sin_lon],
            [0, cos_lat, sin_lat, radius * (1 - eccentricity_squared) * sin_lat],
            [0, 0, 0, 1],
        ]
    )


def _origin_pose(frame: Any) -> np.ndarray:
    # The frame's altitude and bearing are ignored, as in l5kit, so that lanes land where the competition had them.
    return ecef_from_local(frame.origin.latitude_e7 / 1e7, frame.origin.longitude_e7 / 1e7)


def _points(line: Any, world_from_local: np.ndarray) -> np.ndarray:
    """float64 [P, 2] from steps in centimetres."""
    steps = np.array([list(line.east), list(line.north), list(line.up) or [0] * len(line.east)])
    return (world_from_local[:2, :3] @ (steps.cumsum(1) / 100)).T + world_from_local[:2, 3]


def _read_world_from_ecef(path: Path) -> np.ndarray:
    try:
        matrix = np.linalg.inv(np.array(read_json(path)["world_to_ecef"], np.float64).reshape(4, 4))
        return np.asarray_chkfinite(matrix)
    except (KeyError, TypeError, ValueError) as error:
        raise WayfanError(f"{path} needs 'world_to_ecef', an invertible 4 x 4 matrix, to place the map.") from error
