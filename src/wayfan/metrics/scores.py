"""Each sample's errors, and the scores of any number of batches."""

from typing import Any

import numpy as np
from pandas.util import hash_array

from wayfan.core.errors import WayfanError
from wayfan.core.forecast import Forecast, Truth
from wayfan.metrics.base import Metric
from wayfan.metrics.built_in import LABELS, Rmse, mode_errors
from wayfan.metrics.intervals import SceneSums

_ROWS_AT_ONCE = 1024  # keeps the float64 temporaries in cache

Scores = dict[str, Any]


def sample_errors(forecast: Forecast, truth: Truth, metric: Metric | None = None) -> dict[str, np.ndarray]:
    """The built-in metrics and this one, each as float64 [N] or as its `per_sample` has it, for rows in one order."""
    if metric and (missing := [name for name in metric.needs if name not in truth.arrays()]):
        raise WayfanError(
            f"{metric.name} needs the agents' {', '.join(missing)}, which these labels lack. Score against the OOF "
            "file of a run with that metric."
        )
    parts = []
    for start in range(0, len(truth), _ROWS_AT_ONCE):
        labels = truth.take(slice(start, start + _ROWS_AT_ONCE))
        own = forecast.take(slice(start, start + _ROWS_AT_ONCE)).turned_to(labels.yaw)
        parts.append(mode_errors(own, labels))
        for name, other in other_metrics(metric).items():
            values = np.asarray(other.per_sample(own, labels), np.float64)
            parts[-1][name] = values
            if values.shape[:1] != (len(own),) or values.ndim > 1 + other.pools:
                raise WayfanError(f"{name}.per_sample gave the shape {values.shape} for {len(own)} samples.")
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def other_metrics(metric: Metric | None) -> dict[str, Metric]:
    """What is scored beside `LABELS`, whose scores are plain means."""
    others = [Rmse()] if metric is None else [Rmse(metric.unit), metric]
    return {other.name: other for other in others if other.name not in LABELS}


class RunningScores:
    """With `intervals`, the scores have 95% intervals by scene; the metric's own is also `ci95`."""

    def __init__(self, metric: Metric | None = None, intervals: bool = True) -> None:
        self.samples = 0
        self._metric = metric
        self._sums = dict.fromkeys(LABELS, 0.0)
        self._counts = dict.fromkeys(LABELS, 0)
        self._by_scene = {name: SceneSums() for name in LABELS if metric and intervals}
        # Other metrics need not be means, so their values are kept, with each sample's steps and its scene's hash.
        self._kept: dict[str, list[np.ndarray]] = {name: [] for name in ("steps", "scene", *other_metrics(metric))}

    def add(self, forecast: Forecast, truth: Truth) -> None:
        self.samples += len(truth)
        columns = sample_errors(forecast, truth, self._metric)
        has_future = truth.valid.any(1)
        for name in LABELS:
            counted = columns[name] if name == "nll" else columns[name][has_future]
            self._sums[name] += float(counted.sum())
            self._counts[name] += len(counted)
        for name, sums in self._by_scene.items():
            sums.add(columns[name], truth.scene_id)
        columns["steps"] = truth.valid.sum(1, np.int16)
        columns["scene"] = hash_array(truth.scene_id.astype(object)).view(np.int64)
        for name, parts in self._kept.items():
            parts.append(columns[name])

    def result(self) -> Scores:
        kept = {name: np.concatenate(parts) for name, parts in self._kept.items()}
        scores: Scores = {name: total / self._counts[name] for name, total in self._sums.items() if self._counts[name]}
        for name, other in other_metrics(self._metric).items():
            # A forecast that is not a number must not pass for a sample that does not count.
            scores[name] = np.nan if np.isnan(scores["nll"]) else other.total(kept[name], kept["steps"])
        scores["samples"] = self.samples
        if (metric := self._metric) is None:
            return scores
        scores |= {"metric": metric.name, "lower_is_better": metric.lower_is_better}
        if metric.name in kept and (breakdown := metric.breakdown(kept[metric.name])):
            scores["breakdown"] = breakdown
        if intervals := {name: sums.interval(floor=0) for name, sums in self._by_scene.items()}:
            if metric.name not in intervals:
                intervals[metric.name] = metric.interval(kept[metric.name], kept["steps"], kept["scene"])
            scores |= {"ci95": intervals[metric.name], "intervals": intervals}
        return scores

    def state_dict(self) -> dict[str, Any]:
        return {
            "samples": self.samples,
            "sums": dict(self._sums),
            "counts": dict(self._counts),
            "by_scene": {name: sums.state_dict() for name, sums in self._by_scene.items()},
            "kept": {name: np.concatenate(parts).tolist() for name, parts in self._kept.items()},
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """A state that lacks some metric, as an earlier release's does, is ignored: scoring starts again."""
        if state.get("kept", {}).keys() != self._kept.keys():
            return
        self.samples = state["samples"]
        self._sums = dict(state["sums"])
        self._counts = dict(state["counts"])
        self._kept = {name: [np.array(values)] for name, values in state["kept"].items()}
        for name, sums in self._by_scene.items():
            sums.load_state_dict(state["by_scene"][name])


def score(forecast: Forecast, truth: Truth, metric: Metric | None = None) -> Scores:
    running = RunningScores(metric, intervals=False)
    running.add(forecast, truth)
    return running.result()


def figure(value: float, metric: str) -> str:
    """Distances to the millimetre, as good models differ by less than a centimetre."""
    return f"{value:.2f}" if metric == "nll" else f"{value:.3f}"


def describe(scores: Scores, simulated: bool = False) -> str:
    """Each score, with constant velocity's on the same samples in brackets."""
    units = {"nll": "", "min_ade": " m", "min_fde": " m", "brier_min_fde": "", "miss_rate": ""}
    metric = scores.get("metric", "nll")
    if metric not in units:
        units = {metric: "", "min_ade": " m", "min_fde": " m"}
    baseline = scores.get("baseline", {})
    parts = []
    for name, unit in units.items():
        beside = f" ({figure(baseline[name], name)})" if name in baseline else ""
        parts.append(f"{(LABELS | {'rmse': Rmse.label}).get(name, name)} {figure(scores[name], name)}{unit}{beside}")
    text = f"{', '.join(parts)} on {scores['samples']:,} {'simulated ' if simulated else ''}samples"
    if baseline:
        text += " (constant velocity in brackets)"
    if gap := scores.get("selection_gap"):
        text += f"; choosing each fold's best epoch on that fold may flatter it by up to {figure(gap, metric)}"
    if "recall_at_1" in scores:
        text += "; recall {recall_at_1:.3f} at 1 and {recall_at_5:.3f} at 5, among {group_size}".format(**scores)
    if breakdown := scores.get("breakdown"):
        title, summary = next(iter(breakdown.items()))
        text += f".\n  {title}: " + ", ".join(f"{name} {figure(value, name)}" for name, value in summary.items())
    return text + "".join(f".\n  On {name}: {describe(own)}" for name, own in scores.get("subsets", {}).items())
