"""Separate labels, horizons and earlier starts, on a table that is no competition's."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

import wayfan
from wayfan.experiment.splits import open_fold

KEYS = {"format": "table", "root": "data", "step_seconds": 0.5, "labels": {"past": "future"}, "horizon": "steps"}


def experiment(origin=None, rate=2, **keys):
    """Five scenes in which tracks 2 and 3 go east at so many m/s, until 13 s. Their horizons are 2 and 3 steps."""
    Path("data").mkdir(exist_ok=True)
    track, tick = np.indices((2, 6 * rate)).reshape(2, -1)
    rows = pd.DataFrame({"track_id": track + 2, "timestamp": 10 + tick / rate, "steps": track + 2})
    for scene in range(5):
        own = rows.assign(x=rows.track_id * rows.timestamp, y=scene)
        own[own.timestamp <= 13].to_csv(f"data/past{scene}.csv", index=False)
        later = own[own.timestamp > 13].drop(columns="steps")
        later.eval(f"timestamp = timestamp + {0 if origin is None else origin - 13}").to_csv(f"data/future{scene}.csv")
    model = {"model_type": "constant_velocity", "future_num_frames": 5, "history_num_frames": 1}
    data = KEYS | {"label_time_origin": origin} | keys
    Path("own.yaml").write_text(yaml.safe_dump({"data_params": data, "model_params": model}))
    return wayfan.load_experiment("own")


@pytest.mark.parametrize(("origin", "rate"), [(None, 2), (0, 2), (-0.5, 2), (0, 10)])
def test_labels_follow_the_last_input_and_end_at_the_horizon(origin, rate):
    samples = wayfan.open_split(experiment(origin, rate), "val")
    batch = samples.batch(np.arange(len(samples)))
    assert (batch.timestamp.tolist(), batch.horizon.tolist()) == ([13, 13], [2, 3])
    np.testing.assert_allclose(batch.target[..., 0], [[1, 2, 0, 0, 0], [1.5, 3, 4.5, 0, 0]], atol=1e-5)
    assert batch.target_valid.sum(1).tolist() == [2, 3]


def test_earlier_starts_are_for_training_alone_and_lengthen_the_horizon():
    train, held_out = open_fold(experiment(earlier_starts=2, folds=2, features={"numbers": ["steps"]}), 0)
    assert set(held_out.batch(np.arange(len(held_out))).timestamp) == {13}
    batch = train.batch(np.arange(6), ["agent_features"])
    assert batch.timestamp.tolist() == [12, 12, 12.5, 12.5, 13, 13]
    assert batch.horizon.tolist() == batch.target_valid.sum(1).tolist() == [4, 5, 3, 4, 2, 3]
    assert batch.agent_features[:, 0, 0, 0].tolist() == batch.horizon.tolist()
    assert train.store.fingerprint == open_fold(experiment(folds=2), 0)[0].store.fingerprint


def test_the_long_table_ends_at_each_horizon_and_must_reach_every_label(cli):
    experiment()
    cli("train", "own")
    cli("predict", "own", "--split", "val", "--out", "own.csv")
    written = pd.read_csv("own.csv")
    assert written[["track_id", "step"]].values.tolist() == [[2, 1], [2, 2], [3, 1], [3, 2], [3, 3]]
    oof = next(Path("oof/own").glob("*.parquet"))
    assert "minADE 0.000" in cli("score", "own.csv", oof).out
    written.drop(index=1).to_csv("short.csv", index=False)
    assert "lacks step 2" in cli.fails("check", "short.csv")
    written.drop(columns=["mode", "confidence"]).replace({"step": {2: 4}}).to_csv("truth.csv", index=False)
    assert "lacks step 4 of track 2" in cli.fails("score", "own.csv", "truth.csv")


def test_a_missing_file_of_labels_or_a_clock_that_restarts_unannounced_is_named():
    with pytest.raises(wayfan.WayfanError, match=r"set data_params\.label_time_origin"):
        wayfan.open_split(experiment(0, label_time_origin=None), "train")
    own = experiment(val=".")
    Path("data/future3.csv").unlink()
    with pytest.raises(wayfan.WayfanError, match=r"past3\.csv has no file of labels"):
        wayfan.open_split(own, "train")


def test_a_lost_last_input_is_named_where_the_labels_clock_counts_from_it(cli):
    experiment(0, scene="scene", val_share=0.4)
    for name in ("past", "future"):
        files = sorted(Path("data").glob(f"{name}*"))
        rows = pd.concat(pd.read_csv(file).assign(scene=number) for number, file in enumerate(files))
        for file in files:
            file.unlink()
        rows.query("not (scene == 3 and track_id == 2 and timestamp == 13)").to_csv(f"data/{name}.csv", index=False)
    assert "such as track 2 of scene 3" in cli("train", "own").err
