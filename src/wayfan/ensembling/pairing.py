"""Merge forecasts by pairing their modes one to one and averaging each pair.

Pooling takes the members' disagreement for real uncertainty, and may spend two modes on it at the cost of an unlikely
third. Pairing takes it for noise, so each member's spread of modes survives.
"""

from collections.abc import Sequence

import numpy as np

from wayfan.core.forecast import Forecast, Mixing
from wayfan.forecasts.mixture import Reducer, cluster
from wayfan.forecasts.worlds import mixed_by_world


def average_paired(forecasts: Sequence[Forecast], weights: Sequence[float], count: int, reducer: Reducer) -> Forecast:
    """Give `count` modes, likeliest first, in the first forecast's frame. `reducer` brings each member to `count`."""
    starts = np.cumsum([0, *(forecast.modes.shape[1] for forecast in forecasts)])
    heaviest_first = np.argsort(np.negative(weights), kind="stable")[: np.count_nonzero(weights)]

    def pair(points: np.ndarray, confidence: np.ndarray) -> Mixing:
        rows = np.arange(len(points))[:, None]
        mixes = np.zeros((len(points), count, points.shape[1]), np.float32)
        centres = np.zeros((len(points), count, points.shape[2]))
        masses = np.zeros((len(points), count))
        parts = []
        for member in heaviest_first:
            modes = slice(starts[member], starts[member + 1])
            paths, shares = points[:, modes].astype(np.float64), confidence[:, modes]
            mix = np.broadcast_to(np.eye(count), (len(points), count, count))
            if paths.shape[1] != count:
                mix, reduced = cluster(paths, shares, count, reducer)
                paths, shares = mix @ paths, reduced * shares.sum(1, keepdims=True)
            if masses.any():
                partners = rows, _partners(centres, paths, are_real=(masses > 0)[:, :, None] & (shares > 0)[:, None])
                mix, paths, shares = mix[partners], paths[partners], shares[partners]
            masses += shares
            paths -= centres
            paths *= (shares / np.where(masses > 0, masses, 1))[..., None]
            centres += paths
            parts.append((modes, mix, shares))
        for modes, mix, shares in parts:
            mixes[:, :, modes] = (shares / np.where(masses > 0, masses, 1))[..., None] * mix
        return Mixing(mixes, masses)

    return mixed_by_world(Forecast.pooled(forecasts, weights), pair)


def _partners(centres: np.ndarray, modes: np.ndarray, are_real: np.ndarray) -> np.ndarray:
    """[N, K]: a different mode for each centre, at the least squared distance in all. Pairs with padding are free."""
    lengths = np.einsum("nkd,nkd->nk", centres, centres)[:, :, None] + np.einsum("nkd,nkd->nk", modes, modes)[:, None]
    costs = (lengths - 2 * centres @ modes.swapaxes(1, 2)) * are_real
    partners = costs.argmin(2)
    if (is_contested := (np.diff(np.sort(partners)) == 0).any(1)).any():
        from scipy.optimize import linear_sum_assignment  # slow to import, and most commands do without it

        partners[is_contested] = [linear_sum_assignment(cost)[1] for cost in costs[is_contested]]
    return partners
