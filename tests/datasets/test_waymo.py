"""On made-up scenarios, as real ones may not be passed on."""

import gzip
import io
import json
import tarfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import forecast_of, metrics, sets
from waymo_files import made_up, near_the_truth, write_records, write_split

import wayfan
from wayfan.core.errors import WayfanError
from wayfan.core.scene import Kind, Light, LineKind, Role
from wayfan.data.store import SceneStore, building
from wayfan.datasets import find_format
from wayfan.datasets.waymo import submission
from wayfan.datasets.waymo.params import Entry, WaymoParams
from wayfan.datasets.waymo.scenarios import read_map, read_scene
from wayfan.datasets.waymo.source import WaymoSource
from wayfan.forecasts.oof import read_whole_oof
from wayfan.runs.frame_samples import FrameSamples, PredictorInput

ENTRY = {"account_name": "me@example.org", "unique_method_name": "mine", "num_model_parameters": "5K"}
QUICK = sets(
    model={"width": 16, "encoder_layers": 1},
    vector={"max_agents": 4, "max_map_pieces": 4},
    train={"nb_epochs": 1, "epoch_size": 8, "batch_size": 4, "num_workers": 0},
)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("waymo") / "scenario"
    write_split(root / "training", [made_up(seed) for seed in range(4)], files=2)
    for suffix, targets in (("", 3), ("_interactive", 2)):
        write_split(root / f"validation{suffix}", [made_up(seed, targets=targets) for seed in (10, 11, 12)])
        write_split(root / f"testing{suffix}", [made_up(seed, steps=11, targets=targets) for seed in (20, 21)])
    return root


def read_all(*contents, damage=lambda content: content):
    path = Path("training/a.tfrecord")
    write_records(path, contents)
    path.write_bytes(damage(path.read_bytes()))
    return SceneStore(WaymoSource(WaymoParams(), Path(), "train"), None)


def test_a_record_is_framed_as_tensorflow_frames_it():
    write_records(Path("a"), [b"wayfan"])
    assert Path("a").read_bytes().hex() == "06000000000000007369d53777617966616eda1d1a68"


def test_a_scene_has_the_valid_states_and_the_targets_ids():
    scenario = made_up(3)
    scenario.tracks[4].id = -5
    scenario.tracks[4].states[0].center_x = np.nan  # an invalid state may hold anything
    scenario.tracks[4].states[0].valid = False
    unknown_fields = bytes.fromhex("a2060161" + "a80601" + "b50600000000")
    seen = read_scene(scenario.SerializeToString() + unknown_fields, Role.REQUIRED, -1).observations
    kinds = {1: Kind.VEHICLE, 2: Kind.PEDESTRIAN, 3: Kind.CYCLIST}
    expected = [
        (step, one.id, s.center_x, s.center_y, s.velocity_x, s.velocity_y, s.length, s.width, kinds[one.object_type])
        for step in range(91)
        for one in scenario.tracks
        if (s := one.states[step]).valid
    ]
    found = np.c_[seen.frame, seen.track_id, seen.position, seen.velocity, seen.size, seen.kind]
    np.testing.assert_array_equal(found, expected)
    headings = [s.heading for step in range(91) for one in scenario.tracks if (s := one.states[step]).valid]
    np.testing.assert_allclose(np.exp(1j * seen.yaw), np.exp(1j * np.array(headings)))
    assert np.abs(seen.yaw).max() <= np.pi < max(headings)
    assert found[seen.role > 0, :2].tolist() == [[10, 1000], [10, 993], [10, 986]]


