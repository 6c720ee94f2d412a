"""Pieces of lanes, crosswalks and lines as tokens."""

import torch
from torch import Tensor, nn

from wayfan.data.inputs.map_lines import LINE_FEATURES
from wayfan.data.inputs.map_pieces import PIECE_FEATURES, POINTS, TAGS
from wayfan.data.layout import Layout
from wayfan.models.base import Tensors
from wayfan.models.parts.heads import mlp
from wayfan.models.parts.tracks import LENGTH, METRES


class PieceEncoder(nn.Module):
    """Map pieces [..., N, features] to [..., N, width]."""

    def __init__(self, width: int, features: int = PIECE_FEATURES) -> None:
        super().__init__()
        self.net = mlp(features + 2 * POINTS.stop - 2, width, width)

    def forward(self, pieces: Tensor) -> Tensor:
        points = pieces[..., POINTS]
        directions = nn.functional.normalize(points.unflatten(-1, (-1, 2)).diff(dim=-2), dim=-1, eps=1e-3).flatten(-2)
        return self.net(torch.cat([points / METRES, torch.tanh(points / LENGTH), directions, pieces[..., TAGS]], -1))


class MapEncoder(PieceEncoder):
    """It has weights for `map_lines` only where the layout asks for any."""

    def __init__(self, layout: Layout, width: int) -> None:
        super().__init__(width)
        self.lines = PieceEncoder(width, LINE_FEATURES) if layout.vector.max_map_lines else None

    def tokens(self, batch: Tensors) -> tuple[Tensor, Tensor]:
        """Of `map_pieces` and then `map_lines`: [..., N, width], and bool [..., N] for those that are no padding."""
        tokens = self(batch["map_pieces"])
        flags = batch["map_pieces"][..., TAGS].sum(-1)
        if self.lines is not None:
            tokens = torch.cat([tokens, self.lines(batch["map_lines"])], -2)
            flags = torch.cat([flags, batch["map_lines"][..., TAGS].sum(-1)], -1)
        return tokens, flags > 0
