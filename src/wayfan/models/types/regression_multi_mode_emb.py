"""`regression_multi_mode`, plus a learned embedding of the place in the world, for what the map does not show.

It also embeds the way that the agent faces. With SGD the learning rates default to backbone x1, embedding x20 and the
rest x2.
"""

from collections.abc import Mapping

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from wayfan.data.layout import Layout
from wayfan.models.base import Tensors, Width
from wayfan.models.parts.cells import slots_of_cells
from wayfan.models.parts.raster_model import RasterModel, RasterModelParams

HEADINGS = 8


class PlaceParams(RasterModelParams):
    place_size: PositiveFloat = Field(25.0, description="The side of a cell of the world, in length scales.")
    place_slots: PositiveInt = Field(
        8192, description="Cells are hashed into this many embeddings, so the world may be any size."
    )
    place_width: Width = Field(8, description="The length of an embedding.")


class RegressionWithPlace(RasterModel):
    params_type = PlaceParams
    inputs = ("image", "corners")

    def __init__(self, params: PlaceParams, layout: Layout) -> None:
        super().__init__(params, layout)
        self.embedding = nn.Embedding(params.place_slots, params.place_width)
        nn.init.normal_(self.embedding.weight, std=0.02)  # so that a place never trained on says next to nothing
        self.head = self.new_head(self.summary_features + 2 * params.place_width)

    def rate_multipliers(self, optimizer: str) -> Mapping[str, float]:
        return {"backbone": 1, "embedding": 20, "rest": 2} if optimizer.startswith("sgd") else {}

    def forward(self, batch: Tensors) -> Tensors:
        summary, step = self.summarise(self.backbone(batch["image"])[-1], batch)
        place = self.dropout(self.embedding(self._slots(batch["corners"])).flatten(1))
        return self.head(torch.cat([summary, place], 1), step)

    def _slots(self, corners: Tensor) -> Tensor:
        """int [B, 2]: for where the agent is and for the road ahead, the cell together with the way it faces."""
        rear = (corners[:, 0] + corners[:, 3]) / 2
        front = (corners[:, 1] + corners[:, 2]) / 2
        east, north = (front - rear).float().unbind(1)  # onnxruntime has no arctangent in float64
        heading = (torch.atan2(north, east) / (2 * torch.pi) * HEADINGS).round().long() % HEADINGS
        along = self.layout.raster.ego_center[0]
        places = torch.stack([rear.lerp(front, along), rear.lerp(front, (along + 1) / 2)], 1)
        column, row = (places / self.params.place_size).floor().long().unbind(2)
        return slots_of_cells(column, row, heading[:, None], self.params.place_slots)
