"""Agents and map pieces as polyline tokens, attention among them, and K learned queries that each become a mode."""

import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn

from wayfan.data.inputs.agents import VALID
from wayfan.data.inputs.map_pieces import PIECE_FEATURES, POINTS, TAGS
from wayfan.data.layout import Layout
from wayfan.models.base import Model, Tensors
from wayfan.models.parts.attention import AttentionBlock, HeadsParams, watch_attention
from wayfan.models.parts.features import FeatureEncoder, split_features
from wayfan.models.parts.heads import TrajectoryHead, mlp
from wayfan.models.parts.tracks import LENGTH, METRES, HistoryEncoder, present_step


class VectorTransformerParams(HeadsParams):
    encoder_layers: NonNegativeInt = 1
    decoder_layers: PositiveInt = 2


class PieceEncoder(nn.Module):
    """Map pieces [B, N, PIECE_FEATURES] to [B, N, width]."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.net = mlp(PIECE_FEATURES + 2 * POINTS.stop - 2, width, width)

    def forward(self, pieces: Tensor) -> Tensor:
        points = pieces[..., POINTS]
        directions = nn.functional.normalize(points.unflatten(-1, (-1, 2)).diff(dim=-2), dim=-1, eps=1e-3).flatten(-2)
        return self.net(torch.cat([points / METRES, torch.tanh(points / LENGTH), directions, pieces[..., TAGS]], -1))


class VectorTransformer(Model):
    params_type = VectorTransformerParams
    inputs = ("all_agents_state", "map_pieces")

    def __init__(self, params: VectorTransformerParams, layout: Layout) -> None:
        super().__init__(params, layout)
        width = params.width
        heads = params.num_heads
        self.feature_encoder = FeatureEncoder(layout)
        self.target = HistoryEncoder(layout, width, hidden=4 * width, feature_width=self.feature_encoder.width)
        self.neighbours = HistoryEncoder(layout, width, feature_width=self.feature_encoder.width)
        self.pieces = PieceEncoder(width)
        self.encoder = nn.ModuleList(AttentionBlock(width, heads) for _ in range(params.encoder_layers))
        self.norm = nn.LayerNorm(width)
        self.queries = nn.Parameter(torch.randn(params.num_modes, width) * 0.3)
        self.decoder = nn.ModuleList(AttentionBlock(width, heads, expansion=4) for _ in range(params.decoder_layers))
        self.head = TrajectoryHead(2 * width, params, hidden=4 * width, per_mode=True)

    def forward(self, batch: Tensors) -> Tensors:
        agents = batch["all_agents_state"]
        pieces = batch["map_pieces"]
        own_features, their_features = split_features(self.feature_encoder(batch))
        target = self.target(agents[:, 0], own_features)[:, None]
        tokens = torch.cat([target, self.neighbours(agents[:, 1:], their_features), self.pieces(pieces)], 1)
        present = torch.cat([agents[:, :, 0, VALID], pieces[..., TAGS].sum(-1)], 1) > 0
        for block in self.encoder:
            tokens = block(tokens, present=present)
        queries = self.queries + tokens[:, :1]
        tokens = self.norm(tokens)
        for block in self.decoder:
            queries = block(queries, tokens, present)
        step = present_step(agents[:, 0], self.layout)
        return self.head(torch.cat([queries, target.expand_as(queries)], -1), base_step=step)

    def attention_by_input(self, batch: Tensors) -> Tensors:
        """Shares of the queries' attention, each weighted by its mode's confidence: [B, agents] and [B, pieces]."""
        output, shares = watch_attention(self, self.decoder, batch)
        shares = (output["log_confidence"].exp()[..., None] * shares).sum(1)
        agents, pieces = shares.tensor_split([batch["all_agents_state"].shape[1]], 1)
        return {"all_agents_state": agents, "map_pieces": pieces}
