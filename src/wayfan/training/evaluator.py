"""A model's errors on chosen samples, in this process alone."""

from collections.abc import Mapping

import numpy as np

from wayfan.core.forecast import Truth
from wayfan.data.samples import Samples
from wayfan.datasets.base import Format
from wayfan.metrics.scores import RunningScores, sample_errors
from wayfan.models.base import Model
from wayfan.training.devices import Placement
from wayfan.training.inference import Prediction, predict_batches
from wayfan.training.params import TrainParams


class Evaluator:
    """Scores as the format does: by its metric, on no more modes than a submission holds."""

    def __init__(self, samples: Samples, data_format: Format, placement: Placement, params: TrainParams) -> None:
        self.samples = samples
        self.metric = data_format.scorer
        self._format = data_format
        self._placement = placement
        self._params = params.model_copy(update={"num_workers": 0})  # too few batches to be worth threads

    def errors(self, model: Model, chosen: np.ndarray) -> Mapping[str, float]:
        """Each metric, over the samples that have a future."""
        running = RunningScores(self.metric, intervals=False)
        for batch in predict_batches(model, self._placement, self._params, self.samples, chosen):
            if len(rows := np.flatnonzero(batch.truth.valid.any(1))):
                running.add(self._format.as_submitted(batch.forecast).take(rows), batch.truth.take(rows))
        if not running.samples:
            return {self.metric.name: np.nan}
        return {name: value for name, value in running.result().items() if isinstance(value, float)}

    def per_sample(self, model: Model, chosen: np.ndarray) -> tuple[np.ndarray, Truth]:
        """The metric's value for each sample, and the labels."""
        whole = Prediction.concatenate([*predict_batches(model, self._placement, self._params, self.samples, chosen)])
        errors = sample_errors(self._format.as_submitted(whole.forecast), whole.truth, self.metric)
        return errors[self.metric.name], whole.truth
