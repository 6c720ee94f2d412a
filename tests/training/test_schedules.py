"""Schedules against PyTorch's own, where it has them."""

import numpy as np
import pytest
import torch
from torch.optim import lr_scheduler as theirs

from wayfan.training.params import TrainParams
from wayfan.training.schedules import rate_factors

PER_EPOCH = 10


def ours(**keys):
    return rate_factors(TrainParams(nb_epochs=10, **keys), PER_EPOCH, np.arange(100))


CASES = {
    "steps": ({"optimiser_milestones": [3, 7]}, theirs.MultiStepLR, {"milestones": [30, 70], "gamma": 0.2}),
    "step": ({"scheduler_period": 2, "scheduler_gamma": 0.5}, theirs.StepLR, {"step_size": 20, "gamma": 0.5}),
    "CosineAnnealingLR": ({}, theirs.CosineAnnealingLR, {"T_max": 100, "eta_min": 1e-3}),
    "CosineAnnealingWarmRestarts": (
        {"scheduler_period": 1, "scheduler_t_mult": 2},
        theirs.CosineAnnealingWarmRestarts,
        {"T_0": 10, "T_mult": 2, "eta_min": 1e-3},
    ),
    "one_cycle": ({}, theirs.OneCycleLR, {"max_lr": 1, "total_steps": 100, "pct_start": 0.1, "cycle_momentum": False}),
    "constant": ({}, theirs.ConstantLR, {"factor": 1}),
}


@pytest.mark.parametrize("name", CASES)
def test_it_matches_pytorch(name):
    keys, scheduler_type, arguments = CASES[name]
    optimiser = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=1)
    scheduler, expected = scheduler_type(optimiser, **arguments), []
    for _ in range(100):
        expected.append(optimiser.param_groups[0]["lr"])
        optimiser.step()
        scheduler.step()
    np.testing.assert_allclose(ours(scheduler=name, **keys), expected, rtol=1e-9)


@pytest.mark.parametrize(("growth", "restarts"), [(1.41421, [20, 49, 89]), (1, [20, 40, 60, 80])])
def test_restarts_may_grow_by_a_fraction(growth, restarts):
    factors = ours(scheduler="CosineAnnealingWarmRestarts", scheduler_period=2, scheduler_t_mult=growth)
    assert (np.flatnonzero(np.diff(factors) > 0) + 1).tolist() == restarts


def test_warm_ups():
    np.testing.assert_allclose(ours(scheduler="warmup_linear")[[0, 5, 10, 55]], [1e-8 / 1e-3, 0.5, 1, 0.5])
    np.testing.assert_allclose(ours(scheduler="noam")[[0, 9, 39]], [0.1, 1, 0.5])


def test_a_run_may_end_part_way_through_its_schedule():
    steps = np.arange(40)
    half = rate_factors(TrainParams(nb_epochs=4, scheduler_share=0.5), 10, steps)
    np.testing.assert_array_equal(half, rate_factors(TrainParams(nb_epochs=8), 10, steps))
