"""Simulated tracks on straight lines, saved as other tools save them, and taken from `init` to a forecast."""

import json
import subprocess
import sys
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import wayfan

ID, FRAME = np.indices((4, 80)).reshape(2, -1)
STILL = ("--set", "model_params.model_type=constant_velocity")


def place(track, frame):
    """1.5 m/s at 10 Hz."""
    return 20 + track + 0.15 * frame * np.cos(track), 30 + 0.15 * frame * np.sin(track)


X, Y = place(ID, FRAME)
PLAIN = pd.DataFrame({"id": ID, "t": FRAME / 10, "x": X, "y": Y})
NEXT = np.transpose(place(np.arange(4), 80))  # where each track is one step after its end


@pytest.fixture
def init(cli):
    """Writes the experiment `own`, and gives what was said."""

    def run(path="tracks.csv", **keys):
        settings = [word for key, value in keys.items() for word in ("--set", f"data_params.{key}={value}")]
        Path("experiments/own.yaml").unlink(missing_ok=True)
        return cli("init", path, "--name", "own", *STILL, *settings).out

    return run


@pytest.fixture
def forecast(cli):
    """The first step of each track's forecast."""

    def run():
        cli("train", "own", "--fresh")
        cli("predict", "own", "--split", "test")
        return pd.read_csv("submissions/own.csv").query("step == 1 and mode == 0").sort_values(["scene_id", "track_id"])

    return run


def params():
    return wayfan.load_experiment("own").data_params


def ends():
    samples = wayfan.open_split(wayfan.load_experiment("own"), "test")
    return samples.batch(np.arange(len(samples)), ["all_agents_state"])


def is_vehicle(batch):
    return (batch.all_agents_state[:, 0, 0, 9] == 1).tolist()


@pytest.mark.parametrize(
    ("encoding", "name"), [("cp1250", "Dvořák"), ("cp1253", "Πεζός"), ("cp1254", "Doğuş"), ("cp949", "보행자")]
)
def test_ids_in_an_encoding_that_is_not_guessed(init, encoding, name):
    PLAIN.assign(id=[f"{name}{track}" for track in ID]).to_csv("tracks.csv", index=False, encoding=encoding)
    assert "set encoding" in init()
    init(encoding=encoding)
    assert sorted(ends().track_id) == [f"{name}{track}" for track in range(4)]


@pytest.mark.parametrize("games", [1, 2])
def test_a_column_that_counts_a_tracks_points_is_no_scene(init, forecast, games):
    rows = PLAIN.assign(t=1.7e9 + 3 * ID + FRAME / 10, sequence=FRAME)
    pd.concat([rows.assign(game=game) for game in range(games)]).to_csv("tracks.csv", index=False)
    init()
    assert (params().scene, params().step_seconds) == (("game",), 0.1)
    np.testing.assert_allclose(forecast()[["x", "y"]], np.tile(NEXT, (games, 1)), atol=1e-3)


def test_a_step_of_weeks_is_refused(cli):
    PLAIN.assign(t=1.6e9 + 1.8e6 * FRAME).rename(columns={"t": "time_s"}).to_csv("tracks.csv", index=False)
    assert "21 days apart" in cli.fails("init", "tracks.csv", "--name", "own")


@pytest.mark.parametrize("row", ["{}\t{}\t{:.4f}\t{:.4f}\n", "{:4} {:5} {:12.4f} {:12.4f}\n"])
def test_a_header_that_is_a_comment(init, forecast, row):
    title = "# framerate: 16 fps\n# X,Y,Z: the coordinates\n# id frame x/cm y/cm\n"
    Path("run.txt").write_text(title + "".join(map(row.format, ID, FRAME, 100 * X, 100 * Y)))
    init("run.txt")
    assert (params().units, params().step_seconds) == ("cm", 1 / 16)
    np.testing.assert_allclose(forecast()[["x", "y"]], 100 * NEXT, atol=0.1)


@pytest.mark.parametrize("units", ["-,ms,ft,ft", ",[ms],[ft],[ft]"])
def test_a_row_of_units(init, units):
    rows = PLAIN.assign(t=100 * FRAME, x=X / 0.3048, y=Y / 0.3048).to_csv(index=False, header=False)
    Path("tracks.csv").write_text(f"id,t,x,y\n{units}\n{rows}")
    init()
    assert params().step_seconds == 0.1
    np.testing.assert_allclose(ends().origin, np.transpose(place(np.arange(4), 79)), atol=1e-4)


