"""The scene store: one split's scenes and maps, memory-mapped and shared by every model and worker."""

import copy
import hashlib
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from wayfan.core.scene import Scene
from wayfan.data.store import map_tables, scene_tables
from wayfan.data.store.cache import cache_folder, cached_columns
from wayfan.data.store.columns import Columns, ColumnWriter, Schema
from wayfan.data.store.ids import read_labels
from wayfan.data.store.map_tables import Outlines, Pieces, write_maps
from wayfan.data.store.scene_tables import Lights, Tracks, write_scene, write_scenes
from wayfan.data.store.side_table import write_side, write_sides
from wayfan.datasets.base import Source


class SceneStore:
    """Built on first use, and again whenever a source file changes. Without a `workspace`, it is kept in memory.

    `side` has a column for each field of `Observations.side`, with the rows of `tracks`. It has a digest of its own.
    """

    def __init__(self, source: Source, workspace: Path | None) -> None:
        self.path = source.path
        self.files = source.track_files
        self.step_seconds = source.step_seconds
        self.simulated = source.simulated
        self.trusts_velocity = source.trusts_velocity
        self.has_strict_road = source.has_strict_road
        self._source = source
        maps = map_tables.schema_of(source), partial(write_maps, source)
        self.side = ColumnWriter({}).columns()
        if workspace is None:
            self._hold(_in_memory(scene_tables.SCHEMA, partial(write_scenes, source)), _in_memory(*maps))
            self.side = _in_memory({}, partial(write_sides, source))
        else:
            cache = cache_folder(workspace)
            map_identity = " ".join(str(path.resolve()) for path in source.map_files[:1]) + source.map_options
            if source.has_lines:
                map_identity += " with lines"
            self._hold(
                _cached_scenes(source, cache),
                cached_columns(cache / "map", map_identity, source.map_files, *maps),
            )
            if source.side_options is not None:
                self.side = _cached_side(source, cache, partial(write_sides, source))

    def with_scenes(self, scenes: Iterable[Scene]) -> Self:
        """A store in memory of one or more other scenes, on the same maps."""
        out = ColumnWriter(scene_tables.SCHEMA)
        side = ColumnWriter({})
        for scene in scenes:
            write_scene(scene, self._source, out)
            write_side(scene, side)
        store = copy.copy(self)
        store._hold(out.columns(), self._maps)
        store.side = side.columns()
        return store

    def _hold(self, scenes: Columns, maps: Columns) -> None:
        self.columns = scenes
        self._maps = maps
        self.fingerprint = hashlib.sha256((scenes.digest + maps.digest).encode()).hexdigest()[:16]
        self.tracks: Tracks = _gather(Tracks, scenes)
        self.lights: Lights = _gather(Lights, scenes)
        self.outlines: Outlines = _gather(Outlines, maps)
        self.pieces: Pieces = _gather(Pieces, maps)
        lines = maps if self._source.has_lines else _no_lines(len(self.outlines.map_outline_start))
        self.line_outlines: Outlines = _gather(Outlines, lines, map_tables.LINES)
        self.line_pieces: Pieces = _gather(Pieces, lines, map_tables.LINES)

    @property
    def scene_count(self) -> int:
        return len(self.columns["scene_map"])

    @property
    def groups(self) -> list[str]:
        """The units that scenes belong to, starting with `scene` itself."""
        return self.columns.facts["groups"]

    def names(self, group: str = "scene", scenes: np.ndarray | None = None) -> np.ndarray:
        """str [N]: each scene's id, or the name of its group or its `recording`."""
        return self.columns.text(f"{group}_name", np.arange(self.scene_count) if scenes is None else scenes)

    def track_ids(self, tracks: np.ndarray) -> np.ndarray:
        """The data's own ids for tracks that are counted over the whole store."""
        return read_labels(self.columns, "track_id", tracks)

    def timestamps(self, frames: np.ndarray) -> np.ndarray:
        """The data's own time values for frames that are counted over the whole store."""
        return read_labels(self.columns, "timestamp", frames)


def _cached_scenes(source: Source, cache: Path) -> Columns:
    def build(out: ColumnWriter) -> None:
        if source.side_options is not None:
            side = _cached_side(source, cache, partial(write_sides, source, scenes=out))
            if out.items and out.items == side.facts["scenes"]:
                return
        write_scenes(source, out, map_tables.table_of(source))

    identity = f"{source.path.resolve()} {source.options}"
    return cached_columns(cache / source.path.stem, identity, source.scene_files, scene_tables.SCHEMA, build)


def _cached_side(source: Source, cache: Path, build: Callable[[ColumnWriter], None]) -> Columns:
    identity = f"{source.path.resolve()} {source.options}{source.side_options}"
    return cached_columns(cache / f"{source.path.stem}-side", identity, source.scene_files, {}, build)


def _in_memory(schema: Schema, build: Callable[[ColumnWriter], None]) -> Columns:
    out = ColumnWriter(schema)
    build(out)
    return out.columns()


def _no_lines(bounds: int) -> Columns:
    """For maps that have none, with so many bounds between and around them."""
    out = ColumnWriter(map_tables.LINE_SCHEMA)
    zeros = np.zeros(bounds)
    out.append(line_map_outline_start=zeros, line_map_piece_start=zeros, line_map_widest_radius=zeros[1:])
    return out.columns()


def _gather(table: Any, columns: Columns, prefix: str = "") -> Any:
    return table(*(columns[prefix + name] for name in table._fields))
