"""On made-up tables. nuscenes_devkit.json is what nuscenes-devkit 1.2.0 found, by benchmarks/nuscenes_check.py."""

import json
import math
import random
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import metrics, sets
from made_up_nuscenes import LOCATIONS, expansion, made_up_forecast, rectangle, write_dataset
from nuscenes_comparison import beyond_tolerance, differences, opened, submit

import wayfan
from wayfan.core.forecast import Forecast, Truth
from wayfan.core.scene import Kind, LineKind
from wayfan.data.off_road import off_road_scorer
from wayfan.data.store import SceneStore
from wayfan.datasets import find_format, recognise
from wayfan.datasets.nuscenes import records
from wayfan.datasets.nuscenes.map_expansion import ArcPath, poses_along, read_map
from wayfan.datasets.nuscenes.splits import SPLITS
from wayfan.training.inference import truth_of

MINI = "v1.0-mini"
ANNOTATIONS = f"{MINI}/sample_annotation.json"
TARGETS = "maps/prediction/prediction_scenes.json"
MAP = f"maps/expansion/{LOCATIONS[0]}.json"
FORMAT = find_format("nuscenes")


@pytest.fixture(scope="module")
def mini(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("nuscenes"))


@pytest.fixture
def copy(mini, monkeypatch):
    monkeypatch.setattr(records, "PIECE_BYTES", 1 << 14)
    return shutil.copytree(mini, Path("data"))


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def store_of(root, **keys):
    params = FORMAT.params_for(root).model_copy(update={"train": "all"} | keys)
    return SceneStore(FORMAT.open(params, root, "train"), None)


def test_it_agrees_with_the_devkit(mini):
    devkit = json.loads(Path(__file__).with_name("nuscenes_devkit.json").read_text())
    found = differences(mini, MINI, submit(mini, MINI, "mini_val"), devkit)
    assert len(found) == 14
    assert not beyond_tolerance(found), found


def test_the_splits():
    assert [len(SPLITS[name]) for name in ("train_val", "train", "val")] == [200, 500, 150]
    assert (SPLITS["train_val"][-1], SPLITS["train"][0]) == ("scene-0300", "scene-0301")
    assert set(SPLITS["mini_train"]) & set(SPLITS["val"]) == {"scene-0553", "scene-0796"}


def test_from_init_to_a_scored_submission_and_a_predictor(cli, mini):
    assert "  nuScenes" in cli("init", mini, "--name", "own").out
    quick = {"nb_epochs": 1, "epoch_size": 32, "batch_size": 16, "num_workers": 0}
    cli("train", "own", *sets(model={"width": 16, "encoder_layers": 1}, train=quick))
    cli("predict", "own")
    cli("predict", "own", "--split", "test")
    assert "exactly the test set" in cli("check", "submissions/own.zip", "--data", mini).out
    scores = json.loads(cli("score", "submissions/own.zip", mini, "--json").out)
    validated = metrics("own")  # the mini version validates on its test
    assert scores["metric"] == "min_ade_5"
    for name in ("min_ade_5", "off_road_rate"):
        assert scores[name] == pytest.approx(validated[name], abs=1e-3)
        assert scores["baseline"][name] == pytest.approx(validated["baseline"][name], abs=1e-3)
    tracks = pd.DataFrame({"track_id": "a", "timestamp": [0, 499_000, 1_001_000], "x": [150, 152, 154], "y": 178})
    assert len(wayfan.load_predictor("own").predict(tracks, mini / MAP)) == 10 * 12


def test_any_of_its_paths_is_recognised(mini):
    assert {recognise(path) for path in (mini, mini / MINI, mini / ANNOTATIONS)} == {"nuscenes"}
    assert FORMAT.params_for(mini / ANNOTATIONS) == FORMAT.params_for(mini)


def test_the_order_and_spelling_of_records_make_no_difference(mini, copy):
    for name in ("sample", "sample_annotation"):
        path = copy / MINI / f"{name}.json"
        edit(path, random.Random(0).shuffle)
        path.write_text(json.dumps(json.loads(path.read_text()), indent="\t"), "utf-8-sig", newline="\r\n")
    ours = store_of(copy)
    assert ours.fingerprint == store_of(mini).fingerprint
    kinds = np.bincount(ours.tracks.kind)
    assert kinds[Kind.VEHICLE] > kinds[Kind.CYCLIST] > 0 < kinds[Kind.PEDESTRIAN]


