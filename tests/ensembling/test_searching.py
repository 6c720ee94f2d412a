"""Planted problems, on which the right weights and modes are known."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import forecast_of, truth_of

from wayfan import WayfanError
from wayfan.ensembling import Blender
from wayfan.ensembling.blender import BlendOptions, MemberForecasts
from wayfan.ensembling.methods import BLENDERS
from wayfan.metrics import Metric
from wayfan.metrics.built_in import METRICS
from wayfan.metrics.scores import score

COUNT = 600
TRUTH = truth_of(np.random.default_rng(0).normal(size=(COUNT, 2, 2)), scenes=6)


class Closeness(Metric):
    """Higher is better, and it is no mean."""

    lower_is_better = False

    def per_sample(self, forecast, truth):
        return -np.linalg.norm(forecast.modes[:, 0] - truth.target, axis=-1).mean(1)

    def summarise(self, values, steps):
        return np.median(values)


def member(noise, seed):
    return forecast_of((TRUTH.target + np.random.default_rng(seed).normal(0, noise, (COUNT, 2, 2)))[:, None], 1, 6)


@pytest.mark.parametrize("metric", [METRICS["rmse"](), Closeness()])
def test_hill_climbing_follows_precision_and_leaves_out_a_useless_member(metric):
    members = MemberForecasts([member(50, 1), member(0.2, 2), member(0.1, 3)])
    weights = BLENDERS["hill_climb"].fit(members, TRUTH, BlendOptions(metric, 1)).weights
    assert weights[0] == 0
    np.testing.assert_allclose(weights, [0, 0.2, 0.8], atol=0.08)


def test_a_fit_on_some_scenes_does_not_learn_from_the_others():
    """Each member is exact in three scenes, and poor in the rest."""
    is_early = TRUTH.scene_id < "scene3"
    sides = [np.where(own[:, None, None], TRUTH.target, TRUTH.target + 1) for own in (is_early, ~is_early)]
    members = MemberForecasts([forecast_of(side[:, None], 1, 6) for side in sides])
    fit = BLENDERS["hill_climb"].fitter(members, TRUTH, BlendOptions(METRICS["rmse"](), 1))
    assert [fit(None, TRUTH.take(rows)).weights for rows in (slice(None), is_early, ~is_early)] == [
        (0.5, 0.5),
        (1, 0),
        (0, 1),
    ]


def test_like_members_mostly_keep_equal_weights_though_luck_favours_some():
    """Each member's error is one draw for a whole scene, so 20 scenes are all the evidence."""
    truth = truth_of(TRUTH.target, scenes=20)
    found = []
    for errors in np.random.default_rng(0).normal(size=(10, 4, 20, 1, 2)):
        paths = truth.target + errors[:, np.arange(COUNT) % 20]
        members = MemberForecasts([forecast_of(own[:, None], 1, 20) for own in paths])
        found.append(BLENDERS["hill_climb"].fit(members, truth, BlendOptions(METRICS["rmse"](), 1)).weights)
    assert found.count((0.25,) * 4) >= 8


def test_the_mean_is_the_mean_even_where_it_is_poor():
    members = MemberForecasts([member(50, 1), member(0.2, 2), member(0.1, 3)])
    blend = BLENDERS["mean"].fit(members, TRUTH, BlendOptions(METRICS["min_ade"](), 1)).blend(members)
    np.testing.assert_allclose(blend.modes, np.mean([own.modes for own in members.forecasts], 0), atol=1e-4)


@pytest.mark.parametrize(
    ("metric", "best"),
    [("rmse", 1), ("min_fde", 10), ("miss_rate", 20)],  # the mean, the median, and where the most mass lies
)
def test_one_pool_gives_each_metric_its_own_best_mode(metric, best):
    ends = np.array([-30, 10, 19.5, 20, 20.5])
    shares = [0.34, 0.2, 0.15, 0.16, 0.15]
    pooled = MemberForecasts([forecast_of(np.tile(ends[:, None, None] * [1, 0], (100, 1, 1, 1)), shares)])
    truth = truth_of(ends.repeat([34, 20, 15, 16, 15])[:, None, None] * [1, 0])
    blender = BLENDERS["reduce"].fit(pooled, truth, BlendOptions(METRICS[metric](), 1))
    blend = blender.restore(blender.state()).blend(pooled)
    ideal = forecast_of(np.full((100, 1, 1, 2), [best, 0]), 1)
    assert score(blend, truth)[metric] == pytest.approx(score(ideal, truth)[metric], rel=0.02)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda own: own.modes,
        lambda own: own.take(slice(5)),
        lambda own: replace(own, modes=own.modes[:, 0]),
        lambda own: replace(own, log_confidence=own.log_confidence[:, 0]),
    ],
)
def test_a_users_blender_must_give_a_forecast_of_the_right_shape(spoil):
    kind = type("Mine", (Blender,), {"fit": None, "merge": lambda _, members: spoil(members.forecasts[0])})
    with pytest.raises(WayfanError, match=r"Mine\.merge gave"):
        kind().blend(MemberForecasts([member(1, 1)]))


def test_a_search_on_some_samples_sees_every_kind_of_track():
    """Rows take turns between two tracks, and each member is exact for one. Every tenth row is of the same track."""
    is_first = (np.arange(COUNT) % 2 == 0)[:, None, None]
    sides = [np.where(exact, TRUTH.target, TRUTH.target + 1) for exact in (is_first, ~is_first)]
    members = MemberForecasts([forecast_of(side[:, None], 1, 6) for side in sides])
    options = BlendOptions(METRICS["rmse"](), 1, search_samples=COUNT // 10)
    assert BLENDERS["hill_climb"].fit(members, TRUTH, options).weights == (0.5, 0.5)
