"""Attention from each agent to its own few neighbours, through an embedding of each pair."""

import torch
from torch import Tensor, nn

from wayfan.data.inputs.agents import HEADING, POSITION, VALID, VELOCITY
from wayfan.models.parts.heads import mlp
from wayfan.models.parts.tracks import LENGTH, METRES, SPEED

HIDDEN = -1e4  # added to the logit of padding; half precision holds it


class RelationEncoder(nn.Module):
    """`scene_relations` [N, M, 2, STATE_FEATURES], of which the first is the agent's own, to [N, M, width]."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.net = mlp(18, width, width)

    def forward(self, relations: Tensor) -> Tensor:
        now = relations[:, :, 0].permute(2, 0, 1).contiguous()  # a CPU is far quicker with the features first
        place = now[POSITION] - now[POSITION][:, :, :1]
        closing = now[VELOCITY] - now[VELOCITY][:, :, :1]
        distance = (place.square().sum(0, keepdim=True) + 1e-6).sqrt()
        parts = [
            place / METRES,
            torch.tanh(place / LENGTH),
            place / (distance + 0.3),
            torch.exp(-distance / 2),
            torch.tanh((place + closing) / 2),  # where it will be in a second
            now[HEADING],
            now[VELOCITY] / SPEED,
            closing / SPEED,
            torch.tanh(2 * closing),
            relations[None, :, :, 1, VALID],
        ]
        return self.net(torch.cat(parts).permute(1, 2, 0))


class PairAttention(nn.Module):
    """A pre-norm block. A pair's embedding is every head's key and value, so nothing is projected pair by pair."""

    def __init__(self, width: int, pair_width: int, heads: int) -> None:
        super().__init__()
        self.query = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, heads * pair_width))
        self.out = nn.Linear(heads * pair_width, width)
        self.feed = nn.Sequential(nn.LayerNorm(width), *mlp(width, 2 * width, width))

    def forward(self, queries: Tensor, pairs: Tensor, padding: Tensor) -> Tensor:
        """Queries [B, width] or [B, K, width] read pairs [B, M, pair_width]. `padding` [B, M] is 0 or `HIDDEN`."""
        read = self._weights(queries, pairs, padding).to(pairs.dtype) @ pairs
        queries = queries + self.out(read.reshape(*queries.shape[:-1], -1))
        return queries + self.feed(queries)

    def shares(self, queries: Tensor, pairs: Tensor, padding: Tensor) -> Tensor:
        """[B, 1 or K, M]: how each query divides its attention among the pairs, as the mean over heads."""
        return self._weights(queries, pairs, padding).unflatten(1, (queries[0, ..., 0].numel(), -1)).mean(2)

    def _weights(self, queries: Tensor, pairs: Tensor, padding: Tensor) -> Tensor:
        """[B, queries * heads, M]."""
        asking = self.query(queries).reshape(pairs.shape[0], -1, pairs.shape[2]) * pairs.shape[2] ** -0.5
        return (asking @ pairs.mT + padding[:, None]).softmax(-1)
