"""The stand-in notices each kind of fault, when it is planted in a model that is otherwise sound."""

import numpy as np
import pytest
import torch
from on_ranks import Small, fitted
from stand_in import DeviceFault

from wayfan.training.distributed.ranks import SOLO

FAULTS = {
    "wrong device": [
        lambda y: y + torch.zeros(1),
        lambda y: y / torch.ones(())[..., None],
        lambda y: torch.stack([y.sum(), torch.zeros(())]).sum() + y,
    ],
    "blocking copy": [
        lambda y: y + y.new_tensor([1]),
        lambda y: y + torch.tensor(1, device=y.device),
        lambda y: y + torch.ones(1).to(y.device),
        lambda y: y + torch.ones(1).to(y.device, non_blocking=True),  # not pinned
        lambda y: y + y[[0]],
        lambda y: y + y[np.array([0])],
    ],
    "wait for the device": [
        lambda y: y + y.sum().item(),
        lambda y: y if y.sum() > 0 else -y,
        lambda y: y + len(y.tolist()),
        lambda y: y + y[y > 0].sum(),
        lambda y: y + y[y.argmax()],
        lambda y: y + len(y.nonzero()),
    ],
}


def plant(monkeypatch, fault):
    forward = Small.forward
    monkeypatch.setattr(Small, "forward", lambda self, batch: {"y": fault(forward(self, batch)["y"])})


@pytest.mark.parametrize(("kind", "fault"), [(kind, fault) for kind in FAULTS for fault in FAULTS[kind]])
def test_a_planted_fault_fails(stand_in, monkeypatch, kind, fault):
    plant(monkeypatch, fault)
    with pytest.raises(DeviceFault, match=kind):
        fitted(SOLO, 1)


def test_a_wait_in_the_backward_pass_fails(stand_in, monkeypatch):
    def fault(y):
        y.register_hook(lambda gradient: gradient * gradient.sum().item())
        return y

    plant(monkeypatch, fault)
    with pytest.raises(DeviceFault, match="wait for the device"):
        fitted(SOLO, 1)


def test_what_a_gpu_does_without_waiting_passes(stand_in, monkeypatch):
    plant(monkeypatch, lambda y: y * torch.ones(()) + y[torch.arange(1, device=y.device)] + y.new_ones(1))
    assert fitted(SOLO, 1)["applied_steps"] == 1