def test_the_default_history_reads_no_more_than_two_seconds(cli, copy, caplog):
    experiment = wayfan.load_experiment("nuscenes_vector", copy, {"data_params": FORMAT.locate([copy], [])})

    def inputs():
        samples = wayfan.open_split(experiment, "val")
        _, frames = samples.index.locate(np.arange(len(samples)))
        return samples.batch(np.flatnonzero(frames == 5), ("all_agents_state",)).all_agents_state

    def shift(frame):
        token = json.loads((copy / MINI / "sample.json").read_text())[18 + frame]["token"]  # of scene-0103
        moved = {"translation": [150, 150, 0]}
        edit(copy / ANNOTATIONS, lambda boxes: [box.update(moved) for box in boxes if box["sample_token"] == token])

    plain = inputs()
    shift(0)
    np.testing.assert_allclose(inputs(), plain, atol=1e-4)
    shift(1)
    assert not np.allclose(inputs(), plain, atol=1e-4)
    submit(copy, MINI, "mini_val")
    assert "The challenge allows 2 s of history" in caplog.text


def test_the_worked_heading(copy):
    def turn(boxes):
        for box in boxes:
            box["rotation"] = [0.96593, 0, 0, 0.25882]

    edit(copy / ANNOTATIONS, turn)
    rows = truth_of(opened(copy, MINI, "mini_val")[1])
    ahead = rows.in_world(np.tile([10.0, 0], (len(rows), 1))) - rows.origin
    np.testing.assert_allclose(ahead, np.tile([8.6603, 5], (len(rows), 1)), atol=1e-3)


def test_the_worked_arc_path():
    poses, _ = poses_along([ArcPath((0, 0, 0), (20, 25, 0), "LSR", 10, (5 * math.pi, 5, 5 * math.pi))])
    assert len(poses) == 38
    np.testing.assert_allclose(poses[-1], (20, 25, 0), atol=1e-9)
    passed = {(2.5, 0): (7.0711, 2.9289, math.pi / 4), (5, 0): (10, 10, math.pi / 2), (5, 5): (10, 15, math.pi / 2)}
    for (arc, straight), pose in passed.items():
        part = ArcPath((0, 0, 0), (0, 0, 0), "LSR", 10, (arc * math.pi, straight, 0))
        np.testing.assert_allclose(poses_along([part])[0][-1], pose, atol=1e-4)


def test_the_map(copy, caplog):
    def as_in_real_maps(content):
        content["polygon"].append({"token": None, "exterior_node_tokens": [], "holes": []})
        content["drivable_area"][0]["polygon_tokens"] += [None, None]
        list(content["arcline_path_3"].values())[-1][0]["radius"] = 9

    edit(copy / MAP, as_in_real_maps)
    road_map = read_map(copy / MAP)
    assert (len(road_map.lanes), len(road_map.crosswalks)) == (31, 16)
    assert "miss their end_pose" in caplog.text
    lane = road_map.lanes[0]  # eastwards
    assert (lane.left - lane.right).mean(0) == pytest.approx((0, 3.5))
    lengths = np.zeros(len(LineKind))
    for line in road_map.lines:
        lengths[line.kind] += np.hypot(*np.diff(line.points, axis=0).T).sum()
    wanted = {"EDGE": 4 * 172 + 16 * 68, "WALKWAY": 16 * 68, "STOP": 16 * 10, "SOLID": 8 * 29, "DASHED": 8 * 29}
    assert {name: lengths[LineKind[name]] for name in wanted} == pytest.approx(wanted)


def test_the_worked_off_road_rate(copy):
    road = [[rectangle(48j, 20 + 52j)], [rectangle(21 + 48j, 300 + 52j)]]
    lane = {
        "start_pose": (0, 53, 0),
        "end_pose": (99, 53, 0),
        "shape": "LSR",
        "radius": 9,
        "segment_length": (0, 99, 0),
    }
    (copy / MAP).write_text(json.dumps(expansion(road, [lane])))  # a lane is no drivable area
    step = np.arange(12)
    paths = np.array([30 + step + 50j, 0 * step + 50 + 50j, 30 + step + 53j, 9.5 + 2 * step + 50j])
    modes = np.stack([paths.real, paths.imag], -1)
    ids = {"scene_id": np.full(4, "scene-0061", object), "track_id": np.arange(4), "timestamp": np.zeros(4)}
    ids |= {"origin": np.zeros((4, 2)), "yaw": np.zeros(4)}
    truth = Truth(**ids, target=modes, valid=np.ones((4, 12), bool))
    rate = off_road_scorer(store_of(copy))
    assert rate(Forecast(**ids, modes=modes[:, None], log_confidence=np.zeros((4, 1))), truth).tolist() == [0, 0, 1, 1]
    together = Forecast(**ids, modes=np.stack([modes] * 4), log_confidence=np.log([[0.7, 0.1, 0.1, 0.1]] * 4))
    assert rate(together, truth).tolist() == [0.5] * 4


