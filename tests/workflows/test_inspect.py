"""`wayfan inspect`, on made-up tracks whose gaps, jumps and speeds are known."""

import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import Page, sets

from wayfan.analysis import profile
from wayfan.analysis.profile import differences

ODD_ID = "</td><script>alert(1)</script> {{ 7 * 7 }} $\\frac$"
EXPERIMENT = """
data_params: {format: table, root: data, train: train.csv, val: val.csv, scene: scene, agent_class: kind,
              step_seconds: 0.1, min_history: 0, min_future: 5}
model_params: {model_type: constant_velocity, history_num_frames: 4, future_num_frames: 5}
"""


def tracks(name, scenes, frames=20, car_speed=10):
    """In each scene a car and a walker go straight on."""
    rows = [
        (f"{name}{scene}", kind, frame / 10, speed * frame / 10, y, kind)
        for scene in range(scenes)
        for kind, speed, y in (("car", car_speed, 0.0), ("pedestrian", 1.5, 5.0))
        for frame in range(frames)
    ]
    return pd.DataFrame(rows, columns=["scene", "track_id", "timestamp", "x", "y", "kind"])


@pytest.fixture
def made_up():
    """In training, one car misses three frames, and one walker is 4 m further on from 1 s."""
    train = tracks("train", 6)
    train = train[~(train.eval("scene == 'train1' and kind == 'car'") & train["timestamp"].between(0.45, 0.75))].copy()
    is_moved = train.eval("scene == 'train2' and kind == 'pedestrian'")
    train.loc[is_moved & (train["timestamp"] > 0.95), "x"] += 4
    train.loc[is_moved, "track_id"] = ODD_ID
    Path("data").mkdir()
    train.to_csv("data/train.csv", index=False)
    tracks("val", 30).to_csv("data/val.csv", index=False)
    Path("mine.yaml").write_text(EXPERIMENT)
    return "mine"


def figures(text):
    """The printed table, as the cells of each row by its name."""
    return {name: cells for name, *cells in (re.split(r"\s{2,}", line) for line in text.splitlines())}


def test_it_finds_the_planted_gap_and_jump_and_keeps_names_as_text(cli, made_up):
    outcome = cli("inspect", made_up)
    table = figures(outcome.out)
    assert table[""] == ["train", "validation"]
    assert table["samples"] == [str(12 * 15 - 3), str(60 * 15)]
    assert table["tracks"] == ["12", "60"]
    assert table["observations"] == [str(12 * 20 - 3), "1,200"]
    assert table["frames a second"] == ["10.00", "10.00"]
    assert table["median scene (s)"] == ["1.900", "1.900"]
    assert table["gaps"] == table["jumps"] == ["1", "0"]
    assert table["median pedestrian speed (m/s)"] == ["1.500", "1.500"]
    # Only a track's first sample is wrong, as it has no velocity yet: by 0.3 s of its speed, on average.
    assert f"minADE {0.3 * (10 + 1.5) / 2 / 15:.3f} m" in outcome.out
    assert "no test split" in outcome.out
    assert "warning" not in outcome.err
    page = Page(Path("reports/mine_data.html").read_text())
    cells = "|".join(filter(None, page.texts))
    assert "|train|train1|car|0.8|vehicle|0.400|4.000|10.00|" in cells
    assert f"|train|train2|{ODD_ID}|1.0|pedestrian|0.100|4.150|41.50|" in cells
    assert "|train|vehicle|6|10.00|10.00|10.00|train|pedestrian|6|1.500|1.500|41.50|" in cells
    assert "script" not in page.tags
    assert page.tags.count("img") == 1 + 2
    assert all(address.startswith("data:") for address in page.addresses)


def test_an_interpolated_gap_is_still_a_gap_and_no_observation(cli, made_up):
    table = figures(cli("inspect", made_up, *sets(data={"max_gap": 1})).out)
    assert table["gaps"] == ["1", "0"]
    assert table["observations"][0] == str(12 * 20 - 3)


def test_it_warns_of_a_test_that_is_unlike_validation_and_of_wrong_units(cli, made_up):
    tracks("test", 30, frames=3, car_speed=100).query("kind == 'car'").to_csv("data/test.csv", index=False)
    outcome = cli("inspect", made_up, "--out", "page.html", *sets(data={"test": "test.csv"}))
    assert figures(outcome.out)["mean steps of future"][2] == "0.000"
    for warning in (
        "20% of its samples have at most 2 steps of history, against 100% of the test's",
        "50% of its samples have the class vehicle, against 100%",
        "100% of its samples have a speed of at most 10 m/s, against 0%",
        "100% of the steps in test are jumps",
    ):
        assert warning in outcome.err
        assert any(warning in text for text in Page(Path("page.html").read_text()).texts)


def test_chance_and_small_differences_get_no_warning():
    def traits(count, walkers, samples_of_each=1):
        kind = np.where(np.arange(count) < walkers, "pedestrian", "vehicle")
        frame = pd.DataFrame({"scene_id": "a", "track_id": range(count), "kind": kind, "history": 4, "speed": 1.0})
        return pd.concat([frame] * samples_of_each)

    assert list(differences(traits(10_000, 5000), traits(10_000, 5500))) == []
    assert list(differences(traits(10, 5, samples_of_each=100), traits(10, 8, samples_of_each=100))) == []
    assert len(list(differences(traits(1000, 500), traits(1000, 800)))) == 1


def test_large_data_is_sampled_and_folds_are_pooled(cli, made_up, monkeypatch):
    monkeypatch.setattr(profile, "MAX_OBSERVATIONS", 100)
    monkeypatch.setattr(profile, "MAX_SAMPLES", 90)
    outcome = cli("inspect", made_up, *sets(data={"train": "val.csv", "folds": 3}))
    assert figures(outcome.out)["samples"] == ["900", "900"]
    assert figures(outcome.out)["observations"] == ["1,200", "1,200"]
    assert "are of 100 observations" in outcome.out
    assert "In validation, 90 evenly spaced samples" in outcome.out
    assert "what the 3 folds hold out" in outcome.out
    cells = "|".join(filter(None, Page(Path("reports/mine_data.html").read_text()).texts))
    assert "|train|vehicle|3|10.00|10.00|10.00|" in cells  # two scenes and a half


def test_splits_that_cannot_be_read_are_named(cli, tiny, demo):
    shutil.copytree(demo, "copy", ignore=shutil.ignore_patterns("train.zarr", "validate.zarr"))
    outcome = cli("inspect", tiny, "--data", "copy")
    assert figures(outcome.out)[""] == ["test"]
    assert "simulated" in outcome.out
    assert "The train split is left out." in outcome.err
    shutil.rmtree("copy/scenes")
    assert "train.zarr does not exist" in cli.fails("inspect", tiny, "--data", "copy")
    assert "is a folder" in cli.fails("inspect", tiny, "--out", "copy")
