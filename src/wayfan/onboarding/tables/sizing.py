"""Choose a split and a window that a table's tracks are long enough for, and that match the test's if there is one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from wayfan.core.errors import WayfanError
from wayfan.core.settings import rounded
from wayfan.datasets import motion
from wayfan.datasets.base import MAX_RELIABLE_FRAMES
from wayfan.datasets.places import FOLDS
from wayfan.datasets.table.cutting import first_validation_part, parts_of
from wayfan.datasets.table.params import TableParams
from wayfan.datasets.table.resampling import LONGEST_ABSENCE, TrackRows
from wayfan.onboarding.survey import counted
from wayfan.onboarding.tables.irregular import FEW_SCENES
from wayfan.onboarding.tables.like_test import Asked

MOST = 0.8  # of scenes, for a rule to count as the competition's
LONGEST_HISTORY = 49  # steps before the present, however many the test gives
HISTORY_SECONDS = 2
FUTURE_SECONDS = 3
USUAL_RATE = 10  # steps that stand for a second in those two, where seconds are not known
# The scenes that validation needs, counted as if of one size. Unequal scenes tend to differ in kind too.
ENOUGH_EQUAL_SCENES = 4
ENOUGH_UNEQUAL_SCENES = 25
_SPLIT_KEYS = {"val", "val_share", "split_by", "folds", "fold_group"}


@dataclass(frozen=True)
class Sizing:
    history: int  # frames before the present one
    future: int
    keys: dict[str, Any]  # of `data_params`
    reach: float  # metres that a brisk agent covers in the future's time
    details: list[str]
    notes: list[str]


def size_for(
    recordings: Sequence[TrackRows], scene_count: int, params: TableParams, step: float, asked: Asked | None
) -> Sizing:
    if params.labels:
        return _size_for_labels(recordings, params, step, asked)
    rate = 1 / step if params.has_seconds else USUAL_RATE
    history = int(np.clip(round(HISTORY_SECONDS * rate), 8, 30)) - 1
    future = int(np.clip(round(FUTURE_SECONDS * rate), 12, 100))
    is_by_time = _splits_by_time(params, scene_count)
    frame = None
    is_future_known = False
    if asked is not None:
        frame, stated = (None, asked.longest) if is_by_time else _cut_of_scenes(recordings, step, asked)
        future = stated or future
        is_future_known = stated > 0
        history = min(int(np.quantile(asked.pasts, 0.9, method="higher")), LONGEST_HISTORY)
    min_future = future if asked is None or asked.horizons is None else int(asked.horizons.min())
    keys: dict[str, Any] = {"split_by": "scene"}
    least = _least_like_asked(recordings, step, asked, history, min_future)
    length = _usual_length(recordings, step, least=least)
    if is_by_time:
        keys, length = _time_split(recordings, params, step, history + 1 + future)
    if length < 3:
        raise WayfanError(
            f"The tracks are too short to train and validate on: most have {length} steps on one side of the split. "
            "To forecast them with a run that was trained on others, use `wayfan predict RUN --split test --data PATH`."
        )
    if frame is None and length < history + 1 + min_future:
        if not is_future_known or length < min_future + 2:
            min_future = int(0.6 * length)
        future = future if is_future_known else min_future
        if asked is None or is_by_time:
            history = length - min_future - 1
        else:  # the longer tracks can still teach the test's history
            history = min(history, _usual_length(recordings, step, 0.9) - min_future - 1)
    keys["min_future"] = min(min_future, MAX_RELIABLE_FRAMES)
    if params.horizon:  # validation refuses a sample that the model does not reach the end of
        future = max(future, *(int(seen.side["horizon"][seen.is_target].max(initial=0)) for seen in recordings))
    sizing = Sizing(history, future, keys, future * step * _brisk_speed(recordings), [], [])
    if asked is not None:
        # Nearly every track that is long enough to give a sample should give one.
        short = min(length, _usual_length(recordings, step, 0.05, least=max(least, min_future + 2)))
        if _usual(asked.pasts) <= history:  # the test's first row has no velocity, so no window's first row may
            keys["history_limit"] = history
        most_past = history if frame is not None else min(history + 1, max(short - min_future - 1, 1))
        past = min(int(np.quantile(asked.pasts, 0.02, method="lower")), most_past)
        _validate_like(asked, frame, past, sizing, is_future_known)
        is_cut_short = frame is not None and frame < 0  # by the end of its scene, whatever its horizon
        if asked.horizons is not None and np.ptp(asked.horizons) and (is_cut_short or not params.horizon):
            sizing.notes.append(
                f"Validation differs from the test: it scores the steps that there are, up to {future}, and the "
                f"sample submission asks for {_span(asked.horizons)}."
            )
    return sizing


def _least_like_asked(
    recordings: Sequence[TrackRows], step: float, asked: Asked | None, history: int, min_future: int
) -> int:
    """Count the frames that an asked track spans, if the test asks for some tracks and training has as many so long."""
    if asked is None or asked.share > 0.95:
        return 0
    least = min(int(np.quantile(asked.pasts, 0.02, method="lower")), history) + 1 + min_future
    lengths = _lengths(recordings, step)
    return least if np.sum(1 / lengths[lengths >= least]) >= asked.share / 2 * np.sum(1 / lengths) else 0


def choose_folds(
    sizing: Sizing, recordings: Sequence[TrackRows], scene_count: int, params: TableParams, sizes: np.ndarray | None
) -> None:
    """Add folds to the sizing where one split would rest on a few scenes, unless the user has chosen a split.

    `sizes` are the rows [S] of the scenes, where the `recordings` are only a sample, in which large ones are cut.
    """
    if sizing.keys["split_by"] == "time" or not _SPLIT_KEYS.isdisjoint(params.model_fields_set):
        return
    samples = np.array([_count_samples(seen, sizing, params) for seen in recordings], float)
    if not samples.any():
        return
    # Kish's effective size, over the count
    evenness = min(each.mean() ** 2 / np.square(each).mean() for each in (samples, sizes) if each is not None)
    is_even = evenness > 0.7
    worth = round(evenness * scene_count * params.val_share)
    if worth >= (ENOUGH_EQUAL_SCENES if is_even else ENOUGH_UNEQUAL_SCENES):
        return
    # The folds are dealt from `train`, so `val` should take little of it: one scene, or none if that may be large.
    keys = {"val_share": 0.01} if is_even else {"val": list(params.train)}
    dealt = scene_count - is_even
    empty = round(np.mean(samples == 0) * scene_count)
    # Each fold must get a scene that has samples: surely, or all but surely.
    counts = [count for count in range(2, FOLDS + 1) if dealt // count > empty or dealt - empty >= 7 * count]
    if not counts:
        return
    sizing.keys.update(keys | {"folds": counts[-1]})
    sizing.details.append(
        f"The scenes are {'few' if is_even else 'of unequal size'}, so one split would score mostly "
        f"{counted(max(worth, 1), 'scene')}. Training makes a model for each of {counts[-1]} folds, and the test's "
        "forecast merges them. For one model, give `wayfan init` --set data_params.split_by=scene."
    )


def _count_samples(seen: TrackRows, sizing: Sizing, params: TableParams) -> int:
    """Estimate how many samples validation would take from a recording."""
    targets = seen.take(seen.is_target)
    if params.labels:
        return int((targets.side["shift"] == 0).sum())
    step = params.step or 1
    is_first = motion.starts_of_runs(targets.number, targets.seconds, LONGEST_ABSENCE * step)
    behind, ahead = np.rint(np.divide(motion.frames_around(targets.seconds, is_first), step))
    is_sample = (behind >= sizing.keys.get("val_min_history", 1)) & (ahead >= sizing.keys["min_future"])
    return len(np.unique(targets.number[is_sample])) if "val_frames" in sizing.keys else int(is_sample.sum())


def _size_for_labels(recordings: Sequence[TrackRows], params: TableParams, step: float, asked: Asked | None) -> Sizing:
    """Choose the window for files of labels, where the organiser has cut the training tracks as the test's."""
    rows = pd.concat(
        pd.DataFrame({"scene": scene, "track": seen.number, "shift": seen.side["shift"]})[seen.is_target]
        for scene, seen in enumerate(recordings)
    )
    tracks = rows.groupby(["scene", "track"])["shift"].agg(["min", "max"]).query("min < 0")
    if tracks.empty:
        raise WayfanError("No target track has labels. Check data_params.labels and target.")
    ahead = -tracks["min"].to_numpy()
    future = asked.longest if asked and asked.longest else int(ahead.max())
    if params.horizon:
        starts = (seen.side[seen.is_target & (seen.side["shift"] == 0)] for seen in recordings)
        future = max(future, *(int(side["horizon"].max(initial=0)) for side in starts))
    history = min(int(tracks["max"].quantile(0.9)), LONGEST_HISTORY)
    keys = {"split_by": "scene", "min_history": 0, "min_future": 1}
    details = [
        f"A sample is a track at its last input, in validation as in the test. Its labels go {_span(ahead)} ahead."
    ]
    notes = []
    if asked is not None and asked.horizons is not None and ahead.max() < asked.horizons.min():
        notes.append(f"Validation differs from the test: the sample submission asks for {_span(asked.horizons)}.")
    return Sizing(history, future, keys, future * step * _brisk_speed(recordings), details, notes)


