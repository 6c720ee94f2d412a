"""Choose a split and a window that a table's tracks are long enough for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from wayfan.core.errors import WayfanError
from wayfan.datasets import motion
from wayfan.datasets.table.cutting import first_validation_part, parts_of
from wayfan.datasets.table.guessing.measuring import rounded
from wayfan.datasets.table.params import TableParams
from wayfan.datasets.table.resampling import LONGEST_ABSENCE, TrackRows

FEW_SCENES = 5  # with fewer, each is split by time
HISTORY_SECONDS = 2
FUTURE_SECONDS = 3


@dataclass(frozen=True)
class Sizing:
    history: int  # frames before the present one
    future: int
    keys: dict[str, Any]  # of `data_params`
    reach: float  # metres that a brisk agent covers in the future's time


def size_for(recordings: Sequence[TrackRows], scene_count: int, params: TableParams, step: float) -> Sizing:
    history = int(np.clip(round(HISTORY_SECONDS / step), 8, 30)) - 1
    future = int(np.clip(round(FUTURE_SECONDS / step), 12, 100))
    keys: dict[str, Any] = {"split_by": "scene"}
    length = _usual_length(recordings, step)
    if _splits_by_time(params, scene_count):
        keys, length = _time_split(recordings, params, step, history + 1 + future)
    if length < 3:
        raise WayfanError(
            f"The tracks are too short to train and validate on: most have {length} steps on one side of the split. "
            "To forecast them with a run that was trained on others, use `wayfan predict RUN --split test --data PATH`."
        )
    if length < history + 1 + future:
        future = int(0.6 * length)
        history = length - future - 1
    return Sizing(history, future, keys | {"min_future": future}, future * step * _brisk_speed(recordings))


def _splits_by_time(params: TableParams, scene_count: int) -> bool:
    if "split_by" in params.model_fields_set:
        return params.split_by == "time"
    return scene_count < FEW_SCENES and not params.val


def _time_split(
    recordings: Sequence[TrackRows], params: TableParams, step: float, window: int
) -> tuple[dict[str, Any], int]:
    """The keys of the finest cut that leaves room for a window, and how many frames tracks then span."""
    length = _usual_length(recordings, step)
    gap = params.split_gap if "split_gap" in params.model_fields_set else rounded(min(5, length // 20) * step, 3)
    for parts in [params.parts] if "parts" in params.model_fields_set else (10, 5, 2):
        keys = {"split_by": "time", "parts": parts, "split_gap": gap}
        length_in_parts = _length_in_parts(recordings, params.model_copy(update=keys), step)
        if length_in_parts >= min(window, 0.7 * length):
            break
    return keys, length_in_parts


def _length_in_parts(recordings: Sequence[TrackRows], params: TableParams, step: float) -> int:
    """On the training or the validation side, whichever is shorter."""
    cut = [[part for _, part in parts_of("", seen, params)] for seen in recordings]
    first_val = first_validation_part(params)
    train = [part for parts in cut for part in parts[:first_val]]
    val = [part for parts in cut for part in parts[first_val:]]
    return min(_usual_length(train, step), _usual_length(val, step))


def _usual_length(recordings: Sequence[TrackRows], step: float) -> int:
    """The frames that a target track spans; half of all rows lie in tracks that are at least so long."""
    spans = [np.zeros(0)]
    for seen in (seen.take(seen.is_target) for seen in recordings):
        is_first = motion.starts_of_runs(seen.number, seen.seconds, LONGEST_ABSENCE * step)
        spans.append(np.add(*motion.frames_around(seen.seconds, is_first)))
    every = np.concatenate(spans)
    return round(np.quantile(every, 0.5, method="lower") / step) + 1 if len(every) else 0


def _brisk_speed(recordings: Sequence[TrackRows]) -> float:
    speeds = [
        np.hypot(*motion.backward_velocity(seen.position, seen.seconds, np.diff(seen.number, prepend=-1) != 0, 0).T)
        for seen in recordings
    ]
    return float(np.quantile(np.concatenate(speeds), 0.9))
