"""The columns in which scenes are stored: 26 to 34 bytes for each observation, and a column for each side field.

Scenes own ranges of frames and of tracks; frames own ranges of rows and of lights. A `*_start` column has one more
entry than its table, so item i owns `start[i]` to `start[i + 1]`.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from wayfan.core.errors import WayfanError
from wayfan.core.ids import renumbered
from wayfan.core.scene import Kind, LaneLights, Role
from wayfan.core.scene_batch import SceneBatch
from wayfan.data.store.building import Table, fill
from wayfan.data.store.columns import ColumnWriter, FolderWriter, Schema
from wayfan.data.store.fingerprints import LongChecksum, Ragged, append_checksums, checksum_schema, fingerprint_of
from wayfan.data.store.ids import append_labels
from wayfan.datasets.base import MAX_RELIABLE_FRAMES, IndexedSource, Source
from wayfan.io.spilling import Spool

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
    "velocity": ("f4", (2,)),  # m/s, or see `schema_of`
    "size": ("u2", (2,)),  # cm, or see `schema_of`
    "kind": ("u1", ()),
    "role": ("u1", ()),
    "past": ("u1", ()),
    "future": ("u1", ()),
    "light_lane": ("i4", ()),
    "light_state": ("u1", ()),
    **checksum_schema("tracks", "context"),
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
    velocity_unit: float  # m/s for a `velocity` of 1
    size_unit: float  # metres for a `size` of 1


class Lights(NamedTuple):
    light_start: np.ndarray
    light_lane: np.ndarray
    light_state: np.ndarray


def schema_of(source: Source) -> Schema:
    velocity: Schema = {"velocity": ("i2", (2,))} if source.velocity_resolution else {}
    return SCHEMA | velocity | ({} if source.size_resolution else {"size": ("f4", (2,))})


def write_scenes(source: Source, out: ColumnWriter, maps: Table | None = None) -> None:
    """Write the scenes that `out` does not hold yet. The cost that is logged includes that of the `maps`."""

    def batch_at(number: int) -> SceneBatch:
        assert isinstance(source, IndexedSource)
        return SceneBatch.of(source.scene_at(number))

    item_at = batch_at if isinstance(source, IndexedSource) else None
    write = SceneWriter(source).write
    table = Table("scenes", schema_of(source), source.scene_count, source.batches_from, item_at, write)
    fill(source, table, out, maps)
    if not out.items:
        raise WayfanError(f"{source.path} holds no scenes.")
    record_fingerprints(out)


def record_fingerprints(out: ColumnWriter) -> None:
    """Add the fingerprints of the finished table to its facts."""
    columns = out.columns()
    out.facts["fingerprints"] = {name: fingerprint_of(columns, name) for name in ("tracks", "context")}


class SceneWriter:
    """Appends batches. A scene that comes in several waits for its last, and is then stored as if it came whole."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._spool = Spool(None)
        self._stretches: list[Callable[[], SceneBatch]] = []  # of the scene that goes on

    def write(self, batch: SceneBatch, out: ColumnWriter) -> None:
        _check(batch, self._source.path)
        if not out.lengths["row_start"]:
            out.append(scene_frame_start=[0], scene_track_start=[0], row_start=[0], light_start=[0])
        if not batch.goes_on and not self._stretches:
            return self._write_whole(_without_clutter(batch), out)
        if not self._stretches:
            self._spool = Spool(out.folder if isinstance(out, FolderWriter) else None)
        arrays = (values for values in vars(batch.observations).values() if isinstance(values, np.ndarray))
        self._stretches.append(self._spool.keep(batch, sum(values.nbytes for values in arrays)))
        if not batch.goes_on:
            self._write_stretches(out)
            self._spool, self._stretches = Spool(None), []
        return None

    def _write_whole(self, batch: SceneBatch, out: ColumnWriter) -> None:
        tracks = _tracks_of(batch)
        for name, arrays in _checksummed(batch, tracks).items():
            append_checksums(out, name, *arrays)
        _append_scenes(out, batch, tracks)
        frame_start = out.lengths["row_start"] - 1 + batch.frame_start
        _append_frames(out, batch)
        _append_rows(out, batch, tracks, self._source)
        out.append(scene_frame_start=frame_start[1:])
        out.end_item(len(batch))

    def _write_stretches(self, out: ColumnWriter) -> None:
        ids, origin = _tracks_of_stretches(self._stretches)
        checksums = {name: LongChecksum(self._spool) for name in ("tracks", "context")}
        frames = 0
        for load in self._stretches:
            batch = load()
            number = pd.Index(ids).get_indexer(batch.track_ids).take(batch.observations.track_id)
            if (number < 0).any():  # clutter
                batch = replace(batch, observations=batch.observations.take(np.flatnonzero(number >= 0)))
            tracks = _BatchTracks(ids, origin, np.array([0, len(ids)]), number[number >= 0])
            if not frames:
                _append_scenes(out, batch, tracks)
            for name, (exact, measured) in _checksummed(batch, tracks, frames).items():
                checksums[name].add([values for values, _ in exact], [values for values, _ in measured])
            _append_frames(out, batch)
            _append_rows(out, batch, tracks, self._source)
            frames += len(batch.timestamps)
        for name, checksum in checksums.items():
            checksum.append(out, name)
        out.append(scene_frame_start=out.lengths["row_start"] - 1)
        out.end_item()


