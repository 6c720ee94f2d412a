"""Compare a blend with its members, sample by sample."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from wayfan.core.forecast import Forecast, Truth
from wayfan.metrics.base import Metric
from wayfan.metrics.intervals import Interval
from wayfan.metrics.scores import metric_values


@dataclass(frozen=True)
class Gain:
    """A blend beside its members, on held-out samples.

    Attributes:
        metric: The metric's name.
        members: Each member's score.
        blend: The blend's score.
        best_member: The best member's place among `members`.
        gain: Its gain over the best member, which is positive where the blend is better.
        ci95: The gain's 95% interval, paired by scene, or None with too few scenes.
    """

    metric: str
    members: list[float]
    blend: float
    best_member: int
    gain: float
    ci95: Interval | None


def measure_gain(chunks: Iterable[tuple[Forecast, Iterable[Forecast], Truth]], metric: Metric) -> Gain:
    """Score chunks of the blend, of each member and of the labels. For a joint metric they hold whole moments."""
    rows: list[Sequence[np.ndarray]] = []
    for blend, members, truth in chunks:
        scored = (metric_values(forecast, truth, metric) for forecast in chain([blend], members))
        rows.append([truth.scene_id, truth.valid.sum(1), *scored])
    scene_id, steps, blended, *theirs = map(np.concatenate, zip(*rows, strict=True))
    scores = [metric.total(values, steps) for values in theirs]
    best = int(np.argmin(metric.sign * np.array(scores)))
    interval = metric.interval(blended, steps, scene_id, rival=theirs[best])
    return Gain(
        metric.name, scores, metric.total(blended, steps), best, metric.gain(blended, theirs[best], steps), interval
    )
