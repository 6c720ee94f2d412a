import json
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from helpers import forecast_of, metrics, random_forecast, sets, truth_of

from wayfan import WayfanError
from wayfan.core.forecast import Truth
from wayfan.forecasts.oof import read_whole_oof
from wayfan.metrics.built_in import find_metric
from wayfan.metrics.collisions import CollisionRule, collided
from wayfan.metrics.joint import JOINT_LABELS
from wayfan.metrics.scores import RunningScores, score
from wayfan.submissions.long_table import LongTable

WORKED = {
    "joint_min_fde": 1.25,
    "joint_min_ade": 1.01667,
    "joint_ade_at_min_fde": 1.25,
    "joint_brier_min_fde": 2.06,
    "joint_miss_rate": 0.5,
    "collision_rate": 1,
    "min_fde": 0,
}


def side_by_side():
    """Two agents 3 m apart, and three worlds that shift them sideways."""
    steps = np.arange(1, 61)
    target = np.stack([steps, 0 * steps], -1)[None].repeat(2, 0)
    modes = target[:, None].repeat(3, 1).astype(float)
    modes[0, 1, :, 1] = -2
    modes[0, 2, :, 1] = -4 * steps / 60
    modes[1, :2, :, 1] = [[-2.5], [1]]
    origin = np.array([(0.0, 0), (0, 3)])
    return replace(forecast_of(modes, [0.1, 0.6, 0.3]), origin=origin), replace(truth_of(target), origin=origin)