def test_the_map_and_its_lights():
    scenario = made_up(0, lanes=6, signals=0)
    del scenario.map_features[0].lane.polyline[1:]
    bike_lane = scenario.map_features[2].lane
    bike_lane.type = 3
    del bike_lane.polyline[:]
    for x in (5, 6, 7):
        bike_lane.polyline.add(x=x, y=2)
    for lane, state in [(100, 4), (102, 6), (101, 1), (999, 4), (103, 8), (104, 0)]:
        scenario.dynamic_map_states[7].lane_states.add(lane=lane, state=state)
    content = scenario.SerializeToString()
    road_map = read_map(content)
    assert (len(road_map.lanes), len(road_map.crosswalks)) == (5, 1)
    assert road_map.lanes[1].left.tolist() == [[5, 2.75], [6, 2.75], [7, 2.75]]
    assert road_map.lanes[1].right.tolist() == [[5, 1.25], [6, 1.25], [7, 1.25]]
    assert [line.kind.name for line in road_map.lines] == ["DASHED", "SOLID", "EDGE", "EDGE", "STOP", "OTHER", "OTHER"]
    sign = scenario.map_features[-1].stop_sign.position
    assert [line.points.tolist() for line in road_map.lines if line.kind == LineKind.STOP] == [[[sign.x, sign.y]]]
    lights = read_scene(content, Role.REQUIRED, 0).lights
    expected = [[7, 1, Light.GREEN], [7, 0, Light.RED], [7, 2, Light.YELLOW], [7, 3, Light.UNKNOWN]]
    assert np.c_[lights.frame, lights.lane, lights.state].tolist() == expected


def test_a_damaged_record_names_its_file_and_place():
    good = made_up(0).SerializeToString()
    start = len(good) + 16

    def flipped(place):
        return lambda content: content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :]

    def changed(change):
        scenario = made_up(1)
        change(scenario)
        return scenario.SerializeToString()

    faults = {
        "its length does not match": (good, flipped(start + 1)),
        "its bytes do not match": (good, flipped(start + 500)),
        "the file ends within it": (good, lambda content: content[:-1]),
        "the file ends": (good, lambda content: content[: start + 5]),
        "it is not a protobuf message": (good[:-3], bytes),
        "not tf_example/": (b"\x0a\x01a", bytes),
        "index 9 is no track": (changed(lambda own: own.tracks_to_predict.add(track_index=9)), bytes),
        "equally many steps": (changed(lambda own: own.tracks[1].states.add()), bytes),
        "have one id": (changed(lambda own: setattr(own.tracks[1], "id", 1000)), bytes),
        "track 993 at step 10 is not": (changed(lambda own: setattr(own.tracks[1].states[10], "width", np.inf)), bytes),
        "a point of its map": (changed(lambda own: own.map_features[0].lane.polyline.add(x=np.nan)), bytes),
    }
    for message, (second, damage) in faults.items():
        with pytest.raises(WayfanError, match=rf"training/a.tfrecord, record 2 at byte {start:,}: .*{message}"):
            read_all(good, second, damage=damage)
    with pytest.raises(WayfanError, match="record 1 at byte 0: it is compressed"):
        read_all(good, damage=gzip.compress)


def test_the_store_is_smaller_than_the_files_and_the_same_on_many_cores(data, monkeypatch):
    source = WaymoSource(WaymoParams(), data, "train")
    for name, value in {"LARGE_BYTES": 0, "TRIALS": 1, "_ITEMS_IN_JOB": 1}.items():
        monkeypatch.setattr(building, name, value)
    monkeypatch.delenv("WAYFAN_CACHE")
    assert SceneStore(source, Path()).fingerprint == SceneStore(source, None).fingerprint
    stored = sum(path.stat().st_size for path in Path(".wayfan").glob("*/*/*"))
    assert stored < sum(path.stat().st_size for path in source.scene_files)


