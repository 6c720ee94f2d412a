import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import metrics, sets

import wayfan

SHORT = sets(train={"nb_epochs": 1, "epoch_size": 64, "batch_size": 32, "val_epoch_size": 32})
RASTER = sets(model={"model_type": "regression_multi_mode_with_masks", "model_architecture": "light_cnn"})


def walkers(frames=80, count=4):
    """Simulated: agents on circles at 1.5 m/s, ten rows a second."""
    track, frame = np.indices((count, frames)).reshape(2, -1)
    angle = track + frame * 0.015
    return pd.DataFrame(
        {"id": track, "frame": frame, "x": 10 * np.sin(angle), "y": -10 * np.cos(angle), "angle": angle}
    )


def guessed(cli, *arguments):
    out = cli("init", *arguments, "--name", "own").out
    return wayfan.load_experiment("own").data_params, out


@pytest.mark.parametrize("place", ["av2", "ethucy", "tables/argoverse1", "tables/sind"])
def test_from_init_to_a_blend_of_unlike_models(cli, real_data, place):
    assert "one row every" in cli("init", real_data / place, "--name", "own").out
    assert max(wayfan.load_experiment("own").raster_params.raster_size) <= 128
    few = sets(data={"val_frames": [7, 9, 19, 49]}, raster={"raster_size": 16})
    cli("train", "own", *SHORT, *few)
    cli("train", "own", "--name", "raster", *SHORT, *RASTER, *few)
    cli("predict", "own", "--split", "test")
    own = next(Path("submissions").glob("own.*"))
    assert "is valid" in cli("check", own, "--data", real_data / place).out
    report = cli("ensemble", "own", "raster", "--name", "blend").out
    score = metrics("blend")[wayfan.load_experiment("own").format.metric]
    assert float(re.search(r"\nblend +(\S+)", report)[1]) == pytest.approx(score, abs=0.005)
    cli("ensemble", "own", own, "--name", "with_itself", "--out", "same.parquet")
    before, after = (wayfan.load_experiment("own").format.read_submission(path) for path in (own, Path("same.parquet")))
    means = (np.einsum("nk,nktd->ntd", part.confidence, part.in_world(part.modes)) for part in (before, after))
    np.testing.assert_allclose(*means, atol=0.01)


def test_lyft_is_recognised_from_any_of_its_folders(cli, demo):
    params, out = guessed(cli, demo / "scenes")
    assert (params.format, params.root, params.val) == ("lyft", str(demo), "scenes/validate.zarr")
    assert "(simulated)" in out
    assert "6 scenes" in out
    assert wayfan.load_experiment("own").raster_params.raster_size == (64, 32)


def test_one_recording_can_be_trained_in_folds(cli):
    walkers(frames=1500).to_csv("walk.csv")
    params, out = guessed(cli, "walk.csv")
    assert (params.split_by, params.time_unit) == ("time", "frame")
    assert "times are in frames" in out
    cli("train", "own", "--fold", "all", *sets(model={"model_type": "constant_velocity"}))
    assert metrics("own")["folds"] == [0, 1, 2, 3, 4]


