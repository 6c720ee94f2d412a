"""Which rows of a store are samples. The index holds one count for each frame, not one entry for each sample."""

from collections.abc import Sequence

import numpy as np

from wayfan.core.kernels import filling_kernel, inline
from wayfan.core.scene import Role
from wayfan.data.order import BalancedOrder, shuffled
from wayfan.data.store import SceneStore


class SampleIndex:
    """Samples in the order of the source's rows. `scenes` (bool, one for each) and `frames` narrow the choice."""

    def __init__(
        self,
        store: SceneStore,
        min_history: int,
        min_future: int,
        scenes: np.ndarray | None = None,
        frames: Sequence[int] | None = None,
        balance: float = 0,
    ) -> None:
        columns = store.columns
        self._row_start = columns["row_start"]
        self._rule = (columns["role"], columns["past"], columns["future"], min_history, min_future)
        self._sample_start = np.zeros(len(self._row_start), np.int64)
        _count_samples(self._row_start, self._rule, _chosen_frames(store, scenes, frames), self._sample_start)
        self._scene_start = self._sample_start[columns["scene_frame_start"]]
        self.scenes = np.flatnonzero(np.diff(self._scene_start))  # those with samples
        self._order = BalancedOrder(self._scene_start, balance) if balance else None

    def __len__(self) -> int:
        return int(self._sample_start[-1])

    def order(self, positions: np.ndarray, seed: int) -> np.ndarray:
        """The sample to train on at each global position."""
        return shuffled(positions, len(self), seed) if self._order is None else self._order.draw(positions, seed)

    def locate(self, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The row and the frame of each sample, both counted over the whole store."""
        if len(samples) and not 0 <= samples.min() <= samples.max() < len(self):
            raise IndexError(f"Sample numbers must lie between 0 and {len(self) - 1}.")
        frames = np.searchsorted(self._sample_start, samples, "right") - 1
        rows = np.empty_like(frames)
        _find_rows(self._row_start, self._rule, frames, samples - self._sample_start[frames], rows)
        return rows, frames


def _chosen_frames(store: SceneStore, scenes: np.ndarray | None, frames: Sequence[int] | None) -> np.ndarray:
    """bool, one for each frame of the store."""
    bounds = store.columns["scene_frame_start"]
    starts, lengths = bounds[:-1], np.diff(bounds)
    is_chosen = np.full(bounds[-1], frames is None)
    for frame in frames or ():
        if frame < lengths.max():
            is_chosen[starts[lengths > frame] + frame] = True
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


@filling_kernel
def _find_rows(row_start: np.ndarray, rule: tuple, frames: np.ndarray, ranks: np.ndarray, rows: np.ndarray) -> None:
    for sample in range(len(frames)):
        row, passed = row_start[frames[sample]] - 1, -1
        while passed < ranks[sample]:
            row += 1
            passed += _is_sample(rule, row)
        rows[sample] = row
