"""Each sample's errors, and the scores of any number of batches."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import numpy as np
from pandas.util import hash_array

from wayfan.core.errors import WayfanError
from wayfan.core.forecast import Forecast, Truth
from wayfan.metrics.base import Metric, own_values
from wayfan.metrics.built_in import LABELS, NEED_METRES, OFF_ROAD, Rmse, mode_errors
from wayfan.metrics.distances import ROWS_AT_ONCE, Distances, mode_distances
from wayfan.metrics.intervals import SceneSums, effective_scenes
from wayfan.metrics.jackknife import SceneScores, means_by_scene, scores_by_scene
from wayfan.metrics.joint import JOINT_LABELS, JointError, Worlds
from wayfan.metrics.scored_samples import ScoredSamples

Scores = dict[str, Any]
PerSample = Callable[[Forecast, Truth], np.ndarray]


def agent_errors(
    forecast: Forecast, truth: Truth, metric: Metric | None = None, distances: Distances | None = None
) -> dict[str, np.ndarray]:
    """Give the built-in metrics and this one, unless joint: each as float64 [N], or as its `per_sample` has it."""
    truth = _labels_for(metric, truth)
    others = {name: other for name, other in other_metrics(metric).items() if not other.is_joint}
    errors = _measurable(mode_errors(forecast, truth, distances), metric)
    return errors | {name: _values_in_chunks(other, forecast, truth) for name, other in others.items()}


def metric_values(forecast: Forecast, truth: Truth, metric: Metric) -> np.ndarray:
    """Give each sample's value of this metric alone. For a joint one, moments must be whole."""
    if metric.is_joint:
        return sample_errors(forecast, truth, metric)[metric.name]
    return _values_in_chunks(metric, forecast, _labels_for(metric, truth))


def _labels_for(metric: Metric | None, truth: Truth) -> Truth:
    if metric and (missing := [name for name in metric.needs if name not in truth.arrays()]):
        raise WayfanError(
            f"{metric.name} needs the agents' {', '.join(missing)}, which these labels lack. Score against the OOF "
            "file of a run with that metric."
        )
    return metric.placed(truth) if metric else truth


def _values_in_chunks(metric: Metric, forecast: Forecast, truth: Truth) -> np.ndarray:
    chunks = (slice(start, start + ROWS_AT_ONCE) for start in range(0, len(truth), ROWS_AT_ONCE))
    return np.concatenate(
        [_values(metric, forecast.take(rows).turned_to(truth.yaw[rows]), truth.take(rows)) for rows in chunks]
    )


def sample_errors(
    forecast: Forecast, truth: Truth, metric: Metric | None = None, joint: bool = False
) -> dict[str, np.ndarray]:
    """Add the joint metrics to `agent_errors`, if this one is joint or `joint` is set. Moments must then be whole."""
    truth = metric.placed(truth) if metric else truth
    distances = mode_distances(forecast, truth)
    errors = agent_errors(forecast, truth, metric, distances)
    if isinstance(metric, JointError):
        metric.require_places(truth)
    if isinstance(metric, JointError) or (joint and truth.knows_places):
        rule = (metric or Metric).collision_rule if _has_metres(metric) else None
        of_worlds = _measurable(Worlds(forecast, truth, distances).errors(rule), metric)
        errors |= {
            name: values for name, values in of_worlds.items() if name not in errors
        }  # a user's may have the name
    if metric and metric.is_joint and not isinstance(metric, JointError):
        errors[metric.name] = _values(metric, forecast.turned_to(truth.yaw), truth)
    return errors


def _has_metres(metric: Metric | None) -> bool:
    return metric is None or metric.has_metres


def _measurable(by_name: dict[str, Any], metric: Metric | None) -> dict[str, Any]:
    """Leave out the scores that need metres, if the data's unit is not known."""
    return {name: values for name, values in by_name.items() if name not in NEED_METRES or _has_metres(metric)}


def _values(metric: Metric, forecast: Forecast, truth: Truth) -> np.ndarray:
    values = np.asarray(metric.per_sample(forecast, truth), np.float64)
    if values.shape[:1] != (len(truth),) or values.ndim > 1 + metric.pools:
        raise WayfanError(f"{metric.name}.per_sample gave the shape {values.shape} for {len(truth)} samples.")
    return values


