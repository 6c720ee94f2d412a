"""The reader, the samples and the scorer against values that l5kit computed."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import wayfan
from wayfan.core.forecast import Forecast, log_of
from wayfan.core.frames import wrap_angle
from wayfan.data.inputs.agents import HEADING, POSITION, VALID
from wayfan.datasets.lyft import kaggle_csv
from wayfan.datasets.lyft.reader import RECORDER_TRACK_ID, LyftParams, LyftSource
from wayfan.datasets.lyft.semantic_map import read_map
from wayfan.forecasts.joining import match_rows
from wayfan.metrics.scores import sample_errors
from wayfan.training.inference import truth_of

MILLIMETRE = 1e-3
PATHS = {"train": "single_scene.zarr", "test": "chopped_100/single_scene.zarr", "semantic_map": "semantic_map.pb"}


def open_reference(reference, split="train", min_history=0, min_future=0):
    overrides = {
        "data_params": {**PATHS, "min_history": min_history, "min_future": min_future},
        "raster_params": {"raster_size": 224, "pixel_size": 0.5, "ego_center": [0.25, 0.5]},
        "model_params.history_box_frames": None,
    }
    return wayfan.open_split(wayfan.load_experiment("lyft_small_raster", reference, overrides), split)


def sample_numbers(samples, recorded):
    ours = samples.batch(range(len(samples)), inputs=[])
    number = {key: index for index, key in enumerate(zip(ours.timestamp, ours.track_id, strict=True))}
    return np.array([number[key] for key in zip(recorded["timestamp"], recorded["track_id"].astype(int), strict=True)])


@pytest.mark.parametrize("folder", ["l5kit-reference", "lyft-v1"])
def test_selection_counts_are_equal_on_every_row(real_data, folder):
    params = LyftParams(train="single_scene.zarr", semantic_map=None)
    (scene,) = LyftSource(params, real_data / folder, "train").scenes()
    seen = scene.observations
    counts = np.stack([seen.past, seen.future], 1)[seen.track_id != RECORDER_TRACK_ID]
    np.testing.assert_array_equal(counts, np.load(real_data / folder / "selection.npz")["availability_counts"])


@pytest.mark.parametrize("min_future", [1, 10])
def test_samples_are_l5kits_in_its_order(reference, min_future):
    samples, recorded = open_reference(reference, "train", 10, min_future), np.load(reference / "selection.npz")
    batch = samples.batch(range(len(samples)), inputs=[])
    np.testing.assert_array_equal(batch.timestamp, recorded[f"future{min_future}_timestamp"])
    np.testing.assert_array_equal(batch.track_id, recorded[f"future{min_future}_track_id"])


def test_format_1_gives_samples(real_data):
    overrides = {"data_params": {"train": "single_scene.zarr", "semantic_map": None}}
    samples = wayfan.open_split(wayfan.load_experiment("lyft_small_raster", real_data / "lyft-v1", overrides), "train")
    counts = np.load(real_data / "lyft-v1/selection.npz")["availability_counts"]
    assert len(samples) == (counts[:, 1] >= 10).sum()
    assert samples.batch(samples.evenly_spaced(50)).target_valid[:, :10].all()


def test_histories_and_targets_agree_to_a_millimetre(reference):
    samples, recorded = open_reference(reference), np.load(reference / "samples.npz")
    batch = samples.batch(sample_numbers(samples, recorded), inputs=["agent_state"])
    state = batch.agent_state
    np.testing.assert_allclose(batch.origin, recorded["centroid"], atol=MILLIMETRE, rtol=0)
    np.testing.assert_array_equal(batch.target_valid, recorded["target_availabilities"])
    np.testing.assert_allclose(batch.target, recorded["target_positions"], atol=MILLIMETRE, rtol=0)
    np.testing.assert_array_equal(state[..., VALID], recorded["history_availabilities"])
    np.testing.assert_allclose(state[..., POSITION], recorded["history_positions"], atol=MILLIMETRE, rtol=0)
    cos, sin = np.moveaxis(state[..., HEADING], -1, 0)
    assert np.abs(wrap_angle(np.arctan2(sin, cos) - recorded["history_yaws"][..., 0])).max() < 1e-5


def test_map_points_agree_to_a_millimetre(reference):
    decoded = read_map(reference / "semantic_map.pb", reference / "meta.json")
    recorded = json.loads((reference / "map_elements.json").read_text())
    lanes, crosswalks = decoded.road_map.lanes, decoded.road_map.crosswalks
    assert (len(lanes), len(crosswalks)) == (recorded["counts"]["lanes"], recorded["counts"]["crosswalks"])
    for entry in recorded["lanes"]:
        index = decoded.lane_ids.index(entry["id"])
        np.testing.assert_allclose(lanes[index].left, np.array(entry["xyz_left"])[:, :2], atol=MILLIMETRE, rtol=0)
        np.testing.assert_allclose(lanes[index].right, np.array(entry["xyz_right"])[:, :2], atol=MILLIMETRE, rtol=0)
        controls = {control for control, governed in decoded.lanes_of_control.items() if index in governed}
        assert controls == set(entry["traffic_controls"])
    for entry in recorded["crosswalks"]:
        outline = np.array(entry["xyz"])[:, :2]
        assert min(np.abs(own - outline).max() for own in crosswalks if own.shape == outline.shape) < MILLIMETRE


def raster_faults(ours, theirs):
    """OpenCV fattens shapes, so boxes are compared by where their ink lies."""
    ours, theirs = ours.astype(np.float32), theirs.astype(np.float32)
    boxes, their_boxes = ours[:, :22], theirs[:, :22]
    own, their_own = ours[:, 11:22].reshape(-1, 224, 224), theirs[:, 11:22].reshape(-1, 224, 224)
    is_drawn = their_own.any((1, 2))

    def centres(planes):
        return np.einsum("nhw,ahw->na", planes, np.indices((224, 224))) / planes.sum((1, 2))[:, None].clip(1)

    measures = {
        "map differs": np.abs(ours - theirs)[:, 22:].mean((0, 2, 3)).max() > 8,
        "ink outside their boxes": np.maximum(boxes - their_boxes, 0).sum() > 0.01 * boxes.sum(),
        "their boxes lack ink": np.minimum(boxes, their_boxes).sum() < 0.45 * their_boxes.sum(),
        "target is elsewhere": np.abs(centres(own) - centres(their_own))[is_drawn].mean() > 0.2,
        "target is in other frames": (own.any((1, 2)) != is_drawn).any(),
    }
    return [fault for fault, is_present in measures.items() if is_present]


@pytest.fixture(scope="module")
def rasters(reference):
    samples, recorded = open_reference(reference), np.load(reference / "rasters.npz")
    numbers = sample_numbers(samples, np.load(reference / "samples.npz"))[recorded["sample_row"]]
    return samples.batch(numbers).image, recorded["image"]


def test_rasters_agree(rasters):
    assert raster_faults(*rasters) == []


def test_lights_have_l5kits_colours(rasters):
    for colour in [(255, 0, 0), (0, 255, 0), (255, 255, 0)]:
        ours, theirs = (
            (np.abs(image[:, 22:] - np.array(colour)[:, None, None]).max(1) < 50).sum((1, 2)) for image in rasters
        )
        assert theirs.max() > 100
        assert (ours[theirs > 100] > 20).all()
        assert (ours[theirs == 0] == 0).all()


def swap(first, second):
    return lambda image: image[:, [{first: second, second: first}.get(channel, channel) for channel in range(25)]]


def shift(channels, axis, by):
    def damage(image):
        image = image.copy()
        image[:, channels] = np.roll(image[:, channels], by, axis)
        return image

    return damage


PARTS = {"others": slice(0, 11), "target": slice(11, 22), "map": slice(22, 25)}
DAMAGE = {
    "rows flipped": lambda image: image[:, :, ::-1],
    "columns flipped": lambda image: image[..., ::-1],
    "red and blue": swap(22, 24),
    "red and green": swap(22, 23),
    "two moments": swap(0, 1),
    "others and target": swap(0, 11),
    **{
        f"{part} by {by} on {axis}": shift(PARTS[part], axis, by) for part in PARTS for axis in (2, 3) for by in (1, -1)
    },
}


@pytest.mark.parametrize("name", DAMAGE)
def test_the_raster_tolerance_catches(rasters, name):
    ours, theirs = rasters
    assert raster_faults(DAMAGE[name](ours), theirs)


@pytest.mark.parametrize("stem", ["pred_1mode", "pred_3modes", "pred_extreme"])
def test_nll_agrees_to_1e_9(cli, reference, stem):
    submission, truth_path = reference / f"{stem}.csv", reference / "chopped_100/gt.csv"
    expected = json.loads((reference / "metrics.json").read_text())[f"{stem}.csv"]["neg_multi_log_likelihood"]
    scores = json.loads(cli("score", submission, truth_path, "--json").out)
    assert (scores["nll"], scores["samples"]) == (pytest.approx(expected, rel=1e-9), 10)
    rows = sample_errors(kaggle_csv.KaggleCsv().read(submission), kaggle_csv.KaggleCsv().read_truth(truth_path))["nll"]
    np.testing.assert_allclose(
        rows, np.load(reference / "metrics_per_row.npz")[f"{stem}_neg_multi_log_likelihood"], 1e-9
    )


def test_writing_gives_l5kits_text(reference, tmp_path):
    read = kaggle_csv.KaggleCsv().read(reference / "pred_1mode.csv")
    one_mode = Forecast(**read.identity(), modes=read.modes[:, :1], log_confidence=log_of(np.ones((10, 1))))
    kaggle_csv.KaggleCsv().write(tmp_path / "out.csv", [one_mode.take(slice(4)), one_mode.take(slice(4, None))])
    ours, theirs = (path.read_text() for path in (tmp_path / "out.csv", reference / "pred_1mode.csv"))
    assert ours == theirs.replace(",1.0,0.0,0.0,", ",1,0,0,")  # Arrow prints a whole number with no point


def test_the_mask_and_the_futures_give_l5kits_ground_truth(reference):
    theirs = kaggle_csv.KaggleCsv().read_truth(reference / "chopped_100/gt.csv")
    test = open_reference(reference, "test", min_history=10, min_future=10)
    masked = truth_of(test.batch(range(len(test)), inputs=[]))
    np.testing.assert_array_equal(match_rows(masked, theirs, "ours", "theirs"), range(10))
    assert not masked.valid.any()
    whole = open_reference(reference)
    batch = whole.batch(sample_numbers(whole, vars(theirs)), inputs=[])
    oracle = Forecast(**truth_of(batch).identity(), modes=batch.target[:, None], log_confidence=np.zeros((10, 1)))
    np.testing.assert_array_equal(batch.target_valid, theirs.valid)
    np.testing.assert_allclose(oracle.turned_to(theirs.yaw).modes[:, 0], theirs.target, atol=MILLIMETRE, rtol=0)


@pytest.mark.parametrize(("name", "rows"), [("one_mode.csv", 40), ("three_modes.csv", 100)])
def test_real_kaggle_submissions_are_read(cli, real_data, name, rows):
    path = shutil.copy(real_data / "lyft-submissions" / name, name)
    assert f"{rows} rows" in cli("check", path).out
    forecast, table = kaggle_csv.KaggleCsv().read(real_data / "lyft-submissions" / name), pd.read_csv(path)
    assert forecast.timestamp[0] == 1578606007801600134
    np.testing.assert_allclose(forecast.modes[:, 0, 10, 1], table["coord_y010"])
    np.testing.assert_allclose(forecast.modes[:, 1, 10, 0], table["coord_x110"])


def test_lyft100_has_the_published_counts_and_baseline(cli, real_data):
    outcome = cli("train", "constant_velocity", "--data", real_data / "lyft100")
    assert "77,923 training and 18,281 validation samples" in outcome.err
    assert "NLL 263.24" in outcome.err
    cli("predict", "constant_velocity", "--split", "test")
    assert "77 rows" in cli("check", "submissions/constant_velocity.csv", "--data", real_data / "lyft100").out
