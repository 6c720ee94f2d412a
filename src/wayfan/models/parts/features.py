"""From `data_params.features` to numbers near 1, by scales and vocabularies that are kept with the weights."""

import logging
from collections.abc import Hashable, Mapping

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from wayfan.data.inputs.agents import POSITION, VALID
from wayfan.data.inputs.features import KNOWN, VALUE
from wayfan.data.layout import Layout
from wayfan.data.samples import Samples
from wayfan.datasets.features import NO_CATEGORY
from wayfan.models.parts.channels import ChannelEncoder, ChannelHead
from wayfan.models.parts.place import PlaceEncoder
from wayfan.models.parts.scaling import in_scales
from wayfan.models.parts.turning import turned

log = logging.getLogger(__name__)

FITTED_SAMPLES = 16_384
_SAMPLES_AT_ONCE = 256
_LARGEST = 1e4  # times the usual size
_UNUSED = -1  # a place in a vocabulary that no code matches


class FeatureEncoder(nn.Module):
    """The features of `agents`, which is `agent` or `all_agents`, as [B, `width`] or [B, N, `width`].

    With `extra_data`, a flag for each of its sets follows. The main set has none, so to predict needs no such input.
    Any channels and the place come last. With none of these it holds nothing and gives None.

    Args:
        layout: The model's.
        agents: "agent" for the target alone, or "all_agents".
        with_history: Whether it reads every step of the history, or only the present one.
    """

    centre: Tensor  # [features, 2]; zero but for numbers, so that the rest can turn
    gain: Tensor  # [features, 1]; zero for one that told nothing in training, which is then ignored
    vocabulary: Tensor  # int64 [categories, max_categories]
    is_point: Tensor

    def __init__(self, layout: Layout, agents: str = "all_agents", with_history: bool = True) -> None:
        super().__init__()
        self._features = layout.features
        self._agents = agents
        self._sources = len(layout.sources)
        self._with_history = with_history
        self._steps = len(layout.history_lags) if with_history else 1
        count = sum(layout.features.counts)
        shape = (len(layout.features.categories), layout.features.max_categories)
        self.width = count * (4 + 2 * self._steps) + shape[0] * shape[1] + self._sources
        self.channels = ChannelEncoder(layout, with_history) if layout.channels else None
        self.width += self.channels.width if self.channels else 0
        self.place = PlaceEncoder(layout.window.scales.length) if layout.window.use_place else None
        self.width += self.place.width if self.place else 0
        self._layout = layout
        if count:
            self.register_buffer("centre", torch.zeros(count, 2))
            self.register_buffer("gain", torch.ones(count, 1))
            is_point = torch.arange(count)[:, None] >= count - len(layout.features.points)
            self.register_buffer("is_point", is_point.float(), persistent=False)
        if layout.features.categories:
            self.register_buffer("vocabulary", torch.full(shape, _UNUSED))

    def forward(self, batch: Mapping[str, Tensor], axis: Tensor | None = None) -> Tensor | None:
        """`axis` [B, 2], a unit vector, takes the place of the sample's x axis."""
        parts = []
        if any(self._features.counts):
            parts.append(self._measured(batch, axis))
        if self._features.categories:
            parts.append((batch[f"{self._agents}_categories"][..., None] == self.vocabulary).flatten(-2).float())
        if self._sources:
            parts.append(self._source_flags(batch))
        if self.channels:
            parts.append(self.channels(batch[f"{self._agents}_channels"]))
        if self.place:
            parts.append(self._places(self.place, batch, axis))
        return torch.cat(parts, -1) if parts else None

    def column_names(self, layout: Layout, vocabulary: Tensor | None) -> list[Hashable]:
        """What each output would mean under that layout and vocabulary, so that weights can follow it to another."""
        measured = layout.features.measured_names
        seconds = (layout.history_lags[1:] * layout.step_seconds).round(2) if self._with_history else ()
        codes = [] if vocabulary is None else vocabulary.tolist()
        return [
            *((name, part) for name in measured for part in range(6)),
            *((name, time, axis) for time in seconds for name in measured for axis in "xy"),
            *((name, code) for name, known in zip(layout.features.categories, codes, strict=False) for code in known),
            *layout.sources,
            *(("channel", name, part) for part in ("value", "known", *seconds) for name in layout.channels),
            *(("place", part) for part in range(PlaceEncoder.width * layout.window.use_place)),
        ]

    def _places(self, encoder: PlaceEncoder, batch: Mapping[str, Tensor], axis: Tensor | None) -> Tensor:
        place = encoder(batch["scene_place" if self._agents == "scene" else "agent_place"], axis)
        if self._agents != "all_agents":
            return place
        return F.pad(place[:, None], (0, 0, 0, batch["all_agents_state"].shape[1] - 1))  # the target's alone

    def _source_flags(self, batch: Mapping[str, Tensor]) -> Tensor:
        rows = batch[f"{self._agents}_state"][..., :1, VALID]
        flags = torch.zeros_like(rows).expand(*rows.shape[:-1], self._sources)
        if (source := batch.get("scene_source" if self._agents == "scene" else "source")) is None:
            return flags
        numbers = torch.arange(1, self._sources + 1, device=source.device)
        return flags + (source.reshape(-1, *[1] * (rows.ndim - 1)) == numbers)

    def _measured(self, batch: Mapping[str, Tensor], axis: Tensor | None) -> Tensor:
        values, known = self._from_agents(batch)
        if axis is not None:
            numbers = len(self._features.numbers)
            values = torch.cat([values[..., :numbers, :], turned(values[..., numbers:, :], axis)], -2)
        known = known * (self.gain > 0)
        scaled = ((values - self.centre) * self.gain * known).clamp(-_LARGEST, _LARGEST)
        now = scaled[..., 0, :, :]
        length = torch.linalg.vector_norm(now, dim=-1, keepdim=True)
        present = torch.cat([squash(now), now / (length + 0.25), squash(length), 1 - known[..., 0, :, :]], -1)
        changes = squash(scaled[..., 1:, :, :] - scaled[..., :1, :, :]) * known[..., 1:, :, :] * known[..., :1, :, :]
        return torch.cat([present.flatten(-2), changes.flatten(-3)], -1)

    def _from_agents(self, batch: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        """Values [..., S, features, 2], each point from where its agent is now; and flags [..., S, features, 1]."""
        features = batch[f"{self._agents}_features"][..., : self._steps, :, :]
        place = batch[f"{self._agents}_state"][..., :1, None, POSITION]
        return features[..., VALUE] - place * self.is_point, features[..., KNOWN:]

    def fit(self, samples: Samples) -> None:
        """Measure the scales and gather the vocabularies, on the present step of these training samples."""
        names = [f"{self._agents}_{kind}" for kind in ("state", "features", "categories")]
        chosen = samples.evenly_spaced(FITTED_SAMPLES)
        measured = []
        categories = []
        for part in np.array_split(chosen, -(-len(chosen) // _SAMPLES_AT_ONCE)):
            arrays = samples.batch(part, names).inputs
            batch = in_scales({name: torch.from_numpy(array) for name, array in arrays.items()}, self._layout)
            is_present = batch[names[0]][..., 0, VALID] > 0
            categories.append(batch[names[2]][is_present])
            if any(self._features.counts):
                measured.append(torch.cat(self._from_agents(batch), -1)[is_present][:, 0])
        if measured:
            self._fit_scales(torch.cat(measured).double())
        for column, codes in enumerate(torch.cat(categories).T):
            self._fit_vocabulary(column, codes)

    def _fit_scales(self, features: Tensor) -> None:
        """Measure scales on [rows, features, 3], by medians, so that a stand-in such as -9999 spoils none."""
        for number, feature in enumerate(features.unbind(1)):
            values = feature[feature[:, KNOWN] > 0, VALUE]
            if number < len(self._features.numbers) and len(values):
                self.centre[number] = values.median(0).values
            lengths = torch.linalg.vector_norm(values.float() - self.centre[number], dim=1)
            lengths = lengths[lengths > 0]
            self.gain[number] = 1 / lengths.median() if len(lengths) else 0

    def _fit_vocabulary(self, column: int, codes: Tensor) -> None:
        distinct, counts = codes[codes != NO_CATEGORY].unique(return_counts=True)
        commonest = distinct[counts.argsort(descending=True, stable=True)][: self._features.max_categories]
        self.vocabulary[column, : len(commonest)] = commonest
        if len(commonest) < len(distinct):
            log.warning(
                f"{self._features.categories[column]} has {len(distinct):,} categories or more. Only the commonest "
                f"{len(commonest)} are told apart, unless you raise data_params.features.max_categories."
            )


class FeatureMlp(nn.Sequential):
    """An MLP whose first layer also reads what a `FeatureEncoder` of that width gives.

    Those weights start at zero, so an input that is zero all through training, such as the flag of a cell that was
    never empty, does no harm later.
    """

    def __init__(self, layers: nn.Sequential, feature_width: int) -> None:
        super().__init__(*layers)
        if feature_width:
            self.feature_weight = nn.Parameter(torch.zeros(next(layers.parameters()).shape[0], feature_width))

    def forward(self, inputs: Tensor, features: Tensor | None = None) -> Tensor:
        first, *others = self
        hidden = first(inputs)
        if features is not None:
            hidden = hidden + F.linear(features, self.feature_weight)
        for layer in others:
            hidden = layer(hidden)
        return hidden


def squash(values: Tensor) -> Tensor:
    """Compress values: linearly near 0 and logarithmically beyond. asinh takes ten times as long on a CPU."""
    return values.sign() * (values.abs() + 1).log()


def fit_scales(model: nn.Module, samples: Samples) -> None:
    """Measure the features, the channels and the ground, for a run's first step, on its training samples."""
    encoders = [part for part in model.modules() if isinstance(part, FeatureEncoder)]
    if samples.layout.window.use_place and not encoders and next(model.parameters(), None) is not None:
        log.warning("This model has no FeatureEncoder, so use_place has no effect. See docs/features.md.")
    if not samples.layout.features.is_empty:
        if not encoders:
            log.warning(
                "This model has no FeatureEncoder, so data_params.features may have no effect. See docs/features.md."
            )
        for encoder in encoders:
            encoder.fit(samples)
    for part in model.modules():
        if isinstance(part, ChannelEncoder | ChannelHead | PlaceEncoder):
            part.fit(samples)


def split_features(features: Tensor | None) -> tuple[Tensor | None, Tensor | None]:
    """Split all agents' features [B, N, D] into the target's [B, D] and its neighbours' [B, N - 1, D]."""
    return (None, None) if features is None else (features[:, 0], features[:, 1:])
