"""One pass over a scene: what a forecast may depend on, worlds, and all that works for any run."""

from dataclasses import replace

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from helpers import assert_same_training, checkpoint, metrics, samples_of, scene, sets, straight_lane, track
from jobs import assert_close_training, run_job

import wayfan
from wayfan.core.frames import rotate
from wayfan.core.scene import Kind, RoadMap, Role
from wayfan.data.augmentation import AugmentParams
from wayfan.data.selection import SampleIndex
from wayfan.models.losses import LOSSES
from wayfan.models.types.scene_transformer import SceneTransformer, SceneTransformerParams
from wayfan.training.devices import Placement
from wayfan.training.inference import Prediction, predict_batches
from wayfan.training.params import TrainParams

WINDOW = {"history_num_frames": 3, "future_num_frames": 4}
JOINT = sets(
    data={"metric": "joint_min_fde"},
    model={"model_type": "scene_transformer", "joint": True, "encoder_layers": 1, "future_num_frames": 10},
    train={"batch_size": 40, "epoch_size": 120, "nb_epochs": 1},
)


def crowd(count=6, turn=0.0, shift=(0, 0), order=1, roles=(), has_headings=True):
    """Agents that walk straight, but for the first, which stands. They are samples at frame 3 alone."""
    rng = np.random.default_rng(0)
    tracks = []
    for number in range(count):
        velocity = rng.normal(size=2) * (number > 0)
        path = rng.uniform(-1, 1, 2) * count + np.arange(8)[:, None] * velocity / 10
        path, velocity = (rotate(points[None], np.array([turn]))[0] for points in (path, velocity[None]))
        yaw = (number + turn) * has_headings
        role = Role.CONTEXT if number in roles else Role.CANDIDATE
        tracks.append(track(number, range(8), path + shift, yaw, velocity=velocity, role=role))
    ends = rotate(np.array([[[-9.0, 1], [9, 2]]]), np.array([turn]))[0] + shift
    road_map = RoadMap([straight_lane(*ends)])
    own = scene(*tracks[::order], map_index=0)
    samples = samples_of(own, road_map=road_map, min_history=3, min_future=4, window=WINDOW, vector={"max_agents": 4})
    return replace(samples, labels=())


def forecast(samples, **keys):
    params = SceneTransformerParams(**WINDOW, encoder_layers=1, mode_layers=1, refine=True, **keys)
    torch.manual_seed(0)
    model = SceneTransformer(params, samples.layout)
    samples = replace(samples, inputs=model.inputs_for(params))
    plan = TrainParams(batch_size=1, num_workers=0)
    batches = predict_batches(model, Placement(torch.device("cpu"), "fp32"), plan, samples, samples.to_score())
    result = Prediction.concatenate(list(batches)).forecast
    return result.take(np.argsort(result.track_id))


@pytest.mark.parametrize("motion", ["recorded", "positions"])
def test_the_forecast_moves_and_turns_with_the_scene_in_any_order(motion):
    has_headings = motion == "recorded"
    here = forecast(crowd(has_headings=has_headings), motion=motion)
    there = forecast(crowd(turn=2.0, shift=(5e5, -4e6), order=-1, has_headings=has_headings), motion=motion)
    expected = rotate(here.in_world(here.modes), np.full(len(here), 2.0)) + np.array([5e5, -4e6])
    np.testing.assert_allclose(there.in_world(there.modes), expected, atol=0.005, rtol=0)  # the store keeps cm/s
    np.testing.assert_allclose(there.confidence, here.confidence, atol=1e-3)


def test_a_forecast_depends_on_who_is_there_and_not_on_who_is_scored():
    every = forecast(crowd())
    np.testing.assert_allclose(forecast(crowd(roles=(4, 5))).modes, every.modes[:4], atol=1e-5)
    two = crowd(2)
    alone = replace(two, layout=replace(two.layout, vector=two.layout.vector.model_copy(update={"radius": 0.01})))
    assert np.abs(forecast(two).modes - forecast(alone).modes).max() > 1e-3


def test_the_agents_of_a_world_share_its_confidence_whatever_the_batch_size():
    joint = forecast(crowd(), joint=True)
    assert len(set(joint.world)) == 1
    np.testing.assert_array_equal(joint.confidence, joint.confidence[[0] * 6])
    assert forecast(crowd()).world is None


def test_2000_agents_take_room_in_proportion_to_their_number():
    samples = crowd(2000)
    inputs = samples.batch(range(2000), SceneTransformer.inputs_for(SceneTransformerParams())).inputs
    assert {len(array) for array in inputs.values()} == {2000}
    assert max(max(array.shape[1:], default=1) for array in inputs.values()) <= 32
    assert np.isfinite(forecast(samples, joint=True).modes).all()


