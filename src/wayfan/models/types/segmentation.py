"""Maps of where the agent will be at several horizons, from a U-Net. They are decoded into K trajectories.

There are five horizons. The loss is the cross-entropy x1000, plus x100 on a coarser level. Each map is cut into 12
bands of distance and each band into 3 sectors, all equally likely. Joining the same part of every horizon gives 36
paths, which `gmm` reduces to K. A path that leaves the raster keeps its last velocity. It cannot forecast `z` or
outputs.
"""

import torch

from wayfan.data.layout import Layout
from wayfan.models.base import Tensors
from wayfan.models.parts.occupancy import OccupancyDecoder, occupancy_loss
from wayfan.models.parts.occupancy_paths import paths_from_occupancy
from wayfan.models.parts.raster_model import RasterModel, RasterModelParams

FINAL_WEIGHT = 1000
COARSE_WEIGHT = 100


class Segmentation(RasterModel):
    labels = ("occupancy",)
    no_channels_because = "it learns maps of the ground, and no paths"

    def __init__(self, params: RasterModelParams, layout: Layout) -> None:
        super().__init__(params, layout)
        self.decoder = OccupancyDecoder(self.backbone.shapes, self.summary_features, layout, with_coarse=True)

    def forward(self, batch: Tensors) -> Tensors:
        levels = self.backbone(batch["image"])
        summary, _ = self.summarise(levels[-1], batch)
        return {**self.decoder(levels, summary), "embedding": summary}

    def loss(self, output: Tensors, batch: Tensors) -> Tensors:
        return {
            "occupancy": FINAL_WEIGHT * occupancy_loss(output["occupancy_logits"], batch, self.layout),
            "coarse_occupancy": COARSE_WEIGHT * occupancy_loss(output["coarse_logits"], batch, self.layout),
        }

    def predict(self, batch: Tensors) -> Tensors:
        output = self(batch)
        with torch.autocast(output["occupancy_logits"].device.type, enabled=False):
            maps = output["occupancy_logits"].detach().float().sigmoid()
            return output | paths_from_occupancy(maps, self.layout, self.params.num_modes)

    def predict_in_graph(self, batch: Tensors) -> Tensors:
        raise NotImplementedError("its paths come from a search over its maps' cells, which a graph cannot repeat")