def test_geolife(init, forecast):
    title = "Geolife trajectory\nWGS 84\nAltitude is in Feet\nReserved 3\n0,2,255,My Track,0,0,2,8421376\n0\n"
    Path("Data/000/Trajectory").mkdir(parents=True)
    Path("Data/000/labels.txt").write_text("Start Time\tEnd Time\tTransportation Mode\n")
    for day in range(1, 7):
        times = pd.date_range(f"2008-10-0{day} 23:57:00", periods=80, freq="5s")
        rows = (f"{40 + n / 1e4:.6f},116.3,0,492,39744.1,{time:%Y-%m-%d,%H:%M:%S}\n" for n, time in enumerate(times))
        Path(f"Data/000/Trajectory/{times[0]:%Y%m%d%H%M%S}.plt").write_text(title + "".join(rows), newline="\r\n")
    init("Data")
    found = forecast()
    assert found.timestamp.tolist() == [f"2008-10-0{day} 00:03:35" for day in range(2, 8)]
    np.testing.assert_allclose(found[["x", "y"]], [[116.3, 40.008]] * 6, atol=1e-7)


def write_drone_recordings(tracks, meta, rates=(30, 30)):
    Path("data").mkdir(exist_ok=True)
    for number, rate in enumerate(rates, 1):
        pd.DataFrame(tracks).to_csv(f"data/0{number}_tracks.csv", index=False)
        classes = np.roll(["Truck", "Car", "pedestrian", "bicycle"], 2 * (number - 1))
        pd.DataFrame({**meta, "numFrames": 80, "class": classes}).to_csv(f"data/0{number}_tracksMeta.csv", index=False)
        Path(f"data/0{number}_recordingMeta.csv").write_text(f"id,frameRate,startTime\n{number},{rate},08:38\n")


HIGHD = {"frame": FRAME, "id": ID, "x": X - 2, "y": Y - 1, "width": 4, "height": 2, "xVelocity": 1, "laneId": 2}
IND = {"trackId": ID, "frame": FRAME, "trackLifetime": FRAME, "xCenter": X, "yCenter": Y}


@pytest.mark.parametrize(("tracks", "key"), [(HIGHD, "id"), (IND, "trackId")], ids=["highD", "inD"])
def test_side_tables_give_the_rate_and_the_classes(init, tracks, key):
    write_drone_recordings(tracks, {key: range(4)})
    init("data")
    assert params().frame_rate == 30
    assert is_vehicle(ends()) == [True, True, False, False, False, False, True, True]
    np.testing.assert_allclose(ends().origin[:4], np.transpose(place(np.arange(4), 79)), atol=1e-4)
    Path("data/02_tracksMeta.csv").write_text(Path("data/01_tracksMeta.csv").read_text())
    assert is_vehicle(ends()) == [True, True, False, False] * 2
    init("data/01_tracks.csv")
    assert is_vehicle(ends()) == [True, True, False, False]


def test_side_tables_that_do_not_fit_are_named(cli, init):
    write_drone_recordings(IND, {"trackId": range(4)}, rates=(25, 30))
    assert "30 in 02_recordingMeta.csv" in cli.fails("init", "data", "--name", "own")
    write_drone_recordings(IND, {"trackId": range(4)})
    init("data")
    Path("data/02_tracksMeta.csv").write_text("trackId,class\n1,car\n1,bus\n")
    assert "02_tracksMeta.csv, line 3: an earlier row has the same trackid" in cli.fails("train", "own")
    Path("data/02_tracksMeta.csv").unlink()
    assert "02_tracksMeta.csv, which data_params.join adds" in cli.fails("train", "own")


def wide_table(names, scale=(1, 1)):
    """The first track comes on late."""
    table = pd.DataFrame({"period_id": 1, "timestamp": np.arange(80) / 10, "ball_owning_team_id": 5})
    for track, name in enumerate(names):
        for axis, values, metres in zip("xy", place(track, np.arange(80)), scale, strict=True):
            table[name.format(axis)] = np.where((track == 0) & (table.index < 9), np.nan, values / metres)
    return table


