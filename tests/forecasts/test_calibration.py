from dataclasses import replace

import numpy as np
import pytest
from helpers import forecast_of, truth_of

from wayfan.forecasts.calibration import Calibration, conformal_quantile, covered


def test_the_conformal_rank():
    assert conformal_quantile(np.arange(19.0, 0, -1), 0.9) == 18
    assert conformal_quantile(np.arange(1.0, 10), 0.9) == 9
    assert conformal_quantile(np.arange(1.0, 9), 0.9) == np.inf
    assert conformal_quantile(np.arange(1.0, 100), 0.55) == 55  # 100 x 0.55 is just over 55 in floats


def test_each_step_has_the_radius_of_the_samples_that_reach_it():
    errors = np.arange(1, 20)[:, None, None] * [[1, 0], [0, 2], [3, 0]]
    valid = np.arange(19)[:, None] < [19, 19, 8]
    forecast = forecast_of(np.zeros((19, 1, 3, 2)), 1)
    calibrated = Calibration.fit(forecast, truth_of(errors, valid), 0.9, "min_ade").apply(forecast)
    np.testing.assert_allclose(calibrated.radius, np.tile([18, 36, np.inf], (19, 1)))
    np.testing.assert_allclose(np.nanmean(covered(calibrated, truth_of(errors, valid)), 0), [18 / 19, 18 / 19, 1])


@pytest.mark.parametrize("metric", ["min_ade", "min_fde", "nll"])
def test_the_temperature_undoes_overconfidence(metric):
    """The first mode wins 3 times in 4, but claims 9 in 10: odds of 3, squared. The third is padding."""
    forecast = forecast_of(np.tile([[[0, 0]], [[20, 0]], [[20, 1]]], (40, 1, 1, 1)), [0.9, 0.1, 0])
    truth = truth_of([[[0, 1]]] * 30 + [[[20, 1]]] * 10)
    calibration = Calibration.fit(forecast, truth, 0.9, metric)
    assert calibration.temperature == pytest.approx(2, abs=0.01)
    np.testing.assert_allclose(calibration.apply(forecast).confidence[0], [0.75, 0.25, 0], atol=0.002)


def test_in_a_joint_forecast_the_winner_is_a_world():
    """The second agent is always a little nearer to the second mode, but its world is the first agent's."""
    forecast = forecast_of(np.tile([[[0, 0]], [[20, 0]]], (8, 1, 1, 1)), [0.9, 0.1])
    truth = truth_of([[[0, 0]]] * 3 + [[[20, 0]]] + [[[11, 0]]] * 4)
    joint = replace(forecast, world=np.tile(np.arange(4), 2))
    assert Calibration.fit(joint, truth, 0.5, "joint_min_fde").temperature == pytest.approx(2, abs=0.01)


def test_radii_grow_with_the_modes_spread_and_cover_new_samples():
    rng = np.random.default_rng(0)
    doubt = rng.choice([1, 10], 4000)[:, None, None]
    forecast = forecast_of(rng.normal(size=(4000, 5, 2, 2)) * doubt[..., None], 0.2)
    truth = truth_of(rng.normal(size=(4000, 2, 2)) * doubt)
    seen, new = slice(2000), slice(2000, None)
    calibrated = Calibration.fit(forecast.take(seen), truth.take(seen), 0.8, "min_fde").apply(forecast.take(new))
    assert covered(calibrated, truth.take(new)).mean() == pytest.approx(0.8, abs=0.025)
    is_sure = doubt[new, 0, 0] == 1
    assert calibrated.radius[~is_sure].mean() > 3 * calibrated.radius[is_sure].mean()
