"""Errors for each sample, on its available steps only, and their means. docs/scoring.md defines them."""

from typing import Any

import numpy as np

from wayfan.core.forecast import Forecast, Truth
from wayfan.metrics.intervals import SceneSums

MISS_METRES = 2.0
_ROWS_AT_ONCE = 1024  # keeps the float64 temporaries in cache

Scores = dict[str, Any]
LABELS = {
    "nll": "NLL",
    "min_ade": "minADE",
    "min_fde": "minFDE",
    "miss_rate": "miss rate",
    "ade_at_min_fde": "ADE at minFDE",
    "brier_min_fde": "brier-minFDE",
}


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
    rows = np.arange(len(truth))
    ade = np.where(is_padding, np.inf, distance.sum(2)) / np.maximum(steps, 1)[:, None]
    fde = np.where(is_padding, np.inf, distance[rows, :, last_step])
    min_fde = fde.min(1)
    nearest = np.where(fde == min_fde[:, None], forecast.log_confidence, -np.inf).argmax(1)  # ties go to the likelier
    distances = {
        "min_ade": ade.min(1),
        "min_fde": min_fde,
        "miss_rate": min_fde > MISS_METRES,
        "ade_at_min_fde": ade[rows, nearest],
        "brier_min_fde": min_fde + (1 - forecast.confidence[rows, nearest]) ** 2,
    }
    return {
        "nll": -np.logaddexp.reduce(forecast.log_confidence - squared.sum(2) / 2, axis=1),
        **{name: np.where(steps > 0, values, np.nan) for name, values in distances.items()},
    }


class MeanScores:
    """Means over any number of batches. With a `metric` they have 95% intervals by scene; its own is also `ci95`."""

    def __init__(self, metric: str | None = None) -> None:
        self.samples = 0
        self._metric = metric
        self._by_scene = {name: SceneSums() for name in (LABELS if metric else ())}
        self._sums = dict.fromkeys(LABELS, 0.0)
        self._counts = dict.fromkeys(LABELS, 0)

    def add(self, forecast: Forecast, truth: Truth) -> None:
        self.samples += len(truth)
        has_future = truth.valid.any(1)
        for name, errors in sample_errors(forecast, truth).items():
            # Kaggle's mean counts a sample with no future, as 0. A distance does not exist for it.
            counted = errors if name == "nll" else errors[has_future]
            self._sums[name] += float(counted.sum())
            self._counts[name] += len(counted)
            if self._metric:
                self._by_scene[name].add(errors, truth.scene_id)

    def result(self) -> Scores:
        means = {name: total / self._counts[name] for name, total in self._sums.items() if self._counts[name]}
        if not self._metric:
            return {**means, "samples": self.samples}
        intervals = {name: sums.interval(floor=0) for name, sums in self._by_scene.items()}
        return {**means, "samples": self.samples, "ci95": intervals[self._metric], "intervals": intervals}

    def state_dict(self) -> dict[str, Any]:
        by_scene = {name: sums.state_dict() for name, sums in self._by_scene.items()}
        return {"samples": self.samples, "sums": dict(self._sums), "counts": dict(self._counts), "by_scene": by_scene}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.samples = state["samples"]
        self._sums = dict(state["sums"])
        self._counts = dict(state["counts"])
        for name, sums in self._by_scene.items():
            sums.load_state_dict(state["by_scene"][name])


def score(forecast: Forecast, truth: Truth) -> Scores:
    means = MeanScores()
    means.add(forecast, truth)
    return means.result()


def describe(scores: Scores, simulated: bool = False) -> str:
    recall = "; recall {recall_at_1:.3f} at 1 and {recall_at_5:.3f} at 5, among {group_size}"
    extras = [recall.format(**scores)] if "recall_at_1" in scores else []
    extras += [f".\n  On {name}: {describe(own)}" for name, own in scores.get("subsets", {}).items()]
    return (
        f"NLL {scores['nll']:.2f}, minADE {scores['min_ade']:.3f} m, minFDE {scores['min_fde']:.3f} m, "
        f"brier-minFDE {scores['brier_min_fde']:.3f}, miss rate {scores['miss_rate']:.3f} "
        f"on {scores['samples']:,} {'simulated ' if simulated else ''}samples{''.join(extras)}"
    )
