"""Bootstrap intervals that resample whole scenes. Samples of one scene are alike, so they count as one draw."""

from collections import defaultdict
from collections.abc import Callable, Iterator

import numpy as np

RESAMPLES = 2000
MANY_SCENES = 1000  # past this the normal approximation is as good, and resampling is slow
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

    def state_dict(self) -> dict[str, list[float]]:
        return {str(name): total.tolist() for name, total in self._totals.items()}

    def load_state_dict(self, state: dict[str, list[float]]) -> None:
        self._totals.update({name: np.array(total) for name, total in state.items()})

    def interval(self, floor: float = -np.inf) -> Interval | None:
        """The 95% interval of the mean over samples, cut at `floor`, such as 0 for an error. None with one scene."""
        totals = np.array([total for _, total in sorted(self._totals.items()) if total[1]])
        if len(totals) < 2:
            return None
        scenes = len(totals)
        samples = totals[:, 1].sum()
        mean = totals[:, 0].sum() / samples
        if scenes > MANY_SCENES:
            reach = np.array([-1.96, 1.96]) * np.linalg.norm(totals[:, 0] - mean * totals[:, 1]) / samples
        else:
            sums, counts = totals.T[:, np.random.default_rng(0).integers(scenes, size=(RESAMPLES, scenes))].sum(2)
            reach = np.percentile(sums / counts, (2.5, 97.5)) - mean
        return _widened(mean, reach, scenes, floor)


def scene_interval(values: np.ndarray, scene_id: np.ndarray, floor: float = -np.inf) -> Interval | None:
    """Given two models' differences, sample by sample, this is the paired interval."""
    sums = SceneSums()
    sums.add(values, scene_id)
    return sums.interval(floor)


def resampled_interval(
    statistic: Callable[[np.ndarray], float], scene_id: np.ndarray, floor: float = -np.inf
) -> Interval | None:
    """For a statistic of some rows that is not a mean."""
    if (scenes := len(set(scene_id))) < 2:
        return None
    values = [statistic(rows) for rows in resampled_scenes(scene_id, RESAMPLES // 5)]
    centre = statistic(np.arange(len(scene_id)))
    return _widened(centre, np.nanpercentile(values, (2.5, 97.5)) - centre, scenes, floor)


def resampled_scenes(scene_id: np.ndarray, count: int) -> Iterator[np.ndarray]:
    """The rows of scenes that are drawn with replacement, `count` times. Very many scenes are drawn in bundles."""
    bundle = np.unique(scene_id, return_inverse=True)[1] % MANY_SCENES
    rows = np.split(np.argsort(bundle, kind="stable"), np.cumsum(np.bincount(bundle))[:-1])
    for draw in np.random.default_rng(0).integers(len(rows), size=(count, len(rows))):
        yield np.concatenate([rows[index] for index in draw])


def _widened(centre: float, reach: np.ndarray, scenes: int, floor: float) -> Interval:
    """Resampling a few scenes understates the spread, by as much as a normal interval falls short of Student's."""
    from scipy.special import stdtrit

    low, high = centre + reach * stdtrit(scenes - 1, 0.975) / 1.96 * np.sqrt(scenes / (scenes - 1))
    return float(max(low, floor)), float(high)
