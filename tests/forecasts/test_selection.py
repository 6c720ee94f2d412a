"""Small pools whose best few modes can be worked out by hand."""

from dataclasses import replace

import numpy as np
from helpers import forecast_of

from wayfan.forecasts.selection import cover, cover_by_speed, likeliest, medians


def ending_at(ends, confidence):
    """Paths of two steps, for ends [N, M] along x."""
    return forecast_of(np.multiply.outer(ends, [[0.5, 0], [1, 0]]), confidence)


def test_medians_ignore_an_outlier_and_carry_their_clusters_mass():
    pooled = ending_at([[0, 0.1, -0.1, 3, 20, 20]], [0.25, 0.2, 0.2, 0.1, 0.15, 0.1])
    np.testing.assert_allclose(likeliest(pooled, 2).modes[0, :, -1, 0], [0, 0.1])
    for waypoints in (1, 6):
        chosen = medians(pooled, 2, waypoints)
        np.testing.assert_allclose(chosen.modes[0, :, -1, 0], [0, 20], atol=0.05)  # the first cluster's mean is 0.4
        np.testing.assert_allclose(chosen.confidence, [[0.75, 0.25]], rtol=1e-5)


def test_cover_takes_unhit_mass_first_and_gives_a_near_duplicate_little():
    chosen = cover(ending_at([[0, 0.5, 10]], [0.5, 0.4, 0.1]), 3, metres=2)
    np.testing.assert_allclose(chosen.modes[0, :, -1, 0], [0, 10, 0.5])
    np.testing.assert_allclose(chosen.confidence, [[0.9, 0.1, 0]], atol=0.01)


def test_a_fast_agents_mode_reaches_farther_ahead_than_sideways():
    ends = np.array([[[100, 0], [103, 0], [100, 3]]])
    chosen = cover_by_speed(forecast_of(ends[:, :, None] * [[0.5], [1]], [0.5, 0.3, 0.2]), 2)
    np.testing.assert_allclose(chosen.modes[0, :, -1], [[100, 0], [100, 3]])


def test_padding_is_never_chosen_and_spare_slots_become_padding():
    pooled = ending_at([[1, 50, 1, 5]], [0.5, 0, 0.2, 0.3])
    for chosen in (medians(pooled, 3, 1), cover(pooled, 3, 0.5)):
        np.testing.assert_allclose(chosen.modes[0, :2, -1, 0], [1, 5], atol=1e-4)
        np.testing.assert_allclose(chosen.confidence, [[0.7, 0.3, 0]], atol=1e-3)
        assert np.isneginf(chosen.log_confidence[0, 2])


def test_a_samples_end_is_at_its_own_horizon():
    paths = np.array([[[[0, 0], [0, 0]], [[0, 0], [50, 0]], [[9, 0], [0, 0]]]])
    chosen = cover(replace(forecast_of(paths, [0.5, 0.4, 0.1]), horizon=np.array([1])), 2, 2)
    np.testing.assert_allclose(chosen.modes[0, :, 0, 0], [0, 9])


def test_a_joint_forecast_is_reduced_by_whole_worlds():
    """Alone, the first agent would keep 0 and 1. But the last, in its world, differs most in the third mode."""
    pooled = ending_at([[0, 1, 0], [0, 30, 0], [0, 0, 30]], [0.5, 0.3, 0.2])
    joint = replace(pooled, world=np.array([7, 3, 7]))
    for chosen in (medians(joint, 2, 1), cover(joint, 2, 2)):
        np.testing.assert_allclose(chosen.modes[:, :, -1, 0], [[0, 0], [0, 30], [0, 30]], atol=0.3)
        np.testing.assert_allclose(chosen.confidence, [[0.8, 0.2], [0.7, 0.3], [0.8, 0.2]], atol=0.01)
        np.testing.assert_array_equal(chosen.world, joint.world)
