from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import assert_same_training, checkpoint

import wayfan
from wayfan import WayfanError

STEADY = {"model_params.model_type": "constant_velocity"}


def tracks(scenes=range(10), frames=range(30)):
    """Track n walks east at n + 1 metres a second."""
    rows = pd.MultiIndex.from_product([scenes, range(2), frames], names=["scene_id", "track_id", "frame"])
    table = rows.to_frame(index=False).eval("time_s = frame / 2").eval("x = time_s * (track_id + 1)")
    return table.eval("y = 5.0 * track_id + scene_id").drop(columns="frame")


def targets(name):
    samples = wayfan.open_split(wayfan.load_experiment(name), "train")
    batch = samples.batch(samples.evenly_spaced(), inputs=())
    return batch.origin, batch.target


def test_frames_go_from_splits_to_a_filled_template():
    test = tracks(range(20, 23), range(12))
    asked = tracks(range(20, 23), range(12, 16))
    tracks(range(10, 13)).to_csv("test_like.csv", index=False)  # its name must not decide its split
    splits = {"train": tracks(), "val": "test_like.csv", "test": pl.from_pandas(test).lazy()}
    experiment = wayfan.init(splits | {"template": asked.assign(x=0, y=0)}, name="walk", folder="my work")
    assert experiment == Path("my work/experiments/walk.yaml")
    wayfan.train(experiment, overrides=STEADY, folder="my work")
    held_out = wayfan.predict("walk", folder="my work").oof / "val.parquet"
    assert set(pd.read_parquet(held_out)["scene_id"]) == {"10", "11", "12"}
    filled = pd.read_csv(wayfan.predict("walk", split="test", folder="my work").submission)
    pd.testing.assert_frame_equal(filled, asked, check_dtype=False, atol=1e-3)

    newer = wayfan.predict("walk", split="test", data=tracks([40], range(12)), out="new.csv", folder="my work")
    assert set(pd.read_csv(newer.submission)["scene_id"]) == {40}
    board = wayfan.leaderboard(folder="my work")
    assert board[["run", "contest", "model_type"]].to_numpy().tolist() == [["walk", 1, "constant_velocity"]]
    assert board["score"][0] == pytest.approx(board["baseline"][0], abs=1e-4)


def test_a_run_on_a_frame_goes_on_without_it(cli):
    small = {"train_params": {"nb_epochs": 1, "epoch_size": 32, "batch_size": 8, "val_epoch_size": 8}}
    small |= {"model_params.model_type": "social_mlp", "model_params.width": 8}
    wayfan.init(tracks(), name="walk", overrides={"data_params.folds": None})
    other = tracks(range(50, 60))
    wayfan.train("walk", name="whole", data=other, overrides=small)
    wayfan.train("walk", data=other, overrides=small, max_steps=1)
    wayfan.train("walk", data=other.copy(), max_steps=1)
    with pytest.raises(WayfanError, match="not what it trained on"):
        wayfan.train("walk", data=tracks(range(70, 80)))
    cli("train", "walk")
    assert_same_training(checkpoint("walk"), checkpoint("whole"))
    assert len(list(Path(".data_frames").iterdir())) == 3


def _wide(table):
    table = table.assign(track_id=table["track_id"].map({0: "ann", 1: "bob"}))
    return table.pivot(index=["scene_id", "time_s"], columns="track_id").swaplevel(axis=1)


def _on_a_clock(table):
    start = pd.Timestamp("2024-03-31 01:59:55", tz="Europe/Berlin")  # the clocks go forward five seconds later
    return table.assign(time=start + pd.to_timedelta(table["time_s"], "s")).drop(columns="time_s")


FORMS = {
    "index": lambda table: table.set_index(["scene_id", "track_id"]),
    "levels": _wide,
    "categories": lambda table: table.astype({"scene_id": "category", "x": "category"}),
    "half floats": lambda table: table.astype({"time_s": "float16", "x": "float16"}),
    "long ids": lambda table: table.assign(token=[2**70] * len(table)),
    "zone": _on_a_clock,
    "mixed": lambda table: table.assign(x=[str(x) if row % 2 else x for row, x in enumerate(table["x"])]),
    "lists": lambda table: table.assign(tags=[["a", "b"]] * len(table), junk=[{1}, "a"] * (len(table) // 2)),
    "polars": lambda table: pl.from_pandas(table).cast({"scene_id": pl.String}).cast({"scene_id": pl.Categorical}),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_frame_in_any_form_gives_the_samples_of_its_file(form):
    table = tracks(range(8))
    table.to_csv("walk.csv", index=False)
    for name, data in {"file": "walk.csv", "frame": FORMS[form](table)}.items():
        wayfan.init(data, name=name, overrides={"data_params.units": "m"})
    for of_frame, of_file in zip(targets("frame"), targets("file"), strict=True):
        np.testing.assert_allclose(of_frame, of_file, atol=1e-4)


def test_errors_speak_of_the_frame():
    table = tracks().astype({"x": object})
    table.loc[17, "x"] = "east"
    with pytest.raises(WayfanError, match=r"^the train data frame, row 17, column x: 'east'"):
        wayfan.init({"train": table}, name="walk", folder="my work")
    with pytest.raises(WayfanError, match=r"^the data frame, row 3 and row 600 disagree"):
        wayfan.init(pd.concat([tracks(), tracks()[3:4].assign(x=500)]), name="walk")
    with pytest.raises(WayfanError, match=r"A column of the data frame cannot be stored.*'notes'"):
        wayfan.init(tracks().assign(notes=[{}] * 600), name="walk")
    wrong = {"no rows": table[:0], "not a ndarray": np.zeros(3), "not a Series": table["y"], "'train'": {"test": table}}
    for message, data in (wrong | {"Did you mean 'val'": {"train": table, "valid": table}}).items():
        with pytest.raises(WayfanError, match=message):
            wayfan.init(data, name="walk")
    with pytest.raises(WayfanError, match=r"goes to wayfan\.init"):
        wayfan.train("walk", data={"train": table})


def test_init_takes_a_key_inside_a_section():
    path = wayfan.init(tracks(), name="walk", overrides={"train_params.lr_multipliers.rest": 0.5})
    params = wayfan.load_experiment(path).train_params
    assert (params.lr_multipliers, params.optimizer) == ({"rest": 0.5}, "whitening")


def test_a_submission_is_held_to_its_own_template_among_others_with_its_columns(cli):
    for name, scenes in {"a": range(20, 23), "b": range(30, 33)}.items():
        asked = tracks(scenes, range(12, 16))
        splits = {"train": tracks(), "test": tracks(scenes, range(12)), "template": asked.assign(x=0, y=0)}
        wayfan.init(splits, name=name)
    wayfan.train("b", name="second", overrides=STEADY)
    submission = wayfan.predict("second", split="test").submission
    assert wayfan.load_experiment("b").data_params.template in cli("check", submission).out
    asked.to_csv("solution.csv", index=False)
    assert wayfan.score(submission, "solution.csv")["min_ade"] == pytest.approx(0, abs=1e-3)


def test_an_empty_workspace_has_an_empty_leaderboard():
    assert wayfan.leaderboard()["score"].empty
