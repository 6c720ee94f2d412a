import json
import os
import re
import shutil
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import REPOSITORY, TINY, assert_same_training, checkpoint, metrics, sets

import wayfan
from wayfan.metrics.scores import figure


def test_the_page_runs_and_writes_only_in_its_workspace(demo, monkeypatch, capsys):
    shutil.copytree(demo, "work/data/demo")
    Path("work/experiments").mkdir()
    for name in ("demo", "demo_vector"):  # smaller than the bundled ones, which they hide
        Path(f"work/experiments/{name}.yaml").write_text(TINY.format(root="data/demo"))
    monkeypatch.delenv("WAYFAN_CACHE")
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs/python.md").read_text(), re.DOTALL)), names)
    assert [path.name for path in Path().iterdir()] == ["work"]
    assert Path("work/.wayfan").is_dir()
    assert names["first"].metrics["nll"] == pytest.approx(
        json.loads(Path("work/oof/a/metrics.json").read_text())["nll"]
    )
    assert names["submission"] == Path("work/submissions/both.csv")
    assert names["batch"].image.shape[2:] == (224, 224)
    said = capsys.readouterr().err
    assert "a is finished" in said
    assert "b is finished" not in said


def test_nothing_is_printed_unless_it_is_wanted(tiny, demo, capfd):
    epochs = []
    result = wayfan.train(tiny, max_steps=13, on_epoch=epochs.append, verbose=False)
    assert not result.is_finished
    assert [(entry["epoch"], entry["nll"]) for entry in epochs] == [(1, result.metrics["nll"])]
    submission = wayfan.predict(tiny, split="test", verbose=False).submission
    wayfan.ensemble([tiny, submission], verbose=False)  # which has a warning to give
    wayfan.score(submission, demo / "gt.csv", verbose=False)
    assert capfd.readouterr() == ("", "")


def test_an_interrupt_saves_and_then_reaches_the_caller(tiny, request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    with pytest.raises(KeyboardInterrupt):
        wayfan.train(tiny, on_epoch=lambda _: os.kill(os.getpid(), signal.SIGINT))
    assert checkpoint(tiny)["step"] == 10


def test_a_stopped_run_goes_on_with_its_own_settings(cli, tiny):
    flags = [*sets(train={"initial_lr": 0.01}, model={"num_modes": 2}), "--set", "seed=3"]
    cli("train", tiny, "--name", "whole", *flags)
    cli("train", tiny, "--max-steps", 7, *flags)
    assert "initial_lr (was 0.01, now 0.02)" in cli.fails("train", tiny, *sets(train={"initial_lr": 0.02}))
    assert "goes on with its own" in cli("train", tiny).err
    assert_same_training(checkpoint(tiny), checkpoint("whole"))
    cli("train", tiny, "--fresh", "--max-steps", 1)
    assert checkpoint(tiny)["experiment"]["seed"] == 0


def test_every_printed_score_stands_beside_constant_velocitys(cli, tiny, demo):
    cli("train", tiny, "--name", "steady", *sets(model={"model_type": "constant_velocity"}))
    wanted = figure(metrics("steady")["nll"], "nll")
    assert cli("train", tiny).err.count(f" {wanted}") == 3  # two epochs, and the end
    assert f"(constant velocity: {wanted})" in cli("predict", tiny, "--out", "val.csv").out
    assert f"(constant velocity: {wanted})" in cli("score", "val.csv", f"oof/{tiny}/val.parquet", "--metric=nll").out
    assert re.search(rf"constant velocity +{wanted}", cli("ensemble", tiny, "steady").out)
    assert re.search(rf"\(constant velocity\) +{wanted}", cli("leaderboard").out)

    files = {run: wayfan.predict(run, split="test").submission for run in (tiny, "steady")}
    wanted = pytest.approx(wayfan.score(files["steady"], demo / "gt.csv")["nll"], rel=1e-4)
    assert wayfan.score(files[tiny], demo / "gt.csv")["baseline"]["nll"] == wanted
    shutil.copy(demo / "gt.csv", "apart.csv")
    assert "--like RUN" in cli("score", files[tiny], "apart.csv").err
    assert wayfan.score(files[tiny], "apart.csv", like=tiny)["baseline"]["nll"] == wanted


def test_a_fold_run_says_how_much_its_choice_of_epochs_flatters(cli, tiny):
    restarting = {"nb_epochs": 5, "initial_lr": 0.02, "scheduler": "constant", "ema_decay": 0, "batch_size": 40}
    said = cli("train", tiny, *sets(data={"folds": 2, "min_future": 150}, train=restarting)).err
    curves = [[entry["nll"] for entry in checkpoint(f"{tiny}/fold{fold}")["history"]] for fold in (0, 1)]
    gap = np.mean([curve[-1] - min(curve) for curve in curves])
    assert metrics(tiny)["selection_gap"] == pytest.approx(gap)
    assert f"than it is by up to {figure(gap, 'nll')}" in said


def test_with_rmse_several_modes_are_submitted_as_their_weighted_mean(tiny):
    result = wayfan.train(tiny, overrides={"data_params.metric": "rmse"})
    wayfan.predict(tiny, out="val.csv")
    table = pd.read_parquet(f"oof/{tiny}/val.parquet")
    mean = np.einsum("nk,nkd->nd", np.stack(table["confidence"]), np.stack(table["modes"]).reshape(len(table), 3, -1))
    errors = (mean - np.stack(table["target"]))[np.stack(table["target_valid"]).repeat(2, 1)]
    assert result.metrics["metric"] == "rmse"
    assert result.metrics["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-5)
    assert (pd.read_csv("val.csv")["conf_0"] == 1).all()


def test_the_keys_of_an_attempt_that_saved_nothing_are_forgotten(cli, tiny):
    cli.fails("train", tiny, *sets(train={"init_from": "nobody"}))
    cli("train", tiny, "--max-steps", 1)
    assert "goes on with its own" not in cli("train", tiny, "--max-steps", 1).err


def test_a_new_value_beats_a_remembered_section(tiny):
    wayfan.train(tiny, overrides={"train_params.nb_epochs": 1, "train_params": {"log_period": 2}})
    wayfan.train(tiny, overrides={"train_params.nb_epochs": 2})
    assert checkpoint(tiny)["epoch"] == 2


def test_an_experiment_keeps_its_workspace_when_the_current_folder_changes(tiny, monkeypatch):
    monkeypatch.delenv("WAYFAN_CACHE")
    experiment = wayfan.load_experiment(tiny)
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    wayfan.open_split(experiment, "val")
    assert not list(Path().iterdir())
    assert Path("../.wayfan").is_dir()


def test_the_leaderboard_parts_runs_on_as_many_other_samples(cli, tiny):
    for name, frames in {"early": [20, 50], "also_early": [20, 50], "late": [99, 140]}.items():
        flags = sets(
            data={"val_frames": frames}, train={"val_epoch_size": 2}, model={"model_type": "constant_velocity"}
        )
        cli("train", tiny, "--name", name, *flags)
    assert metrics("early")["samples"] == metrics("late")["samples"]
    released = {key: value for key, value in metrics("also_early").items() if key not in ("baseline", "metric")}
    Path("oof/also_early/metrics.json").write_text(json.dumps(released))
    sections = cli("leaderboard").out.split("\n\n")
    assert len(sections) == 2
    for name in ("early", "late"):
        (own,) = [section for section in sections if f"\n{name} " in section]
        assert re.search(rf"\(constant velocity\) +{figure(metrics(name)['nll'], 'nll')}", own)
