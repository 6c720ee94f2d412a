"""From features to trajectories."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from wayfan.data.layout import Layout, Scales
from wayfan.models.base import ModelParams, Tensors
from wayfan.models.losses import NEEDS_SCALE, NEEDS_STEP_SCALE, VELOCITY_STEPS

MAX_KNOTS = 12
MIN_SCALE = 0.01  # metres


def mlp(*widths: int) -> nn.Sequential:
    """Stack linear layers, with a ReLU between each two."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        layers += [nn.Linear(inputs, outputs), nn.ReLU()]
    return nn.Sequential(*layers[:-1])


def pairs_at_knot(params: ModelParams) -> int:
    """Count the pairs of outputs at a knot: a step, and whichever scales the loss reads."""
    return 1 + (params.loss in NEEDS_SCALE) + (params.loss in NEEDS_STEP_SCALE)


def step_gain(params: ModelParams) -> float:
    """Give what a head's steps are multiplied by. Measured scales fix the size of the whole path, not of a step."""
    return 1.0 if params.scales == Scales() else MAX_KNOTS / float(params.asked_steps[-1])


def knot_seconds(layout: Layout) -> np.ndarray:
    """Give the seconds from now to the middle of the step at each of a `TrajectoryHead`'s knots."""
    steps = layout.window.asked_steps[-1]
    return np.linspace(0.5, steps - 0.5, min(steps, MAX_KNOTS)) * layout.window.future_step_size * layout.step_seconds


class TrajectoryHead(nn.Module):
    """Turns features [B, D] into a model's output; or, with `per_mode`, features [B, K, D].

    It predicts the step, in metres, at a few evenly spaced times, interpolates between them and sums. Paths are
    therefore smooth, and the network's outputs stay near 1 however far the agent goes.

    Args:
        features: D.
        params: The model's, which give the modes, the steps and the loss.
        hidden: The width of its hidden layers.
        per_mode: Whether each mode has features of its own.
    """

    path_from_knots: Tensor  # [T, knots]
    scale_from_knots: Tensor

    def __init__(self, features: int, params: ModelParams, hidden: int = 256, per_mode: bool = False) -> None:
        super().__init__()
        self.modes = params.num_modes
        self._gain = step_gain(params)
        self.has_scale = params.loss in NEEDS_SCALE
        self.has_step_scale = params.loss in NEEDS_STEP_SCALE
        asked = torch.from_numpy(params.asked_steps)
        knots = min(int(asked[-1]), MAX_KNOTS)
        spread = F.interpolate(torch.eye(knots)[None], int(asked[-1]), mode="linear", align_corners=True)[0].T
        self.register_buffer("path_from_knots", spread.cumsum(0)[asked - 1], persistent=False)
        self.register_buffer("scale_from_knots", spread[asked - 1], persistent=False)
        self.hidden = nn.Sequential(mlp(features, hidden, hidden), nn.ReLU())
        self.out = nn.Linear(hidden, (1 if per_mode else self.modes) * (1 + knots * 2 * pairs_at_knot(params)))
        with torch.no_grad():
            self.out.weight.mul_(0.1)

    def forward(self, features: Tensor, base_step: Tensor | None = None) -> Tensors:
        """`base_step` [B, 2] is added to every step, so that the head need only learn the departure from it."""
        embedding = self.hidden(features)
        with torch.autocast(features.device.type, enabled=False):  # half precision cannot hold 100 m to a centimetre
            raw = self.out(embedding.float()).reshape(features.shape[0], self.modes, -1)
            knots = raw[..., 1:].unflatten(-1, (-1, self.path_from_knots.shape[1])) * 0.25
            steps = knots[:, :, :2] if self._gain == 1 else knots[:, :, :2] * self._gain
            steps = steps if base_step is None else steps + base_step.float()[:, None, :, None]
            output = {
                "modes": (steps @ self.path_from_knots.T).transpose(2, 3),
                "log_confidence": raw[..., 0].log_softmax(1),
                "embedding": embedding.flatten(1),
            }
            if self.has_scale:
                scales = F.softplus(4 * knots[:, :, 2:] @ self.scale_from_knots.T).transpose(2, 3) + MIN_SCALE
                output["scale"] = scales[..., :2]
                if self.has_step_scale:
                    output["step_scale"] = scales[..., 2:] / VELOCITY_STEPS
        return output
