"""Simulated tracks on straight lines, in arrays, JSON lines, lists and groups of columns."""

import io
import json
import zipfile
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from wayfan.core.errors import WayfanError
from wayfan.datasets import recognise
from wayfan.datasets.table.files import open_tracks
from wayfan.datasets.table.params import TableParams
from wayfan.onboarding.formats import survey
from wayfan.onboarding.tables import guess_params

BASELINE = "--set=model_params.model_type=constant_velocity"


def place(track, step):
    return 20 + 3 * track + 0.5 * step * np.cos(track), 30 + 0.5 * step * np.sin(track)


def walks(steps=20, ids=(1, 2, 3)):
    rows = [(step, track, *place(track, step)) for track, step in product(ids, range(steps))]
    return pd.DataFrame(rows, columns=["frame", "id", "x", "y"]).round(5)


def guessed(path, **given):
    return guess_params([Path(path)], given)


def points(guess):
    return guess.rows[["x", "y"]].to_numpy()


def cells(path, **keys):
    """Every row of a file, read to its end."""
    table = open_tracks(Path(path), TableParams(**keys))
    return pd.concat(block.cells.to_pandas() for block in table.blocks())


def scenes_array(scenes, steps):
    """Three agents and a padded slot. The agents' numbers run on from scene to scene."""
    data = np.zeros((scenes, 4, steps, 3))
    for scene, agent in product(range(scenes), range(3)):
        data[scene, agent, :, :2] = np.transpose(place(3 * scene + agent, np.arange(steps)))
    return data


def test_arrays_go_to_a_submission_whose_rows_are_only_numbered(cli):
    Path("data").mkdir()
    np.savez_compressed("data/train.npz", data=scenes_array(20, 15), sizes=np.ones(3))
    np.save("data/test_input.npy", scenes_array(12, 10).astype(">f4"))
    pd.DataFrame({"index": range(12 * 5), "x": 0, "y": 0}).to_csv("data/sample_submission.csv", index=False)
    assert "20 scenes, 60 tracks and 900 rows" in cli("init", "data", "--name", "mine", BASELINE).out
    cli("train", "mine")
    cli("predict", "mine", "--split", "test")
    cli("check", "submissions/mine.csv", "--data", "data")
    wanted = scenes_array(12, 15)[:, 0, 10:, :2].reshape(-1, 2)
    np.testing.assert_allclose(pd.read_csv("submissions/mine.csv")[["x", "y"]], wanted, atol=1e-3)


def test_padding_is_dropped_from_an_array_but_an_origin_is_not():
    np.save(
        "a.npy", np.array([[0, 0, 1, 2], [-2, -1, 0, 1], [-3, -2, -1, 0], [1, np.nan, 0, 0]])[None, ..., None] * [1, 1]
    )
    rows = cells("a.npy", time="step")
    assert rows.groupby("track_id")["step"].agg(list).tolist() == [[2, 3], [0, 1, 2, 3], [0, 1, 2, 3], [0]]


def test_arrays_that_cannot_be_read_say_why():
    np.savez("pickled.npz", data=np.array([{"x": 1}], object))
    np.save("flat.npy", np.zeros((5, 2)))
    np.save("short.npy", scenes_array(2, 5))
    Path("short.npy").write_bytes(Path("short.npy").read_bytes()[:-9])
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**9, 9, 9, 2)}
    np.lib.format.write_array_header_1_0(start := io.BytesIO(), header)
    with zipfile.ZipFile("huge.npz", "w") as archive:
        archive.writestr("data.npy", start.getvalue())
    faults = {"pickled.npz": "never loaded", "flat.npy": r"\(5, 2\)", "short.npy": "cut short", "huge.npz": "too large"}
    for name, fault in faults.items():
        with pytest.raises(WayfanError, match=fault):
            guessed(name)


@pytest.mark.parametrize(
    "record",
    [
        lambda row: row,
        lambda row: {"frame": row["frame"], "id": row["id"], "position": {"x": row["x"], "y": row["y"]}},
        lambda row: {"track": {"f": row["frame"], "p": row["id"], "x": row["x"], "y": row["y"]}},
    ],
)
def test_json_lines_are_read_flat_nested_or_wrapped(record):
    records = list(map(record, walks().to_dict("records")))
    others = [{"scene": {"id": 0, "p": 1}}] * ("track" in records[0])
    Path("walks.ndjson").write_text("\n\n".join(map(json.dumps, others + records)))
    guess = guessed("walks.ndjson")
    assert guess.rows["track"].nunique() == 3
    assert guess.rows["line"].iloc[-1] == 119 + 2 * len(others)
    np.testing.assert_array_equal(points(guess), walks()[["x", "y"]])


