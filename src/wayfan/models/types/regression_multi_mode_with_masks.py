"""`regression_multi_mode`, plus the backbone's features pooled under each neighbour's box."""

import torch
from torch import Tensor
from torch.nn import functional as F

from wayfan.data.inputs.planes import SHRINK
from wayfan.data.layout import Layout
from wayfan.models.base import Tensors
from wayfan.models.parts.heads import mlp
from wayfan.models.parts.raster_model import RasterModel, RasterModelParams
from wayfan.models.parts.tracks import METRES, max_over_present


class RegressionWithMasks(RasterModel):
    inputs = ("image", "other_agents_masks")
    places: Tensor  # [H x W, 2]: each mask cell in the agent's frame

    def __init__(self, params: RasterModelParams, layout: Layout) -> None:
        super().__init__(params, layout)
        self.level = self.backbone.level_at(SHRINK)
        places = torch.from_numpy(layout.raster.cell_centres(layout.raster.shape(SHRINK))).flatten(0, 1)
        self.register_buffer("places", places / METRES, persistent=False)
        self.neighbour = mlp(self.backbone.shapes[self.level][0] + 2, params.width, params.width)
        self.head = self.new_head(self.summary_features + params.width)

    def forward(self, batch: Tensors) -> Tensors:
        levels = self.backbone(batch["image"])
        masks = batch["other_agents_masks"]
        features = levels[self.level]
        if features.shape[2:] != masks.shape[2:]:
            features = F.interpolate(features, masks.shape[2:], mode="bilinear")
        drawn = masks.flatten(2).float()  # [B, N, H x W]
        shares = drawn / drawn.sum(2, keepdim=True).clamp(min=1)
        under_masks = torch.cat([shares @ features.flatten(2).transpose(1, 2), shares @ self.places], 2)
        neighbours = max_over_present(self.neighbour(under_masks), drawn.sum(2) > 0)
        summary, step = self.summarise(levels[-1], batch)
        return self.head(torch.cat([summary, neighbours], 1), step)
