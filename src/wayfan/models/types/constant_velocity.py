"""The baseline: carry on at the mean velocity of the last few steps. It has one mode, and no weights to train."""

import torch
from pydantic import Field, NonNegativeInt
from torch import Tensor

from wayfan.data.inputs.agents import POSITION, VALID, VELOCITY
from wayfan.data.layout import Layout
from wayfan.models.base import Model, ModelParams, Tensors
from wayfan.models.parts.channels import latest


class ConstantVelocityParams(ModelParams):
    velocity_steps: NonNegativeInt | None = Field(
        None,
        description="The history steps over which the velocity is averaged. 0 stands for the data's recorded "
        "velocity, and a track's span ends at its first gap. By default it is the baseline's span, which this key "
        "does not change. That is the format's customary one, or else the one up to `history_num_frames` that scores "
        "best on 4,096 training samples. `metrics.json` gives it as `baseline.velocity_steps`.",
    )
    across_gaps: bool = Field(
        True, description="Where the step before is missing, take the recorded velocity. With false, stand still."
    )


class ConstantVelocity(Model):
    params_type = ConstantVelocityParams
    inputs = ("agent_state",)
    has_channel_head = False
    velocity_steps: Tensor
    leads: Tensor  # [T, 1], frames ahead

    def __init__(self, params: ConstantVelocityParams, layout: Layout) -> None:
        super().__init__(params, layout)
        steps = torch.tensor(params.velocity_steps or 0)
        self.register_buffer("velocity_steps", steps, persistent=params.velocity_steps is None)
        self.register_buffer("leads", torch.from_numpy(params.future_leads)[:, None], persistent=False)

    def load_pretrained(self) -> None:
        if self.params.velocity_steps is None:
            self.velocity_steps.fill_(self.layout.baseline_steps())

    def forward(self, batch: Tensors) -> Tensors:
        state = batch["agent_state"]
        position = state[..., POSITION]
        unbroken = ((1 - state[..., VALID]).cumsum(1) == 0).sum(1) - 1  # steps back to the first gap
        steps = torch.minimum(unbroken, self.velocity_steps)
        moved = position[:, 0] - position.gather(1, steps[:, None, None].expand(-1, 1, 2))[:, 0]
        measured = moved / (steps.clamp(min=1) * self.params.history_step_size)[:, None]
        recorded = state[:, 0, VELOCITY] * self.layout.step_seconds
        takes_recorded = steps[:, None] == 0 if self.params.across_gaps else self.velocity_steps == 0
        per_frame = torch.where(takes_recorded, recorded, measured)
        path = position[:, :1] + per_frame[:, None] * self.leads
        output = {"modes": path[:, None], "log_confidence": torch.zeros_like(path[:, :1, 0])}
        return output | {"channels": self._channels(batch["agent_channels"])} if self.layout.channels else output

    def _channels(self, channels: Tensor) -> Tensor:
        """Carry each channel on, to [B, 1, T, C], at its mean rate over the same steps, and over at least one."""
        values, known = channels.unbind(-1)
        unbroken = ((1 - known).cumsum(1) == 0).sum(1, keepdim=True) - 1
        steps = torch.minimum(unbroken, self.velocity_steps.clamp(min=1)).clamp(min=0)
        rate = (values[:, :1] - values.gather(1, steps)) / (steps.clamp(min=1) * self.params.history_step_size)
        return (latest(channels, 0.0)[:, None] + rate * self.leads)[:, None]
