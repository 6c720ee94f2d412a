"""Measure the scales of length and time, in which any tracks look to a network like road traffic in metres."""

import numpy as np

from wayfan.core.settings import rounded
from wayfan.data.inputs.agents import POSITION, VALID
from wayfan.data.layout import Scales
from wayfan.data.samples import Samples

SAMPLES_TO_MEASURE = 4096
# A forecast of road traffic, which the networks' constants suit: its seconds, and its mean metres over them
HORIZON = 6.0
TRAVEL = 15.0  # from where the agent is now
SURPRISE = 4.5  # from where its mean velocity so far would take it


def measure_scales(samples: Samples) -> Scales:
    """Take the time from the horizon, and the length from how far these samples go and how far they stray."""
    layout = samples.layout
    batch = samples.batch(samples.evenly_spaced(SAMPLES_TO_MEASURE), ["agent_state"])
    samples.store.columns.release()
    state = batch.agent_state.astype(np.float64)
    earliest = (state[..., VALID] * np.arange(state.shape[1])).argmax(1)
    pace = -state[np.arange(len(state)), earliest, POSITION] / layout.history_lags[earliest, None].clip(min=1)
    travel = _usual_length(batch.target[batch.target_valid])
    surprise = _usual_length((batch.target - pace[:, None] * layout.future_leads[:, None])[batch.target_valid])
    # Tracks that are straight, as simulated ones may be, stray only by rounding.
    length = np.sqrt(travel / TRAVEL * max(surprise, travel / 100) / SURPRISE)
    return Scales(rounded(length) or 1.0, rounded(layout.future_leads[-1] * layout.step_seconds / HORIZON))


def _usual_length(vectors: np.ndarray) -> float:
    """The mean length of [N, 2], with the longest hundredth cut to size, as those may be faults of the tracker."""
    lengths = np.hypot(*vectors.T.astype(np.float64))
    return float(np.minimum(lengths, np.quantile(lengths[lengths > 0], 0.99)).mean()) if lengths.any() else 0.0
