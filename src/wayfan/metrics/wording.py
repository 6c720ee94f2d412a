"""Scores as people read them, in the organiser's unit. Files and JSON keep distances in metres."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from wayfan.core.progress import shows_details
from wayfan.core.units import METRES
from wayfan.metrics.base import Metric
from wayfan.metrics.built_in import BUILT_IN, OFF_ROAD
from wayfan.metrics.joint import JOINT_LABELS
from wayfan.metrics.scores import Scores, figure

TOO_FEW_SCENES = "from too few scenes to tell from noise"
_DISTANCE = re.compile(r"(joint_)?(min_)?[af]de(_\d+)?|ade_at_min_fde")
_SYMBOLS = {metres: symbol for symbol, metres in METRES.items()}


@dataclass(frozen=True)
class Gauge:
    """How one metric's values are written."""

    name: str
    symbol: str = ""  # of its unit, where that has a name
    divisor: float = 1.0  # from a stored value to one in that unit

    @classmethod
    def of(cls, scores: Scores, name: str | None = None, unit: float | None = None) -> Self:
        """By default for the scores' own metric. `unit` is the metres in one of the data's, where they do not say."""
        name = name or str(scores.get("metric", "nll"))
        if name != "rmse" and not _DISTANCE.fullmatch(name):
            return cls(name)
        unit = unit or scores.get("scored_samples", {}).get("unit", 1.0)
        symbol = scores.get("distance_unit", "m")
        if symbol == "m":
            if unit not in _SYMBOLS and name != "rmse":  # a bare number would pass for the metres of metrics.json
                return cls(name, "data units", unit)
            symbol = _SYMBOLS.get(unit, "")
        return cls(name, "" if symbol == "units" else symbol, 1.0 if name == "rmse" else unit)

    @classmethod
    def of_metric(cls, metric: Metric) -> Self:
        return cls.of({"distance_unit": metric.length_symbol}, metric.name, metric.unit)

    @property
    def label(self) -> str:
        if self.name == OFF_ROAD:
            return "off-road rate"
        return BUILT_IN[self.name].label if self.name in BUILT_IN else self.name

    @property
    def heading(self) -> str:
        return f"{self.label} ({self.symbol})" if self.symbol else self.label

    def number(self, value: float) -> str:
        value /= self.divisor
        is_coarse = self.symbol != "m" and _DISTANCE.fullmatch(self.name) and 1e-7 < abs(value) < 0.1  # as km are
        return f"{value:.3g}" if is_coarse else figure(value, self.name)

    def amount(self, value: float) -> str:
        return f"{self.number(value)} {self.symbol}".rstrip()

    def labelled(self, value: float) -> str:
        return f"{self.label} {self.amount(value)}"

    def span(self, bounds: Sequence[float] | None) -> str:
        return " to ".join(map(self.number, bounds)) if bounds else "-"


def counted_samples(scores: Scores, simulated: bool = False) -> str:
    return f"{scores['samples']:,} {'simulated ' if simulated else ''}samples"


def describe(scores: Scores, simulated: bool = False, unit: float | None = None) -> str:
    """Give the task's metric, with constant velocity's on the same samples."""
    gauge = Gauge.of(scores, unit=unit)
    text = gauge.labelled(scores[gauge.name])
    if gauge.name in (baseline := scores.get("baseline", {})):
        text += f" (constant velocity: {gauge.number(baseline[gauge.name])})"
    text += f" on {counted_samples(scores, simulated)}"
    if "recall_at_1" in scores:
        text += "; recall {recall_at_1:.3f} at 1 and {recall_at_5:.3f} at 5, among {group_size}".format(**scores)
    return text


def describe_others(scores: Scores, unit: float | None = None) -> list[str]:
    """Give indented lines with the other scores that suit the task, and those of a test set's subsets."""

    def listed(values: Scores) -> str:
        return ", ".join(Gauge.of(scores, name, unit).labelled(value) for name, value in values.items())

    metric = scores.get("metric", "nll")
    names = ["min_ade", "min_fde"]
    if metric in JOINT_LABELS:
        names = ["joint_min_ade", "joint_min_fde", "joint_miss_rate", "collision_rate", *names]
    elif metric in ("nll", "brier_min_fde", "miss_rate", *names):
        names += ["brier_min_fde", "miss_rate"] if "miss_rate" in scores else []  # both need metres
    names += ["mse", OFF_ROAD, *(("nll", "rmse") if shows_details() else ())]
    others = {name: scores[name] for name in names if name in scores and name != metric}
    lines = [f"  Also {listed(others)}."] if others else []
    if breakdown := scores.get("breakdown"):
        title, summary = next(iter(breakdown.items()))
        lines.append(f"  {title}: {listed(summary)}.")
    for name, subset in scores.get("subsets", {}).items():
        lines.append(f"  On {name}: {describe(subset, unit=unit)}.")
        lines += [f"  {line}" for line in describe_others(subset, unit)]
    return lines
