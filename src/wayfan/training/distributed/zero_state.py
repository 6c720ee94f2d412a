"""Turn ZeRO's slices of optimiser state into a plain PyTorch state dict, and back.

So a checkpoint is one file that needs no DeepSpeed to read, and resumes under any backend and number of ranks.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from wayfan.training.distributed.ranks import Ranks


class ShardedState:
    """Make it before DeepSpeed replaces each group's weights by this rank's one flat slice of them."""

    def __init__(self, optimiser: torch.optim.Optimizer, ranks: Ranks) -> None:
        optimiser.state.clear()
        self._optimiser = optimiser
        self._ranks = ranks
        self._groups = optimiser.state_dict()["param_groups"]  # in which weights are numbers
        self._weights = [weight for group in optimiser.param_groups for weight in group["params"]]

    def whole(self) -> dict[str, Any]:
        state: dict[int, dict[str, Any]] = {}
        for numbers, flat in self._slices():
            for key, value in self._optimiser.state.get(flat, {}).items():
                is_sliced = isinstance(value, Tensor) and value.shape == flat.shape
                wholes = self._gathered(numbers, value) if is_sliced else [_copy(value) for _ in numbers]
                for number, whole in zip(numbers, wholes, strict=True):
                    state.setdefault(number, {})[key] = whole
        return {"state": state, "param_groups": self._groups}

    def load(self, whole: dict[str, Any]) -> None:
        own = self._optimiser.state_dict()
        for index, (numbers, flat) in enumerate(self._slices()):
            saved = {number: whole["state"][number] for number in numbers if number in whole["state"]}
            if saved:
                own["state"][index] = self._sliced(saved, flat)
        self._optimiser.load_state_dict(own)

    def _slices(self) -> Iterator[tuple[list[int], Tensor]]:
        for group, live in zip(self._groups, self._optimiser.param_groups, strict=True):
            yield group["params"], live["params"][0]

    def _gathered(self, numbers: list[int], own: Tensor) -> list[Tensor]:
        wholes = [torch.zeros(self._weights[number].shape, dtype=own.dtype) for number in numbers]
        for number, whole in zip(numbers, wholes, strict=True):
            in_weight, in_slice = self._overlap(number)
            whole.view(-1)[in_weight] = own[in_slice].cpu()
        joined = self._ranks.sum(torch.cat([whole.view(-1) for whole in wholes]))
        parts = joined.split([whole.numel() for whole in wholes])
        return [part.view_as(whole).clone() for part, whole in zip(parts, wholes, strict=True)]

    def _sliced(self, saved: dict[int, dict[str, Any]], flat: Tensor) -> dict[str, Any]:
        """A value with no dimensions, such as the count of steps, is one for the whole group."""
        example = max(saved, key=lambda number: self._weights[number].ndim)
        state = {}
        for key, value in saved[example].items():
            if key == "step" or not isinstance(value, Tensor) or value.shape != self._weights[example].shape:
                state[key] = _copy(value)
                continue
            state[key] = torch.zeros(flat.shape, dtype=value.dtype)
            for number, entry in saved.items():
                in_weight, in_slice = self._overlap(number)
                state[key][in_slice] = entry[key].reshape(-1)[in_weight]
        return state

    def _overlap(self, number: int) -> tuple[slice, slice]:
        """The numbers of this weight that this rank updates: where they lie in the weight, and in the rank's slice."""
        if (mapping := self._weights[number]._hp_mapping) is None:
            return slice(0), slice(0)
        weight = mapping.lp_fragment_address
        own = mapping.hp_fragment_address
        return slice(weight.start, weight.start + weight.numel), slice(own.start, own.start + own.numel)


def _copy(value: Any) -> Any:
    return value.clone() if isinstance(value, Tensor) else value
