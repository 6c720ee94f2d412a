"""A scene in one pass: each agent is encoded once, in its own frame, and attends to its neighbours and lanes."""

from typing import Literal

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from wayfan.data.inputs.agents import HEADING, POSITION, VALID, VELOCITY
from wayfan.data.inputs.map_pieces import POINTS, TAGS
from wayfan.data.layout import Layout
from wayfan.models.base import Model, ModelParams, Tensors
from wayfan.models.losses import LOSSES, cooled, soft_winners, world_means
from wayfan.models.parts.features import FeatureEncoder, FeatureMlp, squash
from wayfan.models.parts.heads import TrajectoryHead, mlp
from wayfan.models.parts.map_tokens import MapEncoder
from wayfan.models.parts.pair_attention import HIDDEN, PairAttention, RelationEncoder
from wayfan.models.parts.tracks import HistoryEncoder, present_step


class SceneTransformerParams(ModelParams):
    joint: bool = False
    motion: Literal["recorded", "positions"] = "recorded"  # where headings and velocities come from
    use_map: bool = True
    width: PositiveInt = 96
    pair_width: PositiveInt = 32
    num_heads: PositiveInt = 4
    encoder_layers: NonNegativeInt = 0  # for every agent present
    decoder_layers: PositiveInt = 2  # for those that are forecast
    mode_layers: NonNegativeInt = 0  # for each of their modes
    winner_temperature: NonNegativeFloat = 0.3  # metres, at the start of training
    final_weight: NonNegativeFloat = 0.5
    head_width: int = 128
    world_layers: int = 0
    refine: bool = False
    dropout: float = 0


class SceneTransformer(Model):
    params_type = SceneTransformerParams

    @classmethod
    def inputs_for(cls, params: SceneTransformerParams) -> tuple[str, ...]:
        optional = {"map_pieces": params.use_map, "world": params.joint}
        return ("token", "scene_state", "scene_neighbours", "scene_relations", *filter(optional.get, optional))

    def __init__(self, params: SceneTransformerParams, layout: Layout) -> None:
        super().__init__(params, layout)
        width = params.width
        pair_width = params.pair_width

        def blocks(count: int) -> nn.ModuleList:
            return nn.ModuleList(PairAttention(width, pair_width, params.num_heads) for _ in range(count))

        self.feature_encoder = FeatureEncoder(layout, "scene")
        feature_width = self.feature_encoder.width
        token_width = width if params.encoder_layers else pair_width
        self.history = HistoryEncoder(layout, token_width, feature_width=feature_width, squash=squash)
        self.own = FeatureMlp(mlp(self.history.net[0].in_features, 2 * width, width), feature_width)
        self.relations = RelationEncoder(pair_width)
        self.pieces = MapEncoder(layout, pair_width) if params.use_map else None
        self.to_pairs = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(token_width), nn.Linear(token_width, pair_width))
            for _ in range(params.encoder_layers + 1)
        )
        self.encoder = blocks(params.encoder_layers)
        self.decoder = blocks(params.decoder_layers)
        self.mode_decoder = blocks(params.mode_layers)
        per_mode = self.per_mode = bool(params.mode_layers or params.world_layers)
        if per_mode:
            self.queries = nn.Parameter(torch.randn(params.num_modes, width) * 0.3)
        self.worlds = nn.ModuleList(
            nn.ModuleList(
                [
                    nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.ReLU()),
                    mlp(width, width),
                    nn.Linear(width, width),
                ]
            )
            for _ in range(params.world_layers)
        )
        self.norm = nn.LayerNorm(width)
        self.head = TrajectoryHead(2 * width, params, hidden=params.head_width, per_mode=per_mode)
        if params.refine:
            self.proposal = mlp(2 * params.future_num_frames, width, width)
            self.refiner = blocks(1)
            self.second = TrajectoryHead(width, params, hidden=width, per_mode=True)

    @property
    def is_joint(self) -> bool:
        return self.params.joint

    def forward(self, batch: Tensors) -> Tensors:
        token = batch["token"]
        state = batch["scene_state"]
        relations = batch["scene_relations"]
        lanes = {name: batch[name] for name in ("map_pieces", "map_lines") if name in batch}
        axis = None
        if self.params.motion == "positions":
            axis = _axis_of_travel(state, relations)
            seconds = self.layout.step_seconds * self.params.history_step_size
            state = _from_positions(state, axis, seconds)
            relations = _from_positions(relations, axis, seconds)
            for name, pieces in lanes.items():
                points = _turned(pieces[..., POINTS].unflatten(-1, (-1, 2)), axis[token])
                lanes[name] = torch.cat([points.flatten(-2), pieces[..., TAGS]], -1)
        features = self.feature_encoder(batch, axis)
        motion = self.history.describe(state)
        own = self.own(motion[token], None if features is None else features[token])
        tokens = self.history.net(motion, features)

        neighbours = batch["scene_neighbours"]
        padding = HIDDEN * (1 - relations[:, :, 0, VALID])
        hidden = own
        if self.encoder:
            geometry = self.relations(relations)
            for block, to_pairs in zip(self.encoder, self.to_pairs, strict=False):
                tokens = block(tokens, (geometry + _rows(to_pairs(tokens), neighbours)).relu(), padding)
            geometry = _rows(geometry, token)
            hidden = hidden + _rows(tokens, token)
        else:
            geometry = self.relations(relations[token])
        pairs = geometry + _rows(self.to_pairs[-1](tokens), neighbours[token])
        padding = padding[token]
        if self.pieces is not None:
            pieces, is_piece = self.pieces.tokens(lanes)
            pairs = torch.cat([pairs, pieces], 1)
            padding = torch.cat([padding, HIDDEN * ~is_piece], 1)
        pairs = pairs.relu()
        for block in self.decoder:
            hidden = block(hidden, pairs, padding)
        agent = hidden
        if self.per_mode:
            hidden = hidden[:, None] + self.queries
            own = own[:, None].expand_as(hidden)
        for block in self.mode_decoder:
            hidden = block(hidden, pairs, padding)
        for first, alone, together in self.worlds:
            inner = first(hidden)
            hidden = hidden + alone(inner) + together(world_means(inner, batch["world"]))
        output = self.head(
            F.dropout(torch.cat([self.norm(hidden), own], -1), self.params.dropout, self.training),
            present_step(state[token], self.layout),
        )
        if self.params.refine:
            first = output["modes"]
            q = self.refiner[0](agent[:, None] + self.proposal(squash(first.detach().flatten(2) / 2)), pairs, padding)
            second = self.second(q)
            output = second | {
                "modes": first.detach() + second["modes"],
                "first": first if axis is None else _turned(first, axis[token] * axis.new_tensor([1, -1])),
                "first_c": output["log_confidence"],
            }
        if axis is not None:
            output["modes"] = _turned(output["modes"], torch.stack([axis[:, 0], -axis[:, 1]], 1)[token])
        if self.is_joint:
            output["log_confidence"] = world_means(output["log_confidence"], batch["world"]).log_softmax(1)
        return output

    def loss(self, output: Tensors, batch: Tensors) -> Tensors:
        if "first" in output:
            rest = {k: v for k, v in output.items() if k != "first"}
            one = self.loss(rest | {"modes": output["first"], "log_confidence": output["first_c"]}, batch)
            return self.loss(rest, batch) | {f"first_{k}": v for k, v in one.items()}
        if self.is_joint:
            output = output | {"world": batch["world"]}
        if self.params.loss != "wta":
            return LOSSES[self.params.loss](output, batch["target"], batch["target_valid"])
        temperature = cooled(self.params.winner_temperature, batch)
        return soft_winners(output, batch["target"], batch["target_valid"], temperature, self.params.final_weight)


