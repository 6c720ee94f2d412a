"""What the raster model types have in common."""

from typing import ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from wayfan.data.layout import Layout
from wayfan.models.base import Model, ModelParams, Tensors, Width
from wayfan.models.parts.backbone import Backbone
from wayfan.models.parts.box_track import BoxTrack
from wayfan.models.parts.features import FeatureEncoder
from wayfan.models.parts.heads import TrajectoryHead
from wayfan.models.parts.pooling import Pooling, PoolingName
from wayfan.models.parts.tracks import HistoryEncoder, present_step


class RasterModelParams(ModelParams):
    model_architecture: str = Field(
        "light_cnn",
        description="The backbone: `light_cnn` or `light_cnn_wide` for CPUs, or a timm name. Transformer backbones "
        "suit `regression_multi_mode`; use convolutional ones for the other types.",
    )
    pretrained: bool = Field(
        False, description="Download timm's weights when a run starts. Resuming and predicting download nothing."
    )
    pooling: PoolingName = Field(
        "learned",
        description="How the backbone's cells are pooled. It is their `mean`; `inner`, without the border cells; "
        "`agent`, the agent's cell; `learned`, with a weight for each cell and channel; or `flatten`.",
    )
    width: Width = Field(128, description="The width of the layers after the backbone. Heads are twice as wide.")
    dropout: float = Field(0, ge=0, lt=1, description="Dropout on the pooled features.")
    add_agent_state: bool = Field(
        False, description="Also read the input `agent_state`, which is the target's history."
    )
    add_box_track: bool = Field(
        False,
        description="Read the target's history off its own raster channels. It comes from where their drawn pixels "
        "lie, needs no input but the image, and saves a small network many epochs.",
    )


class RasterModel(Model):
    """A backbone, and a summary of the sample for heads to read, `summary_features` wide."""

    params_type = RasterModelParams
    works_in_scales = True
    inputs: ClassVar[tuple[str, ...]] = ("image",)

    def __init__(self, params: RasterModelParams, layout: Layout) -> None:
        super().__init__(params, layout)
        self.backbone = Backbone(params.model_architecture, layout)
        self.pooling = Pooling(params.pooling, self.backbone.shapes[-1], layout.raster)
        self.dropout = nn.Dropout(params.dropout)
        self.boxes = BoxTrack(layout) if params.add_box_track and not params.add_agent_state else None
        self.history = None
        self.history_features = FeatureEncoder(layout, "agent") if params.add_agent_state else None
        self.summary_features = self.pooling.features
        if params.add_agent_state or self.boxes:
            lags = self.boxes.lags if self.boxes else None
            feature_width = self.history_features.width if self.history_features else 0
            self.history = HistoryEncoder(layout, params.width, 2 * params.width, lags, feature_width)
            self.summary_features += params.width

    @classmethod
    def inputs_for(cls, params: RasterModelParams) -> tuple[str, ...]:
        return cls.inputs + (("agent_state",) if params.add_agent_state else ())

    def load_pretrained(self) -> None:
        if self.params.pretrained:
            self.backbone.load_pretrained()

    def summarise(self, features: Tensor, batch: Tensors) -> tuple[Tensor, Tensor | None]:
        """The summary, from the backbone's last level; and, if the target's history is read, a head's `base_step`."""
        pooled = self.dropout(self.pooling(features))
        if self.history is None:
            return pooled, None
        state = self.boxes(batch["image"]) if self.boxes else batch["agent_state"]
        history = self.history(state, self.history_features(batch) if self.history_features else None)
        return torch.cat([pooled, history], 1), present_step(state, self.layout)

    def new_head(self, features: int) -> TrajectoryHead:
        return TrajectoryHead(features, self.params, hidden=2 * self.params.width)
