"""The samples of one split, from which batches are built."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from wayfan.core.batch import Batch
from wayfan.core.errors import WayfanError
from wayfan.core.forecast import Rows
from wayfan.data.augmentation import AugmentParams, augment
from wayfan.data.facts import facts_of
from wayfan.data.inputs import build_inputs
from wayfan.data.inputs.targets import future_positions
from wayfan.data.layout import Layout
from wayfan.data.selection import SampleIndex
from wayfan.data.store import SceneStore
from wayfan.data.views import identify, plain_views


@dataclass(frozen=True)
class Samples:
    store: SceneStore
    index: SampleIndex
    layout: Layout
    inputs: tuple[str, ...]  # what the model reads
    labels: tuple[str, ...] = ()  # what else its loss reads, beside the target; built for training only
    needs: tuple[str, ...] = ()  # what else the metric reads; never built for training

    def __len__(self) -> int:
        return len(self.index)

    def batch(
        self, samples: Sequence[int] | np.ndarray, inputs: Sequence[str] | None = None, mirror: bool = False
    ) -> Batch:
        """These samples, not augmented, with the model's inputs or with the named ones."""
        views = self.views(np.asarray(samples, np.int64))
        views["flip"] = -1 if mirror else 1
        batch = self._build(views, self.inputs if inputs is None else inputs)
        return replace(batch, facts=facts_of(self.store, views, self.layout, self.needs))

    def training_batch(self, positions: np.ndarray, seed: int, augmentation: AugmentParams) -> Batch:
        """The shuffled and augmented samples at these global positions."""
        return self.augmented_batch(self.index.order(positions, seed), positions, seed, augmentation)

    def augmented_batch(
        self, samples: np.ndarray, positions: np.ndarray, seed: int, augmentation: AugmentParams
    ) -> Batch:
        """These samples, each augmented as the one at its global position would be."""
        views = self.views(samples)
        augment(views, augmentation, self.layout, seed, positions)
        return self._build(views, self.inputs + self.labels)

    def evenly_spaced(self, limit: int | None = None) -> np.ndarray:
        """Up to `limit` sample numbers, spread over the whole split."""
        count = min(limit or len(self), len(self))
        return np.arange(count) * len(self) // count

    def views(self, samples: np.ndarray) -> np.ndarray:
        """Which scene, frame and track each of these samples is, as records of `views.VIEW`."""
        return plain_views(self.store, *self.index.locate(samples))

    def require_reach(self) -> None:
        """Refuse samples whose own horizon the model does not reach, as their last steps would be lost."""
        if "horizon" not in self.store.side.arrays:
            return
        window = self.layout.window
        if window.future_step_size != 1:
            raise WayfanError("With data_params.horizon, model_params.future_step_size must be 1.")
        ids = Rows(**identify(self.store, self.views(self.evenly_spaced())))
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
        return Batch(inputs=arrays, target=target, target_valid=valid, **ids)
