"""Run a model over samples."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import torch

from wayfan.core.batch import Batch
from wayfan.core.forecast import Forecast, Truth
from wayfan.core.prefetch import prefetch
from wayfan.data.samples import Samples
from wayfan.models.base import Model, Tensors
from wayfan.training.devices import Placement
from wayfan.training.params import TrainParams


@dataclass(frozen=True)
class Prediction:
    forecast: Forecast
    truth: Truth  # with no valid step where the data holds no future
    embedding: np.ndarray | None = None  # float32 [B, D]


def truth_of(batch: Batch) -> Truth:
    ids = {name: getattr(batch, name) for name in ("scene_id", "track_id", "timestamp", "origin", "yaw")}
    return Truth(**ids, target=batch.target, valid=batch.target_valid)


def predict_batches(
    model: Model, placement: Placement, params: TrainParams, samples: Samples, chosen: np.ndarray, mirror: bool = False
) -> Generator[Prediction, None, None]:
    """The chosen samples, in order. With `mirror` the model sees mirror images, and its modes are mirrored back."""

    def load(start: int) -> tuple[Batch, Tensors]:
        batch = samples.batch(chosen[start : start + size], mirror=mirror)
        return batch, placement.stage(batch.inputs)

    size = 2 * -(-params.batch_size // params.accumulation_steps)  # without gradients, twice a training pass fits
    flip = np.array([1, -1 if mirror else 1], np.float32)
    model.eval()
    with closing(prefetch(load, range(0, len(chosen), size), params.num_workers)) as batches:
        for batch, tensors in batches:
            with torch.no_grad(), placement.autocast():
                output = model.predict(placement.send(tensors))
            modes, log_confidence, embedding = (
                output[name].float().cpu().numpy() if name in output else None
                for name in ("modes", "log_confidence", "embedding")
            )
            truth = truth_of(batch)
            assert modes is not None
            assert log_confidence is not None
            yield Prediction(
                Forecast(**truth.identity(), modes=modes * flip, log_confidence=log_confidence),
                Truth(**truth.identity(), target=truth.target * flip, valid=truth.valid),
                embedding,
            )
