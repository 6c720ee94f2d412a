"""Where, and in what precision, a model runs; and how arrays get there."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Self, TypeVar

import numpy as np
import torch
from torch import nn

from wayfan.core.errors import WayfanError
from wayfan.models.base import Tensors
from wayfan.training.distributed.ranks import SOLO, Ranks
from wayfan.training.params import TrainParams
from wayfan.training.threads import share_cores

log = logging.getLogger(__name__)

AnyModule = TypeVar("AnyModule", bound=nn.Module)
_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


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
        name = params.device if params.device != "auto" else "cuda" if torch.cuda.is_available() else "cpu"
        device = torch.device(name)
        if device.type == "cpu":
            return cls(device, _precision_on(device, params.precision))
        if ranks.local_rank is None and ranks.size > 1:
            raise WayfanError("Each rank needs --local_rank, the number of its GPU.")
        device = torch.device("cuda", (device.index or 0) if ranks.local_rank is None else ranks.local_rank)
        if device.index >= (count := torch.cuda.device_count()):
            raise WayfanError(f"train_params.device or --local_rank asks for {device}, but PyTorch sees {count} GPUs.")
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
