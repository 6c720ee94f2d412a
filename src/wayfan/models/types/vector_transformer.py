"""Agents and map pieces as polyline tokens, attention among them, and K learned queries that each become a mode."""

import torch
from pydantic import Field
from torch import nn

from wayfan.data.inputs.agents import VALID
from wayfan.data.layout import Layout
from wayfan.models.base import Layers, LayersOrNone, Model, Tensors
from wayfan.models.parts.attention import AttentionBlock, HeadsParams, watch_attention
from wayfan.models.parts.features import FeatureEncoder, split_features
from wayfan.models.parts.heads import TrajectoryHead
from wayfan.models.parts.map_tokens import MapEncoder
from wayfan.models.parts.tracks import HistoryEncoder, present_step


class VectorTransformerParams(HeadsParams):
    encoder_layers: LayersOrNone = Field(
        1, description="Layers of attention among all tokens. With 0, only the queries attend, which is faster."
    )
    decoder_layers: Layers = Field(2, description="Layers in which the modes' queries attend over the tokens.")


class VectorTransformer(Model):
    params_type = VectorTransformerParams
    works_in_scales = True
    inputs = ("all_agents_state", "map_pieces")

    def __init__(self, params: VectorTransformerParams, layout: Layout) -> None:
        super().__init__(params, layout)
        width = params.width
        heads = params.num_heads
        self.feature_encoder = FeatureEncoder(layout)
        self.target = HistoryEncoder(layout, width, hidden=4 * width, feature_width=self.feature_encoder.width)
        self.neighbours = HistoryEncoder(layout, width, feature_width=self.feature_encoder.width)
        self.pieces = MapEncoder(layout, width)
        self.encoder = nn.ModuleList(AttentionBlock(width, heads) for _ in range(params.encoder_layers))
        self.norm = nn.LayerNorm(width)
        self.queries = nn.Parameter(torch.randn(params.num_modes, width) * 0.3)
        self.decoder = nn.ModuleList(AttentionBlock(width, heads, expansion=4) for _ in range(params.decoder_layers))
        self.head = TrajectoryHead(2 * width, params, hidden=4 * width, per_mode=True)

    def forward(self, batch: Tensors) -> Tensors:
        agents = batch["all_agents_state"]
        own_features, their_features = split_features(self.feature_encoder(batch))
        target = self.target(agents[:, 0], own_features)[:, None]
        neighbours = self.neighbours(agents[:, 1:], their_features)
        pieces, is_piece = self.pieces.tokens(batch)
        tokens = torch.cat([target, neighbours, pieces], 1)
        present = torch.cat([agents[:, :, 0, VALID] > 0, is_piece], 1)
        for block in self.encoder:
            tokens = block(tokens, present=present)
        queries = self.queries + tokens[:, :1]
        tokens = self.norm(tokens)
        for block in self.decoder:
            queries = block(queries, tokens, present)
        step = present_step(agents[:, 0], self.layout)
        return self.head(torch.cat([queries, target.expand_as(queries)], -1), base_step=step)

    def attention_by_input(self, batch: Tensors) -> Tensors:
        """Shares of the queries' attention, each weighted by its mode's confidence: [B, tokens] for each input."""
        output, shares = watch_attention(self, self.decoder, batch)
        shares = (output["log_confidence"].exp()[..., None] * shares).sum(1)
        names = [name for name in ("all_agents_state", "map_pieces", "map_lines") if name in batch]
        return dict(zip(names, shares.split([batch[name].shape[1] for name in names], 1), strict=True))