def _cut_of_scenes(recordings: Sequence[TrackRows], step: float, asked: Asked) -> tuple[int | None, int]:
    """Find the frame at which the test cuts a scene, if training scenes are such scenes whole; and the horizon."""
    lasts = np.array([round(seen.seconds.max() / step) for seen in recordings])
    start = _usual(asked.frames)
    room = _usual(lasts) - start
    is_fixed = np.mean(asked.frames == start) >= MOST
    if asked.horizons is None:
        is_rest = is_fixed and np.mean(lasts == _usual(lasts)) >= MOST
        return (start, room) if is_rest and 0 < room <= min(8 * (start + 1), MAX_RELIABLE_FRAMES) else (None, 0)
    horizon = _usual(asked.horizons)
    if is_fixed and horizon <= room <= 2 * horizon + start:
        return start, asked.longest
    if not is_fixed and abs(room - horizon) <= max(horizon / 2, start / 4):
        return -1 - horizon, asked.longest
    return None, asked.longest


def _validate_like(asked: Asked, frame: int | None, past: int, sizing: Sizing, is_future_known: bool) -> None:
    """Add the keys that choose validation's samples, and say what they do."""
    sizing.keys.update({"val_min_history": past} | ({} if past else {"min_history": 0}))
    where = "wherever a track has"
    if frame is not None:
        sizing.keys["val_frames"] = [frame]
        place = f"after {frame + 1} frames" if frame >= 0 else f"{-1 - frame} frames before its end"
        where = f"in each scene once, {place}, for tracks that have"
    horizons = asked.horizons if asked.horizons is not None else np.array([sizing.future])
    ahead = f", and go {_span(horizons)} ahead" if is_future_known else ""
    sizing.details.append(f"The test's forecasts start after {_span(asked.pasts + 1)} of their track{ahead}.")
    sizing.details.append(
        f"So validation, and the held-out part of each fold, starts {where} {past + 1} steps behind and "
        f"{sizing.keys['min_future']} ahead. Training takes every window."
    )
    if asked.horizons is None:
        why = "what is left of a training scene" if is_future_known else "only a guess"
        sizing.notes.append(
            f"No sample submission says how far the test goes, so {sizing.future} steps is {why}: "
            "see future_num_frames and min_future."
        )
    if past < min(asked.pasts.min(), sizing.history):
        sizing.notes.append("Validation differs from the test: its tracks are too short for as much history.")
    if sizing.keys["min_future"] == MAX_RELIABLE_FRAMES < horizons.min():
        sizing.notes.append(
            f"Validation differs from the test: min_future is at its limit of {MAX_RELIABLE_FRAMES}, so it also takes "
            f"tracks that end before {horizons.min()} steps."
        )
    elif sizing.keys["min_future"] < horizons.min():
        sizing.notes.append(
            f"Validation differs from the test: most tracks are too short to follow for {horizons.min()} steps."
        )


