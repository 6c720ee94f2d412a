"""The samples of one split, from which batches are built."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from wayfan.core.batch import Batch
from wayfan.core.errors import WayfanError
from wayfan.core.forecast import Rows
from wayfan.data.augmentation import AugmentParams, augment
from wayfan.data.facts import facts_of
from wayfan.data.inputs import build_inputs
from wayfan.data.inputs.targets import future_channels, future_positions
from wayfan.data.layout import Layout
from wayfan.data.selection import SampleIndex
from wayfan.data.store import SceneStore
from wayfan.data.views import identify, plain_views

TOKENS_A_SAMPLE = 16  # so many agents that are only seen take the room in a batch of one that is forecast


@dataclass(frozen=True)
class Samples:
    """What `wayfan.open_split` returns: the samples of one split, numbered from 0. `len` counts them."""

    store: SceneStore
    index: SampleIndex
    layout: Layout
    inputs: tuple[str, ...]  # what the model reads
    labels: tuple[str, ...] = ()  # what else its loss reads, beside the target; built for training only
    needs: tuple[str, ...] = ()  # what else the metric reads; never built for training

    def __len__(self) -> int:
        return len(self.index)

    @property
    def is_by_moment(self) -> bool:
        """Whether the model reads whole scenes, so that the samples of a moment belong in one batch."""
        return "token" in self.inputs

    def batch(
        self, samples: Sequence[int] | np.ndarray, inputs: Sequence[str] | None = None, mirror: bool = False
    ) -> Batch:
        """Build a batch, with no augmentation.

        Args:
            samples: The samples' numbers.
            inputs: The names of the inputs to build, such as `["image"]`. By default they are the model's.
            mirror: Whether to swap left and right.
        """
        views = self.views(np.asarray(samples, np.int64))
        views["flip"] = -1 if mirror else 1
        batch = self._build(views, self.inputs if inputs is None else inputs)
        return replace(batch, facts=facts_of(self.store, views, self.layout, self.needs))

    def training_batch(self, positions: np.ndarray, seed: int, augmentation: AugmentParams) -> Batch:
        """Build the shuffled and augmented samples at these global positions."""
        return self.augmented_batch(self.index.order(positions, seed), positions, seed, augmentation)

    def moment_batch(self, positions: np.ndarray, seed: int, augmentation: AugmentParams) -> Batch:
        """Build a batch for a model that reads scenes: each position gives all a moment's samples, augmented alike."""
        moments = self.index.moments
        samples, places = moments.samples(moments.order(positions, seed))
        return self.augmented_batch(samples, positions[places], seed, augmentation)

    def augmented_batch(
        self, samples: np.ndarray, positions: np.ndarray, seed: int, augmentation: AugmentParams
    ) -> Batch:
        """Build these samples, each augmented as the one at its global position would be."""
        views = self.views(samples)
        augment(views, augmentation, self.layout, seed, positions)
        return self._build(views, self.inputs + self.labels)

    def evenly_spaced(self, limit: int | None = None) -> np.ndarray:
        """Choose up to `limit` sample numbers, spread over the whole split."""
        count = min(limit or len(self), len(self))
        return np.arange(count) * len(self) // count

    def to_score(self, limit: int | None = None, joint: bool = False) -> np.ndarray:
        """Choose about `limit` samples: in whole moments for a model that reads scenes, and for `joint` scores."""
        if not (self.is_by_moment or joint) or (limit or len(self)) >= len(self):
            return self.evenly_spaced(limit)
        moments = self.index.moments
        count = -(-(limit or 0) * len(moments) // len(self))
        return moments.samples(np.arange(count) * len(moments) // count)[0]

    def batch_shares(self, chosen: np.ndarray, size: int, ranks: int) -> Iterator[list[np.ndarray]]:
        """Yield `chosen` in batches of about `size`, each with a share for every rank. Moments stay whole if needed."""
        bounds = np.arange(len(chosen) + 1)
        load = bounds
        if self.is_by_moment:
            moments = self.index.moments.holding(chosen)
            bounds = np.flatnonzero(np.diff(moments, prepend=-1, append=-1))
            frames = self.index.moments.frames[moments[bounds[:-1]]]
            row_start = self.store.columns["row_start"]
            agents = row_start[frames + 1] - row_start[frames]
            load = np.r_[0, np.cumsum(np.maximum(np.diff(bounds), agents // TOKENS_A_SAMPLE))]
        first = 0
        while first < len(bounds) - 1:
            count = min(int(np.searchsorted(load, load[first] + size)), len(bounds) - 1) - first
            cuts = bounds[first + count * np.arange(ranks + 1) // ranks]
            yield [chosen[start:stop] for start, stop in pairwise(cuts)]
            first += count

    def rows(self) -> Rows:
        """Give the ids and frames of all the samples."""
        return Rows(**identify(self.store, self.views(self.evenly_spaced())))

    def views(self, samples: np.ndarray) -> np.ndarray:
        """Find the scene, frame and track of each of these samples, as records of `views.VIEW`."""
        views = plain_views(self.store, *self.index.locate(samples))
        views["size_factor"] = self.layout.size_factor
        return views

    def require_reach(self) -> None:
        """Refuse samples whose own horizon the model does not reach, as their last steps would be lost."""
        if "horizon" not in self.store.columns:
            return
        window = self.layout.window
        if window.future_step_size != 1 or window.future_steps:
            raise WayfanError(
                "With data_params.horizon, every step is forecast: remove future_step_size and future_steps."
            )
        ids = self.rows()
        assert ids.horizon is not None
        if (longest := ids.horizon.max()) > window.future_num_frames:
            raise WayfanError(
                f"{self.store.path}: {ids.label(int(ids.horizon.argmax()))} has a horizon of {longest} steps, but the "
                f"model forecasts {window.future_num_frames}. Train with model_params.future_num_frames: {longest}."
            )

    def _build(self, views: np.ndarray, inputs: Sequence[str]) -> Batch:
        target, valid = future_positions(self.store, views, self.layout.future_leads)
        arrays = build_inputs(inputs, self.store, views, self.layout)
        ids = identify(self.store, views)
        if "horizon" in ids:
            valid &= self.layout.future_leads <= ids["horizon"][:, None]
            target[~valid] = 0
        names = self.layout.channels
        channels = future_channels(self.store, views, self.layout) if names else None
        return Batch(arrays, target, valid, **ids, target_channels=channels, channel_names=names, facts={})
