"""The columns in which scenes are stored: 26 bytes for each observation.

Scenes own ranges of frames and of tracks; frames own ranges of rows and of lights. A `*_start` column has one more
entry than its table, so item i owns `start[i]` to `start[i + 1]`.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from wayfan.core.errors import WayfanError
from wayfan.core.scene import Kind, Observations, Role, Scene
from wayfan.data.store.building import Table, fill
from wayfan.data.store.columns import ColumnWriter, Schema
from wayfan.data.store.ids import append_labels
from wayfan.datasets.base import MAX_RELIABLE_FRAMES, IndexedSource, Source

CENTIMETRE = 0.01
MAX_TRACKS_IN_SCENE = 1 << 16

SCHEMA: Schema = {
    "scene_frame_start": ("i8", ()),
    "scene_track_start": ("i8", ()),
    "scene_map": ("i8", ()),
    "track_id": ("i8", ()),  # left empty when the ids are text
    "track_origin": ("f8", (2,)),  # where the track was first seen, in the world
    "timestamp": ("i8", ()),  # likewise
    "lag": ("f4", ()),  # seconds from a frame's timestamp to the frame; empty unless the data was resampled
    "row_start": ("i8", ()),
    "light_start": ("i8", ()),
    "track": ("u2", ()),  # counted within the scene
    "offset": ("f4", (2,)),  # metres from the track's origin: small, so float32 is exact enough anywhere on Earth
    "yaw": ("f4", ()),
    "velocity": ("i2", (2,)),  # cm/s
    "exact_velocity": ("f4", (2,)),  # m/s; empty unless the source asks for it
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
    exact_velocity: np.ndarray
    size: np.ndarray
    kind: np.ndarray


class Lights(NamedTuple):
    light_start: np.ndarray
    light_lane: np.ndarray
    light_state: np.ndarray


def write_scenes(source: Source, out: ColumnWriter, maps: Table | None = None) -> None:
    """Those that `out` does not hold yet. The cost that is foretold includes that of the `maps`."""

    def write(scene: Scene, out: ColumnWriter) -> None:
        write_scene(scene, source, out)

    scene_at = source.scene_at if isinstance(source, IndexedSource) else None
    fill(source, Table("scenes", SCHEMA, source.scene_count, source.scenes_from, scene_at, write), out, maps)
    if not out.items:
        raise WayfanError(f"{source.path} holds no scenes.")


def write_scene(scene: Scene, source: Source, out: ColumnWriter) -> None:
    _check(scene, source.path)
    if not out.items:
        out.append(scene_frame_start=[0], scene_track_start=[0], row_start=[0], light_start=[0])
    _append_scene(out, scene, source.exact_velocity)
    out.end_item()


def _check(scene: Scene, path: Path) -> None:
    seen = scene.observations
    for name in ("position", "yaw", "velocity", "size"):
        if len(faults := np.argwhere(~np.isfinite(getattr(seen, name)))):
            row = faults[0, 0]
            where = f"track {seen.track_id[row]} in frame {seen.frame[row]} of scene {scene.id}"
            raise WayfanError(f"{path}: the {name} of {where} is not finite.")


def _append_scene(out: ColumnWriter, scene: Scene, exact_velocity: bool) -> None:
    frames = np.arange(len(scene.timestamps))
    frame_of_row = _append_rows(out, scene.observations, scene.id, exact_velocity)
    frame_of_light = _append_lights(out, scene)
    append_labels(out, "timestamp", scene.timestamps)
    out.append(
        lag=() if scene.lags is None else scene.lags,
        row_start=out.lengths["track"] - len(frame_of_row) + np.searchsorted(frame_of_row, frames, "right"),
        light_start=out.lengths["light_lane"] - len(frame_of_light) + np.searchsorted(frame_of_light, frames, "right"),
    )
    out.append(
        scene_frame_start=out.lengths["row_start"] - 1,
        scene_track_start=out.lengths["track_origin"],
        scene_map=scene.map_index,
    )
    for name, value in {"scene": scene.id, "recording": scene.recording or scene.id, **scene.groups}.items():
        out.append_text(f"{name}_name", [value])
    out.facts["groups"] = ["scene", *scene.groups]


def stored_rows(seen: Observations) -> np.ndarray:
    """A track that is clutter throughout is never an input or a target, so it is left out. Most of Lyft's are."""
    matters = (seen.kind != Kind.CLUTTER) | (seen.role != Role.CONTEXT)
    number, _ = pd.factorize(seen.track_id)
    return np.flatnonzero(np.isin(number, number[matters]))


def _append_rows(out: ColumnWriter, seen: Observations, scene_id: str, exact_velocity: bool) -> np.ndarray:
    """Returns the frame of each row that was kept."""
    kept = stored_rows(seen)
    track, ids = pd.factorize(seen.track_id[kept], sort=True)
    _, first_row = np.unique(track, return_index=True)
    if len(ids) > MAX_TRACKS_IN_SCENE:
        raise WayfanError(f"Scene {scene_id} has {len(ids):,} tracks; the limit is {MAX_TRACKS_IN_SCENE:,}.")
    origin = seen.position[kept[first_row]]
    append_labels(out, "track_id", ids)
    out.append(
        track_origin=origin,
        track=track,
        offset=seen.position[kept] - origin[track],
        yaw=seen.yaw[kept],
        velocity=np.rint(seen.velocity[kept] / CENTIMETRE).clip(-32767, 32767),
        exact_velocity=seen.velocity[kept] if exact_velocity else (),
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
