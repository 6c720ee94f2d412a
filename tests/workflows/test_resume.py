"""However a run is interrupted, it ends where an unbroken one does, and loses nothing."""

import os
import random
import signal
import time
from pathlib import Path

import pytest
from helpers import assert_same_training, checkpoint, files_in, metrics, sets
from jobs import start_command
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from wayfan.training import checkpoints
from wayfan.training.schedules import SCHEDULES


def logged(run, tag):
    events = EventAccumulator(str(next(Path("tensorboard").glob(f"*/{run}"))))
    return [(event.step, event.value) for event in events.Reload().Scalars(tag)]


@pytest.mark.parametrize("workers", [0, 3])
def test_stopping_at_step_7_of_20(cli, tiny, copy_run, workers):
    copy_run("whole")
    assert "stopped at step 7" in cli("train", tiny, "--max-steps", 7).err
    assert "resuming at step 7" in cli("train", tiny, *sets(train={"num_workers": workers})).err
    assert_same_training(checkpoint("whole"), checkpoint(tiny))
    losses = [[entry["train_loss"] for entry in checkpoint(run)["history"]] for run in ("whole", tiny)]
    assert losses[0] == pytest.approx(losses[1])


@pytest.mark.parametrize("scheduler", SCHEDULES)
def test_rates_equal_the_unbroken_ones(cli, tiny, scheduler):
    keys = {"scheduler": scheduler, "scheduler_period": 0.7, "optimiser_milestones": [1], "log_period": 1}
    flags = sets(train={**keys, "val_epoch_size": 4})
    cli("train", tiny, "--name", "whole", *flags)
    cli("train", tiny, "--max-steps", 13, *flags)
    cli("train", tiny, "--continue-epoch", 1, *flags)
    assert logged(tiny, "train/rate") == logged("whole", "train/rate")
    assert [step for step, _ in logged(tiny, "train/rate")] == list(range(1, 21))


def test_sigkill_at_any_moment_changes_nothing(cli, tiny):
    # Saving after every step makes it likely that kills land in the middle of a save.
    flags = sets(train={"nb_epochs": 12, "save_seconds": 1e-6, "val_epoch_size": 16})
    cli("train", tiny, "--name", "whole", *flags)
    rng = random.Random(0)
    for workers, epoch in enumerate([1, 3, 5]):
        process = start_command("train", tiny, *flags, *sets(train={"num_workers": workers}))
        process.wait_for(Path(f"checkpoints/tiny/{epoch:03d}.pt").exists)
        time.sleep(rng.uniform(0, 0.3))
        process.send_signal(signal.SIGKILL)
        assert process.finish().code == -signal.SIGKILL
    cli("train", tiny, *flags, *sets(train={"num_workers": 4}))
    for name in ("last", "best", "012"):
        assert_same_training(checkpoint("whole", name), checkpoint(tiny, name))
    assert sorted(os.listdir("checkpoints/tiny")) == sorted(os.listdir("checkpoints/whole"))  # noqa: PTH208


