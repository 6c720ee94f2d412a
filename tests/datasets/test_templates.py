"""Made-up competitions. Every agent keeps its velocity, so constant velocity's forecast is known exactly."""

import json
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import wayfan

BASELINE = "--set=model_params.model_type=constant_velocity"
SEEN = 8
TEST_SCENES = (23, 21, 22)
TRACKS = (2, 1)


def position(scene, track, frame):
    return np.array([scene + 0.3 * track * frame, 10 * track - 0.01 * scene * frame])


def tracks(scenes, frames, ids=(1, 2, 3)):
    rows = [(s, t, f, *position(s, t, f)) for s, t, f in product(scenes, ids, range(frames))]
    return pd.DataFrame(rows, columns=["scene_id", "track_id", "frame", "x", "y"])


def future(scene, track, step):
    return position(scene, track, SEEN - 1 + step)


def long(row, steps=range(1, 7), modes=(0,)):
    """The solution, with a row for each step. `row` makes its cells."""
    keys = product(TEST_SCENES, TRACKS, modes, steps)
    return pd.DataFrame([row(s, t, m, k, *future(s, t, k)) for s, t, m, k in keys])


def wide(row, cells, modes=(0,)):
    def whole(s, t):
        points = [cells(m, k, *future(s, t, k)) for m in modes for k in range(1, 7)]
        return row(s, t) | {name: value for point in points for name, value in point.items()}

    return pd.DataFrame([whole(s, t) for s, t in product(TEST_SCENES, TRACKS)])


def ids(s, t):
    return {"scene_id": s, "track_id": t}


SOLUTIONS = {
    "long": long(lambda s, t, m, k, x, y: {"Scene_ID": s, "Track_ID": t, "Step": k, "Y": y, "X": x}),
    "long, shuffled, with a row number": long(lambda s, t, m, k, x, y: ids(s, t) | {"step": k - 1, "x": x, "y": y})
    .sample(frac=1, random_state=0)
    .assign(id=range(1, 37)),
    "long, on the data's clock": long(lambda s, t, m, k, x, y: ids(s, t) | {"frame": SEEN - 1 + k, "x": x, "y": y}),
    "long, in seconds": long(lambda s, t, m, k, x, y: ids(s, t) | {"horizon": k / 10, "x": x, "y": y}, (2, 4, 6)),
    "long, with no steps": long(lambda s, t, m, k, x, y: ids(s, t) | {"x": x, "y": y}),
    "long, with modes": long(
        lambda s, t, m, k, x, y: ids(s, t) | {"mode": m, "prob": float(m == 1), "step": k, "x": x, "y": y}, modes=(1, 2)
    ),
    "wide": wide(ids, lambda m, k, x, y: {f"x_{k}": x, f"y_{k}": y}),
    "wide, with modes": wide(
        lambda s, t: {"ID": f"{t}-{s}", "conf_0": 1.0, "conf_1": 0.0},
        lambda m, k, x, y: {f"x{k}_m{m}": x, f"y{k}_m{m}": y},
        modes=(0, 1),
    ),
    "wide, with mode and step in one number": wide(
        lambda s, t: ids(s, t) | {"conf_0": 1.0, "conf_1": 0.0},
        lambda m, k, x, y: {f"coord_x{m}{k - 1}": x, f"coord_y{m}{k - 1}": y},
        modes=(0, 1),
    ),
    "compound": long(lambda s, t, m, k, x, y: {"id": f"{s}_{t}_{k}", "x": x, "y": y}),
    "compound, with words": long(lambda s, t, m, k, x, y: {"row": f"s{s}:step{k}:agent{t}", "pred_x": x, "pred_y": y}),
    "a row for each axis": pd.concat(
        [
            long(lambda s, t, m, k, x, y: {"id": f"{s}_{t}_{k}_x", "value": x}),
            long(lambda s, t, m, k, x, y: {"id": f"{s}_{t}_{k}_y", "value": y}),
        ]
    ),
}
COMPOUND = SOLUTIONS["compound"]


def write_competition(solution, name="sample_submission.csv"):
    Path("data").mkdir()
    tracks(range(1, 11), SEEN + 6).to_csv("data/train.csv", index=False)
    tracks(TEST_SCENES, SEEN).to_csv("data/test.csv", index=False)
    blank = {column: 0 for column in solution if solution[column].dtype == float and column != "horizon"}
    solution.assign(**blank).to_csv(f"data/{name}", index=False)


