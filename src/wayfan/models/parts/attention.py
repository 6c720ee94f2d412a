"""A pre-norm transformer block, for attention among tokens or from queries to tokens."""

import math
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Self

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn
from torch.nn import functional as F

from wayfan.models.base import ModelParams, Tensors, Width
from wayfan.models.parts.heads import mlp


class HeadsParams(ModelParams):
    width: Width = Field(64, description="The width of the layers.")
    num_heads: Width = Field(4, description="Heads of attention. `width` must be a multiple of it.")

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.num_heads:
            raise ValueError(f"width ({self.width}) must be a multiple of num_heads ({self.num_heads})")
        return self


class AttentionBlock(nn.Module):
    def __init__(self, width: int, heads: int, expansion: int = 2) -> None:
        super().__init__()
        self.heads = heads
        self.query_norm = nn.LayerNorm(width)
        self.feed_norm = nn.LayerNorm(width)
        self.query = nn.Linear(width, width)
        self.out = nn.Linear(width, width)
        self.key_value = nn.Linear(width, 2 * width, bias=False)
        self.feed = mlp(width, expansion * width, width)

    def forward(self, queries: Tensor, tokens: Tensor | None = None, present: Tensor | None = None) -> Tensor:
        """Queries [B, Q, D] read normalised tokens [B, N, D], or each other. `present` [B, N] is false for padding."""
        asking, keys, values = self._project(queries, tokens)
        read = F.scaled_dot_product_attention(asking, keys, values, None if present is None else present[:, None, None])
        queries = queries + self.out(read.transpose(1, 2).flatten(2))
        return queries + self.feed(self.feed_norm(queries))

    def shares(self, queries: Tensor, tokens: Tensor, present: Tensor) -> Tensor:
        """[B, Q, N]: how each query divides its attention among the tokens, as the mean over heads."""
        asking, keys, _ = self._project(queries, tokens)
        logits = asking @ keys.mT / math.sqrt(keys.shape[-1])
        return logits.masked_fill(~present[:, None, None], -math.inf).softmax(-1).mean(1)

    def _project(self, queries: Tensor, tokens: Tensor | None) -> list[Tensor]:
        """Queries, keys and values, each [B, heads, count, D / heads]."""
        normalised = self.query_norm(queries)
        keys, values = self.key_value(normalised if tokens is None else tokens).chunk(2, -1)
        return [part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in (self.query(normalised), keys, values)]


def watch_attention(model: nn.Module, blocks: Iterable[nn.Module], batch: Tensors) -> tuple[Tensors, Tensor]:
    """The model's output, and the mean of the `shares` of these blocks while it ran."""
    seen: list[Tensor] = []
    with ExitStack() as hooks:
        for block in blocks:
            hooks.enter_context(
                block.register_forward_pre_hook(lambda module, given: seen.append(module.shares(*given)))
            )
        return model(batch), torch.stack(torch.broadcast_tensors(*seen)).mean(0)
