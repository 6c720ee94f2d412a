import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import REPOSITORY, metrics, sets
from plays import KEYS, play, write_competition

import wayfan

CONSTANT = sets(model={"model_type": "constant_velocity"})
SHORT = sets(data={"folds": 2}, train={"nb_epochs": 1, "epoch_size": 256, "batch_size": 32})
INPUT = "data/train/input_2023_w01.csv"
OUTPUT = "data/train/output_2023_w01.csv"
CHANGES = {
    "half turn": (lambda x, y: (120 - x, 53.3 - y), lambda angle: angle + 180),
    "across": (lambda x, y: (x, 53.3 - y), lambda angle: 180 - angle),
    "along": (lambda x, y: (120 - x, y), lambda angle: -angle),
}


def edit(path, change):
    change(pd.read_csv(path)).to_csv(path, index=False)


def changed(rows, name):
    move, turn = CHANGES[name]
    names = ("x", "y", "ball_land_x", "ball_land_y")
    places = dict(zip(names, (*move(rows.x, rows.y), *move(rows.ball_land_x, rows.ball_land_y)), strict=True))
    return rows.assign(**places, dir=turn(rows.dir) % 360, o=turn(rows.o) % 360)


def rmse(cli, *files):
    return json.loads(cli("score", *files, "--json").out)["rmse"]


@pytest.mark.parametrize("numbered", [True, False])
def test_from_kaggles_files_to_a_submission_in_either_form(cli, numbered):
    inputs, labels = write_competition(numbered=numbered)
    assert "8 plays of 4 games" in cli("init", "data", "--name", "own").out
    cli("train", "own", *CONSTANT)
    assert (metrics("own")["samples"], metrics("own")["rmse"]) == (16, pytest.approx(0, abs=1e-4))
    held_out = [pd.read_parquet(path)["scene_id"].str[:10] for path in Path("oof/own").glob("*.parquet")]
    assert [games.nunique() for games in held_out] == [1, 1, 1, 1]

    for name in ("own.csv", "own.parquet"):
        cli("predict", "own", "--split", "test", "--out", name)
        assert "202 rows are exactly the test set" in cli("check", name, "--data", "data").out
    written = pd.read_csv("own.csv")
    pd.testing.assert_frame_equal(written, labels[["id", "x", "y"]], atol=1e-3)
    pd.testing.assert_frame_equal(pd.read_parquet("own.parquet"), written)
    example = re.search("```python(.*?)```", (REPOSITORY / "docs/data.md").read_text(), re.DOTALL)[1]
    names = {"test_input": inputs, "test": labels[KEYS]}
    exec(example.replace("bowl", "own"), names)
    np.testing.assert_allclose(names["xy"], written[["x", "y"]], atol=1e-4)

    labels.eval("x = x + 2")[["id", "x", "y"]].to_csv("solution.csv", index=False)
    labels.eval("x = x + 2").drop(columns="id").to_csv("data/output_test.csv", index=False)
    for truth in ("solution.csv", "data/output_test.csv", "data"):
        assert rmse(cli, "own.csv", truth) == pytest.approx(2**0.5, abs=1e-3)
    for lost in (labels["frame_id"] == 94, labels["frame_id"] == 2):
        written[~lost].to_csv("short.csv", index=False)
        assert "short.csv" in cli.fails("check", "short.csv", "--data", "data")
        assert "short.csv" in cli.fails("score", "short.csv", "solution.csv")

    cli("predict", "own", "--split", "val", "--out", "held_out.csv")
    assert rmse(cli, "held_out.csv", "data") == pytest.approx(0, abs=1e-4)
    cli("ensemble", "own", "own.csv", "--name", "both", "--out", "both.csv")
    pd.testing.assert_frame_equal(pd.read_csv("both.csv"), written, atol=1e-3)


def test_rmse_is_pooled_over_rows_and_coordinates(cli):
    Path("truth.csv").write_text(",".join(KEYS) + ",x,y\n1,1,7,1,9,9\n1,2,7,1,9,9\n1,2,7,2,9,9\n1,2,7,3,9,9")
    Path("mine.csv").write_text("id,x,y\n1_2_7_3,9,10\n1_1_7_1,12,13\n1_2_7_1,9,9\n1_2_7_2,10,9")
    assert rmse(cli, "mine.csv", "truth.csv") == pytest.approx(1.83712, abs=1e-5)


def test_directions_are_clockwise_from_y(cli):
    write_competition()
    cli("train", "nfl", "--data", "data", *CONSTANT, *SHORT)
    row = play(1, 1, horizon=10)[0][:1].assign(x=50, y=20, s=5, dir=30)
    predictor = wayfan.load_predictor("nfl")
    path = predictor.predict(row)[["x", "y"]].to_numpy()
    np.testing.assert_allclose(path[[0, -1]], [(50.25, 20.4330), (52.5, 24.3301)], atol=1e-4)
    expected = {"half turn": [70, 33.3, 210], "across": [50, 33.3, 150], "along": [70, 20, 330]}
    for name, (move, _) in CHANGES.items():
        assert changed(row, name)[["x", "y", "dir"]].iloc[0].tolist() == pytest.approx(expected[name])
        np.testing.assert_allclose(predictor.predict(changed(row, name))[["x", "y"]].T, move(*path.T), atol=1e-4)


