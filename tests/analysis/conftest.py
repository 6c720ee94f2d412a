import numpy as np
import pytest

from wayfan.analysis.evaluation import Evaluation, Part
from wayfan.core.forecast import Forecast, log_of
from wayfan.training.inference import truth_of


@pytest.fixture
def evaluate():
    """Makes a run whose modes lie at `offsets` [..., K, T or 1, 2] from the truth."""

    def make(samples, offsets, confidence, numbers=None, name="run", metric="nll"):
        numbers = samples.evenly_spaced() if numbers is None else np.asarray(numbers)
        truth = truth_of(samples.batch(numbers, inputs=[]))
        modes = truth.target[:, None] + np.asarray(offsets, np.float32)
        log_confidence = log_of(np.broadcast_to(confidence, modes.shape[:2]).astype(float))
        forecast = Forecast(**truth.identity(), modes=modes, log_confidence=log_confidence)
        return Evaluation(name, "made up", metric, forecast, forecast, truth, [Part(None, samples, numbers)])

    return make
