import errno
import json
import os
import signal
from pathlib import Path

import pytest

import wayfan
from wayfan.cli import main
from wayfan.experiment.sweep_params import Range
from wayfan.runs.run import Workspace
from wayfan.workflows.sweep import trial as trials
from wayfan.workflows.sweep.record import SweepRecord, Trial
from wayfan.workflows.sweep.space import WholeRange, checked_space, default_space
from wayfan.workflows.sweep.study import Study

pytest.importorskip("optuna")

LR = "train_params.initial_lr"
RECORD = SweepRecord("quick", Workspace(Path()))


@pytest.fixture
def quick(quick):
    with Path("quick.yaml").open("a") as file:
        file.write(f"sweep_params: {{space: {{{LR}: {{low: 1e-3, high: 1e-1, log: true}}}}}}")
    return quick


def test_the_best_experiment_repeats_the_best_trial(cli, quick):
    shown = cli("sweep", quick, "--trials", 3).out
    done = RECORD.trials()
    assert [trial.state for trial in done] == ["finished"] * 3
    assert done[0].settings == {}
    assert len({trial.score for trial in done}) == 3
    best = min(done, key=lambda trial: trial.score)
    assert f"from trial {best.number}." in shown
    assert "partly luck" in shown
    assert "too few scenes" in shown
    (row,) = [line for line in cli("leaderboard").out.splitlines() if "_trial" in line]
    assert row.startswith(f"quick_trial{best.number:03d} (best of 3)")
    assert all(f"quick_trial00{number}" in cli("leaderboard", "--verbose").out for number in (1, 2, 3))
    assert wayfan.train("quick_best").metrics["nll"] == best.score
    assert "sweep_params" not in Path("checkpoints/quick_best/experiment.yaml").read_text()
    assert "train_params.nb_epochs" in cli.fails("sweep", quick, "--set", "train_params.nb_epochs=3")
    assert "sweep_params.space" in cli.fails("sweep", quick, "--set", "sweep_params.space={seed: [1, 2]}")


def test_it_goes_on_after_a_kill_as_if_there_had_been_none(cli, quick, monkeypatch):
    cli("sweep", quick, "--trials", 2)
    unbroken = RECORD.trials()

    def die(self, trial, others):
        os.kill(os.getppid(), signal.SIGTERM)  # or the sweep would start the trial again
        os.kill(os.getpid(), signal.SIGKILL)

    with monkeypatch.context() as patch:
        patch.setattr(Study, "is_hopeless", die)
        assert main(["sweep", quick, "--trials", "2", "--fresh"]) == 128 + signal.SIGTERM
    assert [trial.state for trial in RECORD.trials()] == ["finished", "running"]
    notes = cli("sweep", quick).err
    assert "quick_trial001" not in notes
    assert "resuming at step 2" in notes
    assert RECORD.trials() == unbroken


def test_trials_that_fail_or_keep_dying_do_not_end_it(cli, quick):
    space = "sweep_params.space={train_params.optimizer: [no_such_one]}"
    cli("sweep", quick, "--trials", 1, "--set", space)
    RECORD.save(Trial(number=2, settings={"train_params.optimizer": "no_such_one"}, starts=trials.MAX_STARTS))
    cli("sweep", quick, "--trials", 4)
    start, dying, *failed = RECORD.trials()
    assert start.state == "finished"
    assert "died 3 times" in dying.error
    assert [(trial.state, "no_such_one" in trial.error) for trial in failed] == [("failed", True)] * 2


def test_a_full_disk_stops_it_and_the_trial_is_tried_again(cli, quick, monkeypatch):
    def replace(path, target):
        if "trial002" in str(target) and target.suffix == ".pt":
            raise OSError(errno.ENOSPC, "No space left on device")
        os.rename(path, target)  # noqa: PTH104

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace)
        assert "Free some disk space" in cli.fails("sweep", quick, "--trials", 3)
    assert [trial.state for trial in RECORD.trials()] == ["finished", "running"]
    cli("sweep", quick)
    assert [trial.state for trial in RECORD.trials()] == ["finished"] * 3


