"""For agents that make for known points in a known time, as players do for the place where a ball will land.

It reads by how much each agent would miss each of `features.points`, and predicts accelerations up to the sample's own
horizon.
"""

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from wayfan.data.inputs.agents import HEADING, POSITION, VALID, VELOCITY
from wayfan.data.inputs.features import KNOWN, VALUE
from wayfan.data.layout import Layout
from wayfan.models.base import LayersOrNone, Model, ModelParams, Tensors, Width
from wayfan.models.parts.features import FeatureEncoder, FeatureMlp, split_features, squash
from wayfan.models.parts.horizon_head import HorizonHead

# Typical magnitudes, by which inputs are brought near 1
METRES = 2.0
SPEED = 4.0
ACCELERATION = 3.0
_HEADS = 4
_PAIR_WIDTH = 12
_POINT_WIDTH = 19


class GoalMlpParams(ModelParams):
    width: Width = Field(128, description="The width of the layers.")
    encoder_layers: LayersOrNone = Field(2, description="The number of gated blocks.")
    mirror_average: bool = Field(
        False,
        description="With one mode, predict the mean for a scene and its mirror image. It holds in validation, "
        "`load_predictor` and exports too.",
    )


class GatedBlock(nn.Module):
    """A residual SwiGLU layer. Its products suit a task in which times multiply distances."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.gate = nn.Linear(width, width)
        self.value = nn.Linear(width, width)
        self.out = nn.Linear(width, width)

    def forward(self, hidden: Tensor) -> Tensor:
        normalised = self.norm(hidden)
        return hidden + self.out(F.silu(self.gate(normalised)) * self.value(normalised))


class PairPool(nn.Module):
    """Each neighbour is encoded together with the target, and the results are averaged under attention."""

    def __init__(self, inputs: int, own_width: int, feature_width: int) -> None:
        super().__init__()
        width = _HEADS * max(own_width // (2 * _HEADS), 2)
        layers = nn.Sequential(nn.Linear(inputs, width), nn.SiLU(), nn.Linear(width, width))
        self.encode = FeatureMlp(layers, feature_width)
        self.context = nn.Linear(own_width, width)
        self.value = nn.Linear(width, width)
        self.interest = nn.Linear(width, _HEADS)
        self.out = nn.Linear(width, own_width)

    def forward(self, agent: Tensor, pairs: Tensor, features: Tensor | None, present: Tensor) -> Tensor:
        tokens = F.silu(self.encode(pairs, features) + self.context(agent)[:, None])
        interest = self.interest(tokens) - 1e4 * (1 - present[..., None])
        attention = F.pad(interest, (0, 0, 0, 1)).softmax(1)[:, :-1]  # the extra slot is for attending to no one
        return self.out((self.value(tokens).unflatten(-1, (_HEADS, -1)) * attention[..., None]).sum(1).flatten(1))


class GoalMlp(Model):
    params_type = GoalMlpParams
    works_in_scales = True
    inputs = ("all_agents_state", "timing")

    def __init__(self, params: GoalMlpParams, layout: Layout) -> None:
        super().__init__(params, layout)
        width = params.width
        inputs = 3 * params.history_num_frames + 9 + _POINT_WIDTH * len(layout.features.points)
        self.feature_encoder = FeatureEncoder(layout, with_history=False)
        self.own = FeatureMlp(nn.Sequential(nn.Linear(inputs, width), GatedBlock(width)), self.feature_encoder.width)
        self.neighbours = PairPool(inputs + _PAIR_WIDTH, width, self.feature_encoder.width)
        self.blocks = nn.Sequential(*(GatedBlock(width) for _ in range(params.encoder_layers)), nn.LayerNorm(width))
        self.head = HorizonHead(width, params, layout)

    def forward(self, batch: Tensors) -> Tensors:
        output = self._forecast(batch)
        if self.training or not self.params.mirror_average or self.params.num_modes > 1:
            return output
        image = dict(batch)
        across = (POSITION.start + 1, HEADING.start + 1, VELOCITY.start + 1)
        image["all_agents_state"] = _negated(batch["all_agents_state"], across)
        if "all_agents_features" in batch:
            image["all_agents_features"] = _negated(batch["all_agents_features"], (1,))
        if "agent_place" in batch:  # a mirror image shows no real place
            image["agent_place"] = torch.zeros_like(batch["agent_place"])
        return output | {"modes": (output["modes"] + _negated(self._forecast(image)["modes"], (1,))) / 2}

    def loss(self, output: Tensors, batch: Tensors) -> Tensors:
        steps = output["modes"].shape[2]  # in training, the head may stop at the batch's longest horizon
        return super().loss(output, {name: batch[name][:, :steps] for name in ("target", "target_valid")})

    def _forecast(self, batch: Tensors) -> Tensors:
        state = batch["all_agents_state"]
        timing = batch["timing"] * self.layout.step_seconds
        seconds_left, seconds_early = timing[:, None].expand(-1, state.shape[1], -1).split(1, -1)
        clock = [squash(seconds_left), seconds_left.log(), squash(seconds_early), seconds_early.sign()]
        agents = torch.cat([*self._motion(state), *self._chases(batch, seconds_left), *clock], -1)
        pairs = torch.cat([agents[:, 1:], *_pairs(state[:, :, 0], seconds_left[:, 1:])], -1)
        own_features, their_features = split_features(self.feature_encoder(batch))
        hidden = self.own(agents[:, 0], own_features)
        hidden = hidden + self.neighbours(hidden, pairs, their_features, state[:, 1:, 0, VALID])
        is_for_loss = "progress" in batch  # as in the trainer's own batches
        return self.head(self.blocks(hidden), state[:, 0, 0, VELOCITY], timing[:, 0], may_stop_early=is_for_loss)

    def _motion(self, state: Tensor) -> list[Tensor]:
        """Each agent's velocity, and its accelerations back through the history: all [B, N, ...]."""
        seconds = self.layout.step_seconds * self.params.history_step_size
        valid = state[..., VALID]
        velocity = state[:, :, 0, VELOCITY]
        velocities = torch.cat([velocity[:, :, None], state[..., POSITION].diff(dim=2) / -seconds], 2)
        is_unbroken = ((1 - valid).cumsum(2) == 0)[..., 1:, None]
        accelerations = velocities.diff(dim=2) / (seconds * ACCELERATION) * is_unbroken
        return [*_polar(velocity / SPEED), accelerations.flatten(2).clamp(-10, 10), 1 - valid[..., 1:]]

    def _chases(self, batch: Tensors, seconds: Tensor) -> list[Tensor]:
        """For each point: where it lies, by how much the agent would miss it, and what it takes to be there on time."""
        now = batch["all_agents_state"][:, :, 0]
        velocity = now[..., VELOCITY]
        parts = []
        for number in range(-len(self.layout.features.points), 0):
            point = batch["all_agents_features"][:, :, 0, number]
            way = point[..., VALUE] - now[..., POSITION]
            miss = way - velocity * seconds
            needs = [way / seconds / SPEED, miss / seconds / SPEED, miss / seconds.square() / ACCELERATION]
            unit = way / (_length(way) + 0.5)
            closing = (velocity * unit).sum(-1, keepdim=True)
            passing = velocity[..., :1] * unit[..., 1:] - velocity[..., 1:] * unit[..., :1]
            rates = torch.cat([*needs, _length(needs[0]), closing / SPEED, passing / SPEED], -1)
            chase = torch.cat([*_polar(way / METRES), *_polar(miss / METRES), squash(rates)], -1)
            parts.append(chase * point[..., KNOWN:])
        return parts


def _pairs(now: Tensor, seconds: Tensor) -> list[Tensor]:
    """From present states [B, N, ...]: each neighbour as the target sees it, now and at the horizon."""
    relative = now[:, 1:] - now[:, :1]
    place = relative[..., POSITION]
    drift = relative[..., VELOCITY]
    return [*_polar(place / METRES), *_polar((place + drift * seconds) / METRES), drift / SPEED]


def _polar(vectors: Tensor) -> list[Tensor]:
    """Five numbers for each of [..., 2]: itself, its direction and its length."""
    length = _length(vectors)
    return [squash(vectors), vectors / (length + 0.2), (length + 0.2).log()]


def _length(vectors: Tensor) -> Tensor:
    return (vectors[..., :1].square() + vectors[..., 1:].square()).sqrt()


def _negated(values: Tensor, places: tuple[int, ...]) -> Tensor:
    """With the other sign at these places of the last axis."""
    return torch.stack([-part if place in places else part for place, part in enumerate(values.unbind(-1))], -1)