def _rows(values: Tensor, index: Tensor) -> Tensor:
    """`values[index]`, with a far quicker gradient."""
    return values.index_select(0, index.flatten()).unflatten(0, index.shape)


def _axis_of_travel(state: Tensor, relations: Tensor) -> Tensor:
    """[N, 2], a unit vector along the last step. Failing that it follows the history, or faces the nearest agent."""
    moved = (state[:, :1, POSITION] - state[:, :, POSITION]) * state[:, :, VALID, None]
    nearest = F.normalize(relations[:, 1, 0, POSITION], dim=-1)
    axis = moved[:, :2].sum(1) + 0.05 * moved.mean(1) + 1e-3 * nearest
    return F.normalize(axis + F.pad(torch.full_like(axis[:, :1], 1e-9), (0, 1)), dim=-1)


def _from_positions(state: Tensor, axis: Tensor, seconds: float) -> Tensor:
    """States [N, ..., steps, STATE_FEATURES] on each token's `axis`, with velocities from steps and no heading."""
    position = _turned(state[..., POSITION], axis)
    valid = state[..., VALID, None]
    velocity = -position.diff(dim=-2) * (valid[..., 1:, :] * valid[..., :-1, :] / seconds)
    velocity = F.pad(velocity, (0, 0, 0, 1))
    return torch.cat([position, torch.zeros_like(state[..., HEADING]), velocity, state[..., VELOCITY.stop :]], -1)


def _turned(points: Tensor, axis: Tensor) -> Tensor:
    """Points [N, ..., 2], on axes whose first lies along `axis` [N, 2]."""
    x, y = points.unbind(-1)
    cos, sin = axis.reshape(-1, *[1] * (points.ndim - 2), 2).unbind(-1)
    return torch.stack([cos * x + sin * y, cos * y - sin * x], -1)
