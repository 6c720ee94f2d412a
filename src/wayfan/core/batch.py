"""A batch of samples, as NumPy arrays on the host."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Batch:
    """Samples as NumPy arrays. B counts the samples, T the forecast steps and C the channels.

    Attributes:
        inputs: The model's inputs by name. Each is an attribute too, as in `batch.image`.
        target: float32 [B, T, 2], metres in the agent's frame; 0 where not valid.
        target_valid: bool [B, T].
        scene_id: str [B].
        track_id: int64 or str [B].
        timestamp: [B], the data's own value at the last observed step.
        origin: float64 [B, 2], the agent's position in the world.
        yaw: float64 [B], its heading in the world.
        horizon: int [B], the steps to forecast, where the data gives each sample its own.
        target_channels: float32 [B, T, C], any `z` and outputs; NaN where one is not known.
        channel_names: The names of those C channels.
    """

    inputs: Mapping[str, np.ndarray]
    target: np.ndarray
    target_valid: np.ndarray
    scene_id: np.ndarray
    track_id: np.ndarray
    timestamp: np.ndarray
    origin: np.ndarray
    yaw: np.ndarray
    horizon: np.ndarray | None = None
    target_channels: np.ndarray | None = None
    channel_names: tuple[str, ...] = ()
    facts: Mapping[str, np.ndarray] = field(default_factory=dict)  # the fields of `Truth` that the metric needs

    def __len__(self) -> int:
        return len(self.target)

    def __getattr__(self, name: str) -> np.ndarray:
        inputs = self.__dict__.get("inputs", {})
        if name not in inputs:
            raise AttributeError(f"This batch has no {name!r}. Its inputs are {list(inputs)}.")
        return inputs[name]