class _BatchTracks(NamedTuple):
    """The K tracks of a batch, scene by scene."""

    ids: np.ndarray  # [K]
    origin: np.ndarray  # [K, 2]
    start: np.ndarray  # int [S + 1], the bounds of each scene's
    of_row: np.ndarray  # int [N], counted over the batch


def _check(batch: SceneBatch, path: Path) -> None:
    seen = batch.observations
    for name in ("position", "yaw", "velocity", "size"):
        if not (is_finite := np.isfinite(getattr(seen, name))).all():
            row = np.argwhere(~is_finite)[0, 0]
            scene = _scene_of_row(batch)[row]
            frame = seen.frame[row] - batch.frame_start[scene]
            where = f"track {batch.track_ids[seen.track_id[row]]} in frame {frame} of scene {batch.ids[scene]}"
            raise WayfanError(f"{path}: the {name} of {where} is not finite.")


def _scene_of_row(batch: SceneBatch) -> np.ndarray:
    return np.arange(len(batch)).repeat(np.diff(batch.row_start))


def _track_keys(batch: SceneBatch) -> np.ndarray:
    """int [N]: for each row, a number that stands for its scene and track, and sorts as they do."""
    return _scene_of_row(batch) * len(batch.track_ids) + batch.observations.track_id


def _matters(batch: SceneBatch) -> np.ndarray:
    return (batch.observations.kind != Kind.CLUTTER) | (batch.observations.role != Role.CONTEXT)


def _without_clutter(batch: SceneBatch) -> SceneBatch:
    """Leave out tracks that are clutter throughout, as most of Lyft's are: they are never inputs or targets."""
    seen = batch.observations
    if (matters := _matters(batch)).all():
        return batch
    number, _ = pd.factorize(_track_keys(batch))
    return replace(batch, observations=seen.take(np.flatnonzero(np.bincount(number, matters)[number])))


def _tracks_of(batch: SceneBatch) -> _BatchTracks:
    of_row, keys = renumbered(_track_keys(batch))
    first_row = np.full(len(keys), len(of_row))
    np.minimum.at(first_row, of_row, np.arange(len(of_row)))
    start = np.searchsorted(keys, np.arange(len(batch) + 1) * len(batch.track_ids))
    seen = batch.observations
    return _BatchTracks(batch.track_ids[seen.track_id[first_row]], seen.position[first_row], start, of_row)


def _tracks_of_stretches(stretches: Sequence[Callable[[], SceneBatch]]) -> tuple[np.ndarray, np.ndarray]:
    """Find the sorted ids [K] and the origins [K, 2] of one scene's tracks, less those that are clutter throughout."""
    found = []
    for load in stretches:
        batch = load()
        tracks = _tracks_of(batch)
        found.append((tracks.ids, tracks.origin, np.bincount(tracks.of_row, _matters(batch))))
    ids, origin, matters = map(np.concatenate, zip(*found, strict=True))
    number, _ = pd.factorize(ids, sort=True)
    first = np.unique(number, return_index=True)[1][np.bincount(number, matters) > 0]
    return ids[first], origin[first]


