"""The target attends over the raster's feature cells, each tagged with its position, and over the nearest agents."""

import torch
from pydantic import Field
from torch import Tensor, nn

from wayfan.data.inputs.agents import VALID
from wayfan.data.layout import Layout
from wayfan.models.base import Layers, Tensors
from wayfan.models.parts.attention import AttentionBlock, HeadsParams, watch_attention
from wayfan.models.parts.features import FeatureEncoder, split_features
from wayfan.models.parts.heads import mlp
from wayfan.models.parts.raster_model import RasterModel, RasterModelParams
from wayfan.models.parts.tracks import METRES, HistoryEncoder, present_step


class AttentionParams(RasterModelParams, HeadsParams):
    decoder_layers: Layers = Field(
        2, description="Layers in which the target attends over the feature cells and its neighbours."
    )


class Attention(RasterModel):
    params_type = AttentionParams
    inputs = ("image", "all_agents_state")
    places: Tensor  # [cells, 2], in the agent's frame

    def __init__(self, params: AttentionParams, layout: Layout) -> None:
        super().__init__(params, layout)
        channels, rows, columns = self.backbone.shapes[-1]
        width = params.width
        places = torch.from_numpy(layout.raster.cell_centres((rows, columns))).flatten(0, 1)
        self.register_buffer("places", places / METRES, persistent=False)
        self.cell = nn.Linear(channels, width)
        self.place = mlp(2, width, width)
        self.feature_encoder = FeatureEncoder(layout)
        self.target = HistoryEncoder(layout, width, feature_width=self.feature_encoder.width)
        self.neighbours = HistoryEncoder(layout, width, feature_width=self.feature_encoder.width)
        self.norm = nn.LayerNorm(width)
        self.blocks = nn.ModuleList(AttentionBlock(width, params.num_heads) for _ in range(params.decoder_layers))
        self.head = self.new_head(self.summary_features + width)

    def forward(self, batch: Tensors) -> Tensors:
        features = self.backbone(batch["image"])[-1]
        agents = batch["all_agents_state"]
        own_features, their_features = split_features(self.feature_encoder(batch))
        cells = self.cell(features.flatten(2).transpose(1, 2)) + self.place(self.places)
        tokens = self.norm(torch.cat([cells, self.neighbours(agents[:, 1:], their_features)], 1))
        present = nn.functional.pad(agents[:, 1:, 0, VALID], (cells.shape[1], 0), value=1) > 0
        query = self.target(agents[:, 0], own_features)[:, None]
        for block in self.blocks:
            query = block(query, tokens, present)
        summary, _ = self.summarise(features, batch)
        return self.head(torch.cat([summary, query[:, 0]], 1), present_step(agents[:, 0], self.layout))

    def attention_by_input(self, batch: Tensors) -> Tensors:
        """Shares of the target's attention: [B, rows, columns] for cells and [B, agents], with 0 for itself."""
        _, shares = watch_attention(self, self.blocks, batch)
        cells, neighbours = shares[:, 0].tensor_split([len(self.places)], 1)
        cells = cells.unflatten(1, self.backbone.shapes[-1][1:])
        return {"image": cells, "all_agents_state": nn.functional.pad(neighbours, (1, 0))}
