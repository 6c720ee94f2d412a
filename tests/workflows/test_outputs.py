"""A height, a number and a kind of output from the user's own file, at uneven steps, through every command."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import metrics, write_examples

import wayfan
from wayfan import analysis

STEPS = [1, 2, 4]
EXPERIMENT = f"""
data_params:
  {{format: table, root: data, train: train.csv, test: test.csv, scene: scene, step_seconds: 1, folds: 2, min_future: 4,
    z: alt, z_units: ft, outputs: {{w: number, due: "my_output.py:Hour"}}}}
model_params:
  {{model_type: social_mlp, width: 8, encoder_layers: 0, num_modes: 2, history_num_frames: 2, future_steps: {STEPS}}}
train_params: {{nb_epochs: 1, epoch_size: 32, batch_size: 16, num_workers: 0, device: cpu}}
"""
STEADY = ("--set", "model_params.model_type=constant_velocity")


def flights(scenes, times):
    """Simulated: straight, climbing steadily, and due at 23.9 or 0.1 hours."""
    rows = pd.MultiIndex.from_product([scenes, [1, 2], times], names=["scene", "track_id", "timestamp"])
    rows = rows.to_frame(index=False).eval("x = timestamp * track_id * 3.0").eval("y = scene * 10.0 + track_id")
    return rows.eval("alt = 1000 + 10 * track_id * timestamp").eval("w = 5.0").eval("due = (23.7 + track_id / 5) % 24")


@pytest.fixture
def air(monkeypatch):
    monkeypatch.setattr("wayfan.workflows.training.validation.Validation.picture", lambda *_: None)
    write_examples("parts")
    Path("parts/data").mkdir()
    Path("parts/air.yaml").write_text(EXPERIMENT)
    flights(range(6), range(10)).to_csv("parts/data/train.csv", index=False)
    flights([7, 8], range(4)).to_csv("parts/data/test.csv", index=False)
    future = flights([7, 8], range(4, 9)).rename(columns={"scene": "scene_id", "alt": "z"})
    future.assign(step=future.timestamp - 3, timestamp=3).to_csv("truth.csv", index=False)
    return "parts/air.yaml"


def scores_of(cli, *arguments):
    return json.loads(cli("score", *arguments, "--json").out)


def test_a_further_kind_of_output_goes_through_folds_blends_and_scores(cli, air):
    cli("train", air, "--fold", "all", "--name", "net")
    cli("train", air, "--fold", "all", "--name", "steady", *STEADY)
    cli("ensemble", "net", "steady", "--name", "both", "--weights", "1,1", "--modes", 1, "--method", "mean")
    for run in ("net", "steady"):
        cli("predict", run, "--split", "test")
    net, steady, both = (pd.read_csv(f"submissions/{run}.csv") for run in ("net", "steady", "both"))
    keys = ["scene_id", "track_id", "step"]
    wanted = steady[keys].merge(pd.read_csv("truth.csv"))
    assert steady["step"].tolist() == STEPS * 4
    np.testing.assert_allclose(steady[["x", "y", "z", "w", "due"]], wanted[["x", "y", "z", "w", "due"]], atol=1e-2)

    # The blend to one mode is the weighted mean of all modes: of hours, on the circle.
    modes = pd.concat([net, steady]).assign(clock=lambda rows: np.exp(1j * rows.due * np.pi / 12))
    means = modes[["z", "clock"]].mul(modes.confidence / 2, axis=0).groupby([modes[key] for key in keys]).sum()
    np.testing.assert_allclose(both.z, means.z, rtol=1e-5)
    np.testing.assert_allclose(both.due, np.angle(means.clock) * 12 / np.pi % 24, atol=0.05)

    scores = scores_of(cli, "submissions/both.csv", "truth.csv", "--like", "net")
    errors = (both[["x", "y", "z"]] - wanted[["x", "y", "z"]]) * [1, 1, 0.3048]
    assert scores["min_ade"] == pytest.approx(np.linalg.norm(errors, axis=1).mean(), rel=1e-3)
    assert scores["baseline"]["mse"] == pytest.approx(0, abs=1e-4)
    assert "is valid" in cli("check", "submissions/both.csv").out

    cli("predict", "net", "--out", "held_out.csv")
    cli("ensemble", "steady", "held_out.csv+submissions/net.csv", "--name", "files", "--weights", "0,1")
    assert metrics("files")["min_ade"] == pytest.approx(metrics("net")["min_ade"], rel=1e-3)
    assert {"forecast_due.0", "true_z"} <= set(pd.read_parquet("oof/both/fold0.parquet"))
    assert next(iter(json.loads(cli("leaderboard", "--json").out)))["horizon"] == [3, 1, *STEPS]
    cli("folds", "net", "--out", "samples.csv")
    assert set(pd.read_csv("samples.csv")["frames_ahead"]) == {"1 2 4"}

    for name, key in (("planar", "data_params.outputs=[w]"), ("later", "model_params.future_steps=[1,2,3]")):
        cli("train", air, "--fold", "all", "--name", name, *STEADY, "--set", key)
        assert "forecast different" in cli.fails("ensemble", "steady", name)


def test_channels_are_calibrated_served_and_bundled(cli, air):
    cli("train", air, "--set", "data_params.folds=null")
    cli("predict", "air", "--out", "held_out.csv")
    scores = scores_of(cli, "held_out.csv", "oof/air/val.parquet")
    assert scores["min_ade"] == pytest.approx(metrics("air")["min_ade"], rel=1e-4)
    assert scores["baseline"]["min_ade"] == pytest.approx(metrics("air")["baseline"]["min_ade"], abs=1e-4)
    cli("calibrate", "air", "--coverage", 0.5)
    cli("predict", "air", "--split", "test")
    assert "is valid" in cli("check", "submissions/air.csv", "--data", "parts/data").out
    cli("bundle", "air", "--out", "bundle")
    written, tracks = pd.read_csv("submissions/air.csv"), pd.read_csv("parts/data/test.csv")
    shutil.rmtree("parts")
    served = wayfan.load_predictor("bundle/runs/air", folder="bundle").predict(tracks)
    assert list(served)[5:] == ["step", "x", "y", "z", "w", "due", "radius"]
    np.testing.assert_allclose(served.iloc[:, 3:], written.iloc[:, 3:], atol=1e-3)


def test_channels_are_exported_and_do_not_upset_the_pages(cli, air):
    cli("train", air, "--set", "data_params.folds=null")
    assert "channels" in cli("export", "air").out
    cli("report", "air")
    run = wayfan.open_run("air")
    height = analysis.plot_scene(run, 0).axes[1]
    metres = run.parts[0].samples.layout.outputs[0].metres
    np.testing.assert_allclose(height.lines[1].get_ydata()[1:] * metres, run.truth.channels[0, :, 0], 1e-5)
    np.testing.assert_allclose(height.lines[1].get_xdata()[1:], run.seconds_ahead)
    assert len(height.lines) == 2 + run.forecast.modes.shape[1]  # the history, the truth and the modes
    assert "Constant velocity" in cli("inspect", air).out
