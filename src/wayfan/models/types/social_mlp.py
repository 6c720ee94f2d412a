"""A small, fast model for crowds: the target's steps and its neighbours' relative motion, through a residual MLP.

Its `wta` loss adds minFDE, and at first shares each win among near modes.
"""

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from wayfan.data.inputs.agents import POSITION, VALID
from wayfan.data.layout import Layout
from wayfan.models.base import LayersOrNone, Model, Tensors, Width
from wayfan.models.parts.features import FeatureEncoder, FeatureMlp, split_features
from wayfan.models.parts.heads import TrajectoryHead, mlp
from wayfan.models.parts.turning import turned, turned_back
from wayfan.models.soft_winners import SoftWinnersParams, soft_winners

LEAST_STEP = 0.05  # metres that a step must cover to set the direction


class SocialMlpParams(SoftWinnersParams):
    width: Width = Field(192, description="The width of the layers.")
    encoder_layers: LayersOrNone = Field(2, description="The number of residual blocks.")


class NeighbourPool(nn.Module):
    """What the neighbours do, as the target sees it: their maximum, and a mean under the target's attention."""

    def __init__(self, steps: int, width: int, own_width: int, feature_width: int) -> None:
        super().__init__()
        self.encode = FeatureMlp(mlp(3 * steps + 13, width, width), feature_width)
        self.query = nn.Linear(own_width, width)
        self.out = nn.Linear(2 * width, own_width)

    def forward(
        self,
        agent: Tensor,
        place: Tensor,
        velocity: Tensor,
        own_velocity: Tensor,
        valid: Tensor,
        features: Tensor | None,
    ) -> Tensor:
        """Places [B, N, 2], velocities [B, N, S, 2] and [B, 1, S, 2], and whether each step was seen [B, N, S + 1]."""
        relative = (velocity - own_velocity) * valid[..., 1:, None]
        drift = relative.sum(2) / valid[..., 1:].sum(2, keepdim=True).clamp(min=1)
        distance = _length(place)
        parting = _length(drift)
        near = [place / 4, place / (distance + 0.3), torch.exp(-distance), torch.tanh(place / 2 + relative[:, :, 0])]
        moving = [
            velocity[:, :, 0],
            torch.asinh(2 * relative.flatten(2)),
            torch.asinh(4 * drift),
            torch.exp(-2 * parting),
        ]
        tokens = self.encode(torch.cat([*near, *moving, valid], -1), features)
        present = valid[..., :1]
        interest = (tokens * self.query(agent)[:, None]).sum(-1, keepdim=True) / 8 - 1e4 * (1 - present)
        attention = F.pad(interest, (0, 0, 0, 1)).softmax(1)[:, :-1]  # the extra slot is for attending to no one
        return self.out(torch.cat([(tokens.relu() * present).amax(1), (attention * tokens).sum(1)], 1))


class SocialMlp(Model):
    params_type = SocialMlpParams
    works_in_scales = True
    length_multiple = 4  # its constants suit walkers
    inputs = ("all_agents_state",)

    def __init__(self, params: SocialMlpParams, layout: Layout) -> None:
        super().__init__(params, layout)
        width = params.width
        steps = max(params.history_num_frames, 1)
        self.feature_encoder = FeatureEncoder(layout)
        self.own = FeatureMlp(mlp(5 * steps, width, width), self.feature_encoder.width)
        self.neighbours = NeighbourPool(steps, max(width // 4, 8), width, self.feature_encoder.width)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.GELU(), nn.Linear(width, width))
            for _ in range(params.encoder_layers)
        )
        self.norm = nn.LayerNorm(width)
        self.head = TrajectoryHead(width, params, hidden=width)

    def forward(self, batch: Tensors) -> Tensors:
        state = batch["all_agents_state"]
        state = state if state.shape[2] > 1 else F.pad(state, (0, 0, 0, 1))
        valid = state[..., VALID]
        turn = _along_last_step(state[:, 0])
        position = turned(state[..., POSITION], turn)
        seconds = self.layout.step_seconds * self.params.history_step_size
        velocity = -position.diff(dim=2) * (valid[..., 1:] * valid[..., :-1])[..., None] / seconds
        pace = velocity[:, 0]
        swerves = torch.asinh(-8 * pace.diff(dim=1)) * valid[:, 0, 2:, None]
        motion = torch.cat([pace.flatten(1), swerves.flatten(1), valid[:, 0], _length(pace[:, 0])], 1)
        own_features, their_features = split_features(self.feature_encoder(batch, turn))
        hidden = self.own(motion, own_features)
        hidden = hidden + self.neighbours(
            hidden, position[:, 1:, 0], velocity[:, 1:], velocity[:, :1], valid[:, 1:], their_features
        )
        for block in self.blocks:
            hidden = hidden + block(hidden)
        step = pace[:, 0] * (self.layout.step_seconds * self.params.future_step_size)
        return turned_back(self.head(self.norm(hidden), base_step=step), turn)

    def loss(self, output: Tensors, batch: Tensors) -> Tensors:
        return soft_winners(output, batch, self.params) if self.params.loss == "wta" else super().loss(output, batch)


def _length(vectors: Tensor) -> Tensor:
    return torch.linalg.vector_norm(vectors, dim=-1, keepdim=True)


def _along_last_step(state: Tensor) -> Tensor:
    """[B, 2], a unit vector. Taken from positions, so that noise added in training turns it as real noise would."""
    step = (state[:, 0, POSITION] - state[:, 1, POSITION]) * state[:, 1, VALID, None]
    length = _length(step)
    ahead = F.pad(torch.ones_like(length), (0, 1))
    return torch.where(length > LEAST_STEP, step / length.clamp(min=LEAST_STEP), ahead)
