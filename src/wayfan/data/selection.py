"""Which rows of a store are samples. The index holds one count for each frame, not one entry for each sample."""

from collections.abc import Sequence

import numpy as np

from wayfan.core.kernels import inline, kernel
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
        counts = _count_in_frames(self._row_start, self._rule)
        first_frame, frame_counts = columns["scene_frame_start"][:-1], np.diff(columns["scene_frame_start"])
        if scenes is not None:
            counts *= np.repeat(scenes, frame_counts)
        if frames is not None:
            counts *= np.isin(np.arange(len(counts)) - np.repeat(first_frame, frame_counts), frames)
        self._sample_start = np.r_[0, np.cumsum(counts)]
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
        return _find_rows(self._row_start, self._rule, frames, samples - self._sample_start[frames]), frames


@inline
def _is_sample(rule: tuple, row: int) -> bool:
    role, past, future, min_history, min_future = rule
    passes = (role[row] == Role.CANDIDATE.value) & (past[row] >= min_history) & (future[row] >= min_future)
    return passes | (role[row] == Role.REQUIRED.value)


@kernel
def _count_in_frames(row_start: np.ndarray, rule: tuple) -> np.ndarray:
    counts = np.zeros(len(row_start) - 1, np.int64)
    for frame in range(len(counts)):
        for row in range(row_start[frame], row_start[frame + 1]):
            counts[frame] += _is_sample(rule, row)
    return counts


@kernel
def _find_rows(row_start: np.ndarray, rule: tuple, frames: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    rows = np.empty(len(frames), np.int64)
    for sample in range(len(frames)):
        row, passed = row_start[frames[sample]] - 1, -1
        while passed < ranks[sample]:
            row += 1
            passed += _is_sample(rule, row)
        rows[sample] = row
    return rows
