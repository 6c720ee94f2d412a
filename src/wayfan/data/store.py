"""The scene store: one split's scenes and maps, memory-mapped and shared by every model and worker."""

import hashlib
from functools import partial
from typing import Any

import numpy as np

from wayfan.data.cache import cached_columns
from wayfan.data.columns import Columns
from wayfan.data.labels import read_labels
from wayfan.data.map_tables import Outlines, Pieces, write_maps
from wayfan.data.scene_tables import Lights, Tracks, write_scenes
from wayfan.formats.base import Source


class SceneStore:
    """Built on first use, and again whenever a source file changes."""

    def __init__(self, source: Source) -> None:
        self.path, self.step_seconds, self.simulated = source.path, source.step_seconds, source.simulated
        identity = f"{source.path.resolve()} {source.options}"
        self.columns = cached_columns(source.path.stem, identity, source.scene_files, partial(write_scenes, source))
        map_identity = " ".join(str(path.resolve()) for path in source.map_files[:1])
        maps = cached_columns("map", map_identity, source.map_files, partial(write_maps, source))
        self.fingerprint = hashlib.sha256((self.columns.digest + maps.digest).encode()).hexdigest()[:16]
        self.tracks: Tracks = _gather(Tracks, self.columns)
        self.lights: Lights = _gather(Lights, self.columns)
        self.outlines: Outlines = _gather(Outlines, maps)
        self.pieces: Pieces = _gather(Pieces, maps)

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


def _gather(table: Any, columns: Columns) -> Any:
    return table(*(columns[name] for name in table._fields))
