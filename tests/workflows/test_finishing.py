"""Members made elsewhere, modes for a metric and calibration, on simulated walkers whose errors are known."""

import json
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import Page, metrics

import wayfan
from wayfan.data.folds import assign_folds

EXPERIMENT = """
data_params:
  {format: table, root: data, train: train.csv, val: val.csv, test: test.csv, scene: scene_id, time: frame, folds: 2,
   time_unit: frame, frame_rate: 10, units: cm, metric: min_fde, min_history: 2, min_future: 3}
model_params: {model_type: constant_velocity, history_num_frames: 2, future_num_frames: 3, velocity_steps: 1}
"""
KEYS = ["scene_id", "track_id", "timestamp"]
LAG = np.array([2, 6, 12])  # of constant velocity at each step, in cm for each unit of a walker's acceleration


def tracks(scenes, frames):
    """In scene s, the walker's acceleration is s."""
    rows = [(s, 1, f, s * f * f, 5 * f) for s, f in product(scenes, frames)]
    return pd.DataFrame(rows, columns=["scene_id", "track_id", "frame", "x", "y"])


@pytest.fixture(autouse=True)
def _steady(cli):
    Path("data").mkdir()
    Path("steady.yaml").write_text(EXPERIMENT)
    tracks(range(1, 20), range(6)).to_csv("data/train.csv", index=False)
    tracks([20], range(6)).to_csv("data/val.csv", index=False)
    tracks((21, 22), range(3)).to_csv("data/test.csv", index=False)
    cli("train", "steady.yaml", "--fold", "all")


def made_elsewhere(cli, split, offsets=(0,), confidences=(1,)):
    """A long table, from what `wayfan folds` lists: the true paths, moved along y by each mode's offset."""
    cli("folds", "steady", "--split", split, "--out", "samples.csv")
    rows = [
        (row.scene_id, row.track_id, row.timestamp, mode, confidence, step, x, row.y + 5 * step + offset)
        for row in pd.read_csv("samples.csv").itertuples()
        for mode, (offset, confidence) in enumerate(zip(offsets, confidences, strict=True))
        for step in range(1, row.steps + 1)
        for x in [row.x + row.scene_id * step * (4 + step)]
    ]
    return pd.DataFrame(rows, columns=[*KEYS, "mode", "confidence", "step", "x", "y"])


def test_folds_lists_the_samples_of_the_oof_files(cli):
    cli("folds", "steady", "--out", "folds.parquet")
    assert "19 samples to oof/steady/val_samples.csv" in cli("folds", "steady").out
    oof = pd.concat(map(pd.read_parquet, sorted(Path("oof/steady").glob("fold*.parquet"))))
    for listed in (pd.read_parquet("folds.parquet"), pd.read_csv("oof/steady/val_samples.csv")):
        np.testing.assert_array_equal(listed[[*KEYS, "fold"]].astype(str), oof[[*KEYS, "fold"]].astype(str))
        np.testing.assert_allclose(listed["x"], 4 * listed["scene_id"].astype(int))
    assert ".csv or .parquet" in cli.fails("folds", "steady", "--out", "folds.xlsx")


@pytest.mark.parametrize("name", ["held.csv+test.csv", "both.csv"])
def test_forecasts_made_elsewhere_get_a_weight_and_reach_the_submission(cli, name):
    held_out, test = (made_elsewhere(cli, split) for split in ("val", "test"))
    held_out.to_csv("held.csv", index=False)
    test.to_csv("test.csv", index=False)
    pd.concat([test, held_out]).to_csv("both.csv", index=False)
    blend = wayfan.ensemble(["steady", name], method="hill_climb", name="blend")
    assert blend.weights == (0, 1)
    assert blend.gain.members == pytest.approx([1.2, 0], abs=1e-5)
    cli("predict", "blend", "--split", "test", "--out", "again.csv")
    served = wayfan.load_predictor("blend").predict(tracks((21, 22), range(3)))
    for table in (pd.read_csv(blend.submission), pd.read_csv("again.csv"), served):
        np.testing.assert_allclose(table[["x", "y"]], test[["x", "y"]], atol=1e-3)


def test_forecasts_made_elsewhere_join_a_refit_by_the_folds_of_its_twin(cli):
    for split in ("val", "test"):
        made_elsewhere(cli, split).to_csv(f"{split}.csv", index=False)
    cli("train", "steady.yaml", "--full")
    blend = wayfan.ensemble(["steady_full", "val.csv+test.csv"], method="hill_climb", name="final")
    assert (blend.weights, blend.metrics) == ((0, 1), None)
    np.testing.assert_allclose(pd.read_csv(blend.submission)["x"], pd.read_csv("test.csv")["x"], atol=1e-3)
    assert "held nothing out" in cli.fails("folds", "steady_full")


def test_a_blend_takes_a_metric_that_needs_more_than_its_members_kept(cli):
    Path("own.py").write_text(
        "from wayfan.metrics import Metric\n"
        "class Speed(Metric):\n"
        "    name = 'speed'\n"
        "    needs = ('speed',)\n"
        "    def per_sample(self, forecast, truth):\n"
        "        return truth.speed.astype(float)\n"
    )
    blend = wayfan.ensemble(["steady"], method="mean", metric="own.py:Speed")
    assert blend.metrics["speed"] == pytest.approx(np.hypot(3 * np.arange(1, 20), 5).mean() / 10, rel=0.01)


