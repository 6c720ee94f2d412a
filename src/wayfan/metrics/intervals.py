"""Bootstrap intervals that resample whole scenes. Samples of one scene are alike, so they count as one draw."""

from collections import defaultdict

import numpy as np

RESAMPLES = 2000
Interval = tuple[float, float]


class SceneSums:
    """Gathers one value for each sample, a batch at a time. NaN stands for no value."""

    def __init__(self) -> None:
        self._totals: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(2))

    def add(self, values: np.ndarray, scene_id: np.ndarray) -> None:
        names, scene = np.unique(scene_id, return_inverse=True)
        totals = np.stack([np.bincount(scene, np.nan_to_num(values)), np.bincount(scene, ~np.isnan(values))], 1)
        for name, total in zip(names, totals, strict=True):
            self._totals[name] += total

    def interval(self) -> Interval | None:
        """The 95% interval of the mean over samples; None with a single scene."""
        totals = np.array([total for _, total in sorted(self._totals.items()) if total[1]])
        if len(totals) < 2:
            return None
        rng = np.random.default_rng(0)
        sums, counts = np.array(
            [totals[rng.integers(len(totals), size=len(totals))].sum(0) for _ in range(RESAMPLES)]
        ).T
        low, high = np.percentile(sums / counts, (2.5, 97.5))
        return float(low), float(high)


def scene_interval(values: np.ndarray, scene_id: np.ndarray) -> Interval | None:
    """Given two models' differences, sample by sample, this is the paired interval."""
    sums = SceneSums()
    sums.add(values, scene_id)
    return sums.interval()
