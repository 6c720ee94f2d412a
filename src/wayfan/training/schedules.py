"""Learning-rate schedules as pure functions of the step, so that resuming needs no state of theirs."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from wayfan.training.devices import Placement
from wayfan.training.params import TrainParams

WARM_UP = 0.1  # of the run
_TABLE_STEPS = 4096


@dataclass(frozen=True)
class Clock:
    """Arrays [N] with one entry for each step asked about."""

    step: np.ndarray  # from 0
    epoch: np.ndarray  # fractional, from 0
    total: int  # steps in the whole schedule
    per_epoch: int

    @property
    def epochs(self) -> float:
        return self.total / self.per_epoch


def rate_factors(params: TrainParams, steps_per_epoch: int, steps: np.ndarray) -> np.ndarray:
    """The multiple of `initial_lr` at each of these steps."""
    total = round(params.steps_in_run(steps_per_epoch) / params.scheduler_share)
    clock = Clock(steps, steps / steps_per_epoch, total, steps_per_epoch)
    return SCHEDULES[params.scheduler](params, clock)


class RateTable:
    """The factors of all steps that may have been reached, on the device, which alone knows how many were skipped."""

    def __init__(self, params: TrainParams, steps_per_epoch: int, placement: Placement) -> None:
        self._params = params
        self._steps_per_epoch = max(steps_per_epoch, 1)
        self._placement = placement
        self.start_at(0)

    def start_at(self, step: int) -> None:
        self._first = step
        self._uses = 0
        self._factors = torch.empty(0)

    def factor(self, step: Tensor) -> Tensor:
        """`step` may grow by at most one between calls."""
        if self._uses == len(self._factors):
            steps = self._first + np.arange(max(2 * self._uses, _TABLE_STEPS))
            factors = rate_factors(self._params, self._steps_per_epoch, steps).astype(np.float32)
            self._factors = self._placement.send(self._placement.stage({"factors": factors}))["factors"]
        self._uses += 1
        return self._factors.take(step - self._first)


def _cosine(progress: np.ndarray, start: float, end: float) -> np.ndarray:
    return end + (start - end) * (1 + np.cos(np.pi * np.clip(progress, 0, 1))) / 2


def _milestones(params: TrainParams, clock: Clock) -> np.ndarray:
    return params.scheduler_gamma ** np.searchsorted(sorted(params.optimiser_milestones), clock.epoch, "right")


def _every_period(params: TrainParams, clock: Clock) -> np.ndarray:
    return params.scheduler_gamma ** (clock.epoch // (params.scheduler_period or 10))


def _annealing(params: TrainParams, clock: Clock) -> np.ndarray:
    return _cosine(clock.epoch / (params.scheduler_period or clock.epochs), 1, 1e-3)


def _warm_restarts(params: TrainParams, clock: Clock) -> np.ndarray:
    periods = clock.epoch / (params.scheduler_period or clock.epochs)
    growth = params.scheduler_t_mult
    if growth == 1:
        return _cosine(periods % 1, 1, 1e-3)
    # Cycle n lasts growth^n periods. The 1e-9 keeps a restart from being rounded into the cycle before it.
    length = growth ** np.floor(np.log1p(periods * (growth - 1)) / np.log(growth) + 1e-9)
    return _cosine((periods - (length - 1) / (growth - 1)) / length, 1, 1e-3)


def _one_cycle(params: TrainParams, clock: Clock) -> np.ndarray:
    peak = max(WARM_UP * clock.total - 1, 1e-9)
    falling = _cosine((clock.step - peak) / max(clock.total - 1 - peak, 1), 1, 1 / 25 / 1e4)
    return np.where(clock.step <= peak, _cosine(clock.step / peak, 1 / 25, 1), falling)


def _warmup_linear(params: TrainParams, clock: Clock) -> np.ndarray:
    peak = WARM_UP * clock.total
    factor = np.minimum(clock.step / peak, (clock.total - clock.step) / (clock.total - peak))
    return np.maximum(factor, 1e-8 / params.initial_lr)


def _noam(params: TrainParams, clock: Clock) -> np.ndarray:
    peak = params.scheduler_period * clock.per_epoch if params.scheduler_period else WARM_UP * clock.total
    return np.minimum((clock.step + 1) / peak, np.sqrt(peak / (clock.step + 1)))


SCHEDULES: dict[str, Callable[[TrainParams, Clock], np.ndarray]] = {
    "steps": _milestones,
    "step": _every_period,
    "CosineAnnealingLR": _annealing,
    "CosineAnnealingWarmRestarts": _warm_restarts,
    "one_cycle": _one_cycle,
    "warmup_linear": _warmup_linear,
    "noam": _noam,
    "constant": lambda params, clock: np.ones(len(clock.step)),
}
