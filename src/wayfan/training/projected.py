"""AdamP and SGDP (Heo et al., 2021), which keep the steps of scale-invariant weights from lengthening them.

The library's steps branch on values, which is quickest on a CPU but makes the host wait for a GPU. With `capturable`,
the same arithmetic is done with no branch, and `lr` may be a tensor.
"""

import math
from typing import Any

import adamp
import torch
from torch import Tensor
from torch.nn import functional as F


class _Projected(torch.optim.Optimizer):
    def __init__(self, groups: Any, capturable: bool = False, **settings: Any) -> None:
        super().__init__(groups, **settings)
        self.defaults["capturable"] = capturable

    def step(self) -> None:  # type: ignore[override]
        if not self.defaults["capturable"]:
            super().step()
            return
        with torch.no_grad():
            for group in self.param_groups:
                for weight in group["params"]:
                    if weight.grad is not None:
                        self._update(weight, weight.grad, self.state[weight], group)

    def _update(self, weight: Tensor, gradient: Tensor, state: dict[str, Any], group: dict[str, Any]) -> None:
        raise NotImplementedError

    # The library flattens weights with `view`, which fails on channels-last ones.
    def _channel_view(self, weight: Tensor) -> Tensor:
        return weight.reshape(len(weight), -1)

    def _layer_view(self, weight: Tensor) -> Tensor:
        return weight.reshape(1, -1)

    def _project(self, weight: Tensor, gradient: Tensor, change: Tensor, group: dict[str, Any]) -> tuple[Tensor, Any]:
        """The change, less its part along a weight that is scale-invariant; and the weight decay that goes with it."""
        if weight.ndim < 2:
            return change, group["weight_decay"]
        chosen = change
        is_projected: Any = False
        for as_rows in (self._layer_view, self._channel_view):  # where both hold, the channels win
            rows = as_rows(weight)
            cosine = F.cosine_similarity(as_rows(gradient), rows, eps=group["eps"]).abs().max()
            is_invariant = cosine < group["delta"] / math.sqrt(rows.shape[1])
            unit = rows / (rows.norm(dim=1, keepdim=True) + group["eps"])
            radial = unit * (unit * as_rows(change)).sum(1, keepdim=True)
            chosen = torch.where(is_invariant, change - radial.reshape(weight.shape), chosen)
            is_projected = is_invariant | is_projected
        return chosen, group["weight_decay"] * (1 + (group["wd_ratio"] - 1) * is_projected)


class AdamP(_Projected, adamp.AdamP):
    def _update(self, weight: Tensor, gradient: Tensor, state: dict[str, Any], group: dict[str, Any]) -> None:
        if not state:
            state["step"] = weight.new_zeros(())
            state["exp_avg"] = torch.zeros_like(weight)
            state["exp_avg_sq"] = torch.zeros_like(weight)
        beta1, beta2 = group["betas"]
        step = state["step"].add_(1)
        mean = state["exp_avg"].lerp_(gradient, 1 - beta1)
        square = state["exp_avg_sq"].lerp_(gradient.square(), 1 - beta2)
        if group["nesterov"]:
            mean = mean.lerp(gradient, 1 - beta1)
        spread = (square / (1 - beta2**step)).sqrt() + group["eps"]
        change, decay = self._project(weight, gradient, mean / spread, group)
        weight.mul_(1 - group["lr"] * decay).sub_(change * (group["lr"] / (1 - beta1**step)))

    def state_dict(self) -> dict[str, Any]:
        """Steps are stored as the library counts them, in an int."""
        stored = super().state_dict()
        state = {number: {**entry, "step": int(entry["step"])} for number, entry in stored["state"].items()}
        return {**stored, "state": state}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        if self.defaults["capturable"]:
            for weight, entry in self.state.items():
                entry["step"] = weight.new_full((), entry["step"])


class SGDP(_Projected, adamp.SGDP):
    def _update(self, weight: Tensor, gradient: Tensor, state: dict[str, Any], group: dict[str, Any]) -> None:
        if not state:
            state["momentum"] = torch.zeros_like(weight)
        momentum = group["momentum"]
        velocity = state["momentum"].mul_(momentum).add_(gradient, alpha=1 - group["dampening"])
        change = gradient + momentum * velocity if group["nesterov"] else velocity
        change, decay = self._project(weight, gradient, change, group)
        if not group["nesterov"]:  # the library projects it in place
            velocity.copy_(change)
        weight.mul_(1 - group["lr"] * decay / (1 - momentum)).sub_(change * group["lr"])
