import os

# Tests run two at a time, and two threads each would fight over the cores.
os.environ["OMP_NUM_THREADS"] = "1"
# So that no line break falls within the words that a test looks for. test_terminal.py tries the usual width.
os.environ["WAYFAN_COLUMNS"] = "5000"

import gc
import logging
import shutil
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

import pytest
from helpers import REPOSITORY, TINY, Outcome

from wayfan.cli import main
from wayfan.datasets.lyft.demo import write_competition

REAL_DATA = (REPOSITORY / os.environ.get("WAYFAN_TEST_DATA", "../shared/data")).resolve()


def pytest_collection():
    gc.set_threshold(100_000)  # by default the collector walks PyTorch's million objects again and again


@pytest.fixture(scope="session")
def real_data():
    if not (REAL_DATA / "l5kit-reference").is_dir():
        reason = f"no real data in {REAL_DATA}; set WAYFAN_TEST_DATA"
        pytest.fail(reason) if os.environ.get("WAYFAN_REQUIRE_TEST_DATA") else pytest.skip(reason)
    return REAL_DATA


@pytest.fixture(scope="session")
def reference(real_data):
    return real_data / "l5kit-reference"


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """A simulated competition: 6 training, 2 validation and 2 test scenes. Tests that damage it take a copy."""
    folder = tmp_path_factory.mktemp("demo") / "data"
    write_competition(folder, scenes=10)
    return folder


@pytest.fixture(scope="session", autouse=True)
def _shared_store(tmp_path_factory):
    os.environ["WAYFAN_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session", autouse=True)
def _without_waiting_for_the_disk():
    """Only a power cut could tell the difference. A closed file is still an error."""
    with patch("os.fsync", os.fstat):
        yield


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    log = logging.getLogger("wayfan")
    log.handlers, log.propagate = [], True


@pytest.fixture
def tiny(demo):
    """Writes experiments/tiny.yaml: 2 epochs of 10 steps, with dropout, augmentation and EMA, so all must resume."""
    Path("experiments").mkdir()
    Path("experiments/tiny.yaml").write_text(TINY.format(root=demo))
    return "tiny"


@pytest.fixture(scope="session")
def _workspaces():
    return {}


@pytest.fixture
def copy_run(cli, tiny, _workspaces, tmp_path_factory):
    """`copy_run(name, *flags)` brings a run of `tiny` that is trained once a session. Call it before any patch."""

    def copy_in(*run):
        if run not in _workspaces:
            folder = tmp_path_factory.mktemp("trained")
            shutil.copytree("experiments", folder / "experiments")
            with chdir(folder):
                cli("train", tiny, "--name", *run)
            _workspaces[run] = folder
        shutil.copytree(_workspaces[run], ".", dirs_exist_ok=True, ignore=shutil.ignore_patterns("experiments"))

    return copy_in


@pytest.fixture
def quick(demo, monkeypatch):
    """Writes quick.yaml, for tests that train many runs: 2 epochs of 2 steps, and no pictures, which take longer."""
    monkeypatch.setattr("wayfan.workflows.training.validation.Validation.picture", lambda *_: None)
    Path("quick.yaml").write_text(
        f"data_params: {{root: {demo}, val_frames: [50, 99]}}\n"
        "model_params: {model_type: social_mlp, width: 8, encoder_layers: 0}\n"
        "train_params: {nb_epochs: 2, epoch_size: 16, batch_size: 8, ema_decay: 0.9, num_workers: 0}\n"
    )
    return "quick"


@pytest.fixture
def emulated_half_precision(monkeypatch):
    """Lets a CPU with no instructions for bf16 or fp16 use them."""
    monkeypatch.setattr("wayfan.training.devices.native_precisions", lambda device: ("fp32", "bf16", "fp16"))


@pytest.fixture
def cli(capsys):
    """Runs a command line in this process. `cli(...)` must succeed; `cli.fails(...)` gives the one error message."""

    def attempt(*arguments):
        capsys.readouterr()
        code = main([str(argument) for argument in arguments])
        return Outcome(code, *capsys.readouterr())

    def run(*arguments):
        outcome = attempt(*arguments)
        assert outcome.code == 0, outcome.err
        return outcome

    def fails(*arguments):
        outcome = attempt(*arguments)
        assert outcome.code == 1
        assert outcome.err.count("error: ") == 1
        return outcome.err[outcome.err.index("error: ") :]

    run.fails = fails
    return run
