"""A scene in one pass: each agent is encoded once, in its own frame, and attends to its neighbours and lanes."""

from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from wayfan.data.inputs.agents import HEADING, POSITION, VALID, VELOCITY
from wayfan.data.inputs.map_pieces import POINTS, TAGS
from wayfan.data.layout import Layout
from wayfan.models.base import Layers, LayersOrNone, Model, Tensors, Width
from wayfan.models.losses import world_means
from wayfan.models.parts.attention import watch_attention
from wayfan.models.parts.features import FeatureEncoder, FeatureMlp, squash
from wayfan.models.parts.heads import TrajectoryHead, mlp
from wayfan.models.parts.map_tokens import MapEncoder
from wayfan.models.parts.pair_attention import HIDDEN, PairAttention, RelationEncoder
from wayfan.models.parts.picture_rays import GroundReader, PictureEncoder
from wayfan.models.parts.tracks import HistoryEncoder, description_width, present_step
from wayfan.models.parts.turning import turned, turned_back
from wayfan.models.soft_winners import SoftWinnersParams, soft_winners

PROPOSAL = "proposal_"  # before the names of the outputs and losses that come before refinement


class SceneTransformerParams(SoftWinnersParams):
    joint: bool = Field(
        False,
        description="Forecast worlds: mode k of all agents is one future, with one confidence. Set a joint "
        "`data_params.metric` too. Each agent's own best mode gets worse.",
    )
    motion: Literal["recorded", "positions"] = Field(
        "recorded",
        description="Headings and velocities are those `recorded`, or come from the `positions`. Use `positions` "
        "where the data has none.",
    )
    use_map: bool = Field(True, description="Whether the model reads the map.")
    use_picture: bool = Field(
        False,
        description="With `use_map`, a small CNN reads the map's picture around each agent. It is true by default if "
        "the map is a picture.",
    )
    width: Width = Field(96, description="The width of an agent's token.")
    pair_width: Width = Field(32, description="The width of the embedding of a pair of agents.")
    head_width: Width = Field(128, description="The width of the last layers.")
    num_heads: Width = Field(4, description="Heads of attention.")
    encoder_layers: LayersOrNone = Field(
        0, description="Layers of attention for every agent present. With 0, a neighbour brings only its own history."
    )
    decoder_layers: Layers = Field(2, description="Layers of attention for the agents that are forecast.")
    mode_layers: LayersOrNone = Field(0, description="Further layers of attention for each of their modes.")
    refine: bool = Field(
        False,
        description="Add a second stage, in which each proposed mode reads the scene again and is corrected. Both "
        "stages' losses are summed.",
    )
    refine_on_picture: bool = Field(
        False, description="With `refine` and `use_picture`, each proposed mode also reads the picture along its path."
    )

    @property
    def reads_picture(self) -> bool:
        return self.use_map and self.use_picture


class Refiner(nn.Module):
    """A second look: each proposed mode reads the scene again, and gets an offset and a new confidence."""

    def __init__(self, params: SceneTransformerParams, layout: Layout) -> None:
        super().__init__()
        self.proposal = mlp(2 * params.future_num_frames, params.width, params.width)
        self.block = PairAttention(params.width, params.pair_width, params.num_heads)
        self.head = TrajectoryHead(params.width, params, hidden=params.width, per_mode=True)
        self.ground = GroundReader(layout, params.width) if params.refine_on_picture and params.reads_picture else None

    def forward(
        self, proposal: Tensors, agent: Tensor, pairs: Tensor, padding: Tensor, planes: Tensor | None
    ) -> Tensors:
        modes = proposal["modes"].detach()
        queries = agent[:, None] + self.proposal(squash(modes.flatten(2) / 2))
        if self.ground is not None:
            queries = queries + self.ground(planes, modes)
        output = self.head(self.block(queries, pairs, padding))
        return output | {"modes": modes + output["modes"]}


