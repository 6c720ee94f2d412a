"""The constant-velocity forecast of any samples, which needs no run."""

from dataclasses import replace

import numpy as np
import torch

from wayfan.analysis.traits import state_batches
from wayfan.core.forecast import Forecast
from wayfan.data.samples import Samples
from wayfan.models.types.constant_velocity import ConstantVelocity, ConstantVelocityParams
from wayfan.training.inference import truth_of

VELOCITY_SECONDS = 0.3  # three frames of Lyft or Argoverse, and one of ETH/UCY


def constant_velocity(samples: Samples, numbers: np.ndarray) -> Forecast:
    """It reads the same past whatever history the run reads, so every run has the same baseline."""
    window = samples.layout.window
    steps = max(round(VELOCITY_SECONDS / samples.layout.step_seconds), 1)
    params = ConstantVelocityParams(
        velocity_steps=steps,
        history_num_frames=steps,
        future_num_frames=window.future_num_frames,
        future_step_size=window.future_step_size,
    )
    layout = replace(samples.layout, window=params)
    model = ConstantVelocity(params, layout)
    parts = []
    for batch in state_batches(replace(samples, layout=layout), numbers):
        output = model({"agent_state": torch.from_numpy(batch.agent_state)})
        parts.append(Forecast(**truth_of(batch).identity(), **{name: value.numpy() for name, value in output.items()}))
    return Forecast.concatenate(parts)
