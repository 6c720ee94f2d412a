"""Keep running statistics sound through skipped steps, decided on the device so that the host never waits."""

import torch
from torch import Tensor, nn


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