def other_metrics(metric: Metric | None) -> dict[str, Metric]:
    """List what is scored beside `LABELS` and `JOINT_LABELS`, whose scores are plain means."""
    others = [Rmse()] if metric is None else [Rmse(metric.unit), *metric.companions, metric]
    return {other.name: other for other in others if other.name not in LABELS and not isinstance(other, JointError)}


def mode_count(forecast: Forecast) -> int:
    """Count the modes of the sample that has the most, without padding."""
    return int((~np.isneginf(forecast.log_confidence)).sum(1).max(initial=0))


class RunningScores:
    """With `intervals`, the scores have 95% intervals by scene, and all that a comparison with another run needs.

    `joint` adds the joint metrics, where no agent of a moment is left out. A batch may end within a moment.
    """

    def __init__(
        self,
        metric: Metric | None = None,
        intervals: bool = True,
        joint: bool = False,
        off_road: PerSample | None = None,
    ) -> None:
        self.samples = 0
        self._modes = 0
        self._scored = ScoredSamples(metric.unit if metric else 1)
        self._metric = metric
        self._off_road = off_road if _has_metres(metric) else None
        self._is_joint = joint or bool(metric and metric.is_joint)
        self._last_moment: tuple[Forecast, Truth] | None = None  # it waits, as the next batch may hold more of it
        others = other_metrics(metric)
        means = [*LABELS, *(name for name in JOINT_LABELS if self._is_joint and name not in others)]
        if off_road:
            means.append(OFF_ROAD)
        self._sums = _measurable(dict.fromkeys(means, 0.0), metric)
        self._counts = dict.fromkeys(self._sums, 0)
        self._by_scene = {name: SceneSums() for name in self._sums if metric and intervals}
        # Other metrics need not be means, so their values are kept, with each sample's steps and its scene's hash.
        self._kept: dict[str, list[np.ndarray]] = {name: [] for name in ("steps", "scene", *others)}

    def add(self, forecast: Forecast, truth: Truth) -> None:
        self.samples += len(truth)
        if self._by_scene:
            self._modes = max(self._modes, mode_count(forecast))
            self._scored.add(truth)
        if not self._is_joint:
            self._count(forecast, truth)
            return
        if self._last_moment:
            forecast = Forecast.concatenate([self._last_moment[0], forecast])
            truth = Truth.concatenate([self._last_moment[1], truth])
        start = truth.start_of_last_moment()
        self._last_moment = (forecast.take(slice(start, None)), truth.take(slice(start, None)))
        if start:
            self._count(forecast.take(slice(start)), truth.take(slice(start)))

    def _count(self, forecast: Forecast, truth: Truth) -> None:
        columns = sample_errors(forecast, truth, self._metric, self._is_joint)
        if self._off_road:
            columns[OFF_ROAD] = self._off_road(forecast, truth)
        has_future = truth.valid.any(1)
        for name in self._sums.keys() & columns.keys():
            counts = has_future if name in LABELS else ~np.isnan(columns[name])
            counted = columns[name] if name == "nll" else columns[name][counts]
            self._sums[name] += float(counted.sum())
            self._counts[name] += len(counted)
            if self._by_scene:
                self._by_scene[name].add(columns[name], truth.scene_id)
        columns["steps"] = truth.valid.sum(1, np.int16)
        columns["scene"] = hash_array(truth.scene_id.astype(object)).view(np.int64)
        for name, parts in self._kept.items():
            parts.append(columns[name])

    def result(self) -> Scores:
        """Give the scores of all the batches, after the last."""
        if self._last_moment:
            self._count(*self._last_moment)
            self._last_moment = None
        kept = {name: np.concatenate(parts) for name, parts in self._kept.items()}
        scores: Scores = {name: total / self._counts[name] for name, total in self._sums.items() if self._counts[name]}
        if self._counts.get("joint_min_ade") == self._counts["min_ade"] and not isinstance(self._metric, JointError):
            scores = {name: scores[name] for name in scores if name not in JOINT_LABELS}  # every agent was alone
        if np.isnan(scores["nll"]):  # a forecast that is not a number must not pass for a sample that does not count
            scores |= {name: np.nan for name in JOINT_LABELS if name in self._sums}
        if "collision_rate" in scores:
            scores["collision_rule"] = asdict((self._metric or Metric).collision_rule)
        for name, other in other_metrics(self._metric).items():
            scores[name] = np.nan if np.isnan(scores["nll"]) else other.total(kept[name], kept["steps"])
        scores["samples"] = self.samples
        if (metric := self._metric) is None:
            return scores
        scores |= {"metric": metric.name, "lower_is_better": metric.lower_is_better}
        if not metric.has_metres:
            scores["distance_unit"] = metric.length_symbol
        if metric.name in kept and (breakdown := metric.breakdown(kept[metric.name])):
            scores["breakdown"] = breakdown
        return scores | self._evidence(metric, scores, kept) if self._by_scene else scores

    def _evidence(self, metric: Metric, scores: Scores, kept: dict[str, np.ndarray]) -> Scores:
        """Give the intervals, the scores by scene, and what says which other runs were scored alike."""
        means = {name: sums for name, sums in self._by_scene.items() if name in {*scores, *LABELS, metric.name}}
        intervals = {name: sums.interval() for name, sums in means.items()}
        by_scene = {name: means_by_scene(sums) for name, sums in means.items()}

        def pooled_by_scene(other: Metric) -> SceneScores:
            return scores_by_scene(lambda rows: other.total(kept[other.name][rows], kept["steps"][rows]), kept["scene"])

        by_scene |= {name: pooled_by_scene(other) for name, other in other_metrics(metric).items()}
        if metric.name in kept:
            values = kept[metric.name]
            intervals[metric.name] = metric.interval(values, kept["steps"], kept["scene"])
            sizes = np.unique(kept["scene"][~np.isnan(own_values(values))], return_counts=True)[1]
        else:
            sizes = means[metric.name].totals()[1]
        return {
            "modes": self._modes,
            "effective_scenes": effective_scenes(sizes),
            "scored_samples": asdict(self._scored),
            "ci95": intervals[metric.name],
            "intervals": intervals,
            "jackknife": by_scene[metric.name].left_out,
            "other_jackknives": {name: found.left_out for name, found in by_scene.items() if name != metric.name},
            "scene_scores": {name: found.alone for name, found in by_scene.items()},
        }

    def state_dict(self) -> dict[str, Any]:
        waiting = [rows.arrays() for rows in self._last_moment or ()]
        return {
            "samples": self.samples,
            "modes": self._modes,
            "scored": asdict(self._scored),
            "sums": dict(self._sums),
            "counts": dict(self._counts),
            "by_scene": {name: sums.state_dict() for name, sums in self._by_scene.items()},
            "kept": {name: np.concatenate(parts or [np.empty(0)]).tolist() for name, parts in self._kept.items()},
            "channel_names": self._last_moment[1].channel_names if self._last_moment else (),
            "last_moment": [
                {name: (array.tolist(), array.dtype.str) for name, array in rows.items()} for rows in waiting
            ],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from a saved state. One that holds other things than this gathers is ignored: scoring starts again."""
        empty = self.state_dict()
        if state.keys() != empty.keys() or any(state[part].keys() != empty[part].keys() for part in ("sums", "kept")):
            return
        self.samples = state["samples"]
        self._modes = state["modes"]
        self._scored = ScoredSamples(**state["scored"])
        self._sums = dict(state["sums"])
        self._counts = dict(state["counts"])
        self._kept = {name: [np.array(values)] if values else [] for name, values in state["kept"].items()}
        for name, sums in self._by_scene.items():
            sums.load_state_dict(state["by_scene"][name])
        if waiting := state.get("last_moment"):
            arrays: list[Any] = [{name: np.array(*saved) for name, saved in rows.items()} for rows in waiting]
            names: Any = {"channel_names": tuple(state["channel_names"])}
            self._last_moment = (Forecast(**arrays[0], **names), Truth(**arrays[1], **names))


def score(forecast: Forecast, truth: Truth, metric: Metric | None = None, joint: bool = False) -> Scores:
    running = RunningScores(metric, intervals=False, joint=joint)
    running.add(forecast, truth)
    return running.result()


def figure(value: float, metric: str) -> str:
    """Write a score to about four digits. Good models differ by less than a centimetre, so 1.234 keeps all four."""
    size = abs(value)
    if size >= 1000:
        return f"{value:,.0f}" if size < 1e7 else f"{value:.3g}"
    if metric == "nll" or size >= 10:
        return f"{value:.2f}"
    return f"{value:.2g}" if 1e-7 < size < 0.005 else f"{value:.3f}"
