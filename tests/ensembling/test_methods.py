"""Planted problems, on which the right blend is known."""

import numpy as np
import pytest
from helpers import forecast_of, truth_of

from wayfan.core.forecast import Forecast
from wayfan.ensembling.blender import BlendOptions, MemberForecasts
from wayfan.ensembling.crossing import cross_fit
from wayfan.ensembling.gain import measure_gain
from wayfan.ensembling.methods import BLENDERS
from wayfan.ensembling.spilling import Spilled
from wayfan.metrics.built_in import METRICS
from wayfan.metrics.scores import score
from wayfan.research.blenders.learned import BlendNetwork

COUNT, SCENES, STEPS = 1200, 12, 10
RAMP = np.arange(1, STEPS + 1)[:, None]
VELOCITY = np.random.default_rng(0).normal(size=(COUNT, 1, 2))
TRUTH = truth_of(VELOCITY * RAMP, scenes=SCENES)


NLL = METRICS["nll"]()


def fitted(name, members, truth=TRUTH, weights=None):
    return BLENDERS[name].fit(members, truth, BlendOptions(NLL, 1, weights))


def member(noise, seed, bias=0.0):
    """One real mode, and one that is padding: its confidence is exactly 0."""
    velocity = VELOCITY + bias + np.random.default_rng(seed).normal(0, noise, VELOCITY.shape)
    return forecast_of(np.stack([velocity * RAMP, 0 * TRUTH.target], 1), [1, 0], SCENES)


@pytest.fixture(autouse=True)
def _short_fits(monkeypatch):
    for network in BlendNetwork.__subclasses__():
        plan = network.training_plan.model_copy(update={"epoch_size": 12_000, "batch_size": 64, "initial_lr": 5e-3})
        monkeypatch.setattr(network, "training_plan", plan)


@pytest.mark.parametrize("name", ["paired", "gmm", "kmeans"])
def test_weights_follow_precision_and_drop_a_useless_member(name):
    members = MemberForecasts([member(0.1, 1), member(0.2, 2), member(50, 3)])
    np.testing.assert_allclose(fitted(name, members).weights, [0.8, 0.2, 0], atol=0.08)


def test_weights_stay_near_equal_unless_the_scenes_support_more():
    def first_weight(seed, scenes):
        """Equally good members, each with a bias of its own in each scene."""
        biases = np.random.default_rng(seed).normal(0, 0.1, (2, scenes, 1, 2))[:, np.arange(COUNT) % scenes]
        members = MemberForecasts([member(0.01, seed, bias) for bias in biases])
        return fitted("gmm", members, truth_of(TRUTH.target, scenes=scenes)).weights[0]

    assert np.abs([first_weight(seed, scenes=6) - 0.5 for seed in range(16)]).mean() < 0.09  # 0.13 as searched


def test_cross_fitting_never_blends_a_scene_that_it_was_fitted_on():
    members, fitted_on = MemberForecasts([member(0.1, 1), member(0.2, 2)]), []

    def fit(seen, truth):
        fitted_on.append(set(truth.scene_id))
        return fitted("gmm", seen, truth, weights=(len(fitted_on), 1))

    blend = Forecast.concatenate(list(cross_fit(lambda *_: fit, members, Spilled([TRUTH]))[1]))
    np.testing.assert_array_equal(blend.track_id, TRUTH.track_id)
    first, second = (forecast.modes[:, 0] for forecast in members.forecasts)
    for weight, scenes in enumerate(fitted_on, 1):
        is_from_this_fit = np.isclose(blend.modes[:, 0], (weight * first + second) / (weight + 1), atol=1e-5).all(
            (1, 2)
        )
        assert set(TRUTH.scene_id[is_from_this_fit]) == set(TRUTH.scene_id) - scenes


def test_the_gain_is_paired_and_against_the_best_member():
    members = [member(0.2, 1), member(0.15, 2)]
    blend = fitted("gmm", MemberForecasts(members)).blend(MemberForecasts(members))
    halves = (slice(100), slice(100, None))
    chunks = [(blend.take(rows), [one.take(rows) for one in members], TRUTH.take(rows)) for rows in halves]
    gain = measure_gain(chunks, NLL)
    assert gain.best_member == 1
    assert gain.gain == pytest.approx(gain.members[1] * (1 - 0.04 / (0.04 + 0.0225)), rel=0.15)
    assert 0 < gain.ci95[0] < gain.gain < gain.ci95[1]
    assert measure_gain([(members[1], members, TRUTH)], NLL).ci95 == pytest.approx((0, 0), abs=1e-5)


def test_with_labels_the_set_transformer_learns_when_to_trust_whom():
    # Each member is exact on one side and poor on the other, which no fixed weights can make use of.
    is_east = VELOCITY[:, None, :, :1] > 0
    sides = [np.where(is_east == good, member(0.02, 1).modes, member(0.3, 2 + good).modes) for good in (True, False)]
    members = MemberForecasts([forecast_of(modes, [1, 0], SCENES) for modes in sides])
    with_labels, without, gmm = (
        score(fitted(name, members, TRUTH if uses else None).blend(members), TRUTH)["nll"]
        for name, uses in (("set_transformer", True), ("set_transformer", False), ("gmm", True))
    )
    assert with_labels < 0.7 * gmm
    assert without == pytest.approx(gmm, rel=0.05)


def test_the_stack_recovers_from_embeddings_what_the_members_get_backwards():
    members = MemberForecasts(
        [member(0, 1, bias=-2 * VELOCITY)] * 2, embedding=(VELOCITY[:, 0] * (1, 50)).astype(np.float32)
    )
    blend = fitted("stack", members).blend(members)
    assert score(blend, TRUTH)["nll"] < score(members.forecasts[0], TRUTH)["nll"] / 50