@pytest.mark.parametrize(("task", "suffix", "metric"), [("motion", "", ""), ("interaction", "_interactive", "pair_")])
def test_from_init_to_a_checked_submission(task, suffix, metric, data, cli):
    metric += "soft_map"
    assert "Waymo Open Motion" in cli("init", data.parent, "--name", "w", *QUICK, *sets(data={"task": task})).out
    assert "minFDE" in cli("train", "w", "--verbose").err
    assert "Waymo will refuse" in cli("predict", "w", "--split", "test").err
    assert "lacks account_name, unique_method_name" in cli.fails("check", "submissions/w.tar.gz")
    cli("train", "w", *sets(data={"submission": ENTRY}))
    cli("predict", "w", "--split", "test")
    assert "exactly the test set" in cli("check", "submissions/w.tar.gz", "--data", data).out
    validation = data / f"validation{suffix}"
    assert "lacks" in cli.fails("check", "submissions/w.tar.gz", "--data", validation)

    cli("predict", "w", "--out", "val.tar.gz")
    scores = json.loads(cli("score", "val.tar.gz", validation, "--json").out)
    assert scores["metric"] == metrics("w")["metric"] == metric
    assert scores["baseline"][metric] == pytest.approx(metrics("w")["baseline"][metric])
    assert scores["baseline"]["min_ade"] == pytest.approx(metrics("w")["baseline"]["min_ade"], abs=1e-3)
    for name, row in metrics("w")["breakdown"].items():
        assert scores["breakdown"][name] == pytest.approx(row | {"overlap_rate": 0}, abs=2e-3)

    forecast, kept = read_whole_oof([Path("oof/w/val.parquet")])[:2]
    assert (forecast.world is not None) == (task == "interaction")
    for name, expected in find_format("waymo").read_truth(validation).arrays().items():
        if name in ("step_seconds", "kind", "speed", "heading", "end", "valid"):
            np.testing.assert_allclose(getattr(kept, name), expected, atol=1e-4, err_msg=name)
    assert kept.size is None  # the metric does not need it
    assert wayfan.open_run("w").score == pytest.approx(metrics("w")[metric])


@pytest.mark.parametrize(
    ("targets", "expected"),
    [(4, [0.5276, 0.9817, 0.0566, 0.0205, 0.5053]), (2, [0.7047, 1.5036, 0.4056, 0.0256, 0.1826])],
)
def test_scores_are_those_of_waymos_own_scorer(targets, expected):
    """The values are from `benchmarks/waymo_check.py --scenarios 30`, with waymo-open-dataset 1.6.7."""
    split, path = Path("validation"), Path("near.tar.gz")
    write_split(split, [made_up(seed, tracks=12, targets=targets, lanes=1) for seed in range(30)])
    forecast = near_the_truth(find_format("waymo").read_truth(split))
    submission.ChallengeArchive(Entry(**ENTRY), of_pairs=targets == 2).write(path, [forecast])
    summary, *_ = wayfan.score(path, split)["breakdown"].values()
    found = [summary[name] for name in ("min_ade", "min_fde", "miss_rate", "overlap_rate", "map")]
    assert found == pytest.approx(expected, abs=2e-4)


def test_the_predictor_sees_the_map_and_lights_as_training_did(data):
    scenario = made_up(20, steps=11, signals=3)
    write_split(Path("testing"), [scenario])
    experiment = wayfan.load_experiment("waymo_vector", Path())

    def by_track(samples):
        return samples.batch(np.argsort(samples.rows().track_id)).inputs

    expected = by_track(wayfan.open_split(experiment, "test"))
    seen = read_scene(scenario.SerializeToString(), Role.REQUIRED, -1).observations
    columns = ["x", "y", "heading", "vx", "vy", "length", "width"]
    tracks = pd.DataFrame(np.c_[seen.position, seen.yaw, seen.velocity, seen.size], columns=columns).assign(
        track_id=seen.track_id, timestamp=seen.frame, kind=[Kind(kind).name.lower() for kind in seen.kind]
    )
    lights = pd.DataFrame(
        {"timestamp": step, "face_id": f"{light.lane}:{light.state}"}
        for step, own in enumerate(scenario.dynamic_map_states)
        for light in own.lane_states
    )

    def differing(road_map, lights):
        found = by_track(
            FrameSamples(experiment)(PredictorInput(tracks.assign(target=seen.role > 0), road_map, lights))
        )
        return [name for name in expected if not np.allclose(found[name], expected[name], atol=1e-4)]

    assert not differing(next(Path("testing").iterdir()), lights)
    assert differing(next(Path("testing").iterdir()), None)
    with pytest.raises(WayfanError, match="holds 2 scenarios"):
        differing(next((data / "testing").iterdir()), None)