def _usual(counts: np.ndarray) -> int:
    return int(np.quantile(counts, 0.5, method="lower"))


def _span(counts: np.ndarray) -> str:
    return f"{counts.min()} to {counts.max()} steps" if np.ptp(counts) else f"{counts[0]} steps"


def _splits_by_time(params: TableParams, scene_count: int) -> bool:
    if "split_by" in params.model_fields_set:
        return params.split_by == "time"
    return scene_count < FEW_SCENES and not params.val and params.fold_group == "scene"


def _time_split(
    recordings: Sequence[TrackRows], params: TableParams, step: float, window: int
) -> tuple[dict[str, Any], int]:
    """Choose the finest cut that leaves room for a window, and count the frames that tracks then span."""
    length = _usual_length(recordings, step)
    gap = params.split_gap if "split_gap" in params.model_fields_set else rounded(min(5, length // 20) * step, 3)
    for parts in [params.parts] if "parts" in params.model_fields_set else (10, 5, 2):
        keys = {"split_by": "time", "parts": parts, "split_gap": gap}
        length_in_parts = _length_in_parts(recordings, params.model_copy(update=keys), step)
        if length_in_parts >= min(window, 0.7 * length):
            break
    return keys, length_in_parts


def _length_in_parts(recordings: Sequence[TrackRows], params: TableParams, step: float) -> int:
    """Count the frames that tracks span on the training or the validation side, whichever is fewer."""
    cut = [parts_of(seen, params) for seen in recordings]
    first_val = first_validation_part(params)
    train = [part for parts in cut for part in parts[:first_val]]
    val = [part for parts in cut for part in parts[first_val:]]
    return min(_usual_length(train, step), _usual_length(val, step))


def _usual_length(recordings: Sequence[TrackRows], step: float, share: float = 0.5, least: int = 0) -> int:
    """Count the frames that a target track spans, of those with `least`. That share of rows lies in shorter tracks."""
    every = _lengths(recordings, step)
    every = every[every >= least]
    return int(np.quantile(every, share, method="lower")) if len(every) else 0


def _lengths(recordings: Sequence[TrackRows], step: float) -> np.ndarray:
    """Give each row of a target track the number of frames that its track spans."""
    spans = [np.zeros(0)]
    for seen in (seen.take(seen.is_target) for seen in recordings):
        is_first = motion.starts_of_runs(seen.number, seen.seconds, LONGEST_ABSENCE * step)
        spans.append(np.add(*motion.frames_around(seen.seconds, is_first)))
    return np.rint(np.concatenate(spans) / step) + 1


def _brisk_speed(recordings: Sequence[TrackRows]) -> float:
    speeds = [
        np.hypot(*motion.backward_velocity(seen.position, seen.seconds, np.diff(seen.number, prepend=-1) != 0, 0).T)
        for seen in recordings
    ]
    return float(np.quantile(np.concatenate(speeds), 0.9))
