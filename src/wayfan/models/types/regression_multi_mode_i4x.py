"""`regression_multi_mode`, with the recent states of the lanes' lights joined to the backbone's stride-4 features."""

from wayfan.data.layout import Layout
from wayfan.models.base import Tensors
from wayfan.models.parts.light_planes import LightPlanes
from wayfan.models.parts.raster_model import RasterModel, RasterModelParams


class RegressionWithLights(RasterModel):
    inputs = ("image", "image_4x")

    def __init__(self, params: RasterModelParams, layout: Layout) -> None:
        super().__init__(params, layout)
        self.lights = LightPlanes(self.backbone)
        self.head = self.new_head(self.summary_features)

    def forward(self, batch: Tensors) -> Tensors:
        levels = self.lights(self.backbone, batch["image"], batch["image_4x"])
        return self.head(*self.summarise(levels[-1], batch))
