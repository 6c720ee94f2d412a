import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import forecast_of, metrics, sets

import wayfan
from wayfan.datasets.av2 import Av2


@pytest.fixture
def av2(real_data):
    return real_data / "av2"


@pytest.fixture
def baseline(cli, av2):
    cli("train", "av2_vector", "--data", av2, *sets(model={"model_type": "constant_velocity"}))
    cli("predict", "av2_vector", "--out", "val.parquet")
    return pd.read_parquet("val.parquet")


def test_holding_the_recorded_velocity_gives_the_known_figures(cli, av2, baseline):
    labels = []
    for path in (av2 / "val").glob("*/*.parquet"):
        rows = pd.read_parquet(path).query("track_id == focal_track_id and timestep >= 50")
        labels.append((rows.scenario_id.iloc[0], rows.track_id.iloc[0], list(rows.position_x), list(rows.position_y)))
    pd.DataFrame(labels, columns=["scenario_id", "track_id", "gt_trajectory_x", "gt_trajectory_y"]).to_parquet(
        "gt.parquet"
    )
    truths = (av2 / "val", "gt.parquet", "oof/av2_vector/val.parquet")
    for scores in [
        metrics("av2_vector"),
        *(json.loads(cli("score", "val.parquet", own, "--json").out) for own in truths),
    ]:
        assert (scores["min_ade"], scores["min_fde"], scores["samples"]) == pytest.approx((3.7706, 9.2928, 6), abs=5e-5)
    assert metrics("av2_vector")["baseline"]["min_ade"] == pytest.approx(3.7706, abs=5e-5)


def test_the_test_split_is_submitted_and_checked_but_cannot_be_scored(cli, av2, baseline):
    cli("predict", "av2_vector", "--split", "test")
    rows = pd.read_parquet("submissions/av2_vector.parquet")
    assert list(rows) == ["scenario_id", "track_id", "probability", "predicted_trajectory_x", "predicted_trajectory_y"]
    assert (len(rows), rows.probability.sum(), len(rows.predicted_trajectory_x[0])) == (6, 1, 60)
    assert isinstance(rows.track_id[0], str)
    assert "is valid" in cli("check", "submissions/av2_vector.parquet", "--data", av2).out
    assert f"in scene {rows.scenario_id[0]}" in cli.fails("check", "val.parquet", "--data", av2)
    assert "no labels" in cli.fails("score", "submissions/av2_vector.parquet", av2 / "test")


def test_the_checker_refuses_what_the_official_one_lets_through(cli, baseline):
    x = baseline.predicted_trajectory_x
    faults = {
        "is not finite": baseline.assign(predicted_trajectory_x=[path * np.nan for path in x]),
        "the probability is -0.5": baseline.assign(probability=[1.5, -0.5, 0, 0, 0, 0] * 6),
        "more than 6 modes": pd.concat([baseline, baseline[1:2]]),
        "has no rows": baseline[:0],
        "sum to 0.900000": baseline.assign(probability=baseline.probability * 0.9),
        "59 x and 60 y": baseline.assign(predicted_trajectory_x=[path[1:] for path in x]),
        "lacks the column probability": baseline.drop(columns="probability"),
    }
    for fault, rows in faults.items():
        rows.to_parquet("bad.parquet")
        assert fault in cli.fails("check", "bad.parquet")


def test_targets_are_the_focal_agents_or_all_scored_ones(av2):
    rows = pd.concat(map(pd.read_parquet, (av2 / "train").glob("*/*.parquet"))).query("timestep == 49")
    for targets, least_category in (("focal", 3), ("scored", 2)):
        experiment = wayfan.load_experiment("av2_vector", av2, {"data_params.targets": targets})
        assert len(wayfan.open_split(experiment, "train")) == (rows.object_category >= least_category).sum()
        assert len(wayfan.open_split(experiment, "val")) == 6


def test_cars_stand_on_their_own_scenarios_lanes(av2):
    samples = wayfan.open_split(wayfan.load_experiment("av2_vector", av2, {"data_params.targets": "focal"}), "train")
    batch = samples.batch(np.arange(len(samples)))
    is_car = batch.all_agents_state[:, 0, 0, 9] == 1
    nearest = np.linalg.norm(batch.map_pieces[:, :10, :12].reshape(len(batch), -1, 2), axis=-1).min(1)
    assert np.median(nearest[is_car]) < 2
    assert batch.map_pieces[:, 0].any(1).all()


