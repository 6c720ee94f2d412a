import json
import os
import shutil
import sys
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

import wayfan
from wayfan.cli import main
from wayfan.ensembling.blend import Blend
from wayfan.training.devices import Placement
from wayfan.training.stopping import Stopper
from wayfan.training.trainer import Trainer
from wayfan.workflows import doctor_run


@pytest.fixture
def doctor(capsys):
    def examine(*flags):
        code = main(["doctor", "--json", *flags])
        found = json.loads(capsys.readouterr().out)
        assert code == int(bool(found["problems"]) or not all(check["passed"] for check in found["checks"]))
        return found

    return examine


def test_the_report_describes_the_machine(cli):
    report = cli("doctor").out
    assert torch.__version__ in report
    assert f"GB in {Path.cwd()}" in report
    assert "No problem was found" in report


def test_a_cpu_only_build_beside_a_gpu_is_a_problem(doctor, monkeypatch, tmp_path):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho Tesla T4\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", None)
    (problem,) = doctor()["problems"]
    assert "cannot use the Tesla T4: it is a CPU-only build" in problem


def test_packages_and_disk_are_examined(doctor, monkeypatch):
    installed = metadata.version

    def version(name):
        if name in ("pyproj", "timm"):
            raise metadata.PackageNotFoundError(name)
        return "1.5.3" if name == "pandas" else installed(name)

    monkeypatch.setattr(metadata, "version", version)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=3e8))
    found = doctor()
    assert "geo" in found["missing_extras"]
    for words in ("pandas is 1.5.3", "timm is not installed", "Only 0.3 GB is free"):
        assert words in " ".join(found["problems"])


def test_a_pytorch_that_cannot_be_imported_still_gives_a_report(doctor, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    found = doctor("--run")
    assert "import of torch halted" in found["problems"][0]
    assert found["versions"]["wayfan"] == wayfan.__version__
    assert not found["checks"]


def test_the_main_job_passes_and_leaves_nothing(doctor):
    checks = doctor("--run")["checks"]
    assert [check["part"] for check in checks[:13]] == [*["train", "stop", "resume", "predict"] * 3, "blend"]
    assert checks[8]["model"] == "init"
    assert all(check["passed"] for check in checks), checks
    assert not list(Path().iterdir())


def failed_parts(precision):
    checks = doctor_run.run_checks("cpu")
    return {(check.model, check.part) for check in checks if not check.passed and check.precision == precision}


def test_a_lost_optimiser_state_fails_resuming_and_a_bad_blend_fails_blending(monkeypatch):
    resume = Trainer.load_state_dict
    merge = Blend.merge

    def forgetful(trainer, state):
        resume(trainer, state)
        trainer.backend._optimiser.state.clear()

    def shifted(blender, members):
        forecast = merge(blender, members)
        return replace(forecast, modes=forecast.modes + 10)

    monkeypatch.delitem(doctor_run.MODELS, "init")
    monkeypatch.setattr(doctor_run, "native_precisions", lambda _: ["fp32"])
    monkeypatch.setattr(Trainer, "load_state_dict", forgetful)
    monkeypatch.setattr(Blend, "merge", shifted)
    assert failed_parts("fp32") == {("raster", "resume"), ("vector", "resume"), ("all", "blend")}


def test_wrong_arithmetic_in_one_precision_and_an_ignored_stop_fail(monkeypatch):
    def send(placement, tensors):
        if placement.precision == "fp32":
            return tensors
        return {name: tensor if name.startswith("target") else tensor * False for name, tensor in tensors.items()}

    monkeypatch.setattr(doctor_run, "MODELS", {"vector": "demo_vector"})
    monkeypatch.setattr(doctor_run, "native_precisions", lambda _: ["fp32", "bf16"])
    monkeypatch.setattr("wayfan.training.devices.native_precisions", lambda _: ["fp32", "bf16"])
    monkeypatch.setattr(Placement, "autocast", lambda _: torch.autocast("cpu", enabled=False))
    monkeypatch.setattr(Placement, "send", send)
    monkeypatch.setattr(Stopper, "count_step", lambda _: None)
    assert failed_parts("bf16") >= {("vector", "train"), ("vector", "stop"), ("vector", "predict")}
