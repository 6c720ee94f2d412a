"""Optimisers by name, over groups of parameters with their own rate and weight decay."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import adamp
import torch
from torch import Tensor
from torch.optim import Optimizer

from wayfan.core.errors import WayfanError, suggest
from wayfan.models.base import Trainable
from wayfan.training.params import TrainParams

REST = "rest"  # in lr_multipliers: every part that is not named
# With torch's 1e-8, the rounding of a gradient that is nearly 0 becomes a whole step, and runs on different numbers of
# ranks soon part.
ADAM_EPS = 1e-6
_UNSUPPORTED = {"lbfgs": "a closure", "sparseadam": "sparse gradients", "adahessian": "second derivatives"}


class _AnyMemoryFormat:
    """adamp flattens weights with `view`, which fails on channels-last ones."""

    def _channel_view(self, weight: Tensor) -> Tensor:
        return weight.reshape(len(weight), -1)

    def _layer_view(self, weight: Tensor) -> Tensor:
        return weight.reshape(1, -1)


class AdamP(_AnyMemoryFormat, adamp.AdamP):
    pass


class SGDP(_AnyMemoryFormat, adamp.SGDP):
    pass


_PRESETS: dict[str, Callable[..., Optimizer]] = {
    "adam": partial(torch.optim.Adam, eps=ADAM_EPS, fused=True),
    "adamw": partial(torch.optim.AdamW, eps=ADAM_EPS, fused=True),
    "sgd": partial(torch.optim.SGD, momentum=0.9, nesterov=True, fused=True),
    "adamp": AdamP,
    "sgdp": partial(SGDP, momentum=0.9, nesterov=True),
}


def build_optimiser(model: Trainable, params: TrainParams) -> Optimizer:
    """Each group has a `base_lr`, which the schedule multiplies."""
    for key in params.optimizer_params.keys() & {"lr", "weight_decay"}:
        raise WayfanError(f"Set train_params.{'initial_lr' if key == 'lr' else key}, not optimizer_params.{key}.")
    groups = parameter_groups(model, params)
    factory = _find(params.optimizer.lower())
    try:
        optimiser = factory(groups, lr=params.initial_lr, **params.optimizer_params)
    except (TypeError, ValueError, LookupError, AssertionError, RuntimeError) as error:
        raise WayfanError(f"Cannot make the optimizer {params.optimizer} from train_params: {error}") from error
    if isinstance(optimiser, torch.optim.SGD):
        # If its first step is skipped, fused SGD would keep uninitialised momentum.
        for group in optimiser.param_groups:
            for parameter in group["params"] if group["momentum"] else ():
                optimiser.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
    return optimiser


def parameter_groups(model: Trainable, params: TrainParams) -> list[dict[str, Any]]:
    """A part is a dotted prefix of parameters' names; the longest match wins. Biases and norms never decay."""
    multipliers = {REST: 1.0, **model.rate_multipliers(params.optimizer.lower()), **params.lr_multipliers}
    named = {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}
    parts = {part for name, _ in model.named_parameters() for part in _prefixes(name)}
    for part in multipliers.keys() - parts - {REST}:
        hint = suggest(part, {REST, *(name.partition(".")[0] for name in named)})
        raise WayfanError(f"train_params.lr_multipliers names '{part}', which is not a part of this model. {hint}")
    grouped = defaultdict(list)
    for name, parameter in named.items():
        part = next((prefix for prefix in reversed(_prefixes(name)) if prefix in multipliers), REST)
        decay = params.weight_decay if parameter.ndim > 1 and not name.endswith("bias") else 0.0
        grouped[params.initial_lr * multipliers[part], decay].append(parameter)
    return [
        {"params": members, "lr": rate, "base_lr": rate, "weight_decay": decay}
        for (rate, decay), members in grouped.items()
    ]


def _prefixes(name: str) -> list[str]:
    words = name.split(".")
    return [".".join(words[:count]) for count in range(1, len(words) + 1)]


def _find(name: str) -> Callable[..., Optimizer]:
    if name in _UNSUPPORTED:
        raise WayfanError(f"The optimizer {name} needs {_UNSUPPORTED[name]}, which the trainer does not provide.")
    in_torch = {key.lower(): value for key, value in vars(torch.optim).items() if isinstance(value, type)}
    known: dict[str, Any] = {**in_torch, **_PRESETS}
    del known["optimizer"]
    known.pop("muon", None)  # torch's refuses biases; timm's gives them to AdamW
    if name in known:
        return known[name]
    import timm.optim  # takes seconds

    in_timm = [str(entry) for entry in timm.optim.list_optimizers()]
    if name not in in_timm:
        raise WayfanError(f"Unknown train_params.optimizer '{name}'. {suggest(name, {*known, *in_timm})}")
    return timm.optim.get_optimizer_class(name)
