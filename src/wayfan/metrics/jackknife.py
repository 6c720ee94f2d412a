"""A score with each scene left out in turn. Stored beside the score, it lets two runs be compared by scene later.

That needs neither their forecasts nor the metric's code, and holds for metrics that are not means.
"""

from collections.abc import Callable, Sequence

import numpy as np

from wayfan.metrics.intervals import Interval, SceneSums

MAX_PARTS = 50  # more scenes are left out in bundles


def jackknife(statistic: Callable[[np.ndarray], float], scene_id: np.ndarray) -> list[float]:
    """`statistic` takes a mask of the rows. Empty with one scene."""
    part = np.unique(scene_id, return_inverse=True)[1] % MAX_PARTS
    count = len(np.unique(part))
    return [float(statistic(part != left_out)) for left_out in range(count)] if count > 1 else []


def jackknife_of_mean(sums: SceneSums) -> list[float]:
    totals = {scene: total for scene, total in sums.state_dict().items() if total[1]}
    values, counts = np.reshape(list(totals.values()), (-1, 2)).T
    return jackknife(lambda scenes: values[scenes].sum() / counts[scenes].sum(), np.array(list(totals)))


def paired_interval(difference: float, first: Sequence[float], second: Sequence[float]) -> Interval | None:
    """The 95% interval of the difference of two scores on the same samples, from their jackknives."""
    from scipy.special import stdtrit

    count = len(first)
    if count < 2 or count != len(second):
        return None
    reach = stdtrit(count - 1, 0.975) * np.sqrt((count - 1) * np.var(np.subtract(first, second)))
    return (float(difference - reach), float(difference + reach)) if np.isfinite(reach) else None