def submit(cli, *flags):
    out = cli("init", "data", "--name", "own", *flags).out
    cli("train", "own", BASELINE)
    cli("predict", "own", "--split", "test")
    return out


def assert_same(path, solution):
    pd.testing.assert_frame_equal(pd.read_csv(path), solution.reset_index(drop=True), atol=1e-4, check_dtype=False)


@pytest.mark.parametrize("layout", SOLUTIONS)
def test_from_init_to_the_templates_rows(cli, layout):
    write_competition(SOLUTIONS[layout])
    if "seconds" in layout:
        assert "data_params.frame_rate=" in cli.fails("init", "data", "--name", "own")
    submit(cli, *["--set=data_params.frame_rate=10"] * ("seconds" in layout))
    assert_same("submissions/own.csv", SOLUTIONS[layout])
    experiment = wayfan.load_experiment("own")
    assert list(experiment.model_params.future_leads) == ([2, 4, 6] if "seconds" in layout else [1, 2, 3, 4, 5, 6])
    assert experiment.model_params.num_modes == (2 if "mode" in layout else 1)
    assert "those of" in cli("check", "submissions/own.csv").out


def test_a_list_of_rows_with_bare_ids_and_unequal_horizons(cli):
    """As American football's: plays within games, a clock that starts again, and a submission of id, x and y."""

    def plays(table):
        return table.assign(game_id=table.scene_id // 2, play_id=table.scene_id % 2).drop(columns="scene_id")

    wanted = plays(long(lambda s, t, m, k, x, y: ids(s, t) | {"frame": k, "x": x, "y": y}))
    wanted = wanted[wanted.frame <= 4 + 2 * wanted.play_id]
    wanted = wanted.assign(id=1000 + 7 * wanted.index)
    Path("data").mkdir()
    plays(tracks(range(1, 11), SEEN + 6)).to_csv("data/train.csv", index=False)
    plays(tracks(TEST_SCENES, SEEN)).to_csv("data/test_input.csv", index=False)
    wanted[["id", "game_id", "play_id", "track_id", "frame"]].to_csv("data/test.csv", index=False)
    assert "sample submission asks for 4 to 6 steps" in submit(cli)
    assert_same("submissions/own.csv", wanted[["id", "x", "y"]])

    wanted[["id"]].assign(Y=0, X=0).to_csv("data/sample_submission.csv", index=False)
    assert "NOT USED" not in cli("init", "data", "--name", "both").out
    assert wayfan.load_experiment("both").data_params.template_columns == ("id", "Y", "X")


def test_ids_may_hold_the_separator_and_a_scene_may_stand_for_its_target(cli):
    for split, scenes, frames in (("train", range(1, 11), SEEN + 6), ("test", TEST_SCENES, SEEN)):
        Path("data", split).mkdir(parents=True)
        for scene in scenes:
            rows = tracks([scene], frames).drop(columns="scene_id")
            rows.assign(is_target=rows.track_id == 2).to_csv(f"data/{split}/log_{scene}.csv", index=False)
    solution = long(lambda s, t, m, k, x, y: {"id": f"log_{s}_{k}", "x": x, "y": y, "t": t}).query("t == 2")
    solution = solution.drop(columns="t")
    solution.assign(x=0, y=0).to_csv("data/SampleSubmission.csv", index=False)
    submit(cli)
    assert_same("submissions/own.csv", solution)


def write_numbered(scenes):
    """The rows are for track 2 of each scene. Returns the solution."""
    points = [future(scene, 2, step) for scene in scenes for step in range(1, 7)]
    solution = pd.DataFrame(points, columns=["x", "y"]).reset_index()
    write_competition(solution)
    tracks(scenes, SEEN).to_csv("data/test.csv", index=False)
    return solution


SECOND_TRACK = ("--set=data_params.target=track_id", "--set=data_params.target_values=[2]")


def test_numbered_rows_go_through_the_scenes_targets(cli):
    solution = write_numbered(range(98, 102))
    assert "Which of a scene's tracks" in cli.fails("init", "data", "--name", "own")  # 24 rows fit all 12 tracks too
    submit(cli, *SECOND_TRACK)
    assert_same("submissions/own.csv", solution)
    assert "those of" in cli("check", "submissions/own.csv").out
    solution[:-1].to_csv("data/sample_submission.csv", index=False)
    assert "23 rows, and they cannot be shared equally among the test's 4 targets" in cli.fails(
        "predict", "own", "--split", "test"
    )


def test_numbered_rows_need_a_word_on_their_order_if_the_scenes_are_not_numbered(cli):
    solution = write_numbered([31, 99, 140])
    assert "by rising id (31, 99, 140)?" in cli.fails("init", "data", "--name", "own", *SECOND_TRACK)
    submit(cli, *SECOND_TRACK, '--set=data_params.template_ids={index: "{row}"}')
    assert_same("submissions/own.csv", solution)


def test_steps_count_from_the_scenes_end_for_a_track_that_was_lost_before_it(cli):
    write_competition(COMPOUND)
    test = pd.read_csv("data/test.csv")
    test.query("not (scene_id == 21 and track_id == 1 and frame > 5)").to_csv("data/test.csv", index=False)
    assert "end before their scene does" in submit(cli)
    assert_same("submissions/own.csv", COMPOUND)


def test_such_files_are_scored_and_blended(cli):
    write_competition(COMPOUND)
    submit(cli)
    COMPOUND.assign(x=COMPOUND.x + 3, y=COMPOUND.y - 4)[::-1].to_csv("off.csv", index=False)
    COMPOUND.assign(Usage="Public").to_csv("solution.csv", index=False)
    assert json.loads(cli("score", "off.csv", "solution.csv", "--json").out)["min_ade"] == pytest.approx(5)
    halfway = COMPOUND.assign(x=COMPOUND.x + 1.5, y=COMPOUND.y - 2)
    for first in ("own", "submissions/own.csv"):
        cli("ensemble", first, "off.csv", "--out", "blend.csv")
        assert_same("blend.csv", halfway)
    Path("experiments/own.yaml").unlink()
    scores = json.loads(cli("score", "blend.csv", "solution.csv", "--json", "--like", "own").out)
    assert scores["min_ade"] == pytest.approx(2.5, abs=1e-4)


def test_other_forecasts_stay_long_tables(cli):
    write_competition(COMPOUND)
    submit(cli)
    cli("predict", "own", "--out", "val.csv")
    cli("predict", "own", "--split", "test", "--data", "data/test.csv", "--out", "new.csv")
    assert {*pd.read_csv("val.csv")} == {*pd.read_csv("new.csv")} >= {"scene_id", "mode", "step"}
    assert "asks for id, x, y" in cli.fails("check", "new.csv", "--data", "data")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda rows: rows[1:], "lacks 1 of the 36 rows"),
        (lambda rows: pd.concat([rows, rows[:1]]), "line 38: this row is repeated"),
        (lambda rows: rows[::-1], "not in the order"),
        (lambda rows: rows[["id", "y", "x"]], "in that order and spelling"),
        (lambda rows: rows.assign(x=rows.x.mask(rows.index == 3)), "line 5, column x"),
    ],
)
def test_check_refuses_what_departs_from_the_template(cli, spoil, message):
    write_competition(COMPOUND)
    COMPOUND.to_csv("good.csv", index=False)
    spoil(COMPOUND).to_csv("bad.csv", index=False)
    cli("check", "good.csv", "--data", "data")
    assert message in cli.fails("check", "bad.csv", "--data", "data")


