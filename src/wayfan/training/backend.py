"""One optimiser step, on one process or under DDP: forward, backward, unscale, clip, step."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from wayfan.core.errors import WayfanError
from wayfan.models.base import Tensors, Trainable
from wayfan.training.buffer_guard import BufferGuard
from wayfan.training.devices import Placement
from wayfan.training.distributed.ddp import replicated
from wayfan.training.distributed.ranks import SOLO, Ranks
from wayfan.training.ema import Ema
from wayfan.training.freezing import freeze
from wayfan.training.objective import Objective
from wayfan.training.optimisers import build_optimiser
from wayfan.training.params import TrainParams
from wayfan.training.schedules import RateTable


class Backend:
    """A step with a non-finite loss or gradient moves nothing: not weights, statistics, schedule or average.

    That is decided on the device. The count of applied steps and the table of rates live there too, so the host never
    waits for the step of an optimiser that is fused. Others need the decision on the host, and wait once.
    """

    def __init__(self, model: Trainable, params: TrainParams, steps_per_epoch: int, ranks: Ranks = SOLO) -> None:
        if params.batch_size < ranks.size:
            raise WayfanError(f"train_params.batch_size is {params.batch_size}, too few for {ranks.size} ranks.")
        self.ranks = ranks
        self._params = params
        own = np.arange(params.batch_size)[ranks.share(params.batch_size)]
        passes = min(params.accumulation_steps, params.batch_size // ranks.size)
        # The places in a batch that each of this rank's passes takes
        self.passes = np.split(own, len(own) * np.arange(1, passes) // passes)
        self.placement = Placement.choose(params, ranks)
        self.model = self.placement.place(self._with_chosen_norms(model))
        model.ranks = ranks
        self._frozen_norms = freeze(model, params)
        ranks.copy_from_first(model.state_dict().values())
        self._weights = [weight for weight in model.parameters() if weight.requires_grad]
        self._ema = Ema(model, params.ema_decay) if params.ema_decay and self._weights else None
        self._guard = BufferGuard(model)
        device = self.placement.device
        self._applied_steps = torch.zeros((), dtype=torch.int64, device=device)
        self._rates = RateTable(params, steps_per_epoch, self.placement)
        self._scaler = torch.amp.GradScaler(device.type, enabled=self.placement.precision == "fp16")
        self._optimiser = build_optimiser(model, params, device) if self._weights else None
        objective = Objective(model, self.placement, params)
        self.takes_padding = objective.takes_padding
        self._objective: Any = self._distributed(objective) if self._weights else objective
        self.start_training()

    @property
    def name(self) -> str:
        return self._params.backend if self.ranks.size > 1 else "single"

    @property
    def model_to_validate(self) -> Any:
        """Of the same type as the model."""
        return self._ema.model if self._ema else self.model

    def start_training(self) -> None:
        """Put the model in training mode, but for its frozen batch norms."""
        self.model.train()
        for norm in self._frozen_norms:
            norm.eval()

    def align_statistics(self) -> None:
        """Give every rank the first one's running statistics, which are the ones that are saved."""
        self.ranks.copy_from_first(self.model_to_validate.buffers())

    def step(self, *batches: Tensors) -> Tensors:
        """A batch for each of `passes`. Gives device scalars: `loss/...`, `rate`, `gradient_norm`, `applied`."""
        self._guard.remember()
        terms = self._accumulate_gradients(batches)
        factor = self._rates.factor(self._applied_steps)
        norm, is_applied = self._update_weights(terms["total"], factor)
        self._guard.keep_if(is_applied)
        if self._ema:
            self._ema.update(self._applied_steps, is_applied)
        self._applied_steps += is_applied
        losses = {f"loss/{name}": value for name, value in terms.items()}
        return {**losses, "rate": factor * self._params.initial_lr, "gradient_norm": norm, "applied": is_applied}

    def _with_chosen_norms(self, model: Trainable) -> Trainable:
        if self._params.batch_norm != "synchronised" or self.ranks.size == 1:
            return model
        if self.placement.device.type == "cpu":
            raise WayfanError(
                "PyTorch synchronises batch norm only between GPUs. On CPUs, set train_params.batch_norm to local or "
                "frozen, or use one rank."
            )
        from timm.layers import convert_sync_batchnorm  # torch's own drops the activation of timm's fused layers

        return convert_sync_batchnorm(model)

    def _distributed(self, objective: Objective) -> Any:
        return objective if self.ranks.size == 1 else replicated(objective)

    def _accumulate_gradients(self, batches: Sequence[Tensors]) -> Tensors:
        """Returns the means of the loss's terms over the whole batch, on all ranks."""
        ranks = self.ranks
        means: dict[str, Any] = defaultdict(float)
        for places, batch in zip(self.passes, batches, strict=True):
            share = len(places) / self._params.batch_size
            is_last = places is self.passes[-1]
            # Ranks' gradients are averaged, so their number is multiplied back in.
            for name, value in self._pass(self.placement.send(batch), share * ranks.size, is_last).items():
                means[name] += value.detach() * share
        if ranks.size == 1:
            return means
        return dict(zip(means, ranks.sum(torch.stack(list(means.values()))), strict=True))

    def _pass(self, part: Tensors, weight: float, is_last: bool) -> Tensors:
        with nullcontext() if is_last or self.ranks.size == 1 else self._objective.no_sync():
            terms = self._objective(part)
            self._scaler.scale(terms["total"] * weight).backward()
        return terms

    def _update_weights(self, loss: Tensor, factor: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the gradient's norm, and whether the step was applied."""
        optimiser = self._optimiser
        assert optimiser is not None
        self._scaler.unscale_(optimiser)
        gradients = [weight.grad for weight in self._weights if weight.grad is not None]
        norm = nn.utils.get_total_norm(gradients, foreach=True)
        if self._params.grad_clip:
            nn.utils.clip_grads_with_norm_(self._weights, self._params.grad_clip, norm, foreach=True)
        is_applied = torch.isfinite(norm + loss)
        if optimiser.defaults.get("fused"):
            optimiser.found_inf = (~is_applied).float()  # type: ignore[attr-defined]  # as GradScaler tells it
            multiple, may_step = factor, True
        else:
            multiple, may_step = torch.stack([factor, is_applied.to(factor.dtype)]).tolist()  # the step's one wait
        for group in optimiser.param_groups:
            group["lr"] = group["base_lr"] * multiple
        if may_step:
            optimiser.step()
        self._scaler.update()
        optimiser.zero_grad()
        return norm, is_applied

    def state_dict(self) -> dict[str, Any]:
        """Every rank must ask together. It is the same whatever the backend and the number of ranks."""
        return {
            "model_state_dict": self.model.state_dict(),
            "optimizer_state_dict": self._optimiser_state() if self._optimiser else {},
            "scaler_state_dict": self._scaler.state_dict(),
            "applied_steps": int(self._applied_steps),
            **({"ema_state_dict": self._ema.model.state_dict()} if self._ema else {}),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.model.load_state_dict(state["model_state_dict"])
        if self._optimiser:
            self._load_optimiser_state(state["optimizer_state_dict"])
        if state["scaler_state_dict"]:
            self._scaler.load_state_dict(state["scaler_state_dict"])
        if self._ema:
            self._ema.model.load_state_dict(state["ema_state_dict"])
        self._applied_steps.fill_(state["applied_steps"])
        self._rates.start_at(state["applied_steps"])

    def _optimiser_state(self) -> dict[str, Any]:
        assert self._optimiser is not None
        return self._optimiser.state_dict()

    def _load_optimiser_state(self, state: dict[str, Any]) -> None:
        assert self._optimiser is not None
        # Another version of the library may have settings that the stored groups lack.
        groups = [own | saved for own, saved in zip(self._optimiser.param_groups, state["param_groups"], strict=True)]
        if "capturable" in (own := self._optimiser.param_groups[0]):  # a stored one may have been captured
            groups = [{**group, "capturable": own["capturable"]} for group in groups]
        self._optimiser.load_state_dict({**state, "param_groups": groups})
        for weight, entries in self._optimiser.state.items():  # fused optimisers assume the weight's own strides
            for key, value in entries.items():
                if isinstance(value, Tensor) and value.shape == weight.shape and value.stride() != weight.stride():
                    entries[key] = torch.empty_like(weight, dtype=value.dtype).copy_(value)
