"""The scene store: one split's scenes and maps, memory-mapped and shared by every model and worker."""

import copy
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from wayfan.core.files import cache_folder
from wayfan.core.scene import Scene
from wayfan.core.scene_batch import SceneBatch
from wayfan.data.store import map_tables, scene_tables
from wayfan.data.store.cache import cached_columns
from wayfan.data.store.columns import Columns, ColumnWriter, Schema
from wayfan.data.store.fingerprints import joined
from wayfan.data.store.ids import read_labels
from wayfan.data.store.map_tables import Outlines, Pieces, write_maps
from wayfan.data.store.picture_tables import Pictures
from wayfan.data.store.scene_tables import Lights, SceneWriter, Tracks, record_fingerprints, write_scenes
from wayfan.datasets.base import Source


class SceneStore:
    """Built on first use, and again whenever a source file changes. Without a `workspace`, it is kept in memory.

    `fingerprint` follows from the tracks' ids, times and positions alone. `context_fingerprint` covers all else that a
    model reads: the maps, lights, headings, velocities, sizes, kinds, roles and features.
    """

    def __init__(self, source: Source, workspace: Path | None) -> None:
        self.path = source.path
        self.files = source.track_files
        self.step_seconds = source.step_seconds
        self.simulated = source.simulated
        self.has_strict_road = source.has_strict_road
        self._source = source
        maps = map_tables.schema_of(source), partial(write_maps, source)
        if workspace is None:
            scenes = _in_memory(scene_tables.schema_of(source), partial(write_scenes, source))
            self._hold(scenes, _in_memory(*maps))
        else:
            cache = cache_folder(workspace)
            source.workspace = workspace
            map_identity = " ".join(str(path.resolve()) for path in source.map_files[:1]) + source.map_options
            if source.has_lines:
                map_identity += " with lines"
            self._hold(
                _cached_scenes(source, cache),
                cached_columns(cache / "map", map_identity, source.map_files, *maps),
            )

    def with_scenes(self, scenes: Iterable[Scene]) -> Self:
        """Make a store in memory of one or more other scenes, on the same maps."""
        out = ColumnWriter(scene_tables.schema_of(self._source))
        writer = SceneWriter(self._source)
        for scene in scenes:
            writer.write(SceneBatch.of(scene), out)
        record_fingerprints(out)
        store = copy.copy(self)
        store._hold(out.columns(), self._maps)
        return store

    def _hold(self, scenes: Columns, maps: Columns) -> None:
        self.columns = scenes
        self._maps = maps
        self.fingerprint: str = scenes.facts["fingerprints"]["tracks"]
        self.context_fingerprint = joined(scenes.facts["fingerprints"]["context"], maps.facts["fingerprint"])
        units = {"velocity_unit": self._source.velocity_resolution, "size_unit": self._source.size_resolution}
        self.tracks: Tracks = _gather(Tracks, {**scenes.arrays, **{name: unit or 1.0 for name, unit in units.items()}})
        self.lights: Lights = _gather(Lights, scenes)
        self.outlines: Outlines = _gather(Outlines, maps)
        self.pieces: Pieces = _gather(Pieces, maps)
        self.pictures: Pictures = _gather(Pictures, maps)
        lines = maps if self._source.has_lines else _no_lines(len(self.outlines.map_outline_start))
        self.line_outlines: Outlines = _gather(Outlines, lines, map_tables.LINES)
        self.line_pieces: Pieces = _gather(Pieces, lines, map_tables.LINES)

    @property
    def scene_count(self) -> int:
        return len(self.columns["scene_map"])

    @property
    def has_pictures(self) -> bool:
        return len(self.pictures.level_size) > 0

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
        write_scenes(source, out, map_tables.table_of(source))

    identity = f"{source.path.resolve()} {source.options}"
    return cached_columns(cache / source.path.stem, identity, source.scene_files, scene_tables.schema_of(source), build)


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


def _gather(table: Any, columns: Columns | dict[str, Any], prefix: str = "") -> Any:
    return table(*(columns[prefix + name] for name in table._fields))