def crowd(count=60):
    """Moments of 1 to 11 agents in 3 scenes, some with steps missing and some with no future."""
    rng = np.random.default_rng(0)
    moment = np.sqrt(2 * np.arange(count)).astype(int)
    frames = {"origin": rng.normal(size=(count, 2)) * 3, "yaw": rng.normal(size=count)}
    ids = {"scene_id": (moment // 4).astype(str).astype(object), "timestamp": moment % 4}
    forecast = replace(random_forecast(count, steps=4), **ids, **frames)
    valid = (rng.random((count, 4)) < 0.8) & (rng.random((count, 1)) < 0.9)
    return forecast, Truth(**forecast.identity(), target=rng.normal(size=(count, 4, 2)), valid=valid)


def joint_scores(scores):
    return {name: scores[name] for name in JOINT_LABELS}


def test_the_case_that_was_run_through_argoverses_code(cli):
    forecast, truth = side_by_side()
    LongTable("m").write(Path("worlds.csv"), [forecast])
    LongTable("m").write(
        Path("truth.csv"), [replace(forecast, modes=truth.target[:, None], log_confidence=np.zeros((2, 1)))]
    )
    for scores in (
        score(forecast, truth, joint=True),
        json.loads(cli("score", "worlds.csv", "truth.csv", "--json").out),
    ):
        assert {name: scores[name] for name in WORKED} == pytest.approx(WORKED, abs=5e-6)
    assert "joint brier-minFDE 2.060" in cli("score", "worlds.csv", "truth.csv", "--metric=joint_brier_min_fde").out


def test_a_forecast_of_single_agents_has_worlds_by_rank():
    modes = [[[(0, 0)], [(8, 0)]], [[(4, 0)], [(1, 0)]], [[(99, 0)], [(2, 0)]]]
    scores = score(forecast_of(modes, [[0.2, 0.8], [0.6, 0.4], [0, 1]]), truth_of(np.zeros((3, 1, 2))), joint=True)
    assert scores["joint_min_fde"] == pytest.approx((0 + 1 + 2) / 3)
    assert scores["joint_brier_min_fde"] == pytest.approx(1 + (1 - 0.6 / 3) ** 2)


def test_moments_weigh_equally_in_distances_and_agents_in_rates():
    forecast = forecast_of([[[(1, 0)]], [[(1, 0)]], [[(1, 0)]], [[(5, 0)]]], 1)
    scores = score(forecast, truth_of(np.zeros((4, 1, 2))), joint=True)
    assert [scores[name] for name in ("joint_min_ade", "joint_miss_rate", "collision_rate")] == [3, 0.25, 0.75]


@pytest.mark.parametrize(
    ("other", "rule", "collides"),
    [
        ([(1, 0.1), (-1, 0.1)], CollisionRule(0.2, between_steps=True), True),
        ([(1, 0.1), (-1, 0.1)], CollisionRule(0.2), False),
        ([(5, 0), (3, 0)], CollisionRule(0.2, between_steps=True), False),
        ([(-1, 1), (1, 1)], CollisionRule(), False),
        ([(-1, 1), (1, 0.99)], CollisionRule(), True),
    ],
)
def test_the_rule_of_collision(other, rule, collides):
    paths = np.array([[(-1, 0), (1, 0)], other], float)
    assert collided(paths, np.ones((2, 2), bool), np.zeros(2, int), rule).tolist() == [collides] * 2


def test_collisions_in_a_crowd_are_those_of_comparing_every_pair():
    rng = np.random.default_rng(0)
    paths = rng.uniform(0, 60, (400, 1, 2)) + rng.normal(size=(400, 5, 2)).cumsum(1)
    valid = rng.random((400, 5)) < 0.8
    moment = rng.integers(2, size=400)
    is_near = (np.linalg.norm(paths[:, None] - paths, axis=-1) < 1) & valid[:, None] & valid
    expected = (is_near.any(2) & (moment[:, None] == moment) & ~np.eye(400, dtype=bool)).any(1)
    assert 50 < expected.sum() < 350
    np.testing.assert_array_equal(collided(paths, valid, moment, CollisionRule()), expected)


@pytest.mark.parametrize("size", [1, 7, 25])
def test_neither_batches_nor_a_stop_nor_the_order_of_rows_change_the_scores(size):
    forecast, truth = crowd()
    metric = find_metric("joint_min_fde", 1)
    whole = RunningScores(metric)
    whole.add(forecast, truth)
    expected = whole.result()
    running = RunningScores(metric)
    for start, end in pairwise([*range(0, len(truth), size), None]):
        running.add(forecast.take(slice(start, end)), truth.take(slice(start, end)))
        state = json.loads(json.dumps(running.state_dict()))
        running = RunningScores(metric)
        running.load_state_dict(state)
    found = running.result()
    assert 0 < expected["collision_rate"] < 1
    assert joint_scores(found) == pytest.approx(joint_scores(expected))
    assert found["ci95"] == pytest.approx(expected["ci95"])
    order = np.random.default_rng(size).permutation(len(truth))
    assert joint_scores(score(forecast.take(order), truth.take(order), metric)) == pytest.approx(joint_scores(expected))


def test_offsets_with_no_places_have_no_collision_rate():
    nowhere = {"scene_id": np.full(2, "", object), "origin": np.zeros((2, 2))}
    forecast, truth = (replace(rows, **nowhere) for rows in side_by_side())
    assert not score(forecast, truth, joint=True).keys() & JOINT_LABELS.keys()
    scores = score(forecast, truth, find_metric("joint_min_fde", 1))
    assert scores["joint_min_fde"] == 1.25
    assert "collision_rate" not in scores
    with pytest.raises(WayfanError, match="scene and place"):
        score(forecast, truth, find_metric("collision_rate", 1))


def test_a_forecast_that_is_not_a_number_has_no_joint_score():
    forecast, truth = crowd()
    forecast.modes[20:23] = np.nan
    assert np.isnan(list(joint_scores(score(forecast, truth, joint=True)).values())).all()


def test_a_run_that_is_not_joint_is_chosen_by_a_joint_metric(cli, tiny):
    keys = sets(data={"metric": "joint_min_fde", "collision_metres": 5}, train={"nb_epochs": 1})
    assert "   joint minFDE" in cli("train", tiny, *keys).err
    validated = metrics(tiny)
    cli("predict", tiny)
    scores = metrics(tiny)
    assert joint_scores(scores) == pytest.approx(joint_scores(validated))
    assert min(scores["jackknife"]) < scores["joint_min_fde"] < max(scores["jackknife"])
    assert scores["collision_rule"] == {"metres": 5, "between_steps": False}
    assert scores["baseline"]["collision_rate"] > 0
    cli("ensemble", tiny, "--method", "mean", "--name", "blend", "--out", "blend.csv")
    assert metrics("blend")["joint_min_fde"] == pytest.approx(scores["joint_min_fde"], rel=1e-4)
    assert read_whole_oof([Path("oof/blend/val.parquet")])[0].world is not None
