"""Take an optimiser's step back, decided on the device so that the host never waits."""

from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer


@torch.no_grad()
def step_if(optimiser: Optimizer, is_applied: Tensor) -> None:
    """For any optimiser whose state is tensors on the device that start at zero. It holds a copy of them meanwhile."""
    tensors = _weights_and_state(optimiser)
    before = dict(zip(tensors, torch._foreach_mul(list(tensors.values()), 1), strict=True))
    optimiser.step()
    for key, tensor in _weights_and_state(optimiser).items():
        torch.where(is_applied, tensor, before[key] if key in before else torch.zeros_like(tensor), out=tensor)


def _weights_and_state(optimiser: Optimizer) -> dict[Any, Tensor]:
    return {
        (id(weight), name): value
        for group in optimiser.param_groups
        for weight in group["params"]
        for name, value in {None: weight, **optimiser.state.get(weight, {})}.items()
        if isinstance(value, Tensor)
    }