def test_every_fifth_step_of_a_finer_forecast_is_submitted(data, cli):
    for name, steps in {"coarse": 16, "fine": 80}.items():
        window = {"future_num_frames": steps, "future_step_size": 80 // steps}
        cli("train", "constant_velocity", "--name", name, "--data", data, *sets(data={"format": "waymo"}, model=window))
        cli("predict", name, "--split", "test")
    coarse, fine = (
        find_format("waymo").read_submission(Path(f"submissions/{name}.tar.gz")) for name in ("coarse", "fine")
    )
    np.testing.assert_allclose(fine.in_world(fine.modes), coarse.in_world(coarse.modes), atol=2e-3)
    for name, row in metrics("coarse")["breakdown"].items():
        assert metrics("fine")["breakdown"][name] == pytest.approx(row, abs=1e-4)


def test_a_few_files_in_one_folder_are_sorted_into_splits():
    for name, seed in {"training": 0, "validation": 1}.items():
        write_records(Path(f"few/{name}.tfrecord-00000-of-00150"), [made_up(seed).SerializeToString()])
    waymo = find_format("waymo")
    for paths in ([Path("few")], sorted(Path("few").iterdir())):
        params = WaymoParams(**waymo.locate(paths, []))
        found = [waymo.open(params, Path(params.root), split).scene_at(0).id[-1] for split in ("train", "val")]
        assert (found, params.folds) == (["0", "1"], None)
    assert waymo.locate([Path("few/validation.tfrecord-00000-of-00150")], [])["folds"] == 5


def write_downloads(folder, **scenarios):
    """One file of each split, named as a browser saves it."""
    for name, scenario in scenarios.items():
        path = Path(folder, f"uncompressed_scenario_{name}_{name}.tfrecord-00000-of-00001")
        write_records(path, [scenario.SerializeToString()])


@pytest.mark.parametrize(("task", "seeds"), [("motion", [0, 1, 2]), ("interaction", [0, 3, 4])])
def test_downloads_in_one_folder_are_split_by_name(cli, task, seeds):
    names = ("training", "validation", "testing", "validation_interactive", "testing_interactive", "training_20s")
    write_downloads("flat", **{name: made_up(seed, targets=2) for seed, name in enumerate(names)})
    for name, paths in {"folder": ["flat"], "files": sorted(Path("flat").iterdir())}.items():
        outcome = cli("init", *paths, "--name", name, *sets(data={"task": task}))
        assert "Not read: " in outcome.out + outcome.err
        experiment = wayfan.load_experiment(name)
        found = [set(wayfan.open_split(experiment, split).rows().scene_id) for split in ("train", "val", "test")]
        assert found == [{f"{seed:016x}"} for seed in seeds]
    with pytest.raises(WayfanError, match="holds files of several splits"):
        wayfan.open_split(wayfan.load_experiment("folder", overrides={"data_params.train": "."}), "train")


def test_a_submission_for_a_part_of_the_test_set_is_refused(cli):
    for seed, name in enumerate(("training", "validation")):
        write_split(Path("data", name), [made_up(seed)])
    write_split(Path("data/testing"), [made_up(seed, steps=11) for seed in (20, 21)], files=2)
    late = Path("data/testing/testing.tfrecord-00001-of-00002").rename("testing.tfrecord-00001-of-00002")
    cli(
        "train",
        "constant_velocity",
        "--name",
        "w",
        "--data",
        "data",
        *sets(data={"format": "waymo", "submission": ENTRY}),
    )
    warnings = cli("predict", "w", "--split", "test").err
    for data in ("data", "data/testing"):
        assert "only 1 of 2 files" in cli.fails("check", "submissions/w.tar.gz", "--data", data)
    assert "only 1 of 2 files" in warnings
    late.rename("data/testing" / late)
    cli("predict", "w", "--split", "test")
    assert "6 rows are exactly the test set" in cli("check", "submissions/w.tar.gz", "--data", "data").out


def test_the_interaction_task_trains_on_the_marked_pair():
    marked, packed, unmarked = (made_up(seed) for seed in range(3))
    marked.objects_of_interest.extend([1000, 986])
    packed_field = bytes.fromhex("2204e107da07")  # 993 and 986
    contents = [marked.SerializeToString(), packed.SerializeToString() + packed_field, unmarked.SerializeToString()]
    write_records(Path("training/a.tfrecord"), contents)

    def targets(**keys):
        scenes = WaymoSource(WaymoParams(**keys), Path(), "train").scenes()
        return [scene.observations.track_id[scene.observations.role > 0].tolist() for scene in scenes]

    assert targets(task="interaction") == [[1000, 986], [993, 986], [1000, 993, 986]]
    assert targets(task="interaction", folds=2) == [[1000, 986], [993, 986], []]  # only pairs can be scored
    assert targets() == [[1000, 993, 986]] * 3


def test_a_submission_has_the_bytes_of_waymos_own():
    message = submission._message_type()(submission_type=1, uses_lidar_data=False)
    forecast = forecast_of([[[(1, 2)]]], 0.5)
    submission.add_forecasts(message, replace(forecast, scene_id=np.array(["a"], object), track_id=np.array([7])))
    expected = "0a1e0a016112190a17080712130a0c12040000803f1a0400000040150000003f10014800"
    assert message.SerializeToString().hex() == expected


def test_a_submission_is_read_as_waymo_reads_it_or_is_refused(cli):
    path = Path("s.tar.gz")

    def save(change, of_pairs=False):
        forecast = forecast_of(np.arange(2 * 7 * 16 * 2).reshape(2, 7, 16, 2), np.arange(1, 8) / 8)
        submission.ChallengeArchive(Entry(**ENTRY), of_pairs).write(path, [forecast])
        (message,) = submission._messages(path)
        change(message, message.scenario_predictions[0])
        with tarfile.open(path, "w:gz") as archive:
            member = tarfile.TarInfo("part")
            member.size = message.ByteSize()
            archive.addfile(member, io.BytesIO(message.SerializeToString()))

    def first_mode(scenario):
        return scenario.single_predictions.predictions[0].trajectories[0]

    save(lambda message, scenario: None)
    assert "Only the first 6 count" in cli("check", path).err
    np.testing.assert_allclose(find_format("waymo").read_submission(path).confidence, [np.arange(1, 7) / 8] * 2)
    path.write_bytes(path.read_bytes()[:-6])
    assert "Cannot read s.tar.gz as a Waymo submission" in cli.fails("check", path)
    faults = {
        "object 0: it needs one or more": lambda _, own: first_mode(own).ClearField("trajectory"),
        "a confidence is negative": lambda _, own: setattr(first_mode(own), "confidence", -1),
        "not of the file's submission_type": lambda message, _: setattr(message, "submission_type", 2),
        "one submission_type": lambda message, _: message.ClearField("submission_type"),
        "lacks uses_lidar_data": lambda message, _: message.ClearField("uses_lidar_data"),
        "duplicate rows": lambda message, own: message.scenario_predictions.append(own),
    }
    for message, change in faults.items():
        save(change)
        assert message in cli.fails("check", path)
    save(lambda _, own: own.joint_prediction.joint_trajectories[2].trajectories.pop(), of_pairs=True)
    assert "must move the same two objects" in cli.fails("check", path)
