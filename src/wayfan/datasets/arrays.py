"""A scene from plain arrays of track ids, frames and positions."""

import zlib

import numpy as np

from wayfan.core.errors import WayfanError
from wayfan.core.scene import Kind, Observations, Role, Scene
from wayfan.datasets.data_frames.rules import MAX_FRAMES, MIN_MOVE


def scene_from_arrays(
    name: str,
    track_id: np.ndarray,
    frame: np.ndarray,
    position: np.ndarray,
    step_seconds: float,
    is_test: bool = False,
    is_target: np.ndarray | bool = True,
    kind: np.ndarray | Kind = Kind.OTHER,
) -> Scene:
    """Make a scene from a row for each track and frame. Headings and velocities are derived from earlier rows.

    Args:
        name: The scene's id.
        track_id: int or str [N], in any order.
        frame: int [N], counting steps from any start.
        position: float [N, 2], metres.
        step_seconds: The time between two frames.
        is_test: Whether each target's last row is its one sample. Otherwise any of its rows may be a sample.
        is_target: bool [N], or one for all: which rows belong to tracks that are forecast.
        kind: The class of each row, or one for all.

    Example:
        >>> scene_from_arrays("a", np.array([7, 7]), np.array([0, 1]), np.array([[0, 0], [1.5, 0]]), step_seconds=0.1)
    """
    from wayfan.datasets import motion

    count = len(track_id)
    if not count or frame.shape != (count,) or position.shape != (count, 2):
        shapes = f"{track_id.shape}, {frame.shape} and {position.shape}"
        raise WayfanError(f"Scene {name} needs ids [N], frames [N] and positions [N, 2], with N > 0, not {shapes}.")
    if (frame % 1 != 0).any() or np.ptp(frame) > MAX_FRAMES:
        raise WayfanError(f"The frames of scene {name} must be whole numbers that span at most {MAX_FRAMES:,}.")
    order = np.lexsort((frame, track_id))
    track_id = track_id[order]
    position = position[order].astype(np.float64)
    start = int(frame.min())
    frame = frame[order].astype(np.int64) - start
    is_last = np.r_[track_id[1:] != track_id[:-1], True]
    if len(twice := np.flatnonzero(~is_last[:-1] & (np.diff(frame) == 0))):
        raise WayfanError(f"Scene {name} has two rows for track {track_id[twice[0]]} at {frame[twice[0]] + start}.")
    is_first = np.roll(is_last, 1)
    kind = np.broadcast_to(kind, count)[order]
    columns = (
        frame,
        track_id,
        position,
        motion.travel_heading(position, is_first, MIN_MOVE),
        motion.backward_velocity(position, frame * step_seconds, is_first, 0),
        motion.USUAL_SIZE[kind],
        kind,
        np.broadcast_to(is_target, count)[order] * (is_last * Role.REQUIRED if is_test else Role.CANDIDATE),
        *motion.frames_around(frame, is_first),
    )
    recording = f"{name} {zlib.crc32(position[frame == 0].tobytes())}"  # train/1 and val/1 are different scenes
    return Scene(
        name, start + np.arange(frame.max() + 1), Observations.by_frame(Observations(*columns)), recording=recording
    )