class SceneTransformer(Model):
    """N tokens, one for each agent present, serve B samples. Each sees M neighbours, and a sample its map too."""

    params_type = SceneTransformerParams
    works_in_scales = True
    ignores_padding = True

    @classmethod
    def inputs_for(cls, params: SceneTransformerParams) -> tuple[str, ...]:
        optional = {"map_pieces": params.use_map, "picture_rays": params.reads_picture, "world": params.joint}
        wanted = [name for name, is_wanted in optional.items() if is_wanted]
        return ("token", "scene_state", "scene_neighbours", "scene_relations", *wanted)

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
        self.own = FeatureMlp(mlp(description_width(len(layout.history_lags)), 2 * width, width), feature_width)
        self.relations = RelationEncoder(pair_width)
        self.pieces = MapEncoder(layout, pair_width) if params.use_map else None
        self.to_pairs = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(token_width), nn.Linear(token_width, pair_width))
            for _ in range(params.encoder_layers + 1)
        )
        self.encoder = blocks(params.encoder_layers)
        self.decoder = blocks(params.decoder_layers)
        self.mode_decoder = blocks(params.mode_layers)
        if params.mode_layers:
            self.queries = nn.Parameter(torch.randn(params.num_modes, width) * 0.3)
        self.norm = nn.LayerNorm(width)
        self.head = TrajectoryHead(2 * width, params, hidden=params.head_width, per_mode=bool(params.mode_layers))
        self.refiner = Refiner(params, layout) if params.refine else None
        self.picture = PictureEncoder(width) if params.reads_picture else None

    @property
    def is_joint(self) -> bool:
        return self.params.joint

    def forward(self, batch: Tensors) -> Tensors:
        token = batch["token"]
        axis = None
        if self.params.motion == "positions":
            axis = _axis_of_travel(batch["scene_state"], batch["scene_relations"])
        features = self.feature_encoder(batch, axis)
        if axis is not None:
            batch = batch | self._on_axes(batch, axis)
        motion = self.history.describe(batch["scene_state"])
        history = self.own(motion[token], None if features is None else features[token])
        planes = None
        if self.picture is not None:
            seen, planes = self.picture(batch["picture_rays"], None if axis is None else axis[token])
            history = history + seen
        hidden, pairs, padding = self._encode(batch, self.history.net(motion, features), history)
        for block in self.decoder:
            hidden = block(hidden, pairs, padding)
        agent = hidden
        if self.mode_decoder:
            hidden = hidden[:, None] + self.queries
            history = history[:, None].expand_as(hidden)
        for block in self.mode_decoder:
            hidden = block(hidden, pairs, padding)
        step = present_step(batch["scene_state"][token], self.layout)
        output = self.head(torch.cat([self.norm(hidden), history], -1), step)
        if self.refiner is None:
            return self._finished(output, batch, axis)
        proposal = {PROPOSAL + name: value for name, value in self._finished(output, batch, axis).items()}
        return proposal | self._finished(self.refiner(output, agent, pairs, padding, planes), batch, axis)

    def loss(self, output: Tensors, batch: Tensors) -> Tensors:
        terms = self._stage_loss(output, batch)
        if proposal := {key.removeprefix(PROPOSAL): value for key, value in output.items() if key.startswith(PROPOSAL)}:
            terms |= {PROPOSAL + name: term for name, term in self._stage_loss(proposal, batch).items()}
        return terms

    def attention_by_input(self, batch: Tensors) -> Tensors:
        """Share out each sample's attention, weighing its modes by confidence: [B, tokens] for each input.

        Its neighbours are in the order of `all_agents_state`, and go by that name.
        """
        output, shares = watch_attention(self, [*self.decoder, *self.mode_decoder], batch)
        shares = (output["log_confidence"].exp()[..., None] * shares).sum(1)
        sizes = {"all_agents_state": batch["scene_neighbours"].shape[1]}
        sizes |= {name: batch[name].shape[1] for name in ("map_pieces", "map_lines") if self.pieces and name in batch}
        return dict(zip(sizes, shares.split(list(sizes.values()), 1), strict=True))

    def _finished(self, output: Tensors, batch: Tensors, axis: Tensor | None) -> Tensors:
        """Turn the output into the samples' frames, and if joint give each world one confidence."""
        output = dict(output)
        if axis is not None:
            output = turned_back(output, axis[batch["token"]])
        if self.is_joint:
            output["log_confidence"] = world_means(output["log_confidence"], batch["world"]).log_softmax(1)
        return output

    def _stage_loss(self, output: Tensors, batch: Tensors) -> Tensors:
        if self.is_joint:
            output = output | {"world": batch["world"]}
        return soft_winners(output, batch, self.params) if self.params.loss == "wta" else super().loss(output, batch)

    def _on_axes(self, batch: Tensors, axis: Tensor) -> Tensors:
        """Turn the inputs onto each token's `axis` [N, 2], with nothing taken from recorded motion."""
        seconds = self.layout.step_seconds * self.params.history_step_size
        inputs = {name: _from_positions(batch[name], axis, seconds) for name in ("scene_state", "scene_relations")}
        for name in ("map_pieces", "map_lines"):
            if name in batch:
                points = turned(batch[name][..., POINTS].unflatten(-1, (-1, 2)), axis[batch["token"]])
                inputs[name] = torch.cat([points.flatten(-2), batch[name][..., TAGS]], -1)
        return inputs

    def _encode(self, batch: Tensors, tokens: Tensor, history: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Make each sample's query [B, width], and the pairs and padding that `PairAttention` lets it read."""
        token = batch["token"]
        neighbours = batch["scene_neighbours"]
        relations = batch["scene_relations"]
        padding = HIDDEN * (1 - relations[:, :, 0, VALID])
        if self.encoder:
            geometry = self.relations(relations)
            for block, to_pairs in zip(self.encoder, self.to_pairs, strict=False):
                tokens = block(tokens, (geometry + _rows(to_pairs(tokens), neighbours)).relu(), padding)
            geometry = _rows(geometry, token)
            history = history + _rows(tokens, token)
        else:
            geometry = self.relations(relations[token])
        pairs = geometry + _rows(self.to_pairs[-1](tokens), neighbours[token])
        padding = padding[token]
        if self.pieces is not None:
            pieces, is_piece = self.pieces.tokens(batch)
            pairs = torch.cat([pairs, pieces], 1)
            padding = torch.cat([padding, HIDDEN * ~is_piece], 1)
        return history, pairs.relu(), padding


def _rows(values: Tensor, index: Tensor) -> Tensor:
    """Take `values[index]`, with a far quicker gradient."""
    return values.index_select(0, index.flatten()).unflatten(0, index.shape)


def _axis_of_travel(state: Tensor, relations: Tensor) -> Tensor:
    """Find a unit vector [N, 2] along the last step; or else along the history, or towards the nearest agent."""
    moved = (state[:, :1, POSITION] - state[:, :, POSITION]) * state[:, :, VALID, None]
    nearest = F.normalize(relations[:, 1, 0, POSITION], dim=-1)
    axis = moved[:, :2].sum(1) + 0.05 * moved.mean(1) + 1e-3 * nearest
    return F.normalize(axis + F.pad(torch.full_like(axis[:, :1], 1e-9), (0, 1)), dim=-1)


def _from_positions(state: Tensor, axis: Tensor, seconds: float) -> Tensor:
    """States [N, ..., steps, STATE_FEATURES] on each token's `axis`, with velocities from steps and no heading."""
    position = turned(state[..., POSITION], axis)
    valid = state[..., VALID, None]
    velocity = -position.diff(dim=-2) * (valid[..., 1:, :] * valid[..., :-1, :] / seconds)
    velocity = F.pad(velocity, (0, 0, 0, 1))
    return torch.cat([position, torch.zeros_like(state[..., HEADING]), velocity, state[..., VELOCITY.stop :]], -1)
