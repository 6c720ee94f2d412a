"""Templates that ask for more than x and y, and for other times than the input's. All motion is steady."""

import json
from itertools import product
from pathlib import Path

import pandas as pd
import pytest

import wayfan
from tests.helpers import metrics

SEEN = 8
ASKED = list(product((22, 21), (2, 1)))  # scenes and tracks


def state(scene, track, time):
    place = {"x": scene + 9.0 * track * time, "y": 10 * track - 0.5 * scene * time}
    return place | {"z": 100.5 + track * time, "w": 20.5 + time / 2, "h": 90.5 - track * time}


def tracks(scenes, times):
    rows = product(scenes, (1, 2), times)
    return pd.DataFrame([{"scene": s, "track": t, "time_s": k} | state(s, t, k) for s, t, k in rows])


def long(columns="xyzwh", steps=lambda track: (1, 2, 3), clock="step"):
    rows = [
        {"scene": s, "track": t, clock: k} | {name: state(s, t, SEEN - 1 + k)[name] for name in columns}
        for s, t in ASKED
        for k in steps(t)
    ]
    return pd.DataFrame(rows)


def wide(pattern):
    table = long().pivot(index=["scene", "track"], columns="step")
    table.columns = [pattern.format(*column) for column in table]
    return table.reset_index()


def by_axis():
    return long().melt(["scene", "track", "step"], var_name="axis")


def with_compound_ids(rows):
    return pd.DataFrame({"id": rows.drop(columns="value").astype(str).agg("_".join, axis=1), "value": rows.value})


def write_competition(solution, change=lambda rows: rows, placeholder=0.0, length=SEEN + 6):
    Path("data").mkdir()
    change(tracks(range(1, 11), range(length))).to_csv("data/train.csv", index=False)
    change(tracks((21, 22), range(SEEN))).to_csv("data/test.csv", index=False)
    values = [name for name in solution.select_dtypes(float) if name != "seconds"]
    sample = solution.assign(**{name: solution[name] * placeholder for name in values})
    sample.to_csv("data/sample_submission.csv", index=False)


def init(cli, *flags):
    out = cli("init", "data", "--name", "mine", *flags).out
    return out, wayfan.load_experiment("mine")


def assert_submits(cli, solution, *flags):
    cli("train", "mine", "--set=model_params.model_type=constant_velocity", *flags)
    cli("predict", "mine", "--split", "test")
    cli("check", "submissions/mine.csv")
    assert_same("submissions/mine.csv", solution)


def assert_same(path, solution):
    pd.testing.assert_frame_equal(pd.read_csv(path), solution, atol=1e-3, check_dtype=False)


