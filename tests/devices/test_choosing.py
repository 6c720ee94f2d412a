"""Which device a command uses. The GPUs are mocked."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import checkpoint, sets
from stand_in import DEVICE

import wayfan
from wayfan.cli import main
from wayfan.training import devices
from wayfan.training.devices import usable_devices
from wayfan.workflows.jobs import places_for, places_for_small

P100 = ("Tesla P100", (6, 0))
T4 = ("Tesla T4", (7, 5))
SAVE = torch.save


@pytest.fixture
def gpus(monkeypatch):
    def install(*cards, builds=("sm_75", "sm_80", "sm_90", "compute_90")):
        devices._warn_once.cache_clear()
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(cards))
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: list(builds))
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda number: cards[number][0])
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda number: cards[number][1])

    return install


@pytest.mark.parametrize(("capability", "device"), [((7, 0), "cpu"), ((8, 9), "cuda:0"), ((12, 0), "cuda:0")])
def test_a_gpu_needs_kernels_of_its_own_generation_or_older_ptx(gpus, capability, device):
    gpus(("A GPU", capability))
    assert usable_devices() == [device]


def test_jobs_take_the_gpus_that_can_be_used(gpus, monkeypatch):
    monkeypatch.setattr("wayfan.workflows.jobs.usable_memory", lambda: 16 << 30)
    gpus(P100, T4, T4)
    assert places_for_small("auto", 5, 1) == ["cuda:1", "cuda:2"]
    assert places_for("cuda", 3) == ["cuda:1", "cuda:2", "cuda:1"]
    assert places_for("cuda:2") == ["cuda:2"]


def test_a_gpu_without_kernels_is_named_and_not_used(cli, tiny, copy_run, gpus):
    copy_run(tiny)
    gpus(P100)
    notes = cli("predict", tiny).err
    assert "no kernels for the Tesla P100 (sm_60). Choose another GPU (on Kaggle, the T4)" in notes
    assert "Using the CPU" in notes
    assert "no kernels for the Tesla P100" in cli.fails("train", tiny, *sets(train={"device": "cuda"}))


@pytest.mark.parametrize(("cards", "scenes", "batch_size"), [([T4], 60, 512), ([T4], 10, 128), ([P100], 60, 128)])
def test_init_sizes_its_recipe_for_a_usable_gpu_and_enough_rows(cli, gpus, cards, scenes, batch_size):
    gpus(*cards)
    scene, track, step = np.indices((scenes, 10, 100)).reshape(3, -1)
    tracks = {"scene_id": scene, "track_id": track, "time_s": step / 10, "x": step * (1 + track) / 10, "y": 3.0 * track}
    experiment = wayfan.load_experiment(wayfan.init(pd.DataFrame(tracks), name="sized"))
    assert experiment.train_params.batch_size == batch_size
    assert experiment.model_params.width == (128 if batch_size == 512 else 64)


def test_the_doctor_names_it_too(gpus, monkeypatch, capsys):
    gpus(P100)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: type("GPU", (), {"name": "", "total_memory": 0}))
    monkeypatch.setattr(devices, "native_precisions", lambda _: ("fp32",))
    assert main(["doctor", "--json"]) == 1
    found = json.loads(capsys.readouterr().out)
    assert (found["device"], "no kernels for the Tesla P100" in found["problems"][0]) == ("cpu", True)


def test_a_run_that_stored_another_machines_gpu_predicts_and_resumes_here(cli, quick):
    cli("train", quick, "--max-steps", 3, *sets(train={"device": "cpu"}))
    stored = Path("checkpoints/quick/experiment.yaml")
    assert "device: auto" in stored.read_text()
    stored.write_text(stored.read_text().replace("device: auto", "device: cuda:7"))  # as older releases did
    cli("predict", quick)
    assert "resuming at step 3" in cli("train", "checkpoints/quick").err


def test_the_machines_device_holds_for_predicting_and_for_learned_blenders(cli, tiny, copy_run, monkeypatch):
    copy_run(tiny)
    cli("predict", tiny)
    cli("train", tiny, "--name", "other", *sets(train={"nb_epochs": 1}))
    cli("predict", "other")
    monkeypatch.setenv("WAYFAN_DEVICE", "cuda:7")
    assert "asks for cuda:7" in cli.fails("predict", tiny, "--split", "test")
    assert "asks for cuda:7" in cli.fails("ensemble", tiny, "other", "--method", "stack")
    monkeypatch.setenv("WAYFAN_DEVICE", "mps")
    assert "Choose auto, cpu, cuda, or one GPU" in cli.fails("predict", tiny, "--split", "test")


def test_an_experiments_device_holds_when_it_resumes_and_for_its_refits_and_blends(quick, monkeypatch):
    monkeypatch.setenv("WAYFAN_DEVICE", "cuda:7")
    Path("on_cpu.yaml").write_text("base: quick\ntrain_params: {device: cpu}")
    wayfan.train("on_cpu", max_steps=1)
    assert wayfan.train("on_cpu", seeds=2, full=True).is_finished


def test_a_devices_checkpoint_loads_on_a_cpu(cli, quick, stand_in, monkeypatch):
    monkeypatch.setattr(torch, "save", SAVE)
    assert f"on {DEVICE}" in cli("train", quick, "--max-steps", 1).err
    tensors = [leaf for leaf in torch.utils._pytree.tree_leaves(checkpoint(quick)) if torch.is_tensor(leaf)]
    assert {tensor.device.type for tensor in tensors} == {"cpu"}
