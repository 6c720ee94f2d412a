"""Choose a split and a window that a table's tracks are long enough for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from wayfan.core.errors import WayfanError
from wayfan.formats import motion
from wayfan.formats.table.cutting import first_validation_part, parts_of
from wayfan.formats.table.params import TableParams
from wayfan.formats.table.resampling import LONGEST_ABSENCE, Sightings

FEW_SCENES = 5  # with fewer, each is split by time
HISTORY_SECONDS, FUTURE_SECONDS = 2, 3


@dataclass(frozen=True)
class Sizing:
    history: int  # frames before the present one
    future: int
    keys: dict[str, Any]  # of `data_params`
    reach: float  # metres that a brisk agent covers in the future's time


def size_for(recordings: Sequence[Sightings], scene_count: int, params: TableParams, step: float) -> Sizing:
    history = int(np.clip(round(HISTORY_SECONDS / step), 8, 30)) - 1
    future = int(np.clip(round(FUTURE_SECONDS / step), 12, 100))
    keys: dict[str, Any] = {"split_by": "scene"}
    length = _usual_length(recordings, step)
    if params.split_by == "time" or (
        "split_by" not in params.model_fields_set and scene_count < FEW_SCENES and not params.val
    ):
        wanted = min(history + 1 + future, 0.7 * length)
        for parts in [params.parts] if "parts" in params.model_fields_set else (10, 5, 2):
            keys = {"split_by": "time", "parts": parts, "split_gap": float(f"{min(5, length // 20) * step:.3g}")}
            if (in_parts := _length_in_parts(recordings, params.model_copy(update=keys), step)) >= wanted:
                break
        length = in_parts
    if length < 3:
        raise WayfanError(f"The tracks to forecast are too short to train and validate on: most span {length} steps.")
    if length < history + 1 + future:
        future = int(0.6 * length)
        history = length - future - 1
    return Sizing(history, future, keys | {"min_future": future}, future * step * _brisk_speed(recordings))


def _length_in_parts(recordings: Sequence[Sightings], params: TableParams, step: float) -> int:
    cut, first_val = [parts_of("", seen, params) for seen in recordings], first_validation_part(params)
    sides = (slice(first_val), slice(first_val, None))
    return min(_usual_length([part for parts in cut for _, part in parts[side]], step) for side in sides)


def _usual_length(recordings: Sequence[Sightings], step: float) -> int:
    """The frames that a target track spans; half of all rows lie in tracks that are at least so long."""
    spans = [np.zeros(0)]
    for seen in (seen.take(seen.is_target) for seen in recordings):
        is_first = motion.starts_of_runs(seen.number, seen.seconds, LONGEST_ABSENCE * step)
        spans.append(np.add(*motion.frames_around(seen.seconds, is_first)))
    every = np.concatenate(spans)
    return round(np.quantile(every, 0.5, method="lower") / step) + 1 if len(every) else 0


def _brisk_speed(recordings: Sequence[Sightings]) -> float:
    speeds = [
        np.hypot(*motion.backward_velocity(seen.position, seen.seconds, np.diff(seen.number, prepend=-1) != 0, 0).T)
        for seen in recordings
    ]
    return float(np.quantile(np.concatenate(speeds), 0.9))