@pytest.mark.parametrize("name", ["p#_{}", "{}_#", "{}#"])
def test_each_pair_of_columns_is_a_track(init, forecast, name):
    wide_table([name.replace("#", str(track)) for track in range(4)]).to_csv("tracks.csv", index=False)
    init()
    np.testing.assert_allclose(forecast()[["x", "y"]], NEXT, atol=1e-3)


def test_a_pitch_from_0_to_1_has_a_scale_for_each_axis(cli, init, forecast):
    table = wide_table(["away_1_{}", "ball_{}", "home_0_{}", "home_1_{}"], (105, 68))
    table.to_csv("tracks.csv", index=False)
    assert "105 by 68 m" in init()
    np.testing.assert_allclose(ends().origin, np.transpose(place(np.arange(4), 79)), atol=1e-4)
    found = forecast()
    assert found.track_id.tolist() == ["away_1", "ball", "home_0", "home_1"]
    np.testing.assert_allclose(found[["x", "y"]], NEXT / (105, 68), atol=1e-5)
    served = wayfan.load_predictor("own").predict(table).query("step == 1 and mode == 0").sort_values("track_id")
    np.testing.assert_allclose(served[["x", "y"]], NEXT / (105, 68), atol=1e-5)

    cli("predict", "own", "--out", "val.csv")
    moved = pd.read_csv("val.csv").eval("x = x + 3 / 105").eval("y = y + 4 / 68")
    moved.to_csv("moved.csv", index=False)
    pd.read_csv("val.csv").drop(columns=["mode", "confidence"]).to_csv("truth.csv", index=False)
    for truth in (["oof/own/val.parquet"], ["truth.csv", "--units", "105,68"]):
        assert json.loads(cli("score", "moved.csv", *truth, "--json").out)["min_fde"] == pytest.approx(5, abs=0.01)


def test_a_long_table_from_0_to_1_is_asked_for_its_size(init):
    PLAIN.assign(x=X / 50, y=Y / 80).to_csv("tracks.csv", index=False)
    assert "run from 0 to 1" in init()
    init(units=[50, 80])
    np.testing.assert_allclose(ends().origin, np.transpose(place(np.arange(4), 79)), atol=1e-4)


def night_when_clocks_go_back(start="2024-10-26 23:50", minutes=2):
    utc = pd.Timestamp(start, tz="UTC") + pd.to_timedelta(minutes * FRAME, "min")
    return PLAIN.assign(t=utc.tz_convert("Europe/Berlin").strftime("%Y-%m-%d %H:%M:%S"), x=100 * X, y=100 * Y)


def test_local_times_when_the_clocks_go_back(cli, init, forecast):
    night_when_clocks_go_back().to_csv("tracks.csv", index=False)
    message = cli.fails("init", "tracks.csv", "--name", "own")
    assert "line 37: the time 2024-10-27 02:00:00 of track 0 repeats an hour" in message
    assert "time_zone" in message
    init(time_zone="Europe/Berlin", units="m")
    np.testing.assert_allclose(forecast()[["x", "y"]], 100 * NEXT, atol=0.1)
    samples = wayfan.open_split(wayfan.load_experiment("own", overrides={"data_params.val": "."}), "train")
    batch = samples.batch(np.arange(len(samples)), [])
    np.testing.assert_allclose(batch.target[:, 0, 0], 15, atol=1e-2)
    assert len(set(zip(batch.track_id, batch.timestamp, strict=True))) == len(batch)


def test_a_repeated_hour_with_no_conflict_is_still_named(cli):
    night_when_clocks_go_back(minutes=1.7).to_csv("tracks.csv", index=False)
    assert "time_zone" in cli("init", "tracks.csv", "--name", "own").err


def test_a_repeated_hour_in_shuffled_rows_is_refused(cli):
    night_when_clocks_go_back().sample(frac=1, random_state=0).to_csv("tracks.csv", index=False)
    zone = ("--set", "data_params.time_zone=Europe/Berlin")
    assert "order does not say" in cli.fails("init", "tracks.csv", "--name", "own", *zone)


