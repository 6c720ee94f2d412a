"""What the raster model types have in common."""

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from wayfan.data.layout import Layout
from wayfan.models.base import Model, ModelParams, Tensors
from wayfan.models.parts.backbone import Backbone
from wayfan.models.parts.heads import TrajectoryHead
from wayfan.models.parts.pooling import Pooling, PoolingName
from wayfan.models.parts.tracks import BoxTrackEncoder, HistoryEncoder


class RasterModelParams(ModelParams):
    model_architecture: str = "light_cnn"
    pretrained: bool = False
    pooling: PoolingName = "learned"
    width: PositiveInt = 128  # of each part of the summary; heads are twice as wide
    dropout: float = Field(0, ge=0, lt=1)  # of the pooled image features
    add_agent_state: bool = False
    add_box_track: bool = False


class RasterModel(Model):
    """A backbone, and a summary of the sample for heads to read, `summary_features` wide."""

    params_type = RasterModelParams
    inputs: tuple[str, ...] = ("image",)  # type: ignore[misc]

    def __init__(self, params: RasterModelParams, layout: Layout) -> None:
        super().__init__(params, layout)
        self.backbone = Backbone(params.model_architecture, layout)
        self.pooling = Pooling(params.pooling, self.backbone.shapes[-1], layout.raster)
        self.dropout = nn.Dropout(params.dropout)
        self.agent_state = HistoryEncoder(layout, params.width) if params.add_agent_state else None
        self.box_track = BoxTrackEncoder(layout, params.width) if params.add_box_track else None
        self.summary_features = self.pooling.features + params.width * (params.add_agent_state + params.add_box_track)

    @classmethod
    def inputs_for(cls, params: RasterModelParams) -> tuple[str, ...]:
        return cls.inputs + (("agent_state",) if params.add_agent_state else ())

    def load_pretrained(self) -> None:
        if self.params.pretrained:
            self.backbone.load_pretrained()

    def summarise(self, features: Tensor, batch: Tensors) -> Tensor:
        """[B, summary_features], from the backbone's last level."""
        parts = [self.dropout(self.pooling(features))]
        if self.agent_state is not None:
            parts.append(self.agent_state(batch["agent_state"]))
        if self.box_track is not None:
            parts.append(self.box_track(batch["image"]))
        return torch.cat(parts, 1)

    def new_head(self, features: int) -> TrajectoryHead:
        return TrajectoryHead(features, self.params, hidden=2 * self.params.width)
