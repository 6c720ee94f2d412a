"""One optimiser step on one device: forward, backward, unscale, clip, step."""

from collections import defaultdict
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from wayfan.models.base import Tensors, Trainable
from wayfan.training.devices import Placement
from wayfan.training.optimisers import build_optimiser
from wayfan.training.params import TrainParams
from wayfan.training.schedules import rate_factors
from wayfan.training.shadows import BufferGuard, Ema

_LABEL_KEYS = ("target", "target_valid")


class Backend:
    """A step with a non-finite loss or gradient moves nothing: not weights, statistics, schedule or average.

    That is decided on the device. The count of applied steps and the table of rates live there too, so with a fused
    optimiser the host never waits for a step. Other optimisers need the decision on the host, once a step.
    """

    def __init__(self, model: Trainable, params: TrainParams, steps_per_epoch: int) -> None:
        self.placement = Placement.choose(params)
        device = self.placement.device
        self.model = self.placement.place(model)
        self._params = params
        self._forward = torch.compile(model) if params.compile else model
        self._labels = {*_LABEL_KEYS, *getattr(model, "labels", ())}
        self._weights = [weight for weight in model.parameters() if weight.requires_grad]
        self._optimiser = build_optimiser(model, params) if self._weights else None
        self._scaler = torch.amp.GradScaler(device.type, enabled=self.placement.precision == "fp16")
        self._ema = Ema(model, params.ema_decay) if params.ema_decay and self._weights else None
        self._guard = BufferGuard(model)
        self._applied_steps = torch.zeros((), dtype=torch.int64, device=device)
        factors = rate_factors(params, max(steps_per_epoch, 1), np.arange(params.nb_epochs * steps_per_epoch))
        self._rate_factors = torch.tensor(factors, dtype=torch.float32, device=device)

    @property
    def model_to_validate(self) -> Any:
        """Of the same type as the model."""
        return self._ema.model if self._ema else self.model

    def step(self, batch: Tensors) -> Tensors:
        """Returns scalars on the device: `loss/...`, `rate`, `gradient_norm` and `applied`."""
        assert self._optimiser is not None
        self._guard.remember()
        terms = self._accumulate_gradients(self.placement.send(batch))
        self._scaler.unscale_(self._optimiser)
        norm = nn.utils.get_total_norm(
            [weight.grad for weight in self._weights if weight.grad is not None], foreach=True
        )
        if self._params.grad_clip:
            nn.utils.clip_grads_with_norm_(self._weights, self._params.grad_clip, norm, foreach=True)
        is_applied = torch.isfinite(norm + terms["total"])
        factor = self._rate_factors.take(self._applied_steps)
        self._update_weights(self._optimiser, factor, is_applied)
        self._scaler.update()
        self._optimiser.zero_grad()
        self._guard.keep_if(is_applied)
        if self._ema:
            self._ema.update(self._applied_steps, is_applied)
        self._applied_steps += is_applied
        losses = {f"loss/{name}": value for name, value in terms.items()}
        return {**losses, "rate": factor * self._params.initial_lr, "gradient_norm": norm, "applied": is_applied}

    def _accumulate_gradients(self, batch: Tensors) -> Tensors:
        size = len(next(iter(batch.values())))
        means: dict[str, Any] = defaultdict(float)
        passes = min(self._params.accumulation_steps, size)
        for start, stop in pairwise(size * number // passes for number in range(passes + 1)):
            part = {name: tensor[start:stop] for name, tensor in batch.items()}
            with self.placement.autocast():
                output = self._forward({name: tensor for name, tensor in part.items() if name not in self._labels})
            terms = self.model.loss({name: tensor.float() for name, tensor in output.items()}, part)
            terms["total"] = torch.stack(list(terms.values())).sum()
            share = (stop - start) / size
            self._scaler.scale(terms["total"] * share).backward()
            for name, value in terms.items():
                means[name] += value.detach() * share
        return means

    def _update_weights(self, optimiser: torch.optim.Optimizer, factor: Tensor, is_applied: Tensor) -> None:
        is_fused = bool(optimiser.defaults.get("fused"))
        for group in optimiser.param_groups:
            group["lr"] = group["base_lr"] * (factor if is_fused else factor.item())
        if is_fused:
            optimiser.found_inf = (~is_applied).float()  # type: ignore[attr-defined]  # as GradScaler tells it
        if is_fused or is_applied.item():
            optimiser.step()

    def state_dict(self) -> dict[str, Any]:
        return {
            "model_state_dict": self.model.state_dict(),
            "optimizer_state_dict": self._optimiser.state_dict() if self._optimiser else {},
            "scaler_state_dict": self._scaler.state_dict(),
            "applied_steps": int(self._applied_steps),
            **({"ema_state_dict": self._ema.model.state_dict()} if self._ema else {}),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.model.load_state_dict(state["model_state_dict"])
        if self._optimiser:
            self._optimiser.load_state_dict(state["optimizer_state_dict"])
        if state["scaler_state_dict"]:
            self._scaler.load_state_dict(state["scaler_state_dict"])
        if self._ema:
            self._ema.model.load_state_dict(state["ema_state_dict"])
        self._applied_steps.fill_(state["applied_steps"])
