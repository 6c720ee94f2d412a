"""What a metric is. It picks the best epoch, fits blends and ranks runs."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Literal

import numpy as np

from wayfan.core.forecast import Forecast, Truth
from wayfan.metrics.collisions import CollisionRule
from wayfan.metrics.intervals import Interval, Spread, resampled_spread, scene_sums

Reducer = Literal["gmm", "kmeans"]


def own_values(values: np.ndarray) -> np.ndarray:
    """float [N]: each sample's own value, for tables and plots, out of all that `per_sample` gave."""
    return values if values.ndim == 1 else values[:, 0]


class Metric(ABC):
    """A value for each sample, how those add up to a score, and which way is better."""

    name = ""  # its key among the scores; the class's name if not given
    label = ""  # in tables and plots; the name if not given
    lower_is_better = True
    reducer: Reducer = "kmeans"  # how many modes are best reduced to a few
    max_modes: int | None = None  # forecasts with more are reduced before they are scored or submitted
    needs: tuple[str, ...] = ()  # of `Truth.FACTS`
    needs_metres = False  # whether it has a distance built in, as a miss rate has
    is_joint = False  # whether `per_sample` must be given all the agents of a moment together
    collision_rule = CollisionRule()  # the data's own, as `unit` is
    is_in_degrees = False  # likewise
    length_symbol = "m"  # likewise: what distances are in
    companions: tuple["Metric", ...] = ()  # scored beside it, as the task asks for more than it measures
    height_unit: float | None = None  # metres in one unit of the data's z; `unit` if not given

    def __init__(self, unit: float = 1.0) -> None:
        self.name = self.name or type(self).__name__
        self.label = self.label or self.name
        self.unit = unit  # metres in one unit of the data's own coordinates

    @abstractmethod
    def per_sample(self, forecast: Forecast, truth: Truth) -> np.ndarray:
        """float [N], and NaN for a sample that does not count. Both arguments have one order and one frame.

        A score that pools more of each sample, as mAP does, gives [N, C]: that value, then what `summarise` needs.
        """

    def summarise(self, values: np.ndarray, steps: np.ndarray) -> float:
        """Give the score, from the values [N] of the samples that count, and how many available steps each has."""
        return float(values.mean())

    def breakdown(self, values: np.ndarray) -> dict[str, dict[str, float]]:
        """Further scores, from all that `per_sample` gave: rows by name, of which the first is the summary."""
        return {}

    @property
    def sign(self) -> int:
        """A score times this is a cost, which is better when lower."""
        return 1 if self.lower_is_better else -1

    @property
    def has_metres(self) -> bool:
        """Whether the data's unit is known. If not, the scores that need metres are left out."""
        return self.length_symbol == "m"

    @property
    def pools(self) -> bool:
        """Whether the score is anything but the mean of the samples' values."""
        return type(self).summarise is not Metric.summarise

    def placed(self, truth: Truth) -> Truth:
        """Tell the labels whether distances to them are great circles."""
        return replace(truth, is_in_degrees=True) if self.is_in_degrees and truth.has_origins else truth

    def total(self, values: np.ndarray, steps: np.ndarray) -> float:
        counts = ~np.isnan(own_values(values))
        return float(self.summarise(values[counts], steps[counts])) if counts.any() else np.nan

    def interval(
        self, values: np.ndarray, steps: np.ndarray, scene_id: np.ndarray, rival: np.ndarray | None = None
    ) -> Interval | None:
        """Find the 95% interval, by scene, of the score; or of its gain over a rival's values for the same samples.

        Give None if the scenes are too few.
        """
        spread = self.spread(values, steps, scene_id, rival)
        return spread.interval() if spread else None

    def spread(
        self, values: np.ndarray, steps: np.ndarray, scene_id: np.ndarray, rival: np.ndarray | None = None
    ) -> Spread | None:
        """Resample the scenes behind the score, or behind its gain over a rival."""
        if not self.pools:
            return scene_sums(values if rival is None else self.sign * (rival - values), scene_id).spread()
        counted = np.flatnonzero(~np.isnan(own_values(values)))

        def statistic(chosen: np.ndarray) -> float:
            rows = counted[chosen]
            if rival is None:
                return self.total(values[rows], steps[rows])
            return self.gain(values[rows], rival[rows], steps[rows])

        return resampled_spread(statistic, scene_id[counted])

    def gain(self, values: np.ndarray, rival: np.ndarray, steps: np.ndarray) -> float:
        """Positive where `values` score better."""
        return self.sign * (self.total(rival, steps) - self.total(values, steps))