def test_a_play_that_is_turned_or_mirrored_gets_its_forecast_turned_or_mirrored(cli):
    """A network need not be symmetric by itself, so the mirror is checked on the mean of both views, `--tta`."""
    inputs, _ = write_competition()
    for path in Path("data/train").glob("output_*"):  # straight runs would leave a network nothing to learn
        edit(path, lambda rows: rows.eval("x = x + frame_id"))
    cli("train", "nfl", "--data", "data", *SHORT, *sets(train={"epoch_size": 1600, "initial_lr": 0.02}), "--fold", 0)

    def forecast(rows, *flags):
        rows.to_csv("data/test_input.csv", index=False)
        cli("predict", "nfl", "--split", "test", *flags, "--out", "out.csv")
        return pd.read_csv("out.csv")[["x", "y"]].to_numpy().T

    plain = forecast(inputs)
    np.testing.assert_allclose(forecast(changed(inputs, "half turn")), CHANGES["half turn"][0](*plain), atol=2e-3)
    for column in ("ball_land_x", "o"):  # or the features would not be put to the test
        assert np.abs(forecast(inputs.eval(f"{column} = {column} + 30")) - plain).max() > 0.01
    both = forecast(inputs, "--tta")
    for name in ("across", "along"):
        np.testing.assert_allclose(forecast(changed(inputs, name), "--tta"), CHANGES[name][0](*both), atol=2e-3)


def test_nothing_after_the_throw_reaches_the_inputs():
    write_competition()

    def batch():
        samples = wayfan.open_split(wayfan.load_experiment("nfl", "data"), "train")
        names = [f"all_agents_{name}" for name in ("state", "features", "categories")]
        return samples.batch(np.arange(len(samples)), [*names, "image"])

    before = batch()
    edit(OUTPUT, lambda rows: rows.assign(x=rows.y, y=-rows.x)[rows.frame_id < 4])
    after = batch()
    assert np.abs(before.target - after.target).max() > 10
    np.testing.assert_equal({**after.inputs, "horizon": after.horizon}, {**before.inputs, "horizon": before.horizon})


@pytest.mark.parametrize(
    ("path", "change", "message"),
    [
        (
            OUTPUT,
            lambda rows: rows.replace({"nfl_id": {501: 9}}),
            "w01.csv, line 7: track 9 of scene 2023090001/70 has",
        ),
        (OUTPUT, lambda rows: rows.eval("frame_id = frame_id - 1"), "has a label at 0, which is not after its last"),
        (INPUT, lambda rows: rows.assign(num_frames_output=None), "line 2, column num_frames_output: an empty cell"),
        (INPUT, lambda rows: rows.assign(num_frames_output=101), "horizon of 101 steps, but the model forecasts 100"),
        ("data/test_input.csv", lambda rows: rows[rows.nfl_id != 501], "asks for player 501 in play 2024120800/71"),
    ],
)
def test_bad_input_is_named(path, change, message):
    write_competition()
    edit(path, change)
    experiment = wayfan.load_experiment("nfl", "data", {"data_params.val": "train"})
    with pytest.raises(wayfan.WayfanError, match=message):
        wayfan.open_split(experiment, "test" if "test" in path else "val")


def test_constant_velocity_on_real_flights(cli, real_data):
    """Two games of each of two weeks, against the usual formula."""
    Path("data/train").mkdir(parents=True)
    errors = []
    for week in ("2023_w01.csv", "2023_w14.csv"):
        inputs, labels = (pd.read_csv(real_data / f"nfl-air/train/{name}_{week}") for name in ("input", "output"))
        for name, rows in (("input", inputs), ("output", labels)):
            rows[rows.game_id.isin(inputs.game_id.unique()[:2])].to_csv(f"data/train/{name}_{week}", index=False)
        last = pd.read_csv(f"data/train/input_{week}").groupby(KEYS[:3]).tail(1)
        rows = labels.merge(last, on=KEYS[:3], suffixes=("", "_last"))
        run = rows.s * rows.frame_id / 10
        errors += [rows.x_last + run * np.sin(np.radians(rows.dir)) - rows.x]
        errors += [rows.y_last + run * np.cos(np.radians(rows.dir)) - rows.y]
    errors = np.concatenate(errors)
    cli("init", "data", "--name", "own")
    cli("train", "own", *CONSTANT, *sets(data={"folds": 2}))
    for scores in (metrics("own"), metrics("own")["baseline"]):
        assert scores["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)), abs=1e-5)
    cli("predict", "own", "--out", "own.csv")
    assert len(pd.read_csv("own.csv")) == len(errors) / 2
    for flags in ((), ("--like", "own")):
        scores = json.loads(cli("score", "own.csv", "data", "--json", *flags).out)
        assert scores["baseline"]["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)), abs=1e-5)
    assert "no test_input" not in cli("predict", "own", "--split", "test", "--data", f"data/train/input_{week}").err


def test_the_training_plays_are_no_test_set_to_check_against(cli):
    write_competition(numbered=False)
    for name in ("test.csv", "test_input.csv"):
        Path("data", name).unlink()
    cli("init", "data", "--name", "own")
    cli("train", "own", *CONSTANT)
    cli("predict", "own", "--split", "test")
    assert "neither test.csv nor test_input.csv" in cli.fails("check", "submissions/own.csv", "--data", "data")
