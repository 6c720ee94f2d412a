"""Optimisers by name, over groups of parameters with their own rate and weight decay."""

import inspect
from collections import defaultdict
from collections.abc import Callable
from contextlib import ContextDecorator
from functools import partial
from typing import Any

import torch
from torch.optim import Optimizer
from torch.overrides import TorchFunctionMode

from wayfan.core.errors import WayfanError, suggest
from wayfan.models.base import Trainable
from wayfan.training.devices import native_precisions
from wayfan.training.params import TrainParams
from wayfan.training.whitening import Whitening

REST = "rest"  # in lr_multipliers: every part that is not named
# With torch's 1e-8, the rounding of a gradient that is nearly 0 becomes a whole step, and runs on different numbers of
# ranks soon part.
ADAM_EPS = 1e-6
_UNSUPPORTED = {"lbfgs": "a closure", "sparseadam": "sparse gradients", "adahessian": "second derivatives"}
_PRESETS: dict[str, Callable[..., Any]] = {
    "adam": partial(torch.optim.Adam, eps=ADAM_EPS, fused=True),
    "adamw": partial(torch.optim.AdamW, eps=ADAM_EPS, fused=True),
    "sgd": partial(torch.optim.SGD, momentum=0.9, nesterov=True, fused=True),
    "whitening": Whitening,
}


class _Float32ForBfloat16(TorchFunctionMode, ContextDecorator):
    """timm's Muon orthogonalises in bfloat16, and has no setting for it."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if kwargs and kwargs.get("dtype") is torch.bfloat16:
            kwargs = {**kwargs, "dtype": torch.float32}
        return func(*args, **kwargs or {})


def build_optimiser(model: Trainable, params: TrainParams, device: torch.device) -> Optimizer:
    """Each group has a `base_lr`, which the schedule multiplies."""
    for key, own_key in {"lr": "initial_lr", "weight_decay": "weight_decay"}.items():
        if key in params.optimizer_params:
            raise WayfanError(f"Set train_params.{own_key}, not optimizer_params.{key}.")
    groups = parameter_groups(model, params)
    factory = _find(params.optimizer.lower())
    if "momentum_dtype" in inspect.signature(factory).parameters and "bf16" not in native_precisions(device):
        factory = partial(factory, momentum_dtype=torch.float32)
    try:
        optimiser = factory(groups, lr=params.initial_lr, **params.optimizer_params)
    except (TypeError, ValueError, LookupError, AssertionError, RuntimeError) as error:
        raise WayfanError(f"Cannot make the optimizer {params.optimizer} from train_params: {error}") from error
    if isinstance(optimiser, torch.optim.SGD):
        # If its first step is skipped, fused SGD would keep uninitialised momentum.
        for group in optimiser.param_groups:
            if group["momentum"]:
                for parameter in group["params"]:
                    optimiser.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
    if type(optimiser).__name__ == "Muon" and "bf16" not in native_precisions(device):
        optimiser.step = _Float32ForBfloat16()(optimiser.step)  # type: ignore[method-assign]
    return optimiser


def parameter_groups(model: Trainable, params: TrainParams) -> list[dict[str, Any]]:
    """A part is a dotted prefix of parameters' names; the longest match wins. Biases and norms never decay."""
    multipliers = {REST: 1.0, **model.rate_multipliers(params.optimizer.lower()), **params.lr_multipliers}
    named = {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}
    parts = {part for name, _ in model.named_parameters() for part in _prefixes(name)}
    if unknown := multipliers.keys() - parts - {REST}:
        part = min(unknown)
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
    if name in _PRESETS:
        return _PRESETS[name]
    from wayfan.training.projected import SGDP, AdamP  # late, so that a bundle predicts without adamp

    if name in _UNSUPPORTED:
        raise WayfanError(f"The optimizer {name} needs {_UNSUPPORTED[name]}, which the trainer does not provide.")
    in_torch = {key.lower(): value for key, value in vars(torch.optim).items() if isinstance(value, type)}
    known: dict[str, Any] = {**in_torch, **_PRESETS}
    known |= {"adamp": AdamP, "sgdp": partial(SGDP, momentum=0.9, nesterov=True)}
    del known["optimizer"]
    known.pop("muon", None)  # torch's refuses biases; timm's gives them to AdamW
    if name in known:
        return known[name]
    import timm.optim  # takes seconds

    in_timm = [str(entry) for entry in timm.optim.list_optimizers()]
    if name not in in_timm:
        raise WayfanError(f"Unknown train_params.optimizer '{name}'. {suggest(name, {*known, *in_timm})}")
    return timm.optim.get_optimizer_class(name)
