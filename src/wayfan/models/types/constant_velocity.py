"""The baseline: carry on at the mean velocity of the last few steps. It has one mode and nothing to learn."""

import torch
from pydantic import NonNegativeInt

from wayfan.data.inputs.agents import POSITION, VALID, VELOCITY
from wayfan.models.base import Model, ModelParams, Tensors


class ConstantVelocityParams(ModelParams):
    velocity_steps: NonNegativeInt = 3  # fewer where the history is shorter, or has a gap; 0 is the present velocity
    across_gaps: bool = False  # where the step before is missing, take the present velocity and do not stand still


class ConstantVelocity(Model):
    params_type = ConstantVelocityParams
    inputs = ("agent_state",)

    def forward(self, batch: Tensors) -> Tensors:
        state = batch["agent_state"][:, : self.params.velocity_steps + 1]
        position = state[..., POSITION]
        device = state.device
        oldest = ((1 - state[..., VALID]).cumsum(1) == 0).sum(1) - 1  # the last step before any gap
        moved = position[:, 0] - position.gather(1, oldest[:, None, None].expand(-1, 1, 2))[:, 0]
        per_frame = moved / (oldest.clamp(min=1) * self.params.history_step_size)[:, None]
        present = state[:, 0, VELOCITY] * self.layout.step_seconds
        if self.params.velocity_steps == 0:
            per_frame = present
        elif self.params.across_gaps:
            per_frame = torch.where(oldest[:, None] > 0, per_frame, present)
        leads = torch.arange(1, self.params.future_num_frames + 1, device=device) * self.params.future_step_size
        path = position[:, :1] + per_frame[:, None] * leads[:, None]
        return {"modes": path[:, None], "log_confidence": torch.zeros_like(path[:, :1, 0])}
