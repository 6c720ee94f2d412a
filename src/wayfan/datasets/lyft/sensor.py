"""What an ego vehicle makes of the truth: noise, dropouts, a limited range and false detections."""

import numpy as np

from wayfan.core.frames import wrap_angle
from wayfan.core.scene import Kind
from wayfan.datasets.lyft.writer import AGENT, LABEL_OF_KIND
from wayfan.simulation.town import as_xy
from wayfan.simulation.traffic import STEP_SECONDS, Mover

RANGE = 80.0  # metres
POSITION_NOISE = 0.04  # m
YAW_NOISE = 0.01  # radians
SPEED_NOISE = 0.1  # m/s
SIZE_NOISE = 0.005  # a share
DROPOUT_CHANCE = 0.004
DROPOUT_FRAMES = 4


def false_detection(near: complex, frames: int, rng: np.random.Generator) -> Mover:
    is_seen = np.abs(np.arange(frames) - rng.integers(frames)) < rng.integers(1, 8)
    return Mover(
        Kind.CLUTTER, (0.5, 0.5), np.where(is_seen, near + complex(*rng.normal(0, 20, 2)), np.nan), np.zeros(frames)
    )


def observe(movers: list[Mover], recorder: complex, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Lyft's agent records [N], sorted by frame, and the frame of each."""
    records, frames = zip(*(_track(mover, track, recorder, rng) for track, mover in enumerate(movers, 1)), strict=True)
    frame = np.concatenate(frames)
    order = np.argsort(frame, kind="stable")
    return np.concatenate(records)[order], frame[order]


def _track(mover: Mover, track_id: int, recorder: complex, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    is_lost = np.convolve(rng.random(len(mover.yaw)) < DROPOUT_CHANCE, np.ones(DROPOUT_FRAMES), "same") > 0
    frames = np.flatnonzero((np.abs(mover.position - recorder) < RANGE) & ~is_lost)
    moved = np.diff(mover.position, prepend=mover.position[:1])  # from the past alone
    velocity = np.where(np.isnan(moved), 0, moved) / STEP_SECONDS
    records = np.zeros(len(frames), AGENT)
    records["track_id"] = track_id
    records["centroid"] = rng.normal(as_xy(mover.position[frames]), POSITION_NOISE)
    records["velocity"] = rng.normal(as_xy(velocity[frames]), SPEED_NOISE)
    records["yaw"] = wrap_angle(rng.normal(mover.yaw[frames], YAW_NOISE))
    records["extent"] = rng.normal(1, SIZE_NOISE, (len(frames), 3)) * (*mover.size, 1.6)
    records["label_probabilities"][:, LABEL_OF_KIND[mover.kind]] = 1
    return records, frames
