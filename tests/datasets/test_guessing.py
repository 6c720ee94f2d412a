"""Simulated tracks in the layouts of well-known sources."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from wayfan.core.errors import WayfanError
from wayfan.experiment.loading import load_experiment
from wayfan.onboarding.tables import guess_params

ID, FRAME = np.indices((4, 60)).reshape(2, -1)
X, Y = 20 + 0.15 * FRAME * np.cos(ID), 30 + 0.15 * FRAME * np.sin(ID)  # 1.5 m/s at 10 Hz, with the heading ID
PLAIN = pd.DataFrame({"id": ID, "t": FRAME / 10, "x": X, "y": Y})
ONE = PLAIN[ID == 1].drop(columns="id")

LAYOUTS = {
    "one track": (ONE, {"track": ("file",), "step_seconds": 0.1}),
    "an unusual id": (PLAIN.rename(columns={"id": "fish_id"}).assign(lane_id=1), {"track": ("fish_id",)}),
    "a counter of messages": (PLAIN.assign(seq=FRAME), {"scene": ("file",)}),
    "y is up": (PLAIN.assign(y=0, z=Y), {"y": "z"}),
    "minutes and seconds": (PLAIN.assign(t=PLAIN.t.map("01:{:05.2f}".format)), {"step_seconds": 0.1}),
    "no units": (PLAIN, {"units": "unknown", "time_unit": "unknown", "default_class": "other"}),
    "frames": (PLAIN.drop(columns="t").assign(frame=FRAME), {"time_unit": "frame", "frame_rate": None}),
    "a speed that settles the unit": (
        {"id": ID, "time_s": FRAME / 10, "x": X / 0.3048, "y": Y / 0.3048, "speed_kmh": 5.4},
        {"units": "ft", "default_class": "pedestrian"},
    ),
    "ROS": (
        {"%time": ONE.t, "field.header.frame_id": "odom", "field.pose.position.x": ONE.x}
        | {"field.pose.position.y": ONE.y, "field.twist.linear.x": 1, "field.twist.linear.y": 0},
        {"x": "field_pose_position_x", "track": ("file",)},
    ),
    "SUMO": (
        {"timestep_time": FRAME, "vehicle_angle": 90 - np.degrees(ID), "vehicle_id": ID}
        | {"vehicle_x": X, "vehicle_y": Y},
        {"step_seconds": 1, "x": "vehicle_x", "heading_unit": "compass"},
    ),
    "NGSIM": (
        {"Vehicle_ID": ID, "Total_Frames": 60, "Global_Time": 1113437421700 + 100 * FRAME, "Local_X": X, "Local_Y": Y},
        {"units": "ft", "time_unit": "ms"},
    ),
    "highD": (
        {"frame": FRAME, "id": ID, "x": X, "y": Y, "width": 4.8, "height": 2, "xVelocity": 1, "laneId": 2},
        {"frame_rate": 25, "length": "width", "width": "height"},
    ),
    "the NFL, whose ball has no id": (
        {"gameId": 1, "playId": 2, "nflId": np.where(ID, ID, np.nan), "frameId": FRAME, "x": X, "y": Y},
        {"scene": ("gameid", "playid"), "track": ("nflid",), "units": "yd"},
    ),
    "a tracker's boxes": (
        {"frame": FRAME, "id": ID, "bb_left": 20 * X, "bb_top": 20 * Y, "x": -1, "y": -1},
        {"x": "bb_left", "y": "bb_top", "units": "px"},
    ),
    "AIS, with unknown headings and a lost fix": (
        {"MMSI": ID, "timestamp": 1.7e9 + FRAME, "lon": X / 1e4, "lat": np.where(FRAME == 5, 91, Y / 1e4)}
        | {"heading": np.where(ID % 2, 511, (90 - np.degrees(ID)) % 360)},
        {"units": "degrees", "heading": "heading", "heading_unit": "compass"},
    ),
}


def guess(path, **given):
    return guess_params([Path(path)], given)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_keys_follow_from_the_layout(layout):
    columns, expected = LAYOUTS[layout]
    pd.DataFrame(columns).to_csv("tracks.csv", index=False)
    params = guess("tracks.csv").params
    assert {key: getattr(params, key) for key in expected} == expected


def test_a_file_with_no_header_is_recognised_or_asks_for_one():
    Path("gt.txt").write_text("".join(f"{frame},7,{3 * frame},50,30,80,1,-1,-1,-1\n" for frame in range(9)))
    assert guess("gt.txt").rows["x"].tolist() == list(range(15, 42, 3))
    PLAIN.to_csv("own.txt", sep="\t", header=False, index=False)
    with pytest.raises(WayfanError, match=r"data_params\.header="):
        guess("own.txt")
    np.testing.assert_allclose(guess("own.txt", header=["id", "t", "x", "y"]).rows["y"], Y)


def test_the_site_of_a_pre_split_copy_is_one_that_it_has(cli):
    for split, name in (("train", "students001_train"), ("test", "biwi_hotel")):
        Path("copy/hotel", split).mkdir(parents=True)
        Path("copy/hotel", split, f"{name}.txt").write_text("0 1 0 0\n10 1 1 0\n")
    assert cli("init", "copy", "--name", "own").code == 0
    assert load_experiment("own").data_params.site == "hotel"


def test_the_folders_of_a_partitioned_table_are_columns():
    PLAIN.assign(scene=np.where(ID < 2, "a b", "c")).to_parquet("table", partition_cols=["scene", "id"])
    rows = guess("table").rows
    assert set(zip(rows.scene, rows.track, strict=True)) == {("a b", "0"), ("a b", "1"), ("c", "2"), ("c", "3")}


def test_the_first_halves_of_two_matches_are_not_one_scene():
    Path("matches").mkdir()
    PLAIN.assign(period=1).to_csv("matches/a.csv", index=False)
    PLAIN.assign(period=1, id=ID + 10, yaw=ID).to_csv("matches/b.csv", index=False)
    found = guess("matches")
    assert set(found.rows.scene) == {"a/1", "b/1"}
    assert found.params.heading is None
    assert "they are not used: yaw" in " ".join(found.notes)


def test_outputs_are_left_out_and_one_newer_file_can_be_forecast(cli):
    Path("data").mkdir()
    for name in ("data/input_1.csv", "data/output_1.csv", "newer.csv"):
        ONE.to_csv(name, index=False)
    assert "output_1.csv" in cli("init", "data", "--name", "own").out
    cli("train", "own", "--set", "model_params.model_type=constant_velocity")
    cli("predict", "own", "--split", "test", "--data", "newer.csv")
    first = pd.read_csv("submissions/own.csv").iloc[0]
    assert (first.scene_id, first.track_id, first.timestamp) == ("newer", "newer", 5.9)
    assert first.x == pytest.approx(20 + 0.15 * 60 * np.cos(1), abs=1e-3)
