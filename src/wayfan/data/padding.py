"""Pad a scene model's batches to a few sizes, so that a GPU can tune its kernels once and replay its graphs."""

import math
from collections.abc import Iterable, Mapping

import numpy as np

from wayfan.data.inputs.scene_tokens import TOKEN_INPUTS

_HAS_TOKEN_ROWS = {*TOKEN_INPUTS, "scene_source"}
_ALIGNMENT = 8  # rows; matrix units work in such blocks
_FIRST_GROWTH = 1.25


class Padding:
    """Sizes are 1, 1.25, 2, 4, 8... times one that holds most of the `usual` batches.

    Padding repeats the last sample with no valid future, and `loss_weight` undoes its share in the loss's mean.
    """

    def __init__(self, usual: Iterable[Mapping[str, np.ndarray]]) -> None:
        sizes = np.array([_size(batch) for batch in usual])
        self._least = sizes.mean(0) + sizes.std(0)

    def __call__(self, batch: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        size = _size(batch)
        needed = (size / self._least).max()
        growth = 1 if needed <= 1 else _FIRST_GROWTH if needed <= _FIRST_GROWTH else 2 ** math.ceil(math.log2(needed))
        samples, tokens = (np.ceil(self._least * growth / _ALIGNMENT) * _ALIGNMENT).astype(int)
        padded = {
            name: array.take(np.arange(tokens if name in _HAS_TOKEN_ROWS else samples), 0, mode="clip")
            for name, array in batch.items()
            if name != "loss_weight"
        }
        real = size[0]
        padded["target_valid"][real:] = False
        if "world" in padded:
            padded["world"][real:] += 1
        return padded | {"loss_weight": np.array(batch.get("loss_weight", 1) * samples / real, np.float32)}


def _size(batch: Mapping[str, np.ndarray]) -> np.ndarray:
    """Count the samples and the tokens."""
    return np.array([len(batch["token"]), len(batch["scene_state"])])