ORIGINS = {
    "a drone's": (
        lambda rows: (
            {"recordingId": 3, "trackId": rows.id, "frame": rows.frame, "xCenter": rows.x, "yCenter": rows.y}
            | {"heading": np.degrees(rows.angle), "width": 0.5, "length": 0.6}
        ),
        {"scene": ("recordingid",), "track": ("trackid",), "heading_unit": "degrees", "length": "length"},
    ),
    "a sports feed's": (
        lambda rows: (
            {"gameId": 1, "playId": rows.frame // 40, "team": rows.id // 2, "jersey": rows.id % 2}
            | {"time": pd.Timestamp("2024-01-01") + pd.to_timedelta(rows.frame % 40 * 40, "ms")}
            | {"x": rows.x, "y": rows.y, "dir": 90 - np.degrees(rows.angle)}
        ),
        {"scene": ("gameid", "playid"), "track": ("team", "jersey"), "step_seconds": 0.04, "heading_unit": "compass"},
    ),
    "a GPS logger's": (
        lambda rows: {
            "MMSI": rows.id,
            "Timestamp": 1_700_000_000 + 10 * rows.frame,
            "LAT": 55 + rows.y / 1e3,
            "LON": rows.x / 1e3,
        },
        {"x": "lon", "y": "lat", "units": "degrees", "time_unit": "s", "step_seconds": 10},
    ),
    "a tracker's": (
        lambda rows: (
            {"id": rows.index, "Object ID": rows.id, "Time (ms)": (rows.frame * 1000 / 30).round()}
            | {"X (mm)": rows.x * 1e3, "Y (mm)": rows.y * 1e3, "yaw": -rows.angle + 2}
        ),
        {"track": ("object_id",), "units": "mm", "time_unit": "ms", "heading": None, "max_gap": 0},
    ),
    "a robot's": (
        lambda rows: {
            "agent": rows.id,
            "t": 10**18 + 5_000_000 * rows.frame,
            "px": rows.x,
            "py": rows.y,
            "is_target": rows.id < 2,
        },
        {"time_unit": "ns", "step_seconds": 0.1, "target": "is_target"},
    ),
}


@pytest.mark.parametrize("origin", ORIGINS)
def test_tables_of_other_origins_train_as_they_are(cli, origin):
    columns, expected = ORIGINS[origin]
    pd.DataFrame(columns(walkers(frames=800))).to_csv("tracks.csv", index=False)
    params, _ = guessed(cli, "tracks.csv")
    assert {key: getattr(params, key) for key in expected} == expected
    cli("train", "own", *SHORT)
    cli("predict", "own", "--split", "test")
    assert pd.read_csv("submissions/own.csv").notna().all(axis=None)


def test_a_short_table_gets_a_window_that_fits(cli):
    walkers(frames=30).to_csv("walk.csv")
    guessed(cli, "walk.csv")
    cli("train", "own", *sets(model={"model_type": "constant_velocity"}))
    assert metrics("own")["samples"] > 0


def test_splits_are_told_by_their_names_and_other_tables_are_left_out(cli):
    Path("data").mkdir()
    for number, name in enumerate(("train", "valid", "test")):
        walkers().eval(f"x = x + {number}").to_csv(f"data/{name}.csv")
    Path("data/meta.csv").write_text("id,colour,age\n1,red,3")
    params, out = guessed(cli, "data")
    assert (params.train, params.val, params.test) == (("train.csv",), ("valid.csv",), ("test.csv",))
    assert "meta.csv" in out


def test_a_second_reading_is_never_passed_over_in_silence(cli):
    rows = walkers()
    rows.assign(global_x=rows.x + 9, global_y=rows.y).to_csv("two.csv")
    assert "not from global_x, global_y" in guessed(cli, "two.csv")[1]
    rows.assign(x=13 + rows.x / 1e5, y=52 + rows.y / 1e5).to_csv("tiny.csv")
    assert "may be longitude and latitude" in cli.fails("init", "tiny.csv", "--name", "other")
    cli("init", "tiny.csv", "--name", "other", "--set", "data_params.units=degrees")


def test_a_column_with_an_unusual_name_is_asked_for(cli):
    walkers().rename(columns={"x": "Rechts: #1", "y": "hoch"}).to_csv("odd.csv")
    assert "--set data_params.x=COLUMN" in cli.fails("init", "odd.csv", "--name", "own")
    params, _ = guessed(cli, "odd.csv", f"--set=data_params.x={json.dumps('Rechts: #1')}", "--set=data_params.y=hoch")
    assert (params.x, params.y) == ("rechts_1", "hoch")


def test_conflicting_rows_and_an_existing_experiment_stop_it(cli):
    rows = walkers()
    pd.concat([rows, rows[:1].assign(x=5)]).to_csv("walk.csv")
    assert "line 2 and line 322 disagree" in cli.fails("init", "walk.csv", "--name", "own")
    rows.to_csv("walk.csv")
    Path("experiments").mkdir()
    Path("experiments/own.yaml").write_text("mine")
    assert "exists already" in cli.fails("init", "walk.csv", "--name", "own")
    assert Path("experiments/own.yaml").read_text() == "mine"
