import json
import logging
import os
import signal
import sys
import time
from contextlib import closing
from pathlib import Path
from subprocess import PIPE, Popen, run

import pytest
import torch
from helpers import assert_same_training, checkpoint, metrics, sets

import wayfan
from wayfan.core.errors import WayfanError
from wayfan.core.progress import reporting
from wayfan.training import threads
from wayfan.training.device_names import device_of_machine
from wayfan.training.stopping import Stopper
from wayfan.training.trainer import Trainer
from wayfan.workflows import jobs
from wayfan.workflows.jobs import Job, JobDiedError, run_jobs

pytestmark = pytest.mark.skipif(jobs.start_method() != "fork", reason="these jobs are local functions")

FOLDS = sets(data={"folds": 3, "min_future": 150, "val_frames": None})


@pytest.fixture
def cores(monkeypatch):
    """`cores(n)` makes this a machine of n cores and 16 GB, on which the user has set no number of threads."""

    def pretend(count):
        for module in (jobs, threads):
            monkeypatch.setattr(module, "usable_cores", lambda: count)
        torch.set_num_threads(count)

    monkeypatch.setattr(jobs, "usable_memory", lambda: 16 << 30)
    threads.share_cores()  # now, with one thread, so that no watcher outlives the test
    monkeypatch.delenv("OMP_NUM_THREADS")
    yield pretend
    torch.set_num_threads(1)


def until_stopped(stopper):
    while not stopper.is_out_of_time:
        time.sleep(0.01)
    Path("saved").touch()


def test_jobs_are_drawn_as_places_come_free_and_each_fate_is_told(capsys):
    def speaks(_):
        with reporting():
            logging.getLogger("wayfan.anything").warning("one\ntwo")
        return torch.ones(2), device_of_machine()

    works = {
        "speaks": speaks,
        "raises": lambda _: 1 / 0,
        "killed": lambda _: os.kill(os.getpid(), signal.SIGKILL),
        "exits": lambda _: sys.exit(3),
        "unpicklable": lambda _: lambda: 0,
    }
    ended = {}

    def waiting():
        for drawn, job in enumerate(works.items()):
            assert drawn - len(ended) < 2
            yield Job(*job)

    with reporting():
        for outcome in run_jobs(waiting(), ["cuda:1", "cpu"], Stopper()):
            ended[outcome.job.name] = outcome
    tensor, device = ended["speaks"].result
    assert (tensor.tolist(), device) == ([1, 1], "cuda:1")
    assert capsys.readouterr().err == "warning: speaks: one\nwarning: speaks: two\n"
    assert isinstance(ended["raises"].error, ZeroDivisionError)
    assert "1 / 0" in ended["raises"].error.__notes__[0]
    assert isinstance(ended["killed"].error, JobDiedError)
    assert "signal 9" in str(ended["killed"].error)
    assert "status 3" in str(ended["exits"].error)
    assert "pickle" in str(ended["unpicklable"].error)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_to_the_parent_has_its_jobs_save_and_starts_no_more(number):
    signals = Job("signals", lambda stopper: (os.kill(os.getppid(), number), until_stopped(stopper)))
    outcomes = list(run_jobs([signals, signals], ["cpu"], stopper := Stopper()))
    assert (len(outcomes), stopper.signal, Path("saved").exists()) == (1, number, True)


def test_a_caller_that_leaves_early_waits_for_its_jobs_to_save():
    with closing(run_jobs([Job("long", until_stopped), Job("short", bool)], ["cpu"] * 2, Stopper())) as outcomes:
        assert next(outcomes).job.name == "short"
    assert Path("saved").exists()


@pytest.mark.parametrize(
    ("count", "core_count", "threads", "gigabytes", "at_once"),
    [(5, 2, 1, 16, 5), (5, 1, 1, 16, 1), (5, 2, 1, 4, 2), (15, 2, 1, 64, 8), (6, 16, 16, 64, 3)],
)
def test_small_jobs_share_the_cores_in_even_rounds(count, core_count, threads, gigabytes, at_once, monkeypatch):
    monkeypatch.setattr(jobs, "usable_cores", lambda: core_count)
    monkeypatch.setattr(jobs, "usable_memory", lambda: gigabytes << 30)
    assert jobs.places_for_small("cpu", count, threads) == ["cpu"] * at_once