@pytest.mark.parametrize(
    ("solution", "key", "answer"),
    [
        (
            long(lambda s, t, m, k, x, y: {"id": f"{s}{t}-{k}", "x": x, "y": y}),
            "ids",
            '{id: "{scene_id}{track_id}-{step}"}',
        ),
        (wide(ids, lambda m, k, x, y: {f"a{k}": x, f"b{k}": y}), "values", '{x: "a{step}", y: "b{step}"}'),
        (wide(ids, lambda m, k, x, y: {f"v{2 * k - 1}": x, f"v{2 * k}": y}), "values", '{value: "v{interleaved}"}'),
        (long(lambda s, t, m, k, x, y: ids(s, t) | {"x": x, "y": y}, [6]), "offset", "6"),
    ],
)
def test_init_asks_what_it_cannot_work_out(cli, solution, key, answer):
    write_competition(solution)
    question = cli.fails("init", "data", "--name", "own")
    assert "?" in question
    assert f"data_params.template_{key}" in question
    submit(cli, f"--set=data_params.template_{key}={answer}")
    assert_same("submissions/own.csv", solution)


def test_a_row_for_a_track_that_the_test_lacks_is_named(cli):
    write_competition(COMPOUND.replace({"id": {"23_2_3": "23_9_3"}}))
    assert "line 4: 23_9_3 fits no track" in cli.fails("init", "data", "--name", "own")


