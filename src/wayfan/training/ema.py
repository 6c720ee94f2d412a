"""An exponential moving average (EMA) of a model, updated on the device so that the host never waits."""

import copy

import torch
from torch import Tensor, nn


class Ema:
    """A moving average of weights and running statistics. It forgets faster at first, to leave the random start."""

    def __init__(self, model: nn.Module, decay: float) -> None:
        self.model = copy.deepcopy(model).requires_grad_(False).eval()
        self._decay = decay
        self._averages = _float_state(self.model)
        self._sources = _float_state(model)

    @torch.no_grad()
    def update(self, applied_steps: Tensor, is_applied: Tensor) -> None:
        share = (9 / (applied_steps + 10)).clamp(min=1 - self._decay) * is_applied
        changes = torch._foreach_sub(self._sources, self._averages)
        torch._foreach_mul_(changes, share)
        torch._foreach_add_(self._averages, changes)


def _float_state(model: nn.Module) -> list[Tensor]:
    distinct = {id(tensor): tensor for tensor in model.state_dict(keep_vars=True).values()}
    return [tensor for tensor in distinct.values() if tensor.is_floating_point()]
