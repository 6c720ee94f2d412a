"""Jobs under a scheduler that speaks Gavel's protocol."""

import signal
import threading
from contextlib import chdir
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import torch
from gavel_scheduler import JOB_ID, Cluster
from helpers import assert_same_training, checkpoint, files_in, sets
from jobs import run_job

FLAGS = sets(train={"val_epoch_size": 40})


@pytest.fixture
def cluster_of(tiny):
    clusters = []

    def make(size, total_steps, *flags):
        clusters.append(Cluster(["train", tiny, *FLAGS, *flags], total_steps, size))
        return clusters[-1]

    yield make
    for cluster in clusters:
        cluster.server.stop(None)


def saved(cluster):
    return torch.load(cluster.folder / "checkpoints/tiny/last.pt", weights_only=True)


@pytest.mark.parametrize("size", [1, 2])
def test_a_job_is_preempted_extended_resumed_and_completed(cluster_of, tiny, size):
    cluster = cluster_of(size, 20 * size)
    # Renewed at three quarters of its steps, and cut short.
    assert cluster.launch(lambda _: (8, 1000.0), lambda _: (7, 1e9)) == [7] * size
    assert sorted((asked[1], asked[2], asked[3], asked[5], asked[6]) for asked in cluster.renewals) == [
        (JOB_ID, worker, 6, 8, 1000.0) for worker in range(size)
    ]
    assert saved(cluster)["step"] == 7
    # Extended from 4 steps to 8, through a validation, and then no further.
    assert cluster.launch(lambda _: (4, 500.0, 500.0), lambda _: (8, 1000.0)) == [8] * size
    assert sorted(asked[3] for asked in cluster.renewals) == [3] * size + [7] * size
    assert cluster.launch() == [5] * size
    assert cluster.done == 20 * size
    assert "is finished" in cluster.outcomes[0].err
    assert not Path("checkpoints").exists()
    run_job(size, "train", tiny, *FLAGS)
    assert_same_training(saved(cluster), checkpoint(tiny))


def test_a_job_is_not_complete_until_its_last_validation_is(cluster_of):
    cluster = cluster_of(1, 3)
    assert cluster.launch(renewal=lambda asked: (asked[5], 1e-9)) == [2]  # all 3 are saved
    assert (saved(cluster)["step"], saved(cluster)["is_finished"]) == (3, False)
    assert cluster.launch() == [1]
    assert (cluster.done, saved(cluster)["is_finished"]) == (3, True)


@pytest.mark.parametrize(("size", "batch_size", "launches"), [(1, 13, 7), (2, 40, 3)])
def test_a_fold_whose_forecasts_outlast_many_leases_is_neither_dropped_nor_complete_too_soon(
    cluster_of, tiny, size, batch_size, launches
):
    settings = sets(
        data={"folds": 2, "folds_like_val": True},
        model={"model_type": "social_mlp"},
        train={"batch_size": batch_size, "epoch_size": 8 * batch_size, "val_epoch_size": 9},
    )
    cluster = cluster_of(size, 8 * size, "--fold", 0, *settings)
    oof = cluster.folder / "oof/tiny/fold0.parquet"
    cluster.launch(renewal=lambda asked: (asked[5], 1e-9))  # it ends at step 6
    while not oof.exists():
        assert cluster.done < 8 * size
        cluster.launch(lambda left: (left, 1e-9))  # time for one step or batch
    assert cluster.rounds >= launches
    assert cluster.done == 8 * size
    assert sorted(path.name for path in oof.parent.iterdir()) == ["fold0.parquet", "metrics.json"]
    # The same weights, forecast at one go.
    in_pieces = pq.read_table(oof)
    oof.unlink()
    with chdir(cluster.folder):
        run_job(size, "predict", tiny)
    assert in_pieces.equals(pq.read_table(oof), check_metadata=True)


def test_a_killed_job_reports_only_what_it_saved(cluster_of):
    cluster, has_asked, is_killed = cluster_of(1, 20), threading.Event(), threading.Event()
    cluster.start(lambda _: (16, 1000.0), lambda _: has_asked.set() or (is_killed.wait(60) and None))  # at step 12
    cluster.job.ranks[0].wait_for(has_asked.is_set)
    cluster.job.ranks[0].send_signal(signal.SIGKILL)
    is_killed.set()
    assert cluster.finish() == [saved(cluster)["step"]] == [10]


@pytest.mark.parametrize("size", [1, 2])
def test_an_unreachable_scheduler_loses_no_work(cluster_of, size):
    cluster = cluster_of(size, 20 * size)
    assert cluster.launch(lambda _: (4, 1000.0), lambda _: None) == [4] * size
    assert "did not answer UpdateLease" in cluster.outcomes[0].err
    assert (len(cluster.renewals), saved(cluster)["step"]) == (size, 4)
    before = files_in(cluster.folder / "checkpoints")
    cluster.server.stop(None).wait()
    assert cluster.launch() == [0] * size
    for outcome in cluster.outcomes:
        assert outcome.code == 1
        assert "did not answer InitJob" in outcome.err
    assert files_in(cluster.folder / "checkpoints") == before


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "needs --checkpoint_dir and --total_steps"),
        (["--checkpoint_dir", "job", "--total_steps", 5], "needs GAVEL_JOB_ID"),
        (["--checkpoint_dir", "job", "--total_steps", 5, "--fresh"], "would undo each lease's work"),
        (["--checkpoint_dir", "job", "--total_steps", 5, "--fold", "all"], "trains one model"),
    ],
)
def test_commands_that_cannot_be_a_gavel_job(cli, tiny, flags, message):
    assert message in cli.fails("train", tiny, "--enable_gavel_iterator", *flags)
