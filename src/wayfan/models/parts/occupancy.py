"""A U-Net decoder from a backbone's levels to occupancy maps, and their loss."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from wayfan.data.inputs.targets import OCCUPANCY_PIXELS
from wayfan.data.layout import Layout
from wayfan.models.base import Tensors
from wayfan.models.parts.light_cnn import conv_block

MAX_WIDTH = 128


class OccupancyDecoder(nn.Module):
    """Gives `occupancy_logits` [B, horizons, H, W] and, if asked, `coarse_logits` from the level before."""

    def __init__(self, shapes: list[tuple[int, ...]], summary_features: int, layout: Layout, with_coarse: bool) -> None:
        super().__init__()
        self.size = layout.raster.shape()
        horizons = len(layout.occupancy_steps)
        widths = [min(max(channels // 2, 16), MAX_WIDTH) for channels, _, _ in shapes]
        # The summary enters with weights of its own for each cell: that is how speed here becomes occupancy there.
        self.spread = nn.Sequential(
            nn.Linear(summary_features, MAX_WIDTH),
            nn.ReLU(),
            nn.Linear(MAX_WIDTH, widths[-1] * math.prod(shapes[-1][1:])),
        )
        self.skips = nn.ModuleList(nn.Conv2d(shape[0], width, 1) for shape, width in zip(shapes, widths, strict=True))
        # Each step up predicts its four sub-cells, so that position is not blurred away.
        self.ups = nn.ModuleList(nn.Conv2d(coarse, 4 * fine, 1) for fine, coarse in pairwise(widths))
        self.mixes = nn.ModuleList(conv_block(width, width) for width in widths)
        self.final = nn.Conv2d(widths[0], 4 * horizons, 1)
        self.coarse_level = min(1, len(shapes) - 1)
        self.coarse = nn.Conv2d(widths[self.coarse_level], horizons, 1) if with_coarse else None
        self.prior = math.log(OCCUPANCY_PIXELS**2 / math.prod(self.size))  # nearly every pixel is empty

    def forward(self, levels: list[Tensor], summary: Tensor) -> Tensors:
        features = self.spread(summary).unflatten(1, (*levels[-1].shape[2:], -1)).permute(0, 3, 1, 2)
        output = {}
        for level in reversed(range(len(levels))):
            if level < len(levels) - 1:
                features = _double(self.ups[level](features), levels[level].shape[2:])
            features = self.mixes[level](features + self.skips[level](levels[level]))
            if self.coarse is not None and level == self.coarse_level:
                output["coarse_logits"] = self.coarse(features) + self.prior
        return {**output, "occupancy_logits": _double(self.final(features), self.size) + self.prior}


def _double(features: Tensor, size: tuple[int, ...]) -> Tensor:
    features = F.pixel_shuffle(features, 2)
    return features if features.shape[2:] == size else F.interpolate(features, size, mode="bilinear")


def occupancy_loss(logits: Tensor, batch: Tensors, layout: Layout) -> Tensor:
    """Mean binary cross-entropy, at the resolution of `logits`. Unavailable horizons add nothing."""
    truth = batch["occupancy"].float() / 255
    if truth.shape != logits.shape:
        truth = F.adaptive_avg_pool2d(truth, (logits.shape[2], logits.shape[3]))
    valid = torch.stack([batch["target_valid"][:, step] for step in layout.occupancy_steps.tolist()], 1)
    return (F.binary_cross_entropy_with_logits(logits, truth, reduction="none").mean((2, 3)) * valid).mean()
