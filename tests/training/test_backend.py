"""One optimiser step. Every test also runs on a GPU where there is one."""

import copy

import pytest
import timm.optim
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from wayfan.core.errors import WayfanError
from wayfan.models.base import Trainable
from wayfan.training import devices, optimisers
from wayfan.training.backend import Backend
from wayfan.training.optimisers import parameter_groups
from wayfan.training.params import TrainParams

NEEDS_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


class Small(Trainable):
    def __init__(self, norm=nn.BatchNorm2d):
        super().__init__()
        torch.manual_seed(0)
        self.body = nn.Sequential(nn.Conv2d(2, 4, 2), norm(4), nn.ReLU(), nn.Flatten())
        self.head = nn.Linear(16, 1)

    def forward(self, batch):
        return {"y": self.head(self.body(batch["x"]))[:, 0]}

    def loss(self, output, batch):
        return {"squared": (output["y"] - batch["target"]).square().mean()}


def batch(step=0, x_scale=1.0):
    generator = torch.Generator().manual_seed(step)
    return {
        "x": torch.randn(10, 2, 3, 3, generator=generator) * x_scale,
        "target": torch.randn(10, generator=generator) * 9,
    }


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=NEEDS_GPU)])
def backend_with(request, emulated_half_precision):
    def make(model=None, **keys):
        return Backend(model or Small(), TrainParams(**{"device": request.param, "precision": "fp32", **keys}), 10)

    return make


def snapshot(backend):
    state = backend.state_dict()
    moments = state["optimizer_state_dict"]["state"]
    return copy.deepcopy([state["model_state_dict"], state["ema_state_dict"], moments, state["applied_steps"]])


@pytest.mark.parametrize("optimizer", ["adamw", "sgd", "adamp", "whitening"])
@pytest.mark.parametrize("fault", ["gradient", "input"])
def test_a_non_finite_step_moves_nothing(backend_with, optimizer, fault):
    backend, unbroken = (backend_with(optimizer=optimizer, ema_decay=0.9, weight_decay=0.1) for _ in range(2))
    for step in range(3):  # the very first step is a bad one too
        hook = backend.model.head.weight.register_hook(lambda gradient: gradient / (fault != "gradient"))
        assert not backend.step(batch(x_scale=float("nan") if fault == "input" else 1))["applied"]
        hook.remove()
        assert backend.step(batch(step))["rate"] == unbroken.step(batch(step))["rate"]
    torch.testing.assert_close(snapshot(backend), snapshot(unbroken), rtol=0, atol=0)


def test_the_loss_scale_backs_off_and_survives_a_resume(backend_with):
    backend, resumed = backend_with(precision="fp16"), backend_with(precision="fp16")
    skipped = sum(not backend.step(batch())["applied"] for _ in range(8))
    assert 0 < skipped < 8
    resumed.load_state_dict(backend.state_dict())
    assert resumed.state_dict()["scaler_state_dict"]["scale"] == 65536 / 2**skipped


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_gradients_are_unscaled_and_then_clipped(backend_with, precision):
    plain = {"optimizer_params": {"momentum": 0, "nesterov": False}, "scheduler": "constant", "initial_lr": 1}
    backend = backend_with(optimizer="sgd", grad_clip=0.5, precision=precision, **plain)
    before = torch.cat([weight.flatten() for weight in backend.model.parameters()]).detach()
    statistics = next(step for step in (backend.step(batch()) for _ in range(10)) if step["applied"])
    after = torch.cat([weight.flatten() for weight in backend.model.parameters()]).detach()
    assert (after - before).norm().item() == pytest.approx(0.5, rel=1e-3)
    assert statistics["gradient_norm"].item() == pytest.approx(
        backend_with().step(batch())["gradient_norm"].item(), rel=0.05
    )


