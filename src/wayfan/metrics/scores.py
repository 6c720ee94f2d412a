"""Errors for each sample, on its available steps only, and their means. docs/scoring.md defines them."""

from collections import Counter
from typing import Any

import numpy as np

from wayfan.core.forecast import Forecast, Truth
from wayfan.metrics.intervals import SceneSums

MISS_METRES = 2.0
_ROWS_AT_ONCE = 4096  # keeps the float64 temporaries in cache

Scores = dict[str, Any]


def sample_errors(forecast: Forecast, truth: Truth) -> dict[str, np.ndarray]:
    """Each metric as float64 [N], for rows in one order. Distances are NaN for a sample with no available step."""
    slices = (slice(start, start + _ROWS_AT_ONCE) for start in range(0, len(truth), _ROWS_AT_ONCE))
    parts = [_errors(forecast.take(rows), truth.take(rows)) for rows in slices]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _errors(forecast: Forecast, truth: Truth) -> dict[str, np.ndarray]:
    offset = forecast.turned_to(truth.yaw).modes.astype(np.float64) - truth.target[:, None]
    squared = np.where(truth.valid[:, None], offset[..., 0] ** 2 + offset[..., 1] ** 2, 0)  # [N, K, T]
    distance = np.sqrt(squared)
    steps = truth.valid.sum(1)
    last_step = truth.valid.shape[1] - 1 - truth.valid[:, ::-1].argmax(1)
    is_padding = np.isneginf(forecast.log_confidence)
    min_ade = np.where(is_padding, np.inf, distance.sum(2)).min(1) / np.maximum(steps, 1)
    min_fde = np.where(is_padding, np.inf, distance[np.arange(len(truth)), :, last_step]).min(1)
    distances = {"min_ade": min_ade, "min_fde": min_fde, "miss_rate": min_fde > MISS_METRES}
    return {
        "nll": -np.logaddexp.reduce(forecast.log_confidence - squared.sum(2) / 2, axis=1),
        **{name: np.where(steps > 0, values, np.nan) for name, values in distances.items()},
    }


class MeanScores:
    """Means over any number of batches. With a `metric`, the result also has its 95% interval by scene, as `ci95`."""

    def __init__(self, metric: str | None = None) -> None:
        self.samples = 0
        self._metric, self._by_scene = metric, SceneSums()
        self._sums: dict[str, float] = {}
        self._counts: Counter[str] = Counter()

    def add(self, forecast: Forecast, truth: Truth) -> None:
        self.samples += len(truth)
        has_future = truth.valid.any(1)
        for name, errors in sample_errors(forecast, truth).items():
            # Kaggle's mean counts a sample with no future, as 0. A distance does not exist for it.
            counted = errors if name == "nll" else errors[has_future]
            self._sums[name] = self._sums.get(name, 0.0) + float(counted.sum())
            self._counts[name] += len(counted)
            if name == self._metric:
                self._by_scene.add(errors, truth.scene_id)

    def result(self) -> Scores:
        means = {name: total / self._counts[name] for name, total in self._sums.items() if self._counts[name]}
        return {**means, "samples": self.samples, **({"ci95": self._by_scene.interval()} if self._metric else {})}


def score(forecast: Forecast, truth: Truth) -> Scores:
    means = MeanScores()
    means.add(forecast, truth)
    return means.result()


def describe(scores: Scores, simulated: bool = False) -> str:
    return (
        f"NLL {scores['nll']:.2f}, minADE {scores['min_ade']:.3f} m, minFDE {scores['min_fde']:.3f} m, "
        f"miss rate {scores['miss_rate']:.3f} on {scores['samples']:,} {'simulated ' if simulated else ''}samples"
    )
