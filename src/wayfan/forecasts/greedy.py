"""Pick the few modes that best stand for many, one at a time."""

import numpy as np

from wayfan.core.kernels import fast_kernel

_TIE = 1 + 1e-9  # gains within this ratio are equal, and the earlier mode is picked


@fast_kernel
def pick_greedily(
    costs: np.ndarray, weights: np.ndarray, nearest: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Pick `count` times the mode that most lowers the weighted cost of each mode to its nearest pick.

    `costs` [M, M] is symmetric, with a diagonal of 0. `nearest` [M] is each mode's cost so far, and is updated.
    Returns the picks, with -1 once no mode helps, and what each gained.
    """
    size = len(weights)
    picks = np.full(count, -1)
    gained = np.zeros(count)
    gains = np.zeros(size)  # of each candidate. Only the modes that a pick comes nearer to change them.
    for mode in range(size):
        weight, before = weights[mode], nearest[mode]
        for candidate in range(size):
            gains[candidate] += weight * max(before - costs[mode, candidate], 0.0)
    for slot in range(count):
        best = -1
        for candidate in range(size):
            if (
                weights[candidate] > 0
                and nearest[candidate] > 0
                and (best < 0 or gains[candidate] > gains[best] * _TIE)
            ):
                best = candidate
        if best < 0:
            break
        picks[slot] = best
        for mode in range(size):
            weight, before, after = weights[mode], nearest[mode], costs[best, mode]
            if after < before:
                gained[slot] += weight * (before - after)
                nearest[mode] = after
                for candidate in range(size):
                    gains[candidate] -= weight * max(before - max(costs[mode, candidate], after), 0.0)
    return picks, gained