def test_a_template_of_any_name_needs_only_its_own_key(cli):
    write_competition(COMPOUND, "wanted.csv")
    cli("init", "data/train.csv", "data/test.csv", "--name", "own")
    cli("train", "own", BASELINE, "--set=data_params.template=wanted.csv")
    cli("predict", "own", "--split", "test")
    assert_same("submissions/own.csv", COMPOUND)


def steps_of(rows):
    return 3 + rows.scene_id % 2 + 2 * (rows.track_id == 2)


def write_unequal_horizons(train):
    """A column says how far each track is asked for. Returns the solution."""
    solution = long(lambda s, t, m, k, x, y: ids(s, t) | {"k": k, "key": f"{t}@{s}+{k}", "east": x, "north": y})
    solution = solution[solution.k <= steps_of(solution)][["key", "north", "east"]]
    Path("data").mkdir()
    for name, rows in (train | {"test_input": tracks(TEST_SCENES, SEEN, TRACKS)}).items():
        known = (
            {}
            if name.endswith(("output", "labels"))
            else {"wanted": steps_of, "kit": rows.track_id.map(" AB".__getitem__)}
        )
        rows.assign(**known).to_csv(f"data/{name}.csv", index=False)
    solution.assign(east=0, north=0).to_csv("data/sample_submission.csv", index=False)
    return solution


def assert_validated_to_each_horizon():
    val = wayfan.open_split(wayfan.load_experiment("own"), "val")
    batch = val.batch(range(len(val)))
    assert list(batch.timestamp) == [SEEN - 1] * 2
    rows = pd.DataFrame({"scene_id": batch.scene_id.astype(int), "track_id": batch.track_id})
    assert list(batch.target_valid.sum(1)) == list(steps_of(rows))
    assert json.loads(Path("oof/own/metrics.json").read_text())["min_ade"] == pytest.approx(0, abs=1e-4)


def test_a_column_that_gives_the_templates_horizons_ends_each_validated_sample(cli):
    solution = write_unequal_horizons({"train": tracks(range(1, 11), SEEN + 6, TRACKS)})
    assert "Validation differs" not in submit(cli)
    assert_validated_to_each_horizon()
    assert_same("submissions/own.csv", solution)
    assert "those of" in cli("check", "submissions/own.csv").out


@pytest.mark.parametrize(
    ("names", "first_frame", "flags"),
    [
        (("train_input", "train_output"), 1, []),
        (("train_input", "train_output"), 0, []),
        (("train", "train_labels"), SEEN, ["--set=data_params.labels={train: train_labels}"]),
    ],
)
def test_init_reads_a_file_of_labels_beside_features_and_a_template(cli, names, first_frame, flags):
    whole = tracks(range(1, 11), SEEN + 6, TRACKS)
    labels = whole[whole.frame >= SEEN].eval(f"frame = frame - {SEEN - first_frame}")
    solution = write_unequal_horizons(dict(zip(names, (whole[whole.frame < SEEN], labels), strict=True)))
    out = submit(cli, *flags)
    assert "NOT USED" not in out
    assert "Not read" not in out
    assert wayfan.load_experiment("own").data_params.features.categories == ("kit",)
    assert_validated_to_each_horizon()
    assert_same("submissions/own.csv", solution)


def test_outputs_that_hold_whole_tracks_are_not_taken_for_labels(cli):
    whole = tracks(range(1, 11), SEEN + 6, TRACKS)
    write_unequal_horizons({"train_input": whole[whole.frame < SEEN], "train_output": whole})
    assert "NOT USED as such: train_output.csv" in cli("init", "data", "--name", "own").out


def test_init_neither_reads_a_column_that_the_test_blanks_nor_marks_targets_by_their_ids(cli):
    write_competition(COMPOUND)
    for name, grade in (("train", lambda rows: rows.scene_id % 3), ("test", None)):
        rows = pd.read_csv(f"data/{name}.csv")
        rows.assign(grade=grade, unit=np.where(rows.track_id < 3, "a", "b")).to_csv(f"data/{name}.csv", index=False)
    assert "test.csv lacks grade" in cli("init", "data", "--name", "own").out
    params = wayfan.load_experiment("own").data_params
    assert (params.features.columns, params.target, params.target_values) == (["unit"], "unit", ("a",))
