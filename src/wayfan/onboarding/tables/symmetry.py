"""Choose the augmentation that leaves a table's tracks and features as true as they were."""

import re
from collections.abc import Iterator, Sequence
from operator import attrgetter

import numpy as np
import pandas as pd

from wayfan.datasets import motion
from wayfan.datasets.table.resampling import TrackRows
from wayfan.onboarding.tables.guess import Guess

MAX_ROWS = 200_000
LEAST_LEAN = 0.15  # the mean of a signed quantity, over its root mean square
LEAST_EVIDENCE = 3.7  # standard errors
_LEAST_GROUPS = 30  # that the evidence is counted over
_TRACK_FIELDS = attrgetter("number", "seconds", "position")
_SIDES = re.compile(r"left|right|clockwise|starboard|blinker|turn_?signal|steer|yaw_?rate|lateral|(^|_)c?cw(_|$)")
_ALONG_AN_AXIS = re.compile(r"(^|_)(v|a|d|vel|acc)?[xy](min|max|\d)?(_|$)")


def choose_augmentation(
    guess: Guess, recordings: Sequence[TrackRows], future: int, proposed: dict[str, float]
) -> dict[str, float]:
    """Keep the `augment_params` that suit. Mirroring or scaling a scene leaves its numbers and channels as they are."""
    params = guess.params
    keys = dict(proposed)
    if reason := next(_asymmetries(guess, recordings, future), None):
        guess.details.append(f"Training does not mirror the scenes, as {reason}. Do not predict with --tta either.")
        del keys["mirror"]
    if {*params.features.numbers, *params.channel_columns} - {params.horizon}:  # any of them may be a length or a speed
        del keys["scale"]
    return keys


def _asymmetries(guess: Guess, recordings: Sequence[TrackRows], future: int) -> Iterator[str]:
    """Yield the ways in which a mirror image could be told from the data."""
    features = guess.params.features
    for name, kind in guess.params.outputs.items():  # no frame turns or mirrors an output
        if kind != "number" or _SIDES.search(name) or _ALONG_AN_AXIS.search(name):
            yield f"{name} is forecast, and would not be mirrored"
    for name in (*features.numbers, *features.categories):
        if any(map(_SIDES.search, (name, *(guess.values(name) if name in features.categories else ())))):
            yield f"{name} tells left from right"
    ends = np.cumsum([len(seen.number) for seen in recordings])
    kept = [seen.take(slice(2 * MAX_ROWS)) for seen in recordings[: int(np.searchsorted(ends, MAX_ROWS)) + 1]]
    scene = np.repeat(np.arange(len(kept)), [len(seen.number) for seen in kept])
    number, seconds, position = (np.concatenate(field) for field in zip(*map(_TRACK_FIELDS, kept), strict=True))
    track = np.cumsum((np.diff(number, prepend=-1) != 0) | (np.diff(scene, prepend=-1) != 0))
    # Rows of one track are alike, so each track counts once. Where there are few, their stretches do.
    group = track if track[-1] >= _LEAST_GROUPS else np.arange(len(track)) * _LEAST_GROUPS // len(track)
    course, turns = _turns(position @ [1, 1j], track, future)
    frame = np.rint(seconds / (guess.params.step or 1))
    sides = _side_of_oncoming(position, pd.factorize(scene + 1j * frame)[0], course)[:, None]
    if _leans(turns, group):
        yield "agents turn one way more than the other"
    if _leans(sides, group):
        yield "agents keep to one side of those that they meet"
    signed = np.hstack([turns, sides])
    for name, masks in _subsets(kept, features.numbers, features.categories):
        if any(_leans(signed[mask], group[mask]) for mask in masks):
            yield f"{name} tells left from right"


def _subsets(
    recordings: Sequence[TrackRows], numbers: Sequence[str], categories: Sequence[str]
) -> Iterator[tuple[str, list[np.ndarray]]]:
    """Yield each feature's name, with masks [N] of its low and its high values, or of each of its categories."""
    for index, name in enumerate(numbers):
        values = np.concatenate([seen.side["features"][:, index] for seen in recordings])
        cuts = pd.Series(values).quantile([0.1, 0.5, 0.9])
        yield name, [mask for cut in cuts for mask in (values < cut, values > cut)]
    for index, name in enumerate(categories):
        codes = np.concatenate([seen.side["categories"][:, index] for seen in recordings])
        yield name, [codes == code for code in pd.Series(codes).value_counts().index[:32]]


def _leans(signed: np.ndarray, group: np.ndarray) -> bool:
    """Tell whether any of these quantities [N, K], which a mirror negates, is clearly not 0 on average."""
    for values in signed.T:
        is_known = np.isfinite(values)
        sums = np.bincount(group[is_known], values[is_known])
        is_large = abs(sums.sum()) > LEAST_LEAN * np.sqrt(is_known.sum() * np.square(values[is_known]).sum())
        if is_large and abs(sums.sum()) > LEAST_EVIDENCE * np.linalg.norm(sums):
            return True
    return False


def _turns(place: np.ndarray, track: np.ndarray, future: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's course, complex [N], and the sines [N, 3] of its last, its next and its whole coming turn.

    Left is positive. They are NaN where an agent stands, or its track ends.
    """
    row = np.arange(len(place))
    behind, ahead = motion.frames_around(row, np.diff(track, prepend=-1) != 0)

    def move(start: int, end: int) -> np.ndarray:
        shift = place.take(row + end, mode="clip") - place.take(row + start, mode="clip")
        return np.where((behind >= -start) & (ahead >= end), shift, np.nan)

    lead = max(future // 4, 1)
    course = move(-min(lead, 3), 0)
    course[np.abs(course) <= 0.2 * pd.Series(np.abs(course)).quantile(0.9)] = np.nan
    moves = np.column_stack([move(-2 * lead, -lead), move(0, lead), move(0, future)])
    sines = np.sin(np.angle(moves * course.conj()[:, None])) * [-1, 1, 1]
    return course, np.where(np.abs(sines) < 1e-3, 0, sines)  # less is rounding


def _side_of_oncoming(position: np.ndarray, moment: np.ndarray, course: np.ndarray) -> np.ndarray:
    """Return 1 or -1 [N] for the side of the nearest agent that goes the other way, or NaN if there is none."""
    side = np.full(len(position), np.nan)
    moving = np.flatnonzero(np.isfinite(course))
    if len(moving) < 2:
        return side
    span = np.hypot(*np.ptp(position, axis=0)) + 1
    points = np.column_stack([position, 2 * span * moment])[moving]  # so that no other moment is within the span
    from scipy.spatial import KDTree  # slow to import

    distance, nearest = KDTree(points).query(points, min(8, len(moving)), distance_upper_bound=span)
    other = moving[np.minimum(nearest, len(moving) - 1)]
    is_oncoming = np.isfinite(distance) & (np.cos(np.angle(course[other] / course[moving, None])) < -0.9)
    met = other[np.arange(len(moving)), is_oncoming.argmax(1)]
    offset = (position[met] - position[moving]) @ [1, 1j] / course[moving]
    side[moving] = np.where(is_oncoming.any(1), np.sign(offset.imag.round(6)), np.nan)
    return side
