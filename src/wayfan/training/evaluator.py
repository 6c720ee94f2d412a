"""A model's errors on chosen samples, in this process alone."""

from collections.abc import Mapping

import numpy as np

from wayfan.data.samples import Samples
from wayfan.datasets.base import Format
from wayfan.metrics.scores import sample_errors
from wayfan.models.base import Model
from wayfan.training.devices import Placement
from wayfan.training.inference import predict_batches
from wayfan.training.params import TrainParams


class Evaluator:
    """Scores as the format does: by its metric, on no more modes than a submission holds."""

    def __init__(self, samples: Samples, data_format: Format, placement: Placement, params: TrainParams) -> None:
        self.samples = samples
        self.metric = data_format.metric
        self._format = data_format
        self._placement = placement
        self._params = params.model_copy(update={"num_workers": 0})  # too few batches to be worth threads

    def errors(self, model: Model, chosen: np.ndarray) -> Mapping[str, float]:
        """The mean of each metric, over the samples that have a future."""
        parts = [
            (sample_errors(self._format.as_submitted(batch.forecast), batch.truth), batch.truth.valid.any(1))
            for batch in predict_batches(model, self._placement, self._params, self.samples, chosen)
        ]
        scored = {name: np.concatenate([errors[name][kept] for errors, kept in parts]) for name in parts[0][0]}
        return {name: float(values.mean()) if len(values) else np.nan for name, values in scored.items()}
