"""Where, and in what precision, a model runs; and how arrays get there."""

import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Self, TypeVar

import numpy as np
import torch
from torch import nn

from wayfan.core.errors import WayfanError
from wayfan.models.base import Tensors
from wayfan.training.device_names import VARIABLE, device_of_machine
from wayfan.training.distributed.ranks import SOLO, Ranks
from wayfan.training.params import TrainParams
from wayfan.training.threads import share_cores

log = logging.getLogger(__name__)

AnyModule = TypeVar("AnyModule", bound=nn.Module)
_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def usable_devices(asked: str = "auto", local_rank: int | None = None) -> list[str]:
    """List the GPUs that a device's name allows and PyTorch can use, or else the CPU. A rank has only its own GPU."""
    name = device_of_machine() if asked == "auto" else asked
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return ["cpu"]
    count = torch.cuda.device_count()
    number = name.partition(":")[2] if local_rank is None else str(local_rank)
    numbers = [int(number)] if number else range(max(count, 1))
    if numbers[0] >= count:
        source = f"train_params.device, {VARIABLE} or --local_rank"
        raise WayfanError(f"{source} asks for cuda:{numbers[0]}, but PyTorch sees {count} GPUs.")
    if usable := [f"cuda:{number}" for number in numbers if not missing_kernels(number)]:
        return usable
    if name != "auto":
        raise WayfanError(missing_kernels(numbers[0]))
    _warn_once(f"{missing_kernels(numbers[0])} Using the CPU.")
    return ["cpu"]


def missing_kernels(number: int) -> str | None:
    """Say what to do if this build of PyTorch has no kernels for that GPU."""
    builds = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    major, minor = torch.cuda.get_device_capability(number)
    # Binary kernels (sm) run on later GPUs of their major version. Those kept as PTX (compute) run on any later GPU.
    if not builds or any(
        (int(first), int(second)) <= (major, minor) and (kind == "compute" or int(first) == major)
        for kind, first, second in builds
    ):
        return None
    return (
        f"PyTorch {torch.__version__} has no kernels for the {torch.cuda.get_device_name(number)} (sm_{major}{minor}). "
        "Choose another GPU (on Kaggle, the T4), install a build for this one (see pytorch.org/get-started), or set "
        f"{VARIABLE}=cpu."
    )


def native_precisions(device: torch.device | str) -> tuple[str, ...]:
    """Those that the device has instructions for. It emulates the rest, many times slower than fp32."""
    device = torch.device(device)
    if device.type == "cuda":
        has_bf16 = torch.version.hip or torch.cuda.get_device_capability(device) >= (8, 0)
        return ("fp32", "bf16", "fp16") if has_bf16 else ("fp32", "fp16")
    if torch.backends.cpu.get_cpu_capability() != "AVX512":
        return ("fp32",)
    features: Mapping[str, bool] = getattr(torch.cpu, "get_capabilities", dict)()  # an older PyTorch does not tell
    return ("fp32", *(name for name in ("bf16", "fp16") if features.get(f"avx512_{name}")))


def _precision_on(device: torch.device, asked: str) -> str:
    native = native_precisions(device)
    if asked in native:
        return asked
    best = "fp32" if device.type == "cpu" else native[1]
    if asked != "auto":
        _warn_once(f"train_params.precision is {asked}, which {device} can only emulate, slowly. Using {best}.")
    return best


@cache
def _warn_once(message: str) -> None:
    log.warning(message)


@dataclass(frozen=True)
class Placement:
    device: torch.device
    precision: str

    @classmethod
    def choose(cls, params: TrainParams, ranks: Ranks = SOLO) -> Self:
        """The GPU that the launcher gave this rank overrides the one that `device` numbers."""
        share_cores()
        device = torch.device(usable_devices(params.device, ranks.local_rank)[0])
        if device.type == "cpu":
            return cls(device, _precision_on(device, params.precision))
        if ranks.local_rank is None and ranks.size > 1:
            raise WayfanError("Each rank needs --local_rank, the number of its GPU.")
        torch.cuda.set_device(device)
        torch.backends.cudnn.benchmark = True
        return cls(device, _precision_on(device, params.precision))

    def autocast(self) -> torch.autocast:
        if self.precision == "fp32":
            return torch.autocast(self.device.type, enabled=False)
        return torch.autocast(self.device.type, _DTYPES[self.precision])

    def place(self, model: AnyModule) -> AnyModule:
        for module in model.to(self.device).modules():
            if isinstance(module, nn.Conv2d):
                module.weight.data = module.weight.data.contiguous(memory_format=torch.channels_last)
        return model

    def stage(self, arrays: Mapping[str, np.ndarray]) -> Tensors:
        """Host tensors, pinned if they are bound for a GPU. Call it in the loader's threads."""
        tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
        if self.device.type == "cpu":
            return tensors
        with torch.cuda.device(self.device):  # a new thread starts on GPU 0
            return {name: tensor.pin_memory() for name, tensor in tensors.items()}

    def send(self, tensors: Tensors) -> Tensors:
        return {name: tensor.to(self.device, non_blocking=True) for name, tensor in tensors.items()}
