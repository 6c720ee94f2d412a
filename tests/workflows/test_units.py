"""Tables whose units are not known, and windows that look like the test's. All tracks are simulated."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import metrics, sets

import wayfan
from wayfan.data.inputs.agents import VALID

# At the recipe's own rate, rounding in the data alone moves these scores by several percent.
SHORT = sets(train={"nb_epochs": 1, "epoch_size": 2560, "batch_size": 32, "initial_lr": 0.003})
BASELINE = sets(model={"model_type": "constant_velocity"})


def drivers(scenes=24, frames=22):
    """Three noisy agents a scene, each with its own speed and turn. One pauses, and some rows are lost."""
    rng = np.random.default_rng(0)
    scene, track, frame = np.indices((scenes, 3, frames))
    speed, turn, course = rng.uniform((1, -0.08, 0), (6, 0.08, 6), (scenes, 3, 1, 3)).transpose(3, 0, 1, 2)
    moves = speed * np.exp(1j * (course + turn * frame)) * ((track > 0) | (frame % 11 < 5))
    place = moves.cumsum(2) + 300 + 20j * track + rng.normal(0, 0.02, (*frame.shape, 2)) @ [1, 1j]
    columns = {"scene_id": scene, "track_id": track, "t": 0.5 * frame, "x": place.real, "y": place.imag}
    rows = pd.DataFrame({name: values.ravel() for name, values in columns.items()})
    return rows[(rng.random(len(rows)) > 0.03) | (rows.track_id < 2)]


def test_a_unit_does_not_change_the_score(cli):
    rows = drivers()
    rows.loc[50, "x"] += 50_000
    scores = {}
    for name, (length, time) in {"own": (1, 1), "large": (1000, 1), "small": (0.001, 1), "slow": (1, 1000)}.items():
        rows.assign(x=length * rows.x, y=length * rows.y, t=time * rows.t).to_csv(f"{name}.csv", index=False)
        assert "too far from the row before" in cli("init", f"{name}.csv", "--name", name).out
        cli("train", name, *SHORT)
        cli("train", name, "--name", f"{name}_mlp", *SHORT, *sets(model={"model_type": "social_mlp"}))
        scores[name] = [metrics(run)["min_ade"] / length for run in (name, f"{name}_mlp")]
    assert max(scores["own"]) < 0.9 * metrics("own")["baseline"]["min_ade"]  # so both have learnt
    for name in ("large", "small", "slow"):
        assert scores[name] == pytest.approx(scores["own"], rel=0.003)


@pytest.mark.parametrize(("ending", "shown"), [("", r"minADE [\d.]+ \("), ("_px", r"minADE [\d.]+ px \(")])
def test_nothing_is_said_in_metres_or_seconds_that_are_not_known(cli, ending, shown):
    rows = drivers().eval("frame = 2 * t").drop(columns="t").rename(columns={"x": f"x{ending}", "y": f"y{ending}"})
    rows.to_csv("tracks.csv", index=False)
    said = cli("init", "tracks.csv", "--name", "own").out
    written = Path("experiments/own.yaml").read_text()
    assert f"units: {ending[1:] or 'null'} " in written
    assert not re.search("# (m/s|metres|seconds)", written)
    said += cli("train", "own", *BASELINE).err + cli("predict", "own", "--out", "val.csv").out
    said += cli("score", "val.csv", "oof/own/val.parquet").out
    if ending:
        said += cli("inspect", "own").out + cli("report", "own").out
        said += "".join(re.sub(r'src="[^"]*"', "", page.read_text()) for page in Path().rglob("*.html"))
    assert re.search(shown, said)
    assert not re.search(r"\d (m|s|Hz)\b|m/s|in metres|miss rate\W*\d", re.sub(r"after +\d+ s", "", said))
    assert not {"miss_rate", "joint_miss_rate", "collision_rate"} & {*metrics("own"), *metrics("own")["baseline"]}


def test_what_needs_metres_or_seconds_asks_for_them(cli):
    drivers().eval("frame = 2 * t").drop(columns="t").to_csv("tracks.csv", index=False)
    cli("init", "tracks.csv", "--name", "own")
    for keys in ({"metric": "miss_rate"}, {"metric": "collision_rate"}, {"metric": "miss_rate_5"}, {"map": "a.osm"}):
        assert "Set data_params.units" in cli.fails("train", "own", *sets(data=keys))
    assert "frame_rate" in cli.fails("train", "own", *sets(data={"metric": "pair_soft_map", "units": "m"}))
    cli("train", "own", *BASELINE, *sets(data={"metric": "miss_rate", "units": "m"}))


@pytest.mark.parametrize("seen", [4, 26])
def test_a_window_in_a_longer_track_is_shown_as_the_test_shows_it(cli, seen):
    """The test's scenes are windows cut from validation's, in which one agent stands and another has gaps."""
    rows = drivers(scenes=12, frames=75).query("2 * t < 75 - scene_id % 4")
    val = rows[rows.scene_id >= 8]
    end = 31 if seen == 4 else 40
    Path("data").mkdir()
    rows[rows.scene_id < 8].to_csv("data/train.csv", index=False)
    val.to_csv("data/val.csv", index=False)
    val[(2 * val.t).between(end - seen + 1, end)].to_csv("data/test.csv", index=False)
    cli("init", "data", "--name", "own", "--set=data_params.max_gap=0")
    experiment = wayfan.load_experiment("own", overrides={"model_params.model_type": "social_mlp"})
    windows = {}
    for split in ("val", "test"):
        samples = wayfan.open_split(experiment, split)
        batch = samples.batch(range(len(samples)))
        is_chosen = batch.timestamp.astype(float) == end / 2
        ids = zip(batch.scene_id[is_chosen], batch.track_id[is_chosen], strict=True)
        windows[split] = dict(zip(ids, batch.all_agents_state[is_chosen], strict=True))
    assert len(windows["val"]) >= 8
    for ids, window in windows["val"].items():
        np.testing.assert_allclose(window, windows["test"][ids], atol=1e-3)
    assert max(window[0, :, VALID].sum() for window in windows["test"].values()) == seen