def test_the_number_of_modes_is_not_swept_where_more_always_score_better(cli):
    pytest.importorskip("optuna")
    sweep = (
        "sweep",
        "steady.yaml",
        "--max-duration",
        0,
        "--set",
        "sweep_params.space={model_params.num_modes: [1, 9]}",
    )
    assert "submission_modes" in cli.fails(*sweep)
    cli(*sweep, "--set", "data_params.submission_modes=3")


def test_a_member_that_lacks_held_out_forecasts_is_named(cli):
    made_elsewhere(cli, "val")[3:].to_csv("short.csv", index=False)
    made_elsewhere(cli, "test").to_csv("test.csv", index=False)
    assert "held-out samples: track 1 at 2 in scene" in cli.fails("ensemble", "steady", "short.csv+test.csv")
    assert "HELD_OUT+TEST" in cli.fails("ensemble", "steady", "test.csv", "--method", "hill_climb")
    cli("ensemble", "steady", "test.csv", "--method", "mean", "--out", "mean.csv")
    lags = pd.read_csv("test.csv")["x"] - pd.read_csv("mean.csv")["x"]
    np.testing.assert_allclose(lags, np.outer([21, 22], LAG).ravel() / 2, atol=1e-3)


def test_modes_are_chosen_for_the_metric_and_compared_with_the_likeliest(cli):
    """The true path is the least likely of four modes, and the others are near-duplicates."""
    for split in ("val", "test"):
        made_elsewhere(cli, split, (500, 510, 520, 0), (0.3, 0.3, 0.25, 0.15)).to_csv(f"{split}.csv", index=False)
    cli("ensemble", "steady", "val.csv+test.csv", "--weights", "0,1", "--method", "mean", "--name", "wide")
    report = cli("ensemble", "wide", "--modes", 2, "--metric", "miss_rate").out
    assert "Gain over the best member's 2 likeliest modes" in report
    scores = metrics("reduce-wide")
    assert (scores["metric"], scores["ensemble"]["members"], scores["miss_rate"]) == ("miss_rate", [1], 0)
    assert set(pd.read_csv("submissions/reduce-wide.csv")["mode"]) == {0, 1}
    assert "takes one forecast" in cli.fails("ensemble", "wide", "--modes", 2, "--metric", "rmse")
    assert "or one, with --modes" in cli.fails("ensemble", "wide")


def test_calibrated_radii_are_in_the_datas_units_wherever_forecasts_go(cli):
    assert "from 19 held-out samples" in cli("calibrate", "steady").out
    cli("predict", "steady", "--split", "test", "--out", "test.parquet")
    cli("predict", "steady", "--out", "val.csv")
    cli("bundle", "steady", "--out", "bundle")
    tables = [pd.read_parquet("test.parquet"), pd.read_csv("val.csv")]
    tables += [wayfan.load_predictor(run).predict(tracks([5], range(3))) for run in ("steady", "bundle/runs/steady")]
    for table in tables:
        np.testing.assert_allclose(table["radius"], 18 * LAG[table["step"] - 1], rtol=1e-4)
    assert wayfan.predict("val.csv", like="steady").metrics["min_fde"] == pytest.approx(1.2)
    assert "radius is infinite" in cli("calibrate", "steady", "--coverage", 0.99).err
    assert np.isposinf(pd.read_csv(wayfan.predict("steady", split="test").submission)["radius"]).all()


def test_coverage_is_reported_for_scenes_that_were_not_fitted_on(cli):
    """Fitted on 14 or 15 scenes, the radius for 90% is their greatest error, which only scene 19 is sure to pass."""
    scenes = np.arange(1, 20)
    part = assign_folds(scenes.astype(str), 4)
    wanted = f"{np.mean([scene <= scenes[part != own].max() for scene, own in zip(scenes, part, strict=True)]):.1%}"
    assert f"they cover {wanted} of steps" in cli("calibrate", "steady").out
    cli("report", "steady")
    texts = Page(Path("reports/steady.html").read_text()).texts
    texts = list(filter(None, texts[texts.index("Coverage of the radii for 90%") :]))
    assert texts[texts.index("class") + 5 :][:2] == ["57", wanted]
    assert texts[texts.index("step") + 4 :][:3] == ["1", "19", wanted]
    assert f"By step: {wanted} to {wanted}" in texts


def test_a_calibration_stands_only_for_what_it_was_fitted_to(cli):
    cli("ensemble", "steady", "steady", "--method", "mean", "--name", "both")
    for run in ("steady", "both"):
        cli("calibrate", run)
    assert "radius" in pd.read_csv(wayfan.predict("both", split="test").submission)
    assert "is not used" in cli("predict", "steady", "--split", "test", "--tta", "--out", "tta.csv").err
    cli("train", "steady.yaml", "--fold", "all", "--set", "train_params.nb_epochs=99", "--name", "other")
    path = Path("checkpoints/other/calibration.json")
    path.write_bytes(Path("checkpoints/both/calibration.json").read_bytes())
    assert "the run has changed" in cli("predict", "other", "--split", "test").err
    assert "radius" not in pd.read_csv("submissions/other.csv")
    cli("calibrate", "other")
    stored = json.loads(path.read_text())
    for change, message in (({"format_version": 2}, "Upgrade wayfan"), ({"temperature": 0}, "is damaged")):
        path.write_text(json.dumps(stored | change))
        assert message in cli.fails("predict", "other", "--split", "test")
    assert "between 0 and 1" in cli.fails("calibrate", "steady", "--coverage", 90)
    assert "is a file" in cli.fails("calibrate", "tta.csv")
