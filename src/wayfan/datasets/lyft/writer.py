"""Write recordings and a map in Lyft's own file formats."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from wayfan.core.files import write_bytes
from wayfan.core.scene import Kind, Light, RoadMap
from wayfan.datasets.lyft.semantic_map import MAP_SCHEMA, ecef_from_local
from wayfan.datasets.lyft.zarr_records import write_records
from wayfan.io.protos import message_types

SCENE = np.dtype([("frame_index_interval", "<i8", 2), ("host", "<U16"), ("start_time", "<i8"), ("end_time", "<i8")])
FRAME = np.dtype(
    [
        ("timestamp", "<i8"),
        ("agent_index_interval", "<i8", 2),
        ("traffic_light_faces_index_interval", "<i8", 2),
        ("ego_translation", "<f8", 3),
        ("ego_rotation", "<f8", (3, 3)),
    ]
)
AGENT = np.dtype(
    [
        ("centroid", "<f8", 2),
        ("extent", "<f4", 3),
        ("yaw", "<f4"),
        ("velocity", "<f4", 2),
        ("track_id", "<u8"),
        ("label_probabilities", "<f4", 17),
    ]
)
FACE = np.dtype([("face_id", "<U16"), ("traffic_light_id", "<U16"), ("traffic_light_face_status", "<f4", 3)])

_PERCEIVED = (
    "NOT_SET UNKNOWN DONTCARE CAR VAN TRAM BUS TRUCK EMERGENCY_VEHICLE OTHER_VEHICLE "
    "BICYCLE MOTORCYCLE CYCLIST MOTORCYCLIST PEDESTRIAN ANIMAL"
)
LABELS = [*(f"PERCEPTION_LABEL_{name}" for name in _PERCEIVED.split()), "AVRESEARCH_LABEL_DONTCARE"]
LABEL_OF_KIND = {Kind.CLUTTER: 1, Kind.VEHICLE: 3, Kind.CYCLIST: 12, Kind.PEDESTRIAN: 14, Kind.OTHER: 15}

# Written maps lie east and north of this latitude and longitude.
ORIGIN = (37.4, -122.1)
ECEF_FROM_WORLD = ecef_from_local(*ORIGIN)


@dataclass(frozen=True)
class Recording:
    host: str
    timestamps: np.ndarray  # int64 [F], ns
    recorder_pose: np.ndarray  # [F, 3]: x, y, yaw
    agents: np.ndarray  # AGENT [N], sorted by frame
    agent_frame: np.ndarray  # int [N]
    active_faces: Sequence[Sequence[str]]  # for each frame


def write_store(folder: Path, recordings: Sequence[Recording], compress: bool = True) -> None:
    scenes = np.zeros(len(recordings), SCENE)
    scenes["frame_index_interval"] = _intervals([len(part.timestamps) for part in recordings])
    scenes["host"] = [part.host for part in recordings]
    scenes["start_time"], scenes["end_time"] = np.array([part.timestamps[[0, -1]] for part in recordings]).T
    active = [ids for part in recordings for ids in part.active_faces]
    faces = np.array([(face, face[:-1], (1, 0, 0)) for ids in active for face in ids], FACE)
    frames = _frames(recordings)
    frames["traffic_light_faces_index_interval"] = _intervals([len(ids) for ids in active])
    write_records(folder / "scenes", scenes, 10_000, compress)
    write_records(folder / "frames", frames, 10_000, compress)
    write_records(folder / "agents", np.concatenate([part.agents for part in recordings]), 20_000, compress)
    write_records(folder / "traffic_light_faces", faces, 10_000, compress)
    (folder / ".zgroup").write_text(json.dumps({"zarr_format": 2}))
    (folder / ".zattrs").write_text(json.dumps({"format_version": 2, "labels": LABELS}))


def _frames(recordings: Sequence[Recording]) -> np.ndarray:
    pose = np.concatenate([part.recorder_pose for part in recordings])
    counts = [np.bincount(part.agent_frame, minlength=len(part.timestamps)) for part in recordings]
    cos = np.cos(pose[:, 2])
    sin = np.sin(pose[:, 2])
    frames = np.zeros(len(pose), FRAME)
    frames["timestamp"] = np.concatenate([part.timestamps for part in recordings])
    frames["agent_index_interval"] = _intervals(np.concatenate(counts))
    frames["ego_translation"][:, :2] = pose[:, :2]
    frames["ego_rotation"][:, :2, :2] = np.array([[cos, -sin], [sin, cos]]).transpose(2, 0, 1)
    frames["ego_rotation"][:, 2, 2] = 1
    return frames


def _intervals(counts: Sequence[int] | np.ndarray) -> np.ndarray:
    ends = np.cumsum(counts)
    return np.stack([ends - counts, ends], 1)


def write_map(path: Path, road_map: RoadMap, faces_of_lanes: Sequence[Mapping[str, Light]]) -> None:
    """Points are rounded to centimetres. meta.json must hold ECEF_FROM_WORLD."""
    fragment = message_types(MAP_SCHEMA)["MapFragment"]()

    def new_element(name: str) -> Any:
        return fragment.elements.add(id={"id": name.encode()}).element

    for number, (lane, faces) in enumerate(zip(road_map.lanes, faces_of_lanes, strict=True)):
        message = new_element(f"lane{number}").lane
        _set_line(message.frame, message.left, lane.left)
        _set_line(message.frame, message.right, lane.right)
        for face in faces:
            message.controls.add(id=face.encode())
    for number, outline in enumerate(road_map.crosswalks):
        message = new_element(f"crosswalk{number}").control
        message.crosswalk.SetInParent()
        _set_line(message.frame, message, outline)
    for face, colour in {face: colour for faces in faces_of_lanes for face, colour in faces.items()}.items():
        getattr(new_element(face).control, colour.name.lower()).SetInParent()
    write_bytes(path, fragment.SerializeToString())


def _set_line(frame: Any, line: Any, points: np.ndarray) -> None:
    frame.origin.latitude_e7, frame.origin.longitude_e7 = (round(degrees * 1e7) for degrees in ORIGIN)
    east, north = np.diff(np.rint(points * 100).astype(int), axis=0, prepend=0).T
    line.east[:] = east.tolist()
    line.north[:] = north.tolist()
    line.up[:] = [0] * len(points)