@pytest.mark.parametrize("line", ['{"frame": 1, "id": 1, "x": "far", "y": 2}', '{"frame": 1, "id" 1}'])
def test_a_faulty_line_of_json_is_named(line):
    Path("walks.jsonl").write_text(walks().to_json(orient="records", lines=True) + f"\n{line}\n")
    with pytest.raises(WayfanError, match=r"walks\.jsonl, line 62"):
        guessed("walks.jsonl")


def test_nan_in_json_is_an_empty_cell():
    Path("walks.jsonl").write_text(json.dumps({"timestamp": 1, "track_id": "NaN", "x": np.nan, "y": 2}))
    assert cells("walks.jsonl").isna().iloc[0].tolist() == [False, False, True, False]


def test_text_in_json_stays_as_written_though_it_looks_like_a_date():
    record = {"timestamp": "2024-05-01T10:00:00+02:00", "track_id": "2024-05-01", "x": 1, "y": 2, "note": None}
    Path("walks.jsonl").write_text(json.dumps(record | {"trip": {"days": ["2024-05-02"]}}))
    row = cells("walks.jsonl").iloc[0]
    assert row[list(record)].tolist() == list(record.values())
    assert list(row["trip_days"]) == ["2024-05-02"]


def as_points(rows):
    return rows[["x", "y"]].to_numpy().tolist()


LISTS = {
    "json.csv": lambda rows: {"path": json.dumps(as_points(rows))},
    "tuples.csv": lambda rows: {"path": str(list(map(tuple, as_points(rows))))},
    "wkt.csv": lambda rows: {"shape": f"LINESTRING ({', '.join(f'{x} {y}' for x, y in as_points(rows))})"},
    "each.csv": lambda rows: {name: str(rows[name].tolist()) for name in ("frame", "x", "y")},
    "nested.parquet": lambda rows: {"path": as_points(rows)},
    "each.jsonl": lambda rows: {name: rows[name].tolist() for name in ("x", "y")},
    "objects.jsonl": lambda rows: {"path": rows[["frame", "x", "y"]].to_dict("records")},
}


def test_an_id_and_a_list_are_enough():
    trips = ({"trip_id": trip, "path": json.dumps(as_points(rows))} for trip, rows in walks().groupby("id"))
    pd.DataFrame(trips).to_csv("trips.csv", index=False)
    np.testing.assert_allclose(points(guessed("trips.csv")), walks()[["x", "y"]])


@pytest.mark.parametrize("name", LISTS)
def test_a_track_may_be_a_list_in_one_row(name):
    table = pd.DataFrame({"trip_id": trip, "driver": "a"} | LISTS[name](rows) for trip, rows in walks().groupby("id"))
    if name.endswith(".jsonl"):
        table.to_json(name, orient="records", lines=True)
    else:
        (table.to_csv if name.endswith(".csv") else table.to_parquet)(name, index=False)
    guess = guessed(name)
    assert guess.rows["time"].tolist() == walks()["frame"].tolist()
    np.testing.assert_array_equal(points(guess), walks()[["x", "y"]])


def test_polylines_are_forecast_in_degrees_at_the_step_that_is_given(cli):
    def line(trip, steps):
        return [[round(8 + x / 1000, 7), round(41 + y / 1000, 7)] for x, y in (place(trip, step) for step in steps)]

    Path("data").mkdir()
    for split, trips, steps in (("train", range(20), 24), ("test", [31, 32], 8)):
        rows = [(f"t{trip}", 1_400_000_000 + trip, json.dumps(line(trip, range(steps)))) for trip in trips]
        table = pd.DataFrame([*rows, ("empty", 1, "[]")], columns=["TRIP_ID", "TIMESTAMP", "POLYLINE"])
        table.to_csv(f"data/{split}.csv", index=False)
    said = cli("init", "data", "--name", "mine", BASELINE, "--set=data_params.step_seconds=15").out
    assert "20 tracks and 480 rows" in said
    assert "one row every 15 s" in said
    cli("train", "mine")
    cli("predict", "mine", "--split", "test")
    forecast = pd.read_csv("submissions/mine.csv").query("step == 3")
    np.testing.assert_allclose(forecast[["x", "y"]], line(31, [10]) + line(32, [10]), atol=2e-6)


