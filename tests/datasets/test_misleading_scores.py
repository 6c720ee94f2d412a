"""Simulated tracks that go straight, so that constant velocity is exact unless they are misread."""

import json
import re
import shlex
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import wayfan

BASELINE = "--set=model_params.model_type=constant_velocity"


def straight(scenes=10, frames=60, speed=5, rate=10):
    rows = pd.DataFrame(product(range(scenes), (1, 2), range(frames)), columns=["scene_id", "track_id", "time_s"])
    return rows.assign(time_s=rows.time_s / rate, x=speed * rows.time_s / rate, y=rows.track_id * 4.0 + rows.scene_id)


def init(cli, rows, *flags):
    rows.to_csv("tracks.csv", index=False)
    return cli("init", "tracks.csv", "--name", "own", *flags).out


def baseline(cli, *flags):
    cli("train", "own", BASELINE, *flags)
    return json.loads(Path("oof/own/metrics.json").read_text())


def samples(split, **overrides):
    overrides["model_params.model_type"] = "vector_transformer"  # whose inputs are by sample
    every = wayfan.open_split(wayfan.load_experiment("own", overrides=overrides), split)
    return every.batch(range(len(every)))


def stretched():
    rows = straight()
    return rows.assign(time_s=rows.time_s * np.where(rows.scene_id % 3, 1, 1.2))


def test_a_stretched_clock_is_stepped_by_rows(cli):
    assert "every scene has 60 times" in init(cli, stretched())
    for split in ("train", "val"):
        ahead = samples(split).target[..., 0]
        np.testing.assert_allclose(ahead, np.broadcast_to(0.5 * np.arange(1, 31), ahead.shape), atol=1e-4)


def test_agents_on_clocks_of_their_own_are_not_stepped_by_rows(cli):
    rows = straight()
    rows["time_s"] += 0.03 * rows.track_id + np.random.default_rng(0).uniform(0, 0.02, len(rows))
    init(cli, rows.assign(x=5 * rows.time_s))
    assert np.median(samples("val").target[:, 9, 0]) == pytest.approx(5, abs=1e-3)


def dropped():
    return straight(frames=100).sample(frac=0.75, random_state=0).sort_index()


def test_dropped_rows_leave_no_hole_in_any_models_history(cli):
    init(cli, dropped())
    state = samples("val").all_agents_state[:, 0]
    np.testing.assert_allclose(state[:, 1, :2], np.broadcast_to([-0.5, 0], (len(state), 2)), atol=1e-4)
    assert baseline(cli)["min_ade"] < 1e-3


def test_constant_velocity_crosses_a_gap_that_is_not_interpolated(cli):
    init(cli, dropped(), "--set=data_params.max_gap=0")
    scores = baseline(cli)
    assert scores["min_ade"] < 1e-3
    assert scores["baseline"]["min_ade"] < 1e-3


def test_a_file_at_a_slower_rate_is_forecast_from_interpolated_history(cli):
    init(cli, straight(rate=5))
    baseline(cli)
    straight(scenes=1, frames=6, speed=10, rate=1).to_csv("slow.csv", index=False)
    said = cli("predict", "own", "--split", "test", "--data", "slow.csv").err
    assert "rows at 1 Hz, but the model steps at 5 Hz" in said
    forecast = pd.read_csv("submissions/own.csv")
    np.testing.assert_allclose(forecast.x, 50 + 2 * forecast.step, atol=1e-3)
    history = samples("test", **{"data_params.root": "slow.csv"}).all_agents_state[0, 0, :, 0]
    np.testing.assert_allclose(history, -2 * np.arange(len(history)), atol=1e-3)


def test_a_file_at_another_rate_is_refused_where_rows_are_steps(cli):
    init(cli, stretched())
    baseline(cli)
    straight(rate=5).to_csv("slow.csv", index=False)
    message = cli.fails("predict", "own", "--split", "test", "--data", "slow.csv")
    assert re.search("rows at 5 Hz.* step at 10 Hz", message)


