"""A run in many pieces, and the records that it leaves."""

import json
import os
import shutil
import signal
import struct
import subprocess
from pathlib import Path

import on_ranks
import pandas as pd
import pyarrow.parquet as pq
import pytest
import torch
from helpers import REPOSITORY, assert_same_training, checkpoint, metrics, sets
from jobs import call_on_ranks, start_job
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from wayfan.cli import main
from wayfan.training.stopping import Stopper


@pytest.mark.parametrize("size", [1, 2])
def test_many_leases_end_on_the_unbroken_weights(tiny, size):
    call_on_ranks(size, on_ranks.leases, tiny)
    assert_same_training(checkpoint("whole"), checkpoint("cut"))
    for whole, cut in zip(checkpoint("whole")["history"], checkpoint("cut")["history"], strict=True):
        assert cut == whole | {"train_loss": pytest.approx(whole["train_loss"])}
    events = EventAccumulator("tensorboard/regression_multi_mode/cut", purge_orphaned_data=False).Reload()
    assert [event.step for event in events.Scalars("val/nll")] == [10, 20]
    steps = [event.step for event in events.Scalars("loss/total")]
    assert steps == sorted(set(steps)) == pd.read_csv(f"{events.path}/throughput.csv")["step"].tolist()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1])
def test_a_signal_in_the_middle_of_a_validation(cli, tiny, monkeypatch, number):
    asked = Stopper.is_out_of_time.fget
    with monkeypatch.context() as patch:
        patch.setattr(Stopper, "is_out_of_time", property(lambda self: signal.raise_signal(number) or asked(self)))
        assert main(["train", tiny]) == 128 + number
    assert (checkpoint(tiny)["step"], checkpoint(tiny)["epoch"]) == (10, 0)
    assert checkpoint(tiny)["unfinished_validation"]["step"] == 10


def test_a_deadline_and_a_signal_stop_oof_forecasts_which_end_as_an_unbroken_run_s(cli, tiny, monkeypatch):
    fold = [
        "--fold",
        "0",
        *sets(data={"folds": 2, "folds_like_val": True}, train={"nb_epochs": 1, "val_epoch_size": 9}),
    ]
    cli("train", tiny, *fold, "--name", "whole")
    shutil.copytree("checkpoints/whole", "checkpoints/cut")
    Path("oof/cut").mkdir()
    Path("oof/cut/.fold0.000000000000.piece").write_text("damaged")
    assert "stopped in its OOF forecasts" in cli("train", "cut", "--fold", 0, "--max-duration", 0.001).err
    asked = Stopper.is_out_of_time.fget
    with monkeypatch.context() as patch:
        patch.setattr(Stopper, "is_out_of_time", property(lambda self: signal.raise_signal(15) or asked(self)))
        assert main(["train", "cut", "--fold", "0"]) == 128 + 15
    assert [pq.read_metadata(path).num_rows for path in Path("oof/cut").iterdir()] == [16, 16]
    cli("train", "cut", "--fold", 0)
    assert pq.read_table("oof/cut/fold0.parquet").equals(pq.read_table("oof/whole/fold0.parquet"))
    assert metrics("cut")["nll"] == pytest.approx(metrics("whole")["nll"], rel=1e-12)


def test_a_deadline_stops_a_model_s_own_scores_between_groups(cli, tiny):
    flags = sets(
        data={"val_frames": None},
        model={"model_type": "contrastive"},
        train={"total_steps": 1, "val_epoch_size": 256, "batch_size": 128},
    )
    cli("train", tiny, *flags, "--name", "whole")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Stopper, "is_out_of_time", True)
        cli("train", tiny, *flags)
        assert len(checkpoint(tiny)["unfinished_validation"]["groups"]) == 1
        cli("train", tiny, *flags)
    assert checkpoint(tiny)["history"] == checkpoint("whole")["history"]


