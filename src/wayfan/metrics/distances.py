"""How far each mode is from the truth, on each sample's available steps only."""

from typing import NamedTuple

import numpy as np

from wayfan.core.forecast import Forecast, Truth

MISS_METRES = 2.0
ROWS_AT_ONCE = 1024  # keeps the float64 temporaries in cache


class Distances(NamedTuple):
    """float64 [N, K] each. `ade` and `fde` are infinite for padding."""

    squared: np.ndarray  # summed over the steps
    ade: np.ndarray
    fde: np.ndarray


def mode_distances(forecast: Forecast, truth: Truth) -> Distances:
    """For rows in one order."""
    parts = (slice(start, start + ROWS_AT_ONCE) for start in range(0, len(truth), ROWS_AT_ONCE))
    found = [_distances(forecast.take(part).turned_to(truth.yaw[part]), truth.take(part)) for part in parts]
    return Distances(*map(np.concatenate, zip(*found, strict=True)))


def _distances(forecast: Forecast, truth: Truth) -> Distances:
    offset = forecast.modes.astype(np.float64) - truth.target[:, None]
    squared = np.where(truth.valid[:, None], offset[..., 0] ** 2 + offset[..., 1] ** 2, 0)  # [N, K, T]
    distance = np.sqrt(squared)
    last_step = truth.valid.shape[1] - 1 - truth.valid[:, ::-1].argmax(1)
    is_padding = np.isneginf(forecast.log_confidence)
    ade = np.where(is_padding, np.inf, distance.sum(2)) / np.maximum(truth.valid.sum(1), 1)[:, None]
    fde = np.where(is_padding, np.inf, distance[np.arange(len(truth)), :, last_step])
    return Distances(squared.sum(2), ade, fde)
