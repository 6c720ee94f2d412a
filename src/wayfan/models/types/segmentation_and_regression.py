"""`regression_multi_mode`, trained also to draw the occupancy maps of `segmentation` from the same features.

The loss is the trajectories' plus occupancy x1000. It predicts with its trajectory head.
"""

from wayfan.data.layout import Layout
from wayfan.models.base import Tensors
from wayfan.models.parts.occupancy import OccupancyDecoder, occupancy_loss
from wayfan.models.parts.raster_model import RasterModel, RasterModelParams

OCCUPANCY_WEIGHT = 1000


class SegmentationAndRegression(RasterModel):
    labels = ("occupancy",)

    def __init__(self, params: RasterModelParams, layout: Layout) -> None:
        super().__init__(params, layout)
        self.decoder = OccupancyDecoder(self.backbone.shapes, self.summary_features, layout, with_coarse=False)
        self.head = self.new_head(self.summary_features)

    def forward(self, batch: Tensors) -> Tensors:
        levels = self.backbone(batch["image"])
        summary, step = self.summarise(levels[-1], batch)
        return self.head(summary, step) | self.decoder(levels, summary)

    def loss(self, output: Tensors, batch: Tensors) -> Tensors:
        occupancy = occupancy_loss(output["occupancy_logits"], batch, self.layout)
        return super().loss(output, batch) | {"occupancy": OCCUPANCY_WEIGHT * occupancy}
