"""Compare a blend with its members, sample by sample."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wayfan.core.forecast import Forecast, Truth
from wayfan.metrics.intervals import Interval, scene_interval
from wayfan.metrics.scores import sample_errors


@dataclass(frozen=True)
class Gain:
    metric: str
    members: list[float]
    blend: float
    best_member: int
    gain: float  # the best member's score less the blend's
    ci95: Interval | None  # of the gain, paired, by scene


def measure_gain(blend: Forecast, members: Sequence[Forecast], truth: Truth, metric: str) -> Gain:
    own = sample_errors(blend, truth)[metric]
    theirs = np.array([sample_errors(m, truth)[metric] for m in members])
    means = np.nanmean(theirs, 1)
    gains = theirs[means.argmin()] - own
    interval = scene_interval(gains, truth.scene_id)
    return Gain(metric, means.tolist(), float(np.nanmean(own)), int(means.argmin()), float(np.nanmean(gains)), interval)
