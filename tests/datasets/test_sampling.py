"""`init` on more rows than it holds. The limit is lowered, and the tracks are simulated."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from wayfan.datasets.table import drawing
from wayfan.io import typed_tables
from wayfan.onboarding.formats import survey
from wayfan.onboarding.tables import guess_params, opening

LIMIT = 6000
ORDERS = {
    "track": lambda rows: rows,
    "time": lambda rows: rows.sort_values("time_s", kind="stable"),
    "none": lambda rows: rows.sample(frac=1, random_state=0),
}


@pytest.fixture(autouse=True)
def _small_limits(monkeypatch):
    monkeypatch.setattr(drawing, "MAX_ROWS", LIMIT)
    monkeypatch.setattr(drawing, "LEAST_SCENES", 8)
    monkeypatch.setattr(typed_tables, "_ROWS_IN_BLOCK", 4000)
    monkeypatch.setattr(opening, "FILES_TO_READ", 5)
    monkeypatch.setattr(opening, "FILES_IN_SCENE", 5)


def tracks(scenes, agents, steps):
    """Straight lines at 4 m/s. In a lone scene, the agents come one after another."""
    scene, agent, step = np.indices((scenes, agents, steps)).reshape(3, -1)
    place = 30 * agent + 0.4 * step * np.exp(1j * (7 * scene + agent))
    time = (step + 10 * agent * (scenes == 1)) / 10
    return pd.DataFrame({"scene_id": scene, "track_id": agent, "time_s": time, "x_m": place.real, "y_m": place.imag})


def save(rows, files=1):
    Path("data").mkdir()
    for number, part in enumerate(np.array_split(np.arange(len(rows)), files)):
        rows.iloc[part].to_parquet(f"data/chunk_{number}.parquet", index=False)
    return [Path("data")]


@pytest.mark.parametrize("shape", [(150, 3, 60), (1, 450, 60), (3, 2, 4500)])
def test_the_sample_is_the_same_in_any_order_and_has_no_holes(shape):
    samples = []
    for name, order in ORDERS.items():
        order(tracks(*shape)).to_parquet(f"{name}.parquet")
        rows = guess_params([Path(f"{name}.parquet")], {}).rows
        samples.append(rows[["x", "y", "time"]].to_numpy())
    assert LIMIT / 4 < len(rows) <= LIMIT
    assert rows.groupby(["scene", "track"], observed=True)["time"].diff().max() == pytest.approx(0.1)
    np.testing.assert_array_equal(samples[0], samples[1])
    np.testing.assert_array_equal(samples[0], samples[2])


@pytest.mark.parametrize(("order", "files"), [("none", 1), ("track", 15), ("time", 4), ("time", 15), ("none", 15)])
def test_many_small_scenes_are_counted_and_sized_from_a_sample(order, files):
    found = survey("table", save(ORDERS[order](tracks(300, 2, 50)), files), {})
    keys = found.tree["data_params"]
    assert (keys["scene"], keys["split_by"], keys["step_seconds"], keys["usual_speed"]) == (
        ["scene_id"],
        "scene",
        0.1,
        4,
    )
    assert (keys["min_future"], found.tree["model_params"]["history_num_frames"]) == (30, 19)
    assert "300 scenes; a sample of" in dict(found.facts)["Size"]


@pytest.mark.parametrize(("order", "shape"), [("none", (450, 60)), ("time", (27, 1000))])
def test_one_recording_that_is_scattered_over_files_stays_one(order, shape):
    found = survey("table", save(ORDERS[order](tracks(1, *shape).drop(columns="scene_id")), 15), {})
    keys = found.tree["data_params"]
    assert (keys["scene"], keys["split_by"], keys["step_seconds"]) == (["folder"], "time", 0.1)
    assert "It has 27,000 rows. A sample of 6,000 was measured." in found.details
    assert dict(found.facts)["Size"].startswith("1 scene;")


def test_a_counter_with_the_name_of_a_scene_does_not_shred_the_sample():
    rows = tracks(1, 450, 60).drop(columns="scene_id")
    guess = guess_params(save(rows.assign(seq=rows.index)), {})
    assert guess.rows.groupby("track", observed=True).size().min() == 60


def test_large_unequal_scenes_get_folds():
    rows = pd.concat([tracks(20, 3, 60), tracks(1, 400, 60).assign(scene_id=99)])
    assert survey("table", save(rows), {}).tree["data_params"]["folds"] > 1
