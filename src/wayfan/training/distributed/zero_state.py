"""Turn ZeRO's slices of optimiser state into a plain PyTorch state dict, and back.

So a checkpoint is one file that needs no DeepSpeed to read, and resumes under any backend and number of ranks.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor


class ShardedState:
    """Make it before DeepSpeed replaces each group's weights by this rank's one flat slice of them.

    DeepSpeed's calls for optimiser state work only after a step. Those for weights always do, and state is cut as the
    weights are, so it passes through the slice of weights.
    """

    def __init__(self, optimiser: torch.optim.Optimizer) -> None:
        optimiser.state.clear()
        self._optimiser = optimiser
        self._groups = optimiser.state_dict()["param_groups"]  # in which weights are numbers
        self._weights = [weight for group in optimiser.param_groups for weight in group["params"]]

    def whole(self) -> dict[str, Any]:
        state: dict[int, dict[str, Any]] = {}
        for numbers, flat in self._slices():
            for key, value in self._optimiser.state.get(flat, {}).items():
                is_sliced = isinstance(value, Tensor) and value.shape == flat.shape
                wholes = self._gathered(numbers, value, flat) if is_sliced else [_copy(value) for _ in numbers]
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

    def _gathered(self, numbers: list[int], own: Tensor, flat: Tensor) -> list[Tensor]:
        from deepspeed.utils import safe_get_full_fp32_param

        with _holding(flat, own):
            return [safe_get_full_fp32_param(self._weights[number]).cpu() for number in numbers]

    def _sliced(self, saved: dict[int, dict[str, Any]], flat: Tensor) -> dict[str, Any]:
        """A value with no dimensions, such as the count of steps, is one for the whole group."""
        from deepspeed.utils import safe_set_full_fp32_param

        example = max(saved, key=lambda number: self._weights[number].ndim)
        state = {}
        for key, value in saved[example].items():
            if key == "step" or not isinstance(value, Tensor) or value.shape != self._weights[example].shape:
                state[key] = _copy(value)
                continue
            with _holding(flat, torch.zeros_like(flat)):
                for number, entry in saved.items():
                    safe_set_full_fp32_param(self._weights[number], entry[key])
                state[key] = flat.detach().clone()
        return state


@contextmanager
def _holding(flat: Tensor, values: Tensor) -> Iterator[None]:
    weights = flat.detach().clone()
    flat.detach().copy_(values)
    try:
        yield
    finally:
        flat.detach().copy_(weights)


def _copy(value: Any) -> Any:
    return value.clone() if isinstance(value, Tensor) else value