LAYOUTS = {
    "long": long("hwzyx"),
    "modes": pd.concat([long().assign(mode=mode) for mode in (0, 1)], ignore_index=True),
    "wide": wide("pred_{}_{}"),
    "axis": by_axis(),
    "axis in the id": with_compound_ids(by_axis()),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_asked_column_is_forecast(cli, layout):
    write_competition(LAYOUTS[layout])
    params = init(cli)[1].data_params
    assert (params.z, set(params.outputs), params.features.columns, params.box_size) == ("z", {"w", "h"}, [], None)
    assert_submits(cli, LAYOUTS[layout])


def test_a_sample_that_is_itself_a_forecast_asks_too_under_other_names(cli):
    write_competition(long(), lambda rows: rows.rename(columns={"z": "alt_ft", "w": "bb_width"}), placeholder=0.9)
    params = init(cli, "--set=data_params.units=m")[1].data_params
    assert (params.z, params.z_units, list(params.outputs)) == ("alt_ft", "ft", ["bb_width", "h"])
    assert_submits(cli, long())


@pytest.mark.parametrize("names", [("bb_left", "bb_top", "w", "h"), ("x1", "y1", "x2", "y2")])
def test_a_box_that_is_asked_for_by_its_corner_is_forecast_so(cli, names):
    renamed = dict(zip("xywh", names, strict=True))
    write_competition(long("xywh").rename(columns=renamed), lambda rows: rows.drop(columns="z").rename(columns=renamed))
    init(cli)
    assert_submits(cli, long("xywh").rename(columns=renamed))


def test_an_angle_is_known_by_its_name_and_range(cli):
    write_competition(long("xy").assign(bearing=350.0), lambda rows: rows.assign(bearing=350))
    out, experiment = init(cli, "--verbose")
    assert experiment.data_params.outputs == {"bearing": "compass"}
    assert "bearing is forecast, and would not be mirrored" in out


@pytest.mark.parametrize("placeholder", [0, 0.5, None, "none"])
def test_init_names_a_column_that_the_tracks_lack(cli, placeholder):
    write_competition(long("xy").assign(risk=placeholder))
    assert "asks for risk" in cli.fails("init", "data", "--name", "mine")
    assert init(cli, "--set=data_params.template_copied=[risk]")[1].data_params.outputs == {}


@pytest.mark.parametrize("layout", ["long", "axis"])
def test_an_experiment_that_leaves_a_column_out_is_refused(cli, layout):
    write_competition(LAYOUTS[layout])
    Path("experiments").mkdir()
    keys = "format: table, root: data, train: train.csv, test: test.csv, template: sample_submission.csv"
    columns = "scene: scene, track: track, time: time_s, step_seconds: 1, outputs: [w, h]"
    model = "model_type: constant_velocity, future_num_frames: 3"
    Path("experiments/mine.yaml").write_text(f"data_params: {{{keys}, {columns}}}\nmodel_params: {{{model}}}")
    cli("train", "mine")
    assert "asks for z, which the experiment does not" in cli.fails("predict", "mine", "--split", "test")
    LAYOUTS[layout].to_csv("filled.csv", index=False)
    assert "asks for z, which the experiment does not" in cli.fails("check", "filled.csv")


@pytest.mark.parametrize(
    ("solution", "leads"),
    [
        (long(steps=lambda track: (2, 4, 6), clock="seconds"), [2, 4, 6]),
        (long(steps=lambda track: (2, 3, 6)), [2, 3, 6]),
        (long(steps=lambda track: (5,)), [5]),
        (long(steps=lambda track: (0.5, 3, 5.25), clock="seconds"), [1, 3, 5, 6]),
        (long(steps=lambda track: (track, 4 + track)), [1, 2, 5, 6]),
    ],
    ids=["even", "uneven", "final", "between frames", "by track"],
)
def test_the_model_forecasts_the_asked_times_and_files_read_back_at_them(cli, solution, leads):
    write_competition(solution)
    experiment = init(cli)[1]
    assert experiment.model_params.future_leads.tolist() == leads
    assert experiment.data_params.min_future == (5 if leads == [1, 2, 5, 6] else leads[-1])
    assert_submits(cli, solution)
    assert metrics("mine")["mse"] == pytest.approx(0, abs=1e-6)

    error = solution.iloc[:, 2]  # it grows with the time, so a score at other times would differ
    solution.assign(x=solution.x + 3 * error, z=solution.z + 4 * error).to_csv("off.csv", index=False)
    solution.to_csv("solution.csv", index=False)
    assert json.loads(cli("score", "off.csv", "solution.csv", "--json").out)["min_ade"] == pytest.approx(
        5 * error.mean(), abs=1e-4
    )
    for first in ("mine", "solution.csv"):
        cli("ensemble", first, "off.csv", "--out", "blend.csv")
        assert_same("blend.csv", solution.assign(x=solution.x + 1.5 * error, z=solution.z + 2 * error))


def test_a_model_with_other_steps_is_interpolated_and_carried_on(cli):
    solution = long("xy", lambda track: (1, 3, 6))
    write_competition(solution)
    init(cli)
    assert_submits(cli, solution, "--set=model_params.future_steps=[2, 4]")


def test_a_clock_of_whole_numbers_counts_seconds_if_the_template_does(cli):
    solution = long("xy", lambda track: (100, 200, 300), "seconds")
    write_competition(
        solution, lambda rows: rows.eval("x = x / 99").eval("y = y / 99").rename(columns={"time_s": "t"}), length=320
    )
    out, experiment = init(cli)
    assert experiment.model_params.future_leads.tolist() == [100, 200, 300]
    assert experiment.data_params.min_future == 255
    assert "at its limit of 255" in out


def test_labels_may_hold_just_one_distant_point(cli):
    solution = long(steps=lambda track: (30,))
    write_competition(solution, length=SEEN)
    Path("data/train.csv").rename("data/train_input.csv")
    tracks(range(1, 11), [SEEN - 1 + 30]).to_csv("data/train_output.csv", index=False)
    init(cli)
    assert_submits(cli, solution)
    assert metrics("mine")["mse"] == pytest.approx(0, abs=1e-5)
