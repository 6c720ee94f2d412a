"""The order of training samples: a new shuffle for each pass over the data, computed and never stored."""

from typing import Any

import numpy as np

from wayfan.core.kernels import inline, kernel
from wayfan.core.seeding import keyed_bits, keyed_uniform, scramble

_ROUNDS = 6
_scramble: Any = inline(scramble)


def shuffled(positions: np.ndarray, count: int, seed: int) -> np.ndarray:
    """The sample, from 0 to count - 1, at each global position. Every `count` positions hold each sample once."""
    passes, samples = np.divmod(positions.astype(np.uint64), np.uint64(count))
    half_bits = (max(count - 1, 1).bit_length() + 1) // 2
    _permute(samples, keyed_bits(seed, "order", passes), np.uint64(count), np.uint64(half_bits))
    return samples.astype(np.int64)


class BalancedOrder:
    """Draws with replacement: a scene by its weight, then any of its samples."""

    def __init__(self, scene_start: np.ndarray, weights: np.ndarray) -> None:
        self._start = scene_start
        self._size = np.diff(scene_start)
        sums = np.cumsum(np.where(self._size > 0, weights, 0))
        self._bounds = sums / (sums[-1] or 1)

    def draw(self, positions: np.ndarray, seed: int) -> np.ndarray:
        scenes = np.searchsorted(self._bounds, keyed_uniform(seed, "scene", positions), "right")
        return self._start[scenes] + (keyed_uniform(seed, "order", positions) * self._size[scenes]).astype(np.int64)


def ranges(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of all these ranges, end to end, and for each the place of its range among them."""
    lengths = stops - starts
    owner = np.repeat(np.arange(len(starts)), lengths)
    return np.arange(len(owner)) + (stops - np.cumsum(lengths))[owner], owner


@kernel
def _permute(samples: np.ndarray, keys: np.ndarray, count: np.uint64, half_bits: np.uint64) -> None:
    """The cipher permutes a power of four, so walk its cycle until back under `count`."""
    for index in range(len(samples)):
        samples[index] = _feistel(samples[index], keys[index], half_bits)
        while samples[index] >= count:
            samples[index] = _feistel(samples[index], keys[index], half_bits)


@inline
def _feistel(value: np.uint64, key: np.uint64, half_bits: np.uint64) -> np.uint64:
    mask = (np.uint64(1) << half_bits) - np.uint64(1)
    high = value >> half_bits
    low = value & mask
    for round_number in range(_ROUNDS):
        high, low = low, high ^ (_scramble(low + (key ^ np.uint64(round_number << 56))) & mask)
    return (high << half_bits) | low
