import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import metrics, sets

import wayfan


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
