import json
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import wayfan
from wayfan.onboarding import survey

BASELINE = "--set=model_params.model_type=constant_velocity"


def metrics(run):
    return json.loads(Path(f"oof/{run}/metrics.json").read_text())


def samples(split):
    by_sample = {"model_params.model_type": "vector_transformer"}
    every = wayfan.open_split(wayfan.load_experiment("own", overrides=by_sample), split)
    return every.batch(range(len(every)))


def write_walkers(path, lengths, first_scene=0):
    """Simulated: a scene of each length, in which a runner and two others go straight."""
    rows = [
        (first_scene + scene, track, "runner" if track == 1 else "other", frame, 0.2 * frame, track + 0.1 * frame)
        for scene, length in enumerate(lengths)
        for track, frame in product((1, 2, 3), range(length))
    ]
    Path(path).parent.mkdir(exist_ok=True)
    pd.DataFrame(rows, columns=["scene_id", "track_id", "role", "frame", "x", "y"]).to_csv(path, index=False)


def write_template(scenes, tracks, steps):
    rows = pd.DataFrame(product(scenes, tracks, range(1, steps + 1)), columns=["scene_id", "track_id", "step"])
    rows.assign(x=0, y=0).to_csv("data/sample_submission.csv", index=False)


def test_argoverse_is_validated_as_its_test_is_cut_and_scored_by_rows(cli, real_data):
    errors = {}
    for number, path in enumerate(sorted((real_data / "tables/argoverse1").glob("*.csv"))):
        rows = pd.read_csv(path, dtype={"TIMESTAMP": str})
        split = "train" if number % 4 else "test"
        Path("data", split).mkdir(parents=True, exist_ok=True)
        kept = rows if split == "train" else rows[rows.TIMESTAMP.isin(rows.TIMESTAMP.unique()[:20])]
        kept.to_csv(Path("data", split, path.name), index=False)
        agent = rows[rows.OBJECT_TYPE == "AGENT"][["X", "Y"]].to_numpy()
        forecast = agent[19] + np.arange(1, 31)[:, None] * (agent[19] - agent[16]) / 3
        if split == "train":
            errors[path.stem] = np.hypot(*(forecast - agent[20:]).T).mean()
    out = cli("init", "data", "--name", "own", "--verbose").out
    assert "start after 20 steps of their track, and go 30 steps ahead" in out
    cli("train", "own", BASELINE)
    scenes = list(samples("val").scene_id)
    assert len(scenes) == len(set(scenes)) == metrics("own")["samples"] == 4
    assert metrics("own")["min_ade"] == pytest.approx(np.mean([errors[scene] for scene in scenes]), rel=1e-6)
    assert len(samples("train").scene_id) == 14 * 19
    cli("train", "own", BASELINE, "--name", "folds", "--fold", "all")
    assert metrics("folds")["samples"] == len(set(errors) - set(scenes))


def test_scenes_of_many_lengths_are_validated_a_horizon_before_their_end(cli):
    lengths = range(20, 30)
    write_walkers("data/train.csv", lengths)
    write_walkers("data/test.csv", [14, 19, 23], first_scene=100)
    write_template([100, 101, 102], [1, 2, 3], steps=5)
    cli("init", "data", "--name", "own")
    val = samples("val")
    assert len(val.timestamp) == 3
    assert list(val.timestamp) == [lengths[int(scene)] - 1 - 5 for scene in val.scene_id]


def test_clips_from_long_recordings_are_validated_on_windows_with_as_much_history(cli):
    write_walkers("data/train.csv", [400])
    write_walkers("data/test.csv", [8, 8], first_scene=100)
    write_template([100, 101], [1, 2, 3], steps=12)
    cli("init", "data", "--name", "own")
    test, val, train = (samples(split).all_agents_state[:, 0] for split in ("test", "val", "train"))
    np.testing.assert_allclose(val, np.broadcast_to(test[0], val.shape), atol=1e-4)
    assert not np.allclose(train, test[0], atol=1e-4)
    assert samples("val").target_valid.all()


def test_only_those_whom_the_template_asks_for_are_scored(cli):
    write_walkers("data/train.csv", [15] * 10)
    write_walkers("data/test.csv", [10, 10], first_scene=100)
    write_template([100, 101], [1], steps=5)
    assert "whose role is runner" in cli("init", "data", "--name", "own").out
    assert set(samples("val").track_id) == {1}
    write_template([100, 101], [1, 2], steps=5)
    pd.read_csv("data/sample_submission.csv").query("scene_id - 99 == track_id").to_csv("data/sample_submission.csv")
    assert "(33% are in both)" in cli("init", "data", "--name", "other").out


def test_a_chopped_lyft_test_sets_the_frame_if_that_leaves_enough_samples(cli, demo, monkeypatch):
    assert "Validation starts at every frame" in cli("init", demo, "--name", "few").out
    assert wayfan.load_experiment("few").data_params.val_frames is None
    monkeypatch.setattr(survey, "FEW_HELD_OUT", 2)
    assert "start after 100 frames" in cli("init", demo, "--name", "own").out
    assert wayfan.load_experiment("own").data_params.val_frames == (99,)
    val = samples("val")
    assert len(set(val.timestamp)) == len(set(val.scene_id))
