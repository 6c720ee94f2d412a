"""A backbone over the raster, pooled, and a head for K trajectories: the Lyft competition's workhorse."""

from wayfan.data.layout import Layout
from wayfan.models.base import Tensors
from wayfan.models.parts.raster_model import RasterModel, RasterModelParams


class RegressionMultiMode(RasterModel):
    def __init__(self, params: RasterModelParams, layout: Layout) -> None:
        super().__init__(params, layout)
        self.head = self.new_head(self.summary_features)

    def forward(self, batch: Tensors) -> Tensors:
        return self.head(*self.summarise(self.backbone(batch["image"])[-1], batch))