@pytest.mark.parametrize("cell", ["[[1, 2], [3]]", "[[1], [2, 3, 4]]", "[[1, 2], [3, 4", "far"])
def test_a_faulty_list_is_named(cell):
    Path("trips.csv").write_text(f'track_id,path\n1,"[[1, 2], [3, 4]]"\n2,\n3,"{cell}"\n')
    with pytest.raises(WayfanError, match="line 4, column path"):
        cells("trips.csv", lists={"path": ["x", "y"]}, time="list_step")


@pytest.mark.parametrize(("name", "kind"), [("train.gpx", "GPX"), ("train.h5", "HDF5"), ("train.pkl", "a pickle")])
def test_any_other_container_is_named(cli, name, kind):
    Path("data").mkdir()
    Path("data", name).write_text("<a, b, c>\n")
    Path("data/sample_submission.csv").write_text("index,x,y\n0,0,0\n1,0,0\n")
    for path in ("data", f"data/{name}"):
        error = cli.fails("init", path, "--name", "mine")
        assert f"{name} is {kind}" in error
        assert "wayfan.init(frame" in error


def test_each_kind_of_agent_may_have_its_own_columns():
    kinds = [walks(ids=ids).set_index("frame").add_prefix(f"{kind}_") for kind, ids in (("car", [1, 2]), ("man", [1]))]
    pd.concat(kinds).to_csv("traffic.csv")
    assert guessed("traffic.csv").rows["track"].value_counts().to_dict() == {"car/1": 20, "car/2": 20, "man/1": 20}


@pytest.mark.parametrize(("given", "shift"), [({}, 1), ({"x": "tail_x", "y": "tail_y"}, -1)])
def test_each_animal_of_a_pose_file_is_a_track(given, shift):
    columns = {
        ("net", animal, part, axis): values
        for number, animal in enumerate("ab")
        for part, offset in (("nose", 1), ("tail", -1))
        for axis, values in zip(("x", "y", "likelihood"), (*place(number, np.arange(20)), np.ones(20)), strict=True)
        for values in [values + offset]
    }
    pd.DataFrame(columns).rename_axis(columns=["scorer", "individuals", "bodyparts", "coords"]).to_csv("poses.csv")
    np.testing.assert_allclose(points(guessed("poses.csv", **given)), walks(ids=[0, 1])[["x", "y"]] + shift, atol=1e-4)


def test_one_borrowed_name_does_not_make_a_folder_a_benchmark():
    for name in ("biwi_eth", "mall", "station"):
        walks().to_csv(f"{name}.txt", sep=" ", header=False, index=False)
    assert (recognise(Path()), recognise(Path("biwi_eth.txt"))) == ("table", "ethucy")


def test_a_side_table_among_very_many_files_is_left_out():
    text = walks(ids=[1]).to_csv(index=False)
    for number in range(1100):
        Path(f"clip_{number}.csv").write_text(text)
    Path("clip_notes.csv").write_text("clip,weather\n1,rain\n")
    guess = guessed(".")
    assert (guess.file_count, guess.params.skip_files) == (1100, ("clip_notes.csv",))


def test_ids_colours_and_row_numbers_are_no_features():
    rows = walks(ids=range(10)).sample(frac=1, random_state=0)
    team = np.where(rows["id"] % 2, "red", "blue")
    others = {"team": team, "edgecolor": team, "record": np.arange(200), "shirt": 7 * rows["id"] % 11}
    rows.assign(**others, who=rows["id"].map("Player({})".format)).to_csv("match.csv", index=False)
    assert list(guessed("match.csv").params.features.columns) == ["team"]


def test_short_tracks_that_are_not_asked_for_do_not_shorten_validations_history():
    def recording(scene, steps):
        short = [walks(steps, [track]).tail(8 + track) for track in range(2, 8)]
        return pd.concat([walks(steps, [1]), *short]).assign(scene_id=scene)

    pd.concat(recording(scene, 40 + scene) for scene in range(20)).to_csv("train.csv", index=False)
    pd.concat(recording(scene, 16) for scene in range(20, 24)).to_csv("test.csv", index=False)
    asked = pd.DataFrame(product(range(20, 24), [1], range(1, 4)), columns=["scene_id", "id", "step"])
    asked.assign(x=0, y=0).to_csv("sample_submission.csv", index=False)
    found = survey("table", [Path()], {})
    assert found.tree["data_params"]["val_min_history"] == 15
    assert "too short" not in " ".join(found.notes)