def test_folds_of_seeds_train_at_once_with_the_weights_of_one_at_a_time(cli, quick, cores):
    cores(2)
    notes = cli("train", quick, "--seeds", 2, *FOLDS).err
    assert "6 networks, 6 at once" in notes
    assert "\nquick_seed1, fold 2: Epoch 2:    loss" in notes
    assert metrics("quick_blend")["folds"] == [0, 1, 2]
    cores(1)
    assert "at once" not in cli("train", quick, "--name", "alone", "--set", "seed=1", *FOLDS).err
    for fold in range(3):
        assert_same_training(checkpoint(f"quick_seed1/fold{fold}"), checkpoint(f"alone/fold{fold}"))
    assert metrics("quick_seed1")["nll"] == metrics("alone")["nll"]


def test_seeds_keep_the_threads_of_a_lone_run(cli, quick, cores):
    """The lone run comes first, so the jobs are forked from a process that has used OpenMP."""
    cores(2)
    wide = sets(model={"width": 64}, train={"batch_size": 512, "total_steps": 2, "epoch_size": 1024})
    cli("train", quick, "--name", "alone", "--set", "seed=1", *wide)
    assert "2 at once" in cli("train", quick, "--seeds", 2, *wide).err
    assert_same_training(checkpoint("quick_seed1"), checkpoint("alone"))


def test_a_raster_model_trains_in_turn_unless_jobs_are_asked_for(cli, tiny, cores):
    cores(2)
    torch.set_num_threads(1)
    short = sets(data={"folds": 2, "min_future": 150}, train={"total_steps": 1})
    assert "at once" not in cli("train", tiny, *short).err
    assert "2 at once" in cli("train", tiny, "--jobs", 2, *short).err
    assert "as --max-steps counts" in cli("train", tiny, "--max-steps", 0, "--jobs", 2, *short).err


def test_a_deadline_that_has_passed_still_leaves_a_run_to_carry_on(cli, quick, cores):
    cores(2)
    assert "Run it again" in cli("train", quick, "--max-duration", 0, *FOLDS).err
    assert checkpoint("quick/fold0")["step"] == 0


def test_a_fold_that_fails_is_named_and_the_others_save(cli, quick, cores, monkeypatch):
    def fit(trainer, fit=Trainer.fit):
        if trainer._callback._fold == 1:
            raise WayfanError("It diverged.")
        until_stopped(trainer._stopper)
        fit(trainer)

    cores(2)
    monkeypatch.setattr(Trainer, "fit", fit)
    assert cli.fails("train", quick, *FOLDS) == "error: quick, fold 1: It diverged.\n"
    assert [checkpoint(f"quick/fold{fold}")["step"] for fold in (0, 2)] == [0, 0]


SCRIPT = """
import wayfan
from wayfan.workflows import jobs

print("script ran", flush=True)
jobs.start_method = lambda: "{method}"
wayfan.train("quick", seeds=2, jobs=2, overrides={{"train_params.nb_epochs": {epochs}}})
"""


def test_a_script_needs_no_main_guard_where_jobs_cannot_be_forked(quick):
    Path("script.py").write_text(SCRIPT.format(method="forkserver", epochs=2))
    ended = run([sys.executable, "script.py"], capture_output=True, text=True)
    assert (ended.returncode, ended.stdout) == (0, "script ran\n"), ended.stderr
    assert "2 at once" in ended.stderr
    wayfan.train(quick, name="alone")
    assert_same_training(checkpoint(quick), checkpoint("alone"))


def test_jobs_end_with_a_parent_that_is_killed_and_the_next_call_goes_on(cli, quick):
    Path("script.py").write_text(SCRIPT.format(method="fork", epochs=100_000))
    with Popen([sys.executable, "script.py"], stdout=PIPE, stderr=PIPE, text=True) as parent:
        next(line for line in parent.stderr if line.startswith("quick: Epoch 1:"))
        parent.kill()
        parent.communicate(timeout=60)  # the pipes close once no job is left to hold them
    step = checkpoint(quick)["step"]
    cli("train", quick, "--seeds", 2, "--max-steps", 1)
    assert json.loads(Path("checkpoints/quick/run.json").read_text())["step"] > step
