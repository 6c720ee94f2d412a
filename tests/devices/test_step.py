"""The step, saving and resuming on the stand-in, against the CPU."""

from contextlib import contextmanager

import pytest
import torch
from on_ranks import fitted
from stand_in import StandIn, to_cpu
from torch import nn

from wayfan.training import schedules
from wayfan.training.distributed.ranks import SOLO

FUSED = ["adam", "adamw", "sgd", "whitening"]
BRIEF = {"total_steps": 6, "accumulation_steps": 1, "initial_lr": 0.01}
# A delta of 100 projects every weight by channel, and one of 1 some by layer.
CASES = [
    *[(name, {}) for name in [*FUSED, "adamp", "sgdp", "nmuon", "rmsprop"]],
    *[(name, {"delta": delta}) for name in ("adamp", "sgdp") for delta in (100, 1)],
    ("adamp", {"nesterov": True}),
    ("sgdp", {"nesterov": False, "delta": 100, "dampening": 0.1}),
]


@contextmanager
def on_the_stand_in(may_wait):
    with pytest.MonkeyPatch.context() as monkeypatch, StandIn().installed(monkeypatch) as device:
        if may_wait:
            device.stall = lambda reason: None
        yield


def fitted_on_the_stand_in(*arguments, **keys):
    with on_the_stand_in(may_wait=keys["optimizer"] not in FUSED):
        state = fitted(SOLO, *arguments, **keys)
        assert state["model_state_dict"]["head.weight"].is_meta
        return to_cpu(state)


def assert_same(first, second, tolerance):
    for key in ("model_state_dict", "ema_state_dict", "applied_steps", "scaler_state_dict"):
        torch.testing.assert_close(first[key], second[key], rtol=tolerance, atol=tolerance)
    moments = [state["optimizer_state_dict"]["state"] for state in (first, second)]
    torch.testing.assert_close(*moments, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(("optimizer", "settings"), CASES, ids=str)
def test_it_trains_skips_and_resumes_as_the_cpu_does(optimizer, settings, monkeypatch):
    monkeypatch.setattr("wayfan.training.optimisers.native_precisions", lambda device: ("fp32",))
    monkeypatch.setattr(schedules, "_TABLE_STEPS", 1)  # so that the table of learning rates must grow
    skipping = {"poisoned": (0, 21)}  # the first step of the run, and the first after resuming
    keys = {**BRIEF, **skipping, "optimizer": optimizer, "optimizer_params": settings}
    whole = fitted(SOLO, **keys)
    assert whole["applied_steps"] == 4
    assert_same(fitted_on_the_stand_in(state=fitted(SOLO, 3, **keys), **keys), whole, 1e-4)
    assert_same(fitted(SOLO, state=fitted_on_the_stand_in(3, **keys), **keys), whole, 1e-4)


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
@pytest.mark.parametrize("optimizer", [*FUSED, "adamp", "sgdp", "nmuon"])
def test_a_skipped_step_moves_nothing_and_resuming_is_exact(optimizer, precision):
    keys = {**BRIEF, "optimizer": optimizer, "precision": precision, "norm": nn.BatchNorm2d}
    start = fitted_on_the_stand_in(0, **keys)
    if precision == "fp16":
        start["scaler_state_dict"]["scale"] = 8.0
    begun = fitted_on_the_stand_in(1, start, **keys)
    assert begun["applied_steps"] == 1
    assert_same(fitted_on_the_stand_in(1, begun, **keys), fitted_on_the_stand_in(2, start, **keys), 0)
    skipped = fitted_on_the_stand_in(1, begun, poisoned=(7,), **keys)
    if precision == "fp16":
        assert skipped["scaler_state_dict"]["scale"] == 4
    assert_same(skipped | {"scaler_state_dict": begun["scaler_state_dict"]}, begun, 0)


def test_an_optimiser_that_is_not_fused_waits_once_a_step(stand_in):
    waits = []
    stand_in.stall = lambda reason: stand_in.is_hurried and waits.append(reason)
    fitted(SOLO, 3, optimizer="nmuon")
    assert len(waits) == 3