def test_scenes_are_packed_and_point_to_their_own_neighbours():
    small = scene(track(1, [0], (0, 0)), track(2, [0], (0, 3), role=Role.CONTEXT), name="small")
    clutter = track(9, [0], (1, 0), kind=Kind.CLUTTER, role=Role.CONTEXT)
    large = scene(track(3, [0], (0, 0)), clutter, track(4, [0], (7, 0)), track(5, [0], (2, 0)), name="large")
    batch = samples_of(small, large, vector={"max_agents": 3}).batch(range(4), ["token", "world", "scene_neighbours"])
    assert batch.token.tolist() == [0, 2, 3, 4]
    assert batch.world.tolist() == [0, 1, 1, 1]
    assert batch.scene_neighbours.tolist() == [[0, 1, 0], [1, 0, 1], [2, 4, 3], [3, 4, 2], [4, 2, 3]]


@pytest.mark.parametrize(("balance", "share_of_crowd"), [(0, 0.8), (1, 0.5)])
def test_samples_are_drawn_as_often_in_moments_as_alone(balance, share_of_crowd):
    few = scene(track(1, range(5), (0, 0)), name="few")
    many = scene(*(track(number, range(2), (number, 0)) for number in range(10)), name="many")
    samples = samples_of(few, many)
    samples = replace(samples, index=SampleIndex(samples.store, 0, 0, balance=balance), inputs=(), labels=())
    batch = samples.moment_batch(np.arange(2100), 0, AugmentParams())
    assert (batch.scene_id == "many").mean() == pytest.approx(share_of_crowd, abs=0.04)
    assert len(batch) / 2100 == pytest.approx(samples.index.moments.mean_samples, rel=0.08)


def test_a_joint_loss_picks_one_winner_for_a_scene():
    """Alone, each of two agents has a perfect mode. Together the better world is 1 m off for one of them."""
    modes = torch.zeros(2, 2, 1, 2)
    modes[0, 1, 0, 0] = 3
    modes[1, 0, 0, 0] = 1
    output = {"modes": modes, "log_confidence": torch.full((2, 2), 0.5).log()}
    labels = torch.zeros(2, 1, 2), torch.ones(2, 1, dtype=torch.bool)
    joint = output | {"world": torch.tensor([0, 0])}
    assert LOSSES["wta"](output, *labels)["wta_distance"] == 0
    assert LOSSES["wta"](joint, *labels)["wta_distance"] == 0.5
    assert LOSSES["nll"](joint, *labels)["nll"] == pytest.approx(-np.log((np.exp(-0.5) + np.exp(-4.5)) / 2) / 2)


def test_ranks_and_accumulation_match_one_pass(cli, tiny):
    flags = [*JOINT, *sets(train={"optimizer": "sgd", "initial_lr": 0.02})]
    cli("train", tiny, "--name", "alone", *flags)
    cli("train", tiny, "--name", "passes", *flags, *sets(train={"accumulation_steps": 2}))
    run_job(2, "train", tiny, *flags)
    for other in ("passes", tiny):
        assert_close_training(checkpoint("alone"), checkpoint(other))
        assert metrics(other)["joint_min_fde"] == pytest.approx(metrics("alone")["joint_min_fde"], rel=1e-4)


def test_a_joint_run_resumes_and_keeps_its_worlds_in_every_output(cli, tiny):
    cli("train", tiny, "--name", "whole", *JOINT)
    cli("train", tiny, "--max-steps", 1, *JOINT)
    cli("train", tiny)
    assert_same_training(checkpoint("whole"), checkpoint(tiny))
    cli("train", tiny, "--name", "other", *JOINT, "--set", "seed=1")
    cli("ensemble", tiny, "other", "--name", "blend")
    for name, flags in ((tiny, ["--tta"]), ("blend", [])):
        cli("predict", name, "--split", "val", "--out", "worlds.csv", *flags)
        confidences = pd.read_csv("worlds.csv").groupby("timestamp")[["conf_0", "conf_1", "conf_2"]]
        assert confidences.size().max() > 1
        assert (confidences.nunique() == 1).all(axis=None)

    cli("export", tiny)
    samples = wayfan.open_split(wayfan.load_experiment(f"checkpoints/{tiny}/experiment.yaml"), "val")
    inputs = dict(samples.batch(range(len(samples))).inputs)
    modes, log_confidence = onnxruntime.InferenceSession(f"exports/{tiny}.onnx").run(None, inputs)
    own = wayfan.open_run(tiny).forecast
    np.testing.assert_allclose(modes, own.modes, atol=1e-3)
    np.testing.assert_allclose(log_confidence, own.log_confidence, atol=1e-4)
