"""A pre-norm transformer block, for attention among tokens or from queries to tokens."""

from typing import Self

from pydantic import PositiveInt, model_validator
from torch import Tensor, nn
from torch.nn import functional as F

from wayfan.models.base import ModelParams
from wayfan.models.parts.heads import mlp


class HeadsParams(ModelParams):
    width: PositiveInt = 64
    num_heads: PositiveInt = 4

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.num_heads:
            raise ValueError(f"width ({self.width}) must be a multiple of num_heads ({self.num_heads})")
        return self


class AttentionBlock(nn.Module):
    def __init__(self, width: int, heads: int, expansion: int = 2) -> None:
        super().__init__()
        self.heads = heads
        self.query_norm, self.feed_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.query, self.out = nn.Linear(width, width), nn.Linear(width, width)
        self.key_value = nn.Linear(width, 2 * width, bias=False)
        self.feed = mlp(width, expansion * width, width)

    def forward(self, queries: Tensor, tokens: Tensor | None = None, present: Tensor | None = None) -> Tensor:
        """Queries [B, Q, D] read normalised tokens [B, N, D], or each other. `present` [B, N] is false for padding."""
        normalised = self.query_norm(queries)
        keys, values = self.key_value(normalised if tokens is None else tokens).chunk(2, -1)
        asking, keys, values = map(self._split_heads, (self.query(normalised), keys, values))
        read = F.scaled_dot_product_attention(asking, keys, values, None if present is None else present[:, None, None])
        queries = queries + self.out(read.transpose(1, 2).flatten(2))
        return queries + self.feed(self.feed_norm(queries))

    def _split_heads(self, tokens: Tensor) -> Tensor:
        return tokens.unflatten(-1, (self.heads, -1)).transpose(1, 2)
