"""From a feature map [B, C, H, W] to one vector for each sample."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from wayfan.data.layout import RasterParams

PoolingName = Literal["mean", "inner", "agent", "learned", "flatten"]


class Pooling(nn.Module):
    """A weighted sum over cells; or, for `flatten`, all of them side by side. `features` is the output's width."""

    weights: Tensor  # [H, W], or [C, H, W] when learned

    def __init__(self, kind: PoolingName, shape: tuple[int, ...], raster: RasterParams) -> None:
        super().__init__()
        channels, height, width = shape
        self.kind = kind
        self.features = channels * (height * width if kind == "flatten" else 1)
        weights = np.ones((height, width), np.float32)
        if kind == "inner":  # the outer cells mostly see padding
            weights[[0, -1] if height > 2 else []] = 0
            weights[:, [0, -1] if width > 2 else []] = 0
        elif kind == "agent":  # between cells, the nearest ones share it
            _, column, _, row = raster.raster_from_agent((height, width))
            weights = np.outer(_tent(row, height), _tent(column, width)).astype(np.float32)
        shares = torch.from_numpy(weights / weights.sum())
        if kind == "learned":
            self.weights = nn.Parameter(shares.repeat(channels, 1, 1))
        else:
            self.register_buffer("weights", shares, persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        return features.flatten(1) if self.kind == "flatten" else (features * self.weights).sum((2, 3))


def _tent(place: float, cells: int) -> np.ndarray:
    return np.maximum(1 - np.abs(np.arange(cells) - np.clip(place, 0, cells - 1)), 0)
