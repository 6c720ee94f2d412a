"""The data frames, on scenes whose answers can be worked out by hand."""

import numpy as np
import pytest
from helpers import samples_of, scene, track

import wayfan
from wayfan import analysis
from wayfan.core.errors import WayfanError
from wayfan.core.scene import Kind

FOUR_STEPS = {"history_num_frames": 4, "future_num_frames": 4}


def line(track_id, frames=9, speed=1.0, **more):
    """Along +x."""
    position = np.outer(np.arange(frames), (speed / 10, 0))
    return track(track_id, range(frames), position, velocity=(speed, 0), **more)


def one_case_a_scene(count):
    scenes = [scene(line(1), name=f"scene{index}") for index in range(count)]
    return samples_of(*scenes, min_history=4, min_future=4, window=FOUR_STEPS)


def sideways(*metres):
    """Offsets [K, 1, 2]."""
    return [[(0, offset)] for offset in metres]


def test_turning_is_judged_in_the_agents_own_frame():
    futures = {
        "straight": [1, 2, 3, 4],
        "left": [1, 2, 2 + 1j, 2 + 2j],
        "right": [1, 2, 2 - 1j, 2 - 2j],
        "back": [-1, -2, -3, -4],
        "still": [0.1j, 0.2, -0.1, 0.3j],
        "straight, then jitter": [2, 4, 4 + 0.1j, 4 + 0.2j],
    }
    paths = [500 + 100j + np.array([0, *future]) * np.exp(2j) for future in futures.values()]
    tracks = [track(index, range(5), np.c_[path.real, path.imag], yaw=2) for index, path in enumerate(paths)]
    traits = analysis.describe_samples(samples_of(scene(*tracks), window=FOUR_STEPS))
    assert list(traits["turning"][:6]) == [name.split(",")[0] for name in futures]
    assert list(traits["turning"][-6:]) == ["no future"] * 6
    assert traits["distance"][1] == pytest.approx(8**0.5, abs=1e-5)


def test_slices_hold_their_own_cases(evaluate):
    tracks = line(1, speed=12), line(2, speed=1.5, kind=Kind.PEDESTRIAN)
    samples = samples_of(scene(*tracks), min_future=4, window=FOUR_STEPS)  # frames 0 to 4 of each, in turn
    run = evaluate(samples, [sideways(3), sideways(1)] * 5, 1)
    for by, names in {"speed": ["10 to 15", "1 to 2"], "kind": ["vehicle", "pedestrian"]}.items():
        table = analysis.by_slice(run, by).loc[names]
        np.testing.assert_allclose(
            table[["cases", "min_ade", "nll", "share_of_error"]], [[5, 3, 18, 0.9], [5, 1, 2, 0.1]]
        )
    assert analysis.by_slice(run, "history")["cases"].to_dict() == {"0": 2, "1": 2, "2 to 3": 4, "4": 2}
    with pytest.raises(WayfanError, match="Did you mean 'speed'"):
        analysis.by_slice(run, "sped")


def test_horizons_count_only_available_steps_and_real_modes(evaluate):
    samples = samples_of(scene(line(1, frames=4)), window=FOUR_STEPS)
    growing = np.outer(np.arange(1, 5), (0, 1))
    table = analysis.by_horizon(evaluate(samples, [2 * growing, growing, 0 * growing], (0.7, 0.3, 0)))
    assert list(table.index) == [0.1, 0.2, 0.3, 0.4]
    np.testing.assert_allclose(table, [[3, 2, 1, 0], [2, 4, 2, 0], [1, 6, 3, 1], [0, *[np.nan] * 3]], atol=1e-6)


def test_worst_and_typical_cases_show_a_track_once(evaluate):
    speeds = (9, 9, 9, 0, 0, 0, 0)
    tracks = [line(index, frames=6, speed=speed) for index, speed in enumerate(speeds)]
    samples = samples_of(scene(*tracks), min_future=4, window=FOUR_STEPS)  # two frames of each
    run = evaluate(samples, [sideways(error) for error in (5, 3, 1, 0, 0, 0, 0, 6, 3, 1, 0, 0, 0, 0)], 1)
    assert list(analysis.worst_cases(run, 2).index) == [7, 1]
    assert list(analysis.typical_cases(run, 1)["track_id"]) == [1]  # not one of the parked majority


@pytest.mark.parametrize("metric", ["nll", "min_ade", "min_fde"])
def test_calibration_finds_a_run_too_sure(evaluate, metric):
    offsets = [sideways(0, 9)] * 3 + [sideways(9, 0)] * 2
    table = analysis.calibration(evaluate(one_case_a_scene(5), offsets, (0.95, 0.05), metric=metric))
    np.testing.assert_allclose(table, [[5, 0.05, 0.4], [5, 0.95, 0.6]])


def test_under_nll_modes_that_coincide_are_calibrated(evaluate):
    table = analysis.calibration(evaluate(one_case_a_scene(2), sideways(1, 1), (0.25, 0.75)))
    np.testing.assert_allclose(table["won"], table["confidence"])


def test_dead_and_collapsed_modes_are_named(evaluate):
    offsets = [sideways(1, 1.01, 5, 40), sideways(-3, -2.99, 1, 36)]
    table = analysis.mode_usage(evaluate(one_case_a_scene(2), offsets, (0.4, 0.2, 0.3, 0.1)))
    assert list(table["status"]) == ["collapsed", "collapsed", "ok", "dead"]
    assert list(table["twin"]) == [1, 0, 1, 2]
    np.testing.assert_allclose(table[["nearest", "gap"]], [[0.5, 0.01], [0, 0.01], [0.5, 3.99], [0, 35]], atol=1e-5)


def test_runs_are_paired_by_id_not_by_position(evaluate):
    samples, errors = one_case_a_scene(6), np.array([1, 20, 3, 40, 5, 60])
    first = evaluate(samples, [sideways(error) for error in errors], 1, metric="min_ade")
    second = evaluate(samples, [sideways(error + 1) for error in errors[::-1]], 1, range(5, -1, -1), metric="min_ade")
    overall = analysis.compare(first, second).loc["all"]
    assert overall[["scenes", "gain", "low", "high"]].tolist() == pytest.approx([6, 1, 1, 1])
    alone = analysis.scores(first).iloc[0]
    assert alone["high"] - alone["low"] > 20  # unpaired, a gain of 1 would be lost in the spread
    by_scene = analysis.compare(first, second, "scene_id")
    np.testing.assert_allclose(by_scene[["first", "gain", "low"]], np.c_[errors, np.ones(6), np.full(6, np.nan)])
    with pytest.raises(WayfanError, match="'few' lacks 4 of the 6 rows"):
        analysis.compare(first, evaluate(samples, sideways(0), 1, [0, 1], name="few"))


def test_the_baseline_has_the_published_score_whatever_history_the_run_reads(evaluate, real_data):
    experiment = wayfan.load_experiment("demo_vector", real_data / "lyft100", {"model_params.history_num_frames": 0})
    baseline = evaluate(wayfan.open_split(experiment, "val"), sideways(0), 1).baseline
    assert analysis.scores(baseline).iloc[0][["cases", "nll"]].tolist() == pytest.approx([18_281, 263.24], abs=0.005)
