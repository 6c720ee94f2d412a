"""Copies of a model's state that follow it from step to step, decided on the device so that the host never waits."""

import copy

import torch
from torch import Tensor, nn


class Ema:
    """A moving average of weights and running statistics. It forgets faster at first, to leave the random start."""

    def __init__(self, model: nn.Module, decay: float) -> None:
        self.model = copy.deepcopy(model).requires_grad_(False).eval()
        self._decay = decay
        self._averages, self._sources = _float_state(self.model), _float_state(model)

    @torch.no_grad()
    def update(self, applied_steps: Tensor, is_applied: Tensor) -> None:
        share = (9 / (applied_steps + 10)).clamp(min=1 - self._decay) * is_applied
        changes = torch._foreach_sub(self._sources, self._averages)
        torch._foreach_mul_(changes, share)
        torch._foreach_add_(self._averages, changes)


class BufferGuard:
    """Undoes what a skipped step's forward pass did to running statistics, which a non-finite input would poison."""

    def __init__(self, model: nn.Module) -> None:
        saved = model.state_dict().keys()
        buffers = [buffer.view(-1) for name, buffer in model.named_buffers() if name in saved]
        dtypes = dict.fromkeys(buffer.dtype for buffer in buffers)
        self._groups = [[buffer for buffer in buffers if buffer.dtype == dtype] for dtype in dtypes]
        self._lengths = [[len(buffer) for buffer in group] for group in self._groups]
        self._before: list[Tensor] = []

    def remember(self) -> None:
        self._before = [torch.cat(group) for group in self._groups]

    def keep_if(self, is_applied: Tensor) -> None:
        for group, lengths, before in zip(self._groups, self._lengths, self._before, strict=True):
            kept = torch.where(is_applied, torch.cat(group), before)
            torch._foreach_copy_(group, kept.split(lengths))


def _float_state(model: nn.Module) -> list[Tensor]:
    distinct = {id(tensor): tensor for tensor in model.state_dict(keep_vars=True).values()}
    return [tensor for tensor in distinct.values() if tensor.is_floating_point()]
