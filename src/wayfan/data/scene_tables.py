"""The columns in which scenes are stored: 26 bytes for each observation.

Scenes own ranges of frames and of tracks; frames own ranges of rows and of lights. A `*_start` column has one more
entry than its table, so item i owns `start[i]` to `start[i + 1]`.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from wayfan.core.errors import WayfanError
from wayfan.core.progress import Progress
from wayfan.core.scene import Kind, Observations, Role, Scene
from wayfan.data.columns import ColumnWriter, Schema
from wayfan.formats.base import MAX_RELIABLE_FRAMES, Source

CENTIMETRE = 0.01
MAX_TRACKS_IN_SCENE = 1 << 16

SCHEMA: Schema = {
    "scene_frame_start": ("i8", ()),
    "scene_track_start": ("i8", ()),
    "scene_map": ("i8", ()),
    "track_id": ("i8", ()),  # left empty when the ids are text
    "track_origin": ("f8", (2,)),  # where the track was first seen, in the world
    "timestamp": ("i8", ()),
    "row_start": ("i8", ()),
    "light_start": ("i8", ()),
    "track": ("u2", ()),  # counted within the scene
    "offset": ("f4", (2,)),  # metres from the track's origin: small, so float32 is exact enough anywhere on Earth
    "yaw": ("f4", ()),
    "velocity": ("i2", (2,)),  # cm/s
    "size": ("u2", (2,)),  # cm
    "kind": ("u1", ()),
    "role": ("u1", ()),
    "past": ("u1", ()),
    "future": ("u1", ()),
    "light_lane": ("i4", ()),
    "light_state": ("u1", ()),
}


class Tracks(NamedTuple):
    """The columns that kernels read agents from."""

    row_start: np.ndarray
    track_origin: np.ndarray
    track: np.ndarray
    offset: np.ndarray
    yaw: np.ndarray
    velocity: np.ndarray
    size: np.ndarray
    kind: np.ndarray


class Lights(NamedTuple):
    light_start: np.ndarray
    light_lane: np.ndarray
    light_state: np.ndarray


def write_scenes(source: Source, folder: Path) -> None:
    with (
        ColumnWriter(folder, SCHEMA) as out,
        Progress(f"Reading {source.path.name}", source.scene_count, "scenes") as bar,
    ):
        out.append(scene_frame_start=[0], scene_track_start=[0], row_start=[0], light_start=[0])
        for scene in source.scenes():
            _check(scene, source.path)
            _append_scene(out, scene)
            bar.advance()
        if not out.lengths["scene_map"]:
            raise WayfanError(f"{source.path} holds no scenes.")


def _check(scene: Scene, path: Path) -> None:
    seen = scene.observations
    for name in ("position", "yaw", "velocity", "size"):
        for row, *_ in np.argwhere(~np.isfinite(getattr(seen, name)))[:1]:
            where = f"track {seen.track_id[row]} in frame {seen.frame[row]} of scene {scene.id}"
            raise WayfanError(f"{path}: the {name} of {where} is not finite.")


def _append_scene(out: ColumnWriter, scene: Scene) -> None:
    frames = np.arange(len(scene.timestamps))
    frame_of_row = _append_rows(out, scene.observations, scene.id)
    frame_of_light = _append_lights(out, scene)
    out.append(
        timestamp=scene.timestamps,
        row_start=out.lengths["track"] - len(frame_of_row) + np.searchsorted(frame_of_row, frames, "right"),
        light_start=out.lengths["light_lane"] - len(frame_of_light) + np.searchsorted(frame_of_light, frames, "right"),
    )
    out.append(
        scene_frame_start=out.lengths["timestamp"],
        scene_track_start=out.lengths["track_origin"],
        scene_map=scene.map_index,
    )
    for name, value in {"scene": scene.id, **scene.groups}.items():
        out.append_text(f"{name}_name", [value])
    out.facts["groups"] = ["scene", *scene.groups]


def _append_rows(out: ColumnWriter, seen: Observations, scene_id: str) -> np.ndarray:
    """Returns the frame of each row that was kept."""
    # A track that is clutter throughout is never an input or a target. Most of Lyft's rows are such.
    matters = (seen.kind != Kind.CLUTTER) | (seen.role != Role.CONTEXT)
    kept = np.flatnonzero(np.isin(seen.track_id, np.unique(seen.track_id[matters])))
    ids, first_row, track = np.unique(seen.track_id[kept], return_index=True, return_inverse=True)
    if len(ids) > MAX_TRACKS_IN_SCENE:
        raise WayfanError(f"Scene {scene_id} has {len(ids):,} tracks; the limit is {MAX_TRACKS_IN_SCENE:,}.")
    origin = seen.position[kept[first_row]]
    out.facts["text_track_ids"] = ids.dtype.kind in "OU"
    if out.facts["text_track_ids"]:
        out.append_text("track_name", ids)
    else:
        out.append(track_id=ids)
    out.append(
        track_origin=origin,
        track=track,
        offset=seen.position[kept] - origin[track],
        yaw=seen.yaw[kept],
        velocity=np.rint(seen.velocity[kept] / CENTIMETRE).clip(-32767, 32767),
        size=np.rint(seen.size[kept] / CENTIMETRE).clip(0, 65535),
        kind=seen.kind[kept],
        role=seen.role[kept],
        past=seen.past[kept].clip(0, MAX_RELIABLE_FRAMES),
        future=seen.future[kept].clip(0, MAX_RELIABLE_FRAMES),
    )
    return seen.frame[kept]


def _append_lights(out: ColumnWriter, scene: Scene) -> np.ndarray:
    """Keeps the strictest light for each frame and lane, and returns the frames of those."""
    lights = scene.lights
    order = np.lexsort((-lights.state.astype(np.int64), lights.lane, lights.frame))
    is_first = (np.diff(lights.frame[order], prepend=-1) != 0) | (np.diff(lights.lane[order], prepend=-1) != 0)
    kept = order[is_first]
    out.append(light_lane=lights.lane[kept], light_state=lights.state[kept])
    return lights.frame[kept]
