"""A data frame of tracks as scenes, in which each target is forecast from its last row."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from wayfan.core.errors import WayfanError
from wayfan.core.forecast import Rows
from wayfan.core.ids import as_text
from wayfan.core.scene import Kind, Observations, Role, Scene
from wayfan.datasets import motion
from wayfan.datasets.base import DataParams, Format
from wayfan.datasets.data_frames.rules import MAX_FRAMES, SCENE, FrameRules
from wayfan.datasets.table.ends import ending_scenes
from wayfan.datasets.table.limits import SpeedLimits
from wayfan.datasets.table.padding import without_padding
from wayfan.datasets.table.params import FILE, TableParams
from wayfan.datasets.table.recordings import recordings_in_memory
from wayfan.datasets.table.resampling import TrackRows, track_rows_of, with_motion
from wayfan.datasets.table.rows import read_rows
from wayfan.datasets.table.runs import starts_of
from wayfan.forecasts.joining import without_part
from wayfan.io.cells import plain_name
from wayfan.io.typed_tables import FrameTable, labels_of

log = logging.getLogger(__name__)

_OPTIONAL = {**{name: name for name in ("heading", "length", "width", "vx", "vy", "target")}, "agent_class": "kind"}


class TrackFrame:
    """A table's run takes that table's columns. Any other takes standard names, or what its rules can standardise."""

    def __init__(self, frame: pd.DataFrame, params: DataParams, data_format: Format) -> None:
        if not (isinstance(frame, pd.DataFrame) or (isinstance(frame, pa.Table) and isinstance(params, TableParams))):
            raise WayfanError(f"The tracks must be a pandas data frame, not a {type(frame).__name__}.")
        rules = None if isinstance(params, TableParams) else data_format.frame_rules
        self._rules = rules
        self._frame = rules.standardise(frame) if rules and rules.standardise else frame
        self._table = FrameTable(self._frame)
        settings = params if isinstance(params, TableParams) else self._standard_params(data_format.frame_rules)
        if SCENE in self._table.columns and SCENE not in settings.columns:  # it stands for the name of a file
            settings = settings.model_copy(
                update={"scene": tuple(SCENE if name == FILE else name for name in settings.scene)}
            )
        self._params = settings

    @property
    def step_seconds(self) -> float:
        assert self._params.step is not None
        return self._params.step

    def scenes(self, history_frames: int) -> list[Scene]:
        """Make the scenes that have a target."""
        every = self._scenes(self._rules) if self._rules else self._ending_scenes(history_frames)
        if scenes := [scene for scene in every if scene.observations.role.any()]:
            return scenes
        values = ", ".join(self._params.target_values)
        raise WayfanError(
            f"No track of the data frame is a target: its column {self._params.target} has none of {values}."
        )

    def ids_in_own_types(self, rows: Rows) -> dict[str, Any]:
        """Give the rows' ids and times the types that they came in, so that a long table joins with the tracks."""
        params = self._params
        columns = {plain_name(name): name for name in self._frame.columns}
        ids = {}
        for key, names in {"scene_id": params.scene, "track_id": params.track, "timestamp": (params.time,)}.items():
            values = without_part(rows.scene_id) if key == "scene_id" else getattr(rows, key)
            if len(names) == 1 and names[0] in columns:
                given = self._frame[columns[names[0]]]
                labels = labels_of(given)
                found = pc.index_in(pa.array(as_text(values), labels.type), labels)
                if not found.null_count:
                    ids[key] = given.array.take(found.to_numpy())
                    continue
            ids[key] = values
        return ids

    def _standard_params(self, rules: FrameRules) -> TableParams:
        optional = {key: name for key, name in _OPTIONAL.items() if name in self._table.columns}
        kind = "other" if "agent_class" in optional else rules.kind
        settings = {"step_seconds": rules.step_seconds, "min_move": rules.min_move, "default_class": kind}
        return TableParams.model_validate(settings | optional)

    def _ending_scenes(self, history_frames: int) -> Iterator[Scene]:
        params = self._params
        tables = [self._table]
        rows = without_padding(read_rows({"tracks": self._table}, params), tables)
        limits = SpeedLimits(params)
        for _, batch in ending_scenes(recordings_in_memory(rows, params, tables), params, history_frames, limits):
            yield from batch.scenes()
        limits.warn_of_other_speeds()

    def _scenes(self, rules: FrameRules) -> Iterator[Scene]:
        """Make a frame of each timestamp, as a benchmark's reader does even if its clock wavers."""
        params = self._params
        rows = read_rows({"tracks": self._table}, params)
        if missing := [name for name in rules.measured if name not in params.columns]:
            log.warning(f"The data frame has no {', '.join(missing)}, which this run was trained with. Deriving them.")
        is_clutter = np.zeros(len(self._frame), bool)
        if params.agent_class is not None:
            (block,) = self._table.blocks()
            is_clutter = pc.equal(pc.utf8_lower(block.text("kind")), "clutter").to_numpy(zero_copy_only=False)
        every = track_rows_of(rows, np.column_stack([rows["x"], rows["y"]]), np.zeros(len(rows)))
        is_clutter = is_clutter[rows["line"]]
        bounds = pairwise([*np.flatnonzero(starts_of(every.scene)), len(rows)])
        for name, (start, stop) in zip(rows["scene"].dtype.categories, bounds, strict=True):
            seen = every.take(slice(start, stop))
            frame = _frames(seen.time, rules, name)
            seen = with_motion(replace(seen, seconds=frame * rules.step_seconds), params, rules.step_seconds)
            yield _scene(name, replace(seen, kind=np.where(is_clutter[start:stop], Kind.CLUTTER, seen.kind)), frame)


def _frames(time: np.ndarray, rules: FrameRules, scene: str) -> np.ndarray:
    times, moment = np.unique(time, return_inverse=True)
    steps = np.rint(np.diff(times) / rules.ticks)
    if len(steps) and (steps.min() != 1 or steps.sum() > MAX_FRAMES):
        raise WayfanError(
            f"The timestamps of scene {scene} in the data frame lie {np.diff(times).min():g} to "
            f"{np.diff(times).max():g} apart. This run takes {rules.time_words}, {rules.ticks:,} to a step of "
            f"{rules.step_seconds} s, and at most {MAX_FRAMES:,} steps."
        )
    return np.r_[0, steps.cumsum()].astype(np.int64)[moment]


def _scene(name: str, seen: TrackRows, frame: np.ndarray) -> Scene:
    is_first = np.diff(seen.number, prepend=-1) != 0
    role = (np.roll(is_first, -1) & seen.is_target) * Role.REQUIRED
    columns = (frame, seen.track, seen.position, seen.heading, seen.velocity, seen.size, seen.kind, role)
    frames, first_row = np.unique(frame, return_index=True)
    labels = seen.label[first_row].repeat(np.diff(frames, append=frames[-1] + 1))  # an empty frame takes the last one's
    observations = Observations.by_frame(Observations(*columns, *motion.frames_around(frame, is_first)))
    return Scene(name, labels, observations)