@pytest.mark.parametrize("writes", range(6))
def test_a_death_between_any_two_files_changes_nothing(cli, tiny, copy_run, monkeypatch, writes):
    copy_run("whole")
    write, left = checkpoints.write_bytes, iter(range(writes))

    def write_until_death(path, content):
        if next(left, None) is None:
            path.with_name(f".{path.name}.1.partial").write_bytes(content[:1000])
            raise SystemExit
        write(path, content)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):  # noqa: PT012
        patch.setattr(checkpoints, "write_bytes", write_until_death)
        cli("train", tiny)
    cli("train", tiny)
    assert {path.name for path in Path("checkpoints/tiny").iterdir()} == {
        path.name for path in Path("checkpoints/whole").iterdir()
    }
    for name in ("last", "best", "001", "002"):
        assert_same_training(checkpoint("whole", name), checkpoint(tiny, name))
    assert metrics(tiny)["nll"] == metrics("whole")["nll"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_a_second_run_is_kept_out(cli, tiny, number):
    flags = sets(train={"epoch_size": 10**6})
    process = start_command("train", tiny, *flags)
    process.wait_for(lambda: any(path.stat().st_size > 500 for path in Path("tensorboard").rglob("events*")))
    for extra in ([], ["--fresh"], ["--fold", 1]):
        assert "Another process is already writing the run 'tiny'" in cli.fails("train", tiny, *flags, *extra)
    process.send_signal(number)
    outcome = process.finish()
    assert outcome.code == 128 + number
    assert f"stopped at step {checkpoint(tiny)['step']}," in outcome.err
    assert "Traceback" not in outcome.err


def test_a_full_disk_is_a_message_and_loses_nothing(cli, tiny):
    cli("train", tiny, "--max-steps", 12)
    before = files_in("checkpoints")
    outcome = start_command("train", tiny, max_file_bytes=10**6).finish()
    assert outcome.code == 1
    assert "Cannot write checkpoints/tiny/" in outcome.err
    assert "Free some disk space" in outcome.err
    assert "Traceback" not in outcome.err
    assert files_in("checkpoints") == before


def test_max_duration_saves_and_exits_0(cli, tiny):
    assert "stopped at step" in cli("train", tiny, "--max-duration", 1, *sets(train={"epoch_size": 10**6})).err
    assert checkpoint(tiny)["epoch"] == 0


def test_continue_epoch_sets_later_checkpoints_aside(cli, tiny):
    flags = sets(train={"nb_epochs": 3})
    cli("train", tiny, *flags)
    before, first_best = files_in("checkpoints"), checkpoint(tiny, "best")
    assert first_best["epoch"] > 1
    cli("train", tiny, "--continue-epoch", 1, "--max-steps", 2, *flags)
    assert {before[name] for name in before if name.endswith(".pt")} <= set(files_in("checkpoints").values())
    assert (checkpoint(tiny)["step"], checkpoint(tiny, "best")["epoch"], metrics(tiny)["epoch"]) == (12, 1, 1)
    assert not Path("checkpoints/tiny/002.pt").exists()
    cli("train", tiny, *flags)
    assert_same_training(checkpoint(tiny, "best"), first_best)


def test_an_epoch_that_was_never_saved(cli, tiny):
    cli("train", tiny, *sets(train={"nb_epochs": 3, "save_period": 2}))
    before = files_in("checkpoints")
    for command in (
        ["train", tiny, "--continue-epoch", 1, *sets(train={"nb_epochs": 3})],
        ["predict", tiny, "--epoch", 1],
    ):
        assert "Epoch 1 was never saved in checkpoints/tiny. Saved epochs: 2, 3." in cli.fails(*command)
    assert files_in("checkpoints") == before


def flip_a_bit(content):
    return content[: len(content) // 2] + bytes([content[len(content) // 2] ^ 1]) + content[len(content) // 2 + 1 :]


@pytest.mark.parametrize("damage", [lambda content: content[:5000], flip_a_bit])
def test_a_damaged_checkpoint_is_named_kept_and_passed_over(cli, tiny, copy_run, damage):
    copy_run("whole")
    cli("train", tiny, "--max-steps", 15)
    last = Path("checkpoints/tiny/last.pt")
    last.write_bytes(damaged := damage(last.read_bytes()))
    assert "last.pt is damaged" in cli.fails("predict", tiny, "--epoch", "last")
    outcome = cli("train", tiny)
    assert "last.pt is damaged" in outcome.err
    assert "resuming at step 10" in outcome.err
    assert damaged in files_in("checkpoints/tiny/set-aside").values()
    assert_same_training(checkpoint("whole"), checkpoint(tiny))


def test_with_no_sound_checkpoint_nothing_is_touched(cli, tiny):
    cli("train", tiny, "--max-steps", 2)
    Path("checkpoints/tiny/last.pt").write_bytes(b"not a checkpoint")
    before = files_in("checkpoints")
    assert "start again with --fresh" in cli.fails("train", tiny)
    assert files_in("checkpoints") == before


def test_best_alone_is_resumed_from_and_not_replaced_by_a_new_start(cli, tiny, copy_run):
    copy_run(tiny)
    best = Path("checkpoints/tiny/best.pt").read_bytes()
    for name in ("001", "002", "last"):
        Path(f"checkpoints/tiny/{name}.pt").unlink()
    assert "Epoch 1" not in cli("train", tiny).err
    assert Path("checkpoints/tiny/best.pt").read_bytes() == best


def test_a_run_remembers_its_data(cli, demo):
    flags = sets(train={"batch_size": 4})
    cli("train", "demo_vector", "--data", demo, "--max-steps", 1, *flags)
    assert "resuming at step 1" in cli("train", "demo_vector", "--max-steps", 1, *flags).err
    assert not Path("data").exists()