def _append_scenes(out: ColumnWriter, batch: SceneBatch, tracks: _BatchTracks) -> None:
    """Append the scenes' names and tracks."""
    if (counts := np.diff(tracks.start)).max() > MAX_TRACKS_IN_SCENE:
        name = batch.ids[counts.argmax()]
        raise WayfanError(f"Scene {name} has {counts.max():,} tracks; the limit is {MAX_TRACKS_IN_SCENE:,}.")
    append_labels(out, "track_id", tracks.ids)
    out.append(scene_track_start=out.lengths["track_origin"] + tracks.start[1:], track_origin=tracks.origin)
    for name, values in {"scene": batch.ids, "recording": batch.recordings, **batch.groups}.items():
        out.append_text(f"{name}_name", values)
    out.append(scene_map=batch.map_index)
    out.facts["groups"] = ["scene", *batch.groups]


def _append_frames(out: ColumnWriter, batch: SceneBatch) -> None:
    """Append the frames and their lights, ahead of their rows."""
    frames = np.arange(len(batch.timestamps))
    lights = batch.lights
    kept = _strictest(lights)
    append_labels(out, "timestamp", batch.timestamps)
    out.append(
        lag=() if batch.lags is None else batch.lags,
        row_start=out.lengths["track"] + np.searchsorted(batch.observations.frame, frames, "right"),
        light_start=out.lengths["light_lane"] + np.searchsorted(lights.frame[kept], frames, "right"),
        light_lane=lights.lane[kept],
        light_state=lights.state[kept],
    )


def _strictest(lights: LaneLights) -> np.ndarray:
    """Find the strictest light for each frame and lane, in the order of those."""
    order = np.lexsort((-lights.state.astype(np.int64), lights.lane, lights.frame))
    return order[(np.diff(lights.frame[order], prepend=-1) != 0) | (np.diff(lights.lane[order], prepend=-1) != 0)]


def _append_rows(out: ColumnWriter, batch: SceneBatch, tracks: _BatchTracks, source: Source) -> None:
    seen = batch.observations
    out.append(
        track=tracks.of_row - tracks.start[_scene_of_row(batch)],
        offset=seen.position - tracks.origin.take(tracks.of_row, 0),
        yaw=seen.yaw,
        velocity=_in_units(seen.velocity, source.velocity_resolution, -32767, 32767),
        size=_in_units(seen.size, source.size_resolution, 0, 65535),
        kind=seen.kind,
        role=seen.role,
        past=seen.past.clip(0, MAX_RELIABLE_FRAMES),
        future=seen.future.clip(0, MAX_RELIABLE_FRAMES),
    )
    out.append_records(seen.side)


def _in_units(values: np.ndarray, resolution: float | None, least: int, most: int) -> np.ndarray:
    return np.rint(values / resolution).clip(least, most) if resolution else values


def _checksummed(
    batch: SceneBatch, tracks: _BatchTracks, earlier_frames: int = 0
) -> dict[str, tuple[list[Ragged], list[Ragged]]]:
    """Give each fingerprint's exact and measured arrays. A scene's later stretches do not repeat its ids and map."""
    seen = batch.observations
    scene = _scene_of_row(batch)
    scenes = np.arange(len(batch) + 1)
    rows = batch.row_start
    once = slice(0 if earlier_frames else None)
    times_and_ids = [
        (batch.ids[once], scenes),
        (batch.timestamps, batch.frame_start),
        (seen.frame - (batch.frame_start[:-1] - earlier_frames)[scene], rows),
        (tracks.ids[once], tracks.start),
        (tracks.of_row - tracks.start[scene], rows),
    ]

    lights = batch.lights
    exact = [(batch.map_index[once], scenes)]
    exact += [(values, scenes * len(values)) for values in (lights.frame + earlier_frames, lights.lane, lights.state)]
    exact += [(values, rows) for values in (seen.kind, seen.role, seen.past, seen.future)]
    yaw = seen.yaw.astype(np.float64)  # hashed as a direction, since an angle would jump at pi
    measured = [(values, rows) for values in (np.cos(yaw), np.sin(yaw), seen.velocity, seen.size)]
    measured.append((np.zeros(0), scenes * 0) if batch.lags is None else (batch.lags, batch.frame_start))
    for name in seen.side.dtype.names or ():
        (measured if seen.side[name].dtype.kind == "f" else exact).append((seen.side[name], rows))
    return {"tracks": (times_and_ids, [(seen.position, rows)]), "context": (exact, measured)}