def setting(number, **fields):
    return lambda table: table[number - 1].update(fields)


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        (ANNOTATIONS, setting(700, translation=[1, "2", 3]), "record 700, translation[1]: Expected `float`, got `str`"),
        (ANNOTATIONS, setting(700, size=[1, math.nan, 3]), "record 700: JSON is malformed"),
        (ANNOTATIONS, lambda table: table[699].pop("size"), "record 700: Object missing required field `size`"),
        (ANNOTATIONS, setting(700, rotation=[0, 0, 0, 0]), "record 700: its rotation is no unit quaternion"),
        (ANNOTATIONS, setting(700, sample_token="x"), "record 700: sample.json has no token 'x'"),
        (ANNOTATIONS, setting(700, instance_token="x"), "record 700: instance.json has no token 'x'"),
        (ANNOTATIONS, lambda table: table.insert(699, table[4]), "record 700: record 5 has the same instance"),
        (f"{MINI}/sample.json", setting(3, scene_token="x"), "record 3: scene.json has no token 'x'"),
        (f"{MINI}/sample.json", lambda table: table.insert(2, table[0]), "record 3: an earlier record has the token"),
        (f"{MINI}/instance.json", setting(3, category_token="x"), "record 3: category.json has no token 'x'"),
        (f"{MINI}/scene.json", lambda table: table.pop(0), "lacks 1 scenes of the split 'mini_train': scene-0061"),
        (TARGETS, lambda scenes: scenes["scene-0061"].append("a_b"), "the target a_b of scene-0061 is not in"),
        (MAP, lambda content: content["node"].pop(0), "drivable_area 'polygon-"),
        (MAP, lambda content: content["node"][7].update(x=None), "`$.node[7].x`"),
        (MAP, lambda content: content.update(version="1.2"), "is of version 1.2"),
    ],
)
def test_a_damaged_record_names_its_file_and_place(copy, file, change, message):
    edit(copy / file, change)
    with pytest.raises(wayfan.WayfanError) as caught:
        store_of(copy, train="mini_train+mini_val" if file == ANNOTATIONS else "mini_train")
    assert Path(file).name in str(caught.value)
    assert message in str(caught.value)


def test_a_cut_download_and_missing_parts_are_named(cli, copy):
    text = (copy / ANNOTATIONS).read_text()
    (copy / ANNOTATIONS).write_text("}".join(text.split("}")[:700]))
    assert "sample_annotation.json, record 700: Input data was truncated" in cli.fails("init", copy, "--name", "a")
    assert "Did you mean 'mini_val'" in cli.fails("init", copy, "--name", "a", *sets(data={"train": "mini-val"}))
    (copy / MAP).unlink()
    assert "set data_params.maps to false" in cli.fails("init", copy, "--name", "a")
    (copy / TARGETS).unlink()
    assert "comes with the map expansion" in cli.fails("init", copy, "--name", "a")


@pytest.fixture(scope="module")
def truth(mini):
    return FORMAT.open(FORMAT.params_for(mini), mini, "test").truth()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows.pop(), "lacks 1 of the"),
        (lambda rows: rows.append(rows[0]), "has duplicate rows"),
        (setting(2, probabilities=[5, 3, -2]), "record 2, probabilities[2]: Expected `float` >= 0"),
        (setting(2, probabilities=[5, 3, 2]), "sum to 10.000000, not 1"),
        (setting(2, probabilities=[1]), "record 2: it has 3 modes and 1 probabilities"),
        (setting(2, prediction=[[[0, 0]] * 12] * 26), "record 2, prediction: Expected `array` of length <= 25"),
        (setting(2, prediction=[[[0, 0]] * 11] * 3), "record 2: a mode has 11 steps"),
        (lambda rows: rows.clear(), "holds no predictions"),
    ],
)
def test_check_refuses_what_the_devkit_would_pass_or_crash_on(cli, mini, truth, change, message):
    FORMAT.write_submission(Path("own.json"), [made_up_forecast(truth, 3)])
    edit(Path("own.json"), change)
    assert message in cli.fails("check", "own.json", "--data", mini)


def test_a_submission_has_no_padding_and_no_ties_and_may_be_zipped_on_a_mac(truth):
    confidence = np.tile([np.log(0.5), -np.inf, np.log(0.5)], (len(truth), 1))
    confidence[0] = (-np.inf, 0, -np.inf)
    forecast = replace(made_up_forecast(truth, 3), log_confidence=confidence)
    FORMAT.write_submission(Path("own.zip"), [forecast])
    with zipfile.ZipFile("own.zip", "a") as archive:
        first, second, *_ = json.loads(archive.read("own.json"))
        archive.writestr("__MACOSX/._own.json", "\0")
    assert first["probabilities"] == [1]
    assert second["probabilities"][0] > second["probabilities"][1] == pytest.approx(0.5)
    np.testing.assert_allclose(second["prediction"], forecast.in_world(forecast.modes)[1, [2, 0]], atol=1e-4)
    assert FORMAT.read_submission(Path("own.zip")).confidence[0].tolist() == [1, 0]
