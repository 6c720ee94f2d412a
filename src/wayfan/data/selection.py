"""Which rows of a store are samples. The index holds one count for each frame, not one entry for each sample."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from wayfan.core.kernels import filling_kernel, inline
from wayfan.core.scene import Role
from wayfan.data.moments import Moments
from wayfan.data.order import BalancedOrder, shuffled
from wayfan.data.store import SceneStore


class SampleIndex:
    """Samples in the order of the source's rows. `scenes` (bool, one for each) and `frames` narrow the choice.

    A negative frame counts from the end of each scene.
    """

    def __init__(
        self,
        store: SceneStore,
        min_history: int,
        min_future: int,
        scenes: np.ndarray | None = None,
        frames: Sequence[int] | None = None,
        balance: float = 0,
        earlier_starts: int = 0,
    ) -> None:
        columns = store.columns
        self._row_start = columns["row_start"]
        role = columns["role"]
        if "shift" in store.columns:  # the steps by which a row precedes its track's real start
            role = role * (store.columns["shift"] <= earlier_starts)
            role.flags.writeable = columns["role"].flags.writeable  # or the kernels would be compiled twice
        self._rule = (role, columns["past"], columns["future"], min_history, min_future)
        self._sample_start = np.zeros(len(self._row_start), np.int64)
        _count_samples(self._row_start, self._rule, _chosen_frames(store, scenes, frames), self._sample_start)
        columns.release()
        self._scene_start = self._sample_start[columns["scene_frame_start"]]
        self.scenes = np.flatnonzero(np.diff(self._scene_start))  # those with samples
        weights = np.diff(self._scene_start) ** (1.0 - balance)
        self._order = BalancedOrder(self._scene_start, weights) if balance else None
        self._scene_frame_start = columns["scene_frame_start"]
        self._balance = balance

    def __len__(self) -> int:
        return int(self._sample_start[-1])

    @cached_property
    def moments(self) -> Moments:
        return Moments(self._sample_start, self._scene_frame_start, self._balance)

    def order(self, positions: np.ndarray, seed: int) -> np.ndarray:
        """The sample to train on at each global position."""
        return shuffled(positions, len(self), seed) if self._order is None else self._order.draw(positions, seed)

    def locate(self, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The row and the frame of each sample, both counted over the whole store."""
        if len(samples) and not 0 <= samples.min() <= samples.max() < len(self):
            raise IndexError(f"Sample numbers must lie between 0 and {len(self) - 1}.")
        frames = np.zeros(len(samples), np.int64)
        _find_frames(self._sample_start, samples, frames)
        rows = self._row_start[frames]
        _find_rows(self._rule, samples - self._sample_start[frames], rows)
        return rows, frames


def _chosen_frames(store: SceneStore, scenes: np.ndarray | None, frames: Sequence[int] | None) -> np.ndarray:
    """bool, one for each frame of the store."""
    bounds = store.columns["scene_frame_start"]
    starts = bounds[:-1]
    lengths = np.diff(bounds)
    is_chosen = np.full(bounds[-1], frames is None)
    for frame in frames or ():
        if 0 <= frame < lengths.max():
            is_chosen[starts[lengths > frame] + frame] = True
        elif 0 < -frame <= lengths.max():
            is_chosen[bounds[1:][lengths >= -frame] + frame] = True
    return is_chosen if scenes is None else is_chosen & np.repeat(scenes, lengths)


@inline
def _is_sample(rule: tuple, row: int | np.uint64) -> bool:
    role, past, future, min_history, min_future = rule
    passes = (role[row] == Role.CANDIDATE.value) & (past[row] >= min_history) & (future[row] >= min_future)
    return passes | (role[row] == Role.REQUIRED.value)


@filling_kernel
def _count_samples(row_start: np.ndarray, rule: tuple, is_chosen: np.ndarray, sample_start: np.ndarray) -> None:
    count = 0
    for frame in range(len(is_chosen)):
        if is_chosen[frame]:
            for row in range(row_start[frame], row_start[frame + 1]):
                count += _is_sample(rule, np.uint64(row))
        sample_start[frame + 1] = count


# In both searches all the samples advance in step, so that in a large store they wait for memory together.


@filling_kernel
def _find_frames(sample_start: np.ndarray, samples: np.ndarray, frames: np.ndarray) -> None:
    """Bisect, from frame 0, to the last frame that starts at or before each sample."""
    span = len(sample_start)
    while span > 1:
        half = span // 2
        for index in range(len(samples)):
            frames[index] += half * (sample_start[frames[index] + half] <= samples[index])
        span -= half


@filling_kernel
def _find_rows(rule: tuple, samples_to_pass: np.ndarray, rows: np.ndarray) -> None:
    """Move each row on, past so many samples, to the next one."""
    is_moving = True
    while is_moving:
        is_moving = False
        for index in range(len(rows)):
            samples_to_pass[index] -= _is_sample(rule, rows[index])
            rows[index] += samples_to_pass[index] >= 0
            is_moving |= samples_to_pass[index] >= 0
