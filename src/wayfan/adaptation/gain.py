"""What adaptation gained, over all episodes together."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import stdtrit


def mean_and_interval(values: np.ndarray) -> dict[str, Any]:
    """`mean`, and `ci95`: the two ends of its 95% Student-t interval. Needs two values or more."""
    mean = float(values.mean())
    reach = float(stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / np.sqrt(len(values)))
    return {"mean": mean, "ci95": [mean - reach, mean + reach]}


def paired_gain(episodes: Sequence[Mapping[str, Any]], metric: str, sign: int, start: str = "before") -> dict[str, Any]:
    """The error `before` and `after`, and their difference episode by episode, which is positive where it helped."""
    before, after = (np.array([episode[when][metric] for episode in episodes]) for when in (start, "after"))
    return {
        "before": float(before.mean()),
        "after": float(after.mean()),
        "gain": mean_and_interval(sign * (before - after)),
    }
