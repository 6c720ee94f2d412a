"""Merge forecasts by pairing their modes one to one and averaging each pair.

Pooling takes the members' disagreement for real uncertainty, and may spend two modes on it at the cost of an unlikely
third. Pairing takes it for noise, so each member's spread of modes survives.
"""

from collections.abc import Sequence

import numpy as np

from wayfan.core.forecast import Forecast, log_of
from wayfan.forecasts.mixture import Reducer, reduce_forecast
from wayfan.forecasts.worlds import are_joint, merge_worlds


def average_paired(forecasts: Sequence[Forecast], weights: Sequence[float], count: int, reducer: Reducer) -> Forecast:
    """`count` modes, likeliest first, in the first forecast's frame. `reducer` first brings each member to `count`."""
    if are_joint(forecasts):
        return merge_worlds(lambda *moments: average_paired(moments, weights, count, reducer), *forecasts)
    first = forecasts[0]
    rows = np.arange(len(first))[:, None]
    centres = np.zeros((len(first), count, first.modes[0, 0].size))
    masses = np.zeros((len(first), count))
    for member in np.argsort(np.negative(weights), kind="stable")[: np.count_nonzero(weights)]:
        own = forecasts[member].turned_to(first.yaw)
        own = own if own.modes.shape[1] == count else reduce_forecast(own, count, reducer)
        modes = own.modes.reshape(centres.shape).astype(np.float64)
        shares = weights[member] * own.confidence
        if masses.any():
            partners = _partners(centres, modes, are_real=(masses > 0)[:, :, None] & (shares > 0)[:, None])
            modes = modes[rows, partners]
            shares = shares[rows, partners]
        masses += shares
        centres += (shares / np.where(masses > 0, masses, 1))[..., None] * (modes - centres)
    order = np.argsort(-masses, axis=1, kind="stable")
    modes = centres[rows, order].reshape(len(first), count, -1, 2).astype(np.float32)
    return Forecast(**first.identity(), modes=modes, log_confidence=log_of(masses[rows, order] / sum(weights)))


def _partners(centres: np.ndarray, modes: np.ndarray, are_real: np.ndarray) -> np.ndarray:
    """[N, K]: a different mode for each centre, at the least squared distance in all. Pairs with padding are free."""
    from scipy.optimize import linear_sum_assignment  # slow to import, and most commands do without it

    lengths = np.square(centres).sum(2)[:, :, None] + np.square(modes).sum(2)[:, None]
    costs = (lengths - 2 * centres @ modes.swapaxes(1, 2)) * are_real
    return np.array([linear_sum_assignment(cost)[1] for cost in costs])
