"""Runs, ensembles and files together, in a workspace that is not the current folder."""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import wayfan

EXPERIMENT = """
data_params:
  {format: table, root: data, train: train.csv, test: test.csv, template: sample.csv, scene: scene_id, time: frame,
   time_unit: frame, frame_rate: 10, units: cm, metric: rmse, min_history: 2, min_future: 3, folds: 2}
model_params: {model_type: constant_velocity, history_num_frames: 2, future_num_frames: 3, velocity_steps: 1}
"""
WORK = {"folder": "work", "verbose": False}


def tracks(scenes, frames):
    """Simulated walkers that speed up along x, by 2 cm a frame in each frame."""
    rows = [(s, t, f, 100 * s + f * f, 300 * t + 5 * f) for s, t, f in product(scenes, (1, 2), frames)]
    return pd.DataFrame(rows, columns=["scene_id", "track_id", "frame", "x", "y"])


# Constant velocity lags by 2, 6 and 12 cm, on one of the two axes.
RMSE = pytest.approx(np.sqrt((4 + 36 + 144) / 6), rel=1e-3)


@pytest.fixture(autouse=True)
def _workspace():
    Path("work/data").mkdir(parents=True)
    Path("work/experiments").mkdir()
    Path("work/experiments/steady.yaml").write_text(EXPERIMENT)
    tracks(range(1, 9), range(6)).to_csv("work/data/train.csv", index=False)
    tracks((21, 22), range(3)).to_csv("work/data/test.csv", index=False)
    solution = tracks((21, 22), range(3, 6))
    solution.to_csv("solution.csv", index=False)
    solution.assign(x=0, y=0).to_csv("work/data/sample.csv", index=False)
    assert wayfan.train("steady", **WORK).metrics["rmse"] == RMSE


def test_a_file_of_held_out_forecasts_may_lie_deep_in_an_ensemble():
    wayfan.predict("steady", out="work/cv_0.46.csv", **WORK)
    inner = wayfan.ensemble(["cv_0.46.csv", "steady"], **WORK)
    assert inner.name == "kmeans-cv_0.46+steady"
    outer = wayfan.ensemble(["steady", inner.name], data="data", **WORK)
    assert outer.metrics["rmse"] == RMSE
    assert outer.submission is None


def test_files_that_follow_a_template_are_blended_and_scored_by_its_experiment():
    own = wayfan.predict("steady", split="test", **WORK).submission
    table = pd.read_csv(own)
    table.assign(x=table["x"] + 20).to_csv("ahead.csv", index=False)
    files = wayfan.ensemble([own, "ahead.csv"], name="files", **WORK)
    nested = wayfan.ensemble([files.name, "steady"], **WORK)
    np.testing.assert_allclose(pd.read_csv(nested.submission)["x"], table["x"] + 5, atol=0.01)
    served = wayfan.load_predictor(nested.name, folder="work").predict(tracks((21, 22), range(3)))
    np.testing.assert_allclose(served["x"], table["x"] + 5, atol=0.01)
    scores = wayfan.score(own, "solution.csv", **WORK)
    assert scores[scores["metric"]] == RMSE