@pytest.mark.parametrize("name", ["train_labels.csv", "targets/futures.csv", "y_train.npy", "solution.csv"])
def test_labels_that_are_not_used_are_named(cli, name):
    Path("data/targets").mkdir(parents=True)
    straight().to_csv("data/train.csv", index=False)
    labels = straight(scenes=12) if name == "solution.csv" else pd.DataFrame({"id": [1, 2], "a": 0.5, "b": 2.5})
    labels.to_csv(Path("data", name), index=False)
    out = cli("init", "data", "--name", "own").out
    assert f"NOT USED as such: {Path(name).name}." in out
    assert " 10 scenes," in out


def test_a_sample_submission_that_is_switched_off_is_named(cli):
    Path("data").mkdir()
    straight().to_csv("data/train.csv", index=False)
    Path("data/sample_submission.csv").write_text("id,x,y\na,0,0\n")
    out = cli("init", "data", "--name", "own", "--set=data_params.template=null").out
    assert "NOT USED as such: sample_submission.csv." in out


def test_a_fix_at_zero_zero_is_dropped_and_named(cli):
    rows = straight(rate=1)
    rows = rows.assign(lon=11.5 + rows.x / 74_500, lat=48 + rows.y / 111_000).drop(columns=["x", "y"])
    rows.loc[[100, 400, 401], ["lon", "lat"]] = 0
    assert "tracks.csv line 102" in init(cli, rows)
    assert max(np.abs(samples(split).target).max() for split in ("train", "val")) < 61
    assert baseline(cli)["min_ade"] < 0.01


def test_a_track_is_split_where_it_jumps(cli):
    rows = straight(frames=100)
    rows.loc[(rows.time_s >= 5) & (rows.track_id == 1), "x"] += 3000
    assert "tracks.csv line 52" in init(cli, rows)
    assert baseline(cli)["min_ade"] < 1e-3
    cli("predict", "own", "--split", "test")
    first = pd.read_csv("submissions/own.csv").query("step == 1 and scene_id == 0")
    assert dict(zip(first.track_id, first.x, strict=True)) == pytest.approx({1: 3050, 2: 50})
    said = cli(
        "train", "own", BASELINE, "--name", "old", "--set=data_params.max_speed=null", "--set=data_params.units=m"
    ).err
    assert "data_params.max_speed drops them" in said


def test_the_share_that_is_held_out_is_the_true_one(cli):
    assert "the last 50% of each scene" in init(cli, straight(scenes=1, frames=600), "--set=data_params.parts=2")
    assert len(samples("val").target) / len(samples("train").target) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("is_one_file", [True, False])
def test_any_column_that_is_constant_in_a_scene_groups_folds_and_validation(cli, is_one_file):
    Path("data").mkdir()
    rows = straight(scenes=15)
    rows["Week No"] = rows.scene_id // 3
    if is_one_file:
        rows.to_csv("data/all.csv", index=False)
    else:
        for scene, own in rows.groupby("scene_id"):
            own.drop(columns="scene_id").to_csv(f"data/{scene}.csv", index=False)
    cli("init", "data", "--name", "own", "--set=data_params.fold_group=Week No")
    held_out = [samples("val").scene_id]
    baseline(cli, "--fold", "all", "--set=data_params.folds=4")
    held_out += [pd.read_parquet(path).scene_id for path in Path("oof/own").glob("fold*.parquet")]
    assert sorted(sorted(set(map(int, scenes))) for scenes in held_out) == np.arange(15).reshape(5, 3).tolist()
    message = cli.fails("train", "own", "--name", "bad", "--set=data_params.fold_group=track_id")
    assert "track_id is both '1' and '2'" in message


@pytest.mark.parametrize("place", ["my data", "my data/tracks.csv"])
def test_the_bundled_baseline_says_what_to_run_on_tables(cli, place):
    Path("my data").mkdir()
    straight().to_csv("my data/tracks.csv", index=False)
    first, _, last = re.findall(r"`wayfan (.*?)`", cli.fails("train", "constant_velocity", "--data", place))
    cli(*shlex.split(first))
    cli(*shlex.split(last))
    assert json.loads(Path("oof/baseline/metrics.json").read_text())["min_ade"] < 1e-3