@pytest.mark.parametrize("style", ["%H:%M:%S", "%I:%M:%S %p", "seconds"])
def test_a_time_of_day_that_passes_midnight(init, forecast, style):
    clock = pd.Timestamp("2024-01-01 23:59:20") + pd.to_timedelta(FRAME, "s")
    times = (86_360 + FRAME) % 86_400 if style == "seconds" else clock.strftime(style)
    PLAIN.assign(t=times).rename(columns={"t": "time_s"}).sort_values("time_s").to_csv("tracks.csv", index=False)
    init()
    found = forecast()
    assert set(found.timestamp) == {times[-1]}
    np.testing.assert_allclose(found[["x", "y"]], NEXT, atol=1e-3)


def test_arrow_is_given_nothing_of_pythons_that_could_abort_the_exit(cli, monkeypatch):
    """The abort comes only now and then, so its cause is what is looked for."""
    import pyarrow.csv

    def checked(options_type):
        def make(**options):
            assert options.get("invalid_row_handler") is None
            assert options.get("encoding", "utf8") == "utf8"  # any other is decoded by Python, on Arrow's thread
            return options_type(**options)

        return make

    for name in ("ReadOptions", "ParseOptions"):
        monkeypatch.setattr(pyarrow.csv, name, checked(getattr(pyarrow.csv, name)))
    PLAIN.replace({"t": {0.5: np.inf}}).to_csv("tracks.csv", index=False, encoding="utf-16")
    assert "line 7, column t: 'inf' is not a finite number" in cli.fails("init", "tracks.csv", "--name", "own")
    Path("tracks.csv").write_text("id,t,x,y\n")
    command = [sys.executable, "-m", "wayfan", "init", "tracks.csv", "--name", "own"]
    ended = subprocess.run(command, capture_output=True, text=True)
    assert (ended.returncode, "a header but no rows" in ended.stderr) == (1, True)


def test_an_accent_is_the_same_composed_or_not(init):
    def spelled(text):
        return [unicodedata.normalize("NFD" if frame % 2 else "NFC", text) for frame in FRAME]

    rows = PLAIN.assign(id=np.char.add(spelled("José"), ID.astype(str)), type=spelled("véhicule"))
    rows.to_csv("tracks.csv", index=False)
    init(classes="{véhicule: vehicle}")
    assert list(ends().track_id) == [f"José{track}" for track in range(4)]
    assert is_vehicle(ends()) == [True] * 4


@pytest.mark.parametrize(
    ("columns", "note"),
    [
        ({"id": np.where(ID == 3, -1, ID)}, "80 whose id is -1"),
        ({"id": np.where(ID == 3, -1.0, ID)}, "80 whose id is -1"),
        ({"type": np.where(ID == 3, "DontCare", "Car")}, "80 whose type is DontCare"),
    ],
)
def test_rows_that_are_no_agents_are_left_out(init, columns, note):
    PLAIN.assign(**columns).to_csv("tracks.csv", index=False)
    assert note in init()
    assert list(ends().track_id) == [0, 1, 2]
    init(leave_out={})
    assert len(ends()) == 4


BOXES = {
    "MOTChallenge": ("{frame},{id},{left},{top},30,80,{kept},1,1\n", "80 whose conf is 0"),
    "Stanford Drone": ('{id} {left} {top} {right} {bottom} {frame} {lost} 0 0 "Biker"\n', "80 whose lost is 1"),
}


@pytest.mark.parametrize("source", BOXES)
@pytest.mark.parametrize(("keys", "offset"), [({}, (15, 40)), ({"box_point": "feet"}, (15, 80))])
def test_boxes_are_forecast_by_their_centres_or_feet_without_the_rows_that_are_not_annotated(
    init, forecast, source, keys, offset
):
    line, note = BOXES[source]
    rows = pd.DataFrame({"frame": FRAME, "id": ID, "left": 100 * ID + 3 * FRAME, "top": 50 + 2 * FRAME})
    rows = rows.assign(right=rows.left + 30, bottom=rows.top + 80, kept=1 * (ID != 3), lost=1 * (ID == 3))
    Path("gt.txt").write_text("".join(line.format(**row) for row in rows.to_dict("records")))
    assert note in init("gt.txt", **keys)
    expected = np.add([[240, 210], [340, 210], [440, 210]], offset)
    np.testing.assert_allclose(forecast()[["x", "y"]], expected, atol=0.01)