def test_accumulation_equals_one_large_batch(backend_with):
    whole, parts = (
        backend_with(Small(nn.Identity), optimizer="sgd", batch_size=len(batch()["x"]), accumulation_steps=count)
        for count in (1, 3)
    )
    for step in range(3):
        passes = [{name: tensor[places] for name, tensor in batch(step).items()} for places in parts.passes]
        torch.testing.assert_close(parts.step(*passes), whole.step(batch(step)), rtol=1e-3, atol=1e-5)
    torch.testing.assert_close(parts.model.state_dict(), whole.model.state_dict(), rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "reference", "arguments"),
    [
        ("adam", torch.optim.Adam, {"eps": 1e-6}),
        ("adamw", torch.optim.AdamW, {"eps": 1e-6}),
        ("sgd", torch.optim.SGD, {"momentum": 0.9, "nesterov": True}),
        ("adamp", timm.optim.AdamP, {}),
        ("sgdp", timm.optim.SGDP, {"momentum": 0.9, "nesterov": True}),
        ("RMSprop", torch.optim.RMSprop, {}),
        ("lamb", timm.optim.Lamb, {}),
        ("muon", timm.optim.Muon, {}),
    ],
)
def test_optimisers_match_a_plain_loop(backend_with, name, reference, arguments):
    backend = backend_with(Small(nn.Identity), optimizer=name, scheduler="constant", initial_lr=0.01, grad_clip=0)
    assert backend.model.body[0].weight.is_contiguous(memory_format=torch.channels_last)
    model = Small(nn.Identity)
    optimiser = reference(model.parameters(), lr=0.01, weight_decay=0, **arguments)
    for step in range(5):
        backend.step(batch(step))
        optimiser.zero_grad()
        model.loss(model(batch(step)), batch(step))["squared"].backward()
        optimiser.step()
    torch.testing.assert_close(backend.model.state_dict(), model.state_dict(), rtol=1e-2, atol=1e-4, check_device=False)


@pytest.mark.parametrize("name", ["head.weight", "body.1.running_mean", "body.1.running_var"])
def test_the_ema_of_weights_and_running_statistics_follows_its_recurrence(backend_with, name):
    backend = backend_with(ema_decay=0.3, initial_lr=0.1, scheduler="constant")
    expected = backend.model.state_dict()[name].clone()
    for step in range(6):
        backend.step(batch(step))
        expected = expected.lerp(backend.model.state_dict()[name], 1 - min(0.3, (step + 1) / (step + 10)))
    torch.testing.assert_close(backend.model_to_validate.state_dict()[name], expected)


def test_groups_have_their_own_rates_and_spare_biases_and_norms():
    model = Small()
    params = TrainParams(initial_lr=1, weight_decay=0.1, lr_multipliers={"body": 0.5, "body.1": 3, "rest": 2})
    found = {
        id(w): (group["lr"], group["weight_decay"])
        for group in parameter_groups(model, params)
        for w in group["params"]
    }
    assert [found[id(weight)] for weight in model.parameters()] == [
        (0.5, 0.1),
        (0.5, 0),
        (3, 0),
        (3, 0),
        (2, 0.1),
        (2, 0),
    ]
    with pytest.raises(WayfanError, match="Did you mean 'head'"):
        parameter_groups(model, TrainParams(lr_multipliers={"haed": 2}))


class ResultTypes(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = set()

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        result = function(*arguments, **keywords or {})
        self.seen.add(getattr(result, "dtype", None))
        return result


@pytest.mark.parametrize(
    "keys",
    [
        *({"optimizer": name} for name in ("nmuon", "adamuon", "adafactorbv")),
        {"precision": "bf16"},
        {"precision": "fp16"},
    ],
    ids=str,
)
@pytest.mark.parametrize("native", [("fp32",), ("fp32", "bf16", "fp16")])
def test_half_precision_is_used_only_where_it_is_native(monkeypatch, keys, native):
    for module in (devices, optimisers):
        monkeypatch.setattr(module, "native_precisions", lambda device: native)
    backend = Backend(Small(), TrainParams(device="cpu", **keys), 10)
    with ResultTypes() as results:
        backend.step(batch())
    assert bool(results.seen & {torch.bfloat16, torch.float16}) == ("bf16" in native)


@pytest.mark.parametrize(
    ("capability", "asked", "used"),
    [((7, 5), "auto", "fp16"), ((7, 5), "bf16", "fp16"), ((9, 0), "auto", "bf16"), ((9, 0), "fp16", "fp16")],
)
def test_a_gpu_is_given_a_precision_that_it_has(monkeypatch, caplog, capability, asked, used):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "set_device", lambda device: None)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    assert devices.Placement.choose(TrainParams(device="cuda", precision=asked)).precision == used
    assert ("can only emulate" in caplog.text) == (asked == "bf16")


@NEEDS_GPU
def test_a_whole_run_on_the_gpu(cli, tiny):
    assert "on cuda" in cli("train", tiny, "--set=train_params.device=cuda", "--max-steps", 7).err
    assert "is finished" in cli("train", tiny, "--set=train_params.device=cuda").err
    cli("predict", tiny, "--split", "test")
