"""`regression_multi_mode_i4x`, with a second head on earlier features, whose loss is added to the first's."""

from wayfan.data.layout import Layout
from wayfan.models.base import Tensors
from wayfan.models.parts.light_planes import LightPlanes
from wayfan.models.parts.pooling import Pooling
from wayfan.models.parts.raster_model import RasterModel, RasterModelParams

AUX = "aux_"


class RegressionWithAuxHead(RasterModel):
    inputs = ("image", "image_4x")

    def __init__(self, params: RasterModelParams, layout: Layout) -> None:
        super().__init__(params, layout)
        self.lights = LightPlanes(self.backbone)
        self.head = self.new_head(self.summary_features)
        self.aux_level = max(len(self.backbone.shapes) - 2, 0)
        self.aux_pooling = Pooling(params.pooling, self.backbone.shapes[self.aux_level], layout.raster)
        self.aux_head = self.new_head(self.aux_pooling.features)

    def forward(self, batch: Tensors) -> Tensors:
        levels = self.lights(self.backbone, batch["image"], batch["image_4x"])
        aux = self.aux_head(self.aux_pooling(levels[self.aux_level]))
        return self.head(*self.summarise(levels[-1], batch)) | {AUX + name: value for name, value in aux.items()}

    def loss(self, output: Tensors, batch: Tensors) -> Tensors:
        aux = {name.removeprefix(AUX): value for name, value in output.items() if name.startswith(AUX)}
        return super().loss(output, batch) | {AUX + name: term for name, term in super().loss(aux, batch).items()}
