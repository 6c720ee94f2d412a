"""Samples in whole moments, for a model that forecasts a scene at once. A moment is a scene at one frame."""

import numpy as np

from wayfan.data.order import BalancedOrder, ranges, shuffled


class Moments:
    """The frames that have samples. `sample_start` [frames + 1] and `scene_frame_start` [scenes + 1] count from 0."""

    def __init__(self, sample_start: np.ndarray, scene_frame_start: np.ndarray, balance: float) -> None:
        self.frames = np.flatnonzero(np.diff(sample_start))
        self._start = np.append(sample_start[self.frames], sample_start[-1])
        scene_start = np.searchsorted(self.frames, scene_frame_start)
        # Every sample is drawn as often as it would be on its own.
        samples = np.diff(sample_start[scene_frame_start])
        weight = np.maximum(samples, 1) ** -float(balance)
        draws = np.diff(scene_start) * weight
        self._order = BalancedOrder(scene_start, draws) if balance else None
        self.mean_samples = float((samples * weight).sum() / draws.sum())  # in a moment that is drawn

    def __len__(self) -> int:
        return len(self.frames)

    def order(self, positions: np.ndarray, seed: int) -> np.ndarray:
        """The moment to train on at each global position."""
        return shuffled(positions, len(self), seed) if self._order is None else self._order.draw(positions, seed)

    def samples(self, moments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """All their samples, and for each the place of its moment among those given."""
        return ranges(self._start[moments], self._start[moments + 1])

    def holding(self, samples: np.ndarray) -> np.ndarray:
        return np.searchsorted(self._start, samples, "right") - 1