@pytest.mark.parametrize(
    ("pattern", "damage"), [("*.parquet", "cut"), ("*.json", "cut"), ("*.parquet", "lost"), ("*.json", "lost")]
)
def test_a_broken_scenario_is_named_and_never_skipped(av2, pattern, damage):
    shutil.copytree(av2 / "val", "data/val/raw", copy_function=shutil.copyfile)
    path = sorted(Path("data/val/raw").glob(f"*/{pattern}"))[2]
    path.parent.chmod(0o755)
    path.write_bytes(path.read_bytes()[:5000]) if damage == "cut" else path.unlink()
    with pytest.raises(wayfan.WayfanError, match=path.parent.name):
        wayfan.open_split(wayfan.load_experiment("av2_vector", "data"), "val")


@pytest.fixture
def worlds(cli, av2):
    """Constant velocity's submission for the multi-agent challenge, on the 21 training scenarios."""
    data = {"multi_agent": True, "val": "train", "test": "train", "train": "val"}
    cli("train", "av2_vector", "--data", av2, *sets(data=data, model={"model_type": "constant_velocity"}))
    cli("predict", "av2_vector", "--out", "worlds.parquet")
    return pd.read_parquet("worlds.parquet")


def test_the_multi_agent_challenge_is_scored_and_checked(cli, av2, worlds):
    scored = json.loads(cli("score", "worlds.parquet", av2 / "train", "--json").out)
    names = ("samples", "joint_min_ade", "joint_min_fde", "joint_miss_rate", "collision_rate")
    for scores in (metrics("av2_vector"), scored):
        assert [scores[name] for name in names] == pytest.approx((76, 3.1855, 8.3090, 0.4605, 0), abs=5e-5)
        assert scores["metric"] == "joint_brier_min_fde"
    Path("data").mkdir()
    Path("data/test").symlink_to(av2 / "train")
    assert "Its 76 rows are exactly the test set" in cli("check", "worlds.parquet", "--data", "data").out
    crowded = worlds.scenario_id == worlds.scenario_id.mode()[0]
    of_one_track = crowded & (worlds.track_id == worlds.track_id[crowded].iloc[0])
    spread = worlds.assign(predicted_trajectory_x=worlds.predicted_trajectory_x + worlds.index % 6)
    odd = worlds.probability.mask(of_one_track, np.tile([0.5, 0.2, 0.15, 0.1, 0.05, 0], 76))
    faults = {
        "lacks 1 of the 76 rows": worlds[~of_one_track],
        "have the same probability": spread.assign(probability=1 / 6),
        "must have those of its worlds": worlds.assign(probability=odd),
    }
    for fault, rows in faults.items():
        rows.to_parquet("bad.parquet")
        assert fault in cli.fails("check", "bad.parquet", "--data", "data")


@pytest.mark.parametrize("confidence", [(0.1, 0.2, 0.1, 0.3, 0.2, 0.1), (0.5, 0.5)])
def test_tied_worlds_survive_a_reader_that_sorts_by_probability(confidence):
    """Each path lies at its world's number. The batches end within scenarios."""
    count = len(confidence)
    forecast = forecast_of(np.broadcast_to(np.arange(count)[:, None, None], (200, count, 60, 2)), confidence)
    forecast = replace(forecast, scene_id=(np.arange(200) // 4).astype(str), timestamp=np.full(200, 49))
    Av2(multi_agent=True).write_submission(Path("tied.parquet"), map(forecast.take, np.array_split(range(200), 7)))
    rows = pd.read_parquet("tied.parquet").sample(frac=1, random_state=0).astype({"probability": np.float32})
    rows = rows.assign(world=rows.predicted_trajectory_x.str[0]).sort_values("probability", ascending=False)
    tracks = rows.groupby("track_id")[["world", "probability"]].agg(tuple).drop_duplicates()
    ((order, probability),) = tracks.to_numpy()
    assert len(set(probability)) == 6
    assert list(order[:count]) == np.argsort(np.negative(confidence), kind="stable").tolist()
    assert probability[:count] == pytest.approx(sorted(confidence, reverse=True), abs=2e-6)