def test_a_run_records_how_it_was_made(cli, tiny):
    for command in ("init -q", "-c user.name=n -c user.email=n@example.com commit -q --allow-empty -m start"):
        subprocess.run(["git", *command.split()], check=True)
    cli("train", tiny)
    record = json.loads(Path("checkpoints/tiny/run.json").read_text())
    assert record["git"]["commit"] == subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).strip()
    assert record["versions"]["torch"].partition("+")[0] == torch.__version__.partition("+")[0]
    assert record["settings"]["train_params"]["batch_size"] == 8
    assert (record["fingerprints"]["val"], record["best_epoch"]) == (metrics(tiny)["data"], metrics(tiny)["epoch"])
    assert [entry["epoch"] for entry in record["history"]] == [1, 2]
    assert 1e8 < record["peak_memory"]["host_bytes"] < 1e11


def wandb_rows(path):
    """An offline run is a LevelDB log: blocks of 32 KB that hold pieces of records, after a 7-byte header."""
    from wandb.proto.wandb_internal_pb2 import Record

    content, place, pieces = path.read_bytes(), 7, b""
    while place < len(content):
        _, length, kind = struct.unpack_from("<IHB", content, place)
        pieces, place = pieces + content[place + 7 : place + 7 + length], place + 7 + length
        place += padding if (padding := -place % 32768) < 7 else 0
        if kind in (1, 4):  # a whole record, or its last piece
            items, pieces = Record.FromString(pieces).history.item, b""
            if items:
                yield {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


def test_wandb_carries_on_one_run_with_no_doubled_points(tiny):
    flags = sets(train={"wandb_project": "tests", "log_period": 1, "val_epoch_size": 8})
    home = {f"WANDB_{name}_DIR": str(Path.cwd()) for name in ("CONFIG", "CACHE", "DATA")}
    environment = {**home, "WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
    for more in (["--max-steps", 13], ["--continue-epoch", 1]):  # steps 11 to 13 are trained twice
        (outcome,) = start_job(1, "train", tiny, *flags, *more, environment=environment).finish()
        assert outcome.code == 0, outcome.err
    files = sorted(Path("wandb").glob("offline-run-*/*.wandb"))
    assert len(files) == 2
    assert files[0].name == files[1].name  # which holds the run's id
    rows = [row for path in files for row in wandb_rows(path)]
    assert [row["step"] for row in rows if "loss/total" in row] == list(range(1, 21))
    assert [row["step"] for row in rows if "val/nll" in row] == [10, 20]
    assert [row["_step"] for row in rows] == list(range(len(rows)))


FAKE_SLURM = {
    "scontrol": 'if [ "$1" = show ]; then echo 127.0.0.1; else echo "$@" >> requests; fi',
    "srun": 'SLURM_NTASKS=8 SLURM_PROCID=5 SLURM_LOCALID=1 exec "$@"',
    "python": 'printf "%s\\n" "$MASTER_ADDR:$MASTER_PORT" "$@" > command; exit $STATUS',
}


@pytest.mark.parametrize(("status", "is_requeued"), [(0, False), (1, False), (128 + signal.SIGUSR1, True)])
def test_the_slurm_script_requeues_only_when_time_ran_out(status, is_requeued):
    for name, body in FAKE_SLURM.items():
        Path(name).write_text(f"#!/bin/sh\n{body}\n")
        Path(name).chmod(0o755)
    environment = {
        "PATH": f"{Path.cwd()}:{os.defpath}",
        "SLURM_JOB_ID": "31234",
        "SLURM_JOB_NODELIST": "n",
        "STATUS": str(status),
    }
    code = subprocess.run([REPOSITORY / "scripts/train.slurm", "demo", "--name", "a $b"], env=environment).returncode
    assert Path("command").read_text().splitlines() == [
        *("127.0.0.1:21234", "-m", "wayfan", "train", "demo", "--name", "a $b"),
        *("--world_size", "8", "--rank", "5", "--local_rank", "1"),
    ]
    assert code == (0 if is_requeued else status)
    assert [path.read_text() for path in Path().glob("requests")] == ["requeue 31234\n"] * is_requeued
