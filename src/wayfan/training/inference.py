"""Run a model over samples."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from wayfan.core.batch import Batch
from wayfan.core.forecast import Forecast, Truth
from wayfan.core.prefetch import prefetch
from wayfan.data.samples import Samples
from wayfan.models.base import Model, Tensors
from wayfan.training.devices import Placement
from wayfan.training.distributed.ranks import SOLO, Ranks
from wayfan.training.params import TrainParams

_FORECAST_KEYS = {"modes", "log_confidence", "channels"}
_BATCHES_BETWEEN_RELEASES = 64


@dataclass(frozen=True)
class Prediction:
    forecast: Forecast
    truth: Truth  # with no valid step where the data holds no future
    embedding: np.ndarray | None = None  # float32 [B, D]

    @classmethod
    def concatenate(cls, parts: Sequence["Prediction"]) -> "Prediction":
        if len(parts) == 1:
            return parts[0]
        embeddings = [part.embedding for part in parts if part.embedding is not None]
        return cls(
            Forecast.concatenate([part.forecast for part in parts]),
            Truth.concatenate([part.truth for part in parts]),
            np.concatenate(embeddings) if embeddings else None,
        )


def truth_of(batch: Batch) -> Truth:
    ids = {name: getattr(batch, name) for name in ("scene_id", "track_id", "timestamp", "origin", "yaw", "horizon")}
    labels = {"target": batch.target, "valid": batch.target_valid, "channels": batch.target_channels}
    fields: dict[str, Any] = ids | labels | dict(batch.facts)
    return Truth(**fields, channel_names=batch.channel_names)


def predict_batches(
    model: Model,
    placement: Placement,
    params: TrainParams,
    samples: Samples,
    chosen: np.ndarray,
    mirror: bool = False,
    ranks: Ranks = SOLO,
) -> Generator[Prediction, None, None]:
    """Predict the chosen samples with one model, as `predict_with_each` does."""
    with closing(predict_with_each([model], placement, params, samples, chosen, mirror, ranks)) as batches:
        yield from (prediction for (prediction,) in batches)


def predict_with_each(
    models: Sequence[Model],
    placement: Placement,
    params: TrainParams,
    samples: Samples,
    chosen: np.ndarray,
    mirror: bool = False,
    ranks: Ranks = SOLO,
) -> Generator[list[Prediction], None, None]:
    """Give each model's prediction of the chosen samples, in order. A batch is built once for all the models.

    With `mirror` they see mirror images, and their modes are mirrored back. Each rank predicts its share of a batch,
    which may be empty, and is given the whole.
    """

    def load(shares: list[np.ndarray]) -> tuple[Batch, Tensors] | None:
        if not len(share := shares[ranks.rank]):
            return None
        batch = samples.batch(share, mirror=mirror)
        return batch, placement.stage(batch.inputs)

    def predict(batch: Batch, tensors: Tensors) -> Iterator[Prediction]:
        tensors = placement.send(tensors)
        for model in models:
            # A user's model may change its inputs in place.
            inputs = tensors if len(models) == 1 else {name: tensor.clone() for name, tensor in tensors.items()}
            yield _predict(model, placement, batch, inputs, mirror)

    size = 2 * -(-params.batch_size // params.accumulation_steps)  # without gradients, twice a training pass fits
    for model in models:
        model.eval()
    with closing(prefetch(load, samples.batch_shares(chosen, size, ranks.size), params.num_workers)) as batches:
        for number, loaded in enumerate(batches, 1):
            if number % _BATCHES_BETWEEN_RELEASES == 0:
                samples.store.columns.release()
            by_rank = filter(None, ranks.gather(loaded and list(predict(*loaded))))
            yield [Prediction.concatenate(parts) for parts in zip(*by_rank, strict=True)]


def _predict(model: Model, placement: Placement, batch: Batch, inputs: Tensors, mirror: bool) -> Prediction:
    with torch.no_grad(), placement.autocast():
        output = model.forecast(inputs)
    truth = truth_of(batch)
    forecast = forecast_of(output, truth)
    flip = np.array([1, -1 if mirror else 1], np.float32)
    return Prediction(
        replace(forecast, modes=forecast.modes * flip, world=truth.moments() if model.is_joint else None),
        replace(truth, target=truth.target * flip),
        output["embedding"].float().cpu().numpy() if "embedding" in output else None,
    )


def forecast_of(output: Tensors, truth: Truth) -> Forecast:
    """Take what a model predicted for these samples to the host."""
    arrays = {name: output[name].float().cpu().numpy() for name in output.keys() & _FORECAST_KEYS}
    return Forecast(**truth.identity() | arrays, channel_names=truth.channel_names)