def lose_the_device(monkeypatch, message, times=99):
    """From the second trial on, so many processes cannot train."""
    train_run = trials.train_run

    def train(run, *arguments):
        if run.name.endswith("001") or len(list(Path().glob("lost*"))) >= times:
            return train_run(run, *arguments)
        Path(f"lost{os.getpid()}").touch()
        raise RuntimeError(message)

    monkeypatch.setattr(trials, "train_run", train)


def test_after_a_device_error_the_trial_gets_a_new_process(cli, quick, monkeypatch):
    lose_the_device(monkeypatch, "CUDA error: an illegal memory access was encountered", times=1)
    assert "tried again in a new process" in cli("sweep", quick, "--trials", 2).err
    assert [trial.state for trial in RECORD.trials()] == ["finished"] * 2


def test_a_device_that_keeps_failing_is_no_trials_result(cli, quick, monkeypatch):
    lose_the_device(monkeypatch, "CUDA error: unspecified launch failure")
    assert main(["sweep", quick, "--trials", "3"]) == 1
    lose_the_device(monkeypatch, "CUDA out of memory. Tried to allocate 9 GiB")
    assert "unfinished" in cli("sweep", quick).out
    assert [trial.state for trial in RECORD.trials()] == ["finished", "running", "running"]


def test_a_trial_worse_than_the_median_is_pruned(cli, quick):
    cli("sweep", quick, "--max-duration", 0)
    for number in range(1, 5):
        RECORD.save(Trial(number=number, settings={LR: 0.01}, state="finished", curve={50: 1, 100: 1}, score=1))
    assert "pruned at 50%" in cli("sweep", quick, "--trials", 5).out
    assert json.loads(Path("checkpoints/quick_trial005/run.json").read_text())["epoch"] == 1
    cli("sweep", quick, "--trials", 6, "--set", "sweep_params.prune=false")
    assert RECORD.trials()[5].state == "finished"


def test_two_jobs_share_the_trials(cli, quick):
    cli("sweep", quick, "--trials", 3, "--jobs", 2)
    assert [trial.state for trial in RECORD.trials()] == ["finished"] * 3
    assert RECORD.trials()[0].score == wayfan.train(quick).metrics["nll"]


@pytest.mark.parametrize("sign", [1, -1])
def test_the_study_finds_the_optimum_and_the_key_that_matters(sign):
    study = Study({"idle": [[1, 2], [3, 4]], "x": Range(low=0, high=1)}, sign, seed=0)
    done = []
    for number in range(2, 32):
        settings = study.propose(done, number)
        score = sign * abs(settings["x"] - 0.8)
        done.append(Trial(number=number, settings=settings, state="finished", score=score))
    assert sorted(abs(trial.score) for trial in done[-10:])[5] < 0.15  # of random draws, 0.3
    assert study.importances(done)["x"] > 0.7
    behind = Trial(number=40, settings=settings, curve={50: sign * 2.0})
    rivals = [trial.model_copy(update={"curve": {50: trial.score}}) for trial in done]
    assert study.is_hopeless(behind, rivals)
    assert not study.is_hopeless(behind.model_copy(update={"curve": {50: 0}}), rivals)


def test_a_range_is_whole_where_its_key_is(quick):
    def load(changes):
        return wayfan.load_experiment(quick, overrides=changes)

    given = {"model_params.width": Range(low=8, high=32), "augment_params.mirror": Range(low=0, high=1)}
    assert checked_space(given, load) == given | {"model_params.width": WholeRange(8, 32, False)}
    assert checked_space(default_space(load({})), load)["train_params.batch_size"] == [4, 8, 16]


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ("train_params.initial_rl: [1, 2]", "initial_lr"),
        ("seed: {low: 3, high: 1}", "low must be less than high"),
        ("seed: 3", "a list of choices"),
        ("model_params.future_num_frames: [10, 50]", "could not be compared"),
        ("data_params.metric: [nll, rmse]", "could not be compared"),
        ("model_params.num_heads: [1, 2]", "no value of model_params.num_heads changes"),
    ],
)
def test_a_bad_space_is_refused_before_any_trial(cli, quick, space, message):
    assert message in cli.fails("sweep", quick, "--set", f"sweep_params.space={{{space}}}")
    assert not RECORD.folder.exists()
