"""The expected values are those of Waymo's own scorer, 1.6.7, but for soft mAP, which is worked by hand."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import forecast_of, truth_of

from wayfan.core.errors import WayfanError
from wayfan.core.scene import Kind
from wayfan.metrics import driving
from wayfan.metrics.built_in import METRICS
from wayfan.metrics.scores import RunningScores, score

# Vehicles that head along +x: the speed, each mode's offset from the truth, and its confidence
A = (12, [(0, 0.5), (1, 0), (0, 4)], [0.5, 0.4, 0.1])
B = (6.2, [(0, 2), (2, 0), (9, 0)], [0.6, 0.3, 0.1])
C = (0, [(0, 0.6), (5, 0), (0, 7)], [0.7, 0.2, 0.1])


def case(*targets, step=0.5):
    speed, offsets, confidence = map(np.array, zip(*targets, strict=True))
    seconds = np.arange(1, round(8 / step) + 1) * step
    target = speed[:, None, None] * seconds[:, None] * [1, 0]
    facts = {
        "step_seconds": np.full(len(speed), step),
        "kind": np.full(len(speed), Kind.VEHICLE),
        "speed": speed,
        "heading": np.zeros(target.shape[:2]),
        "end": np.c_[target[:, -1], 0 * speed, speed],
    }
    return forecast_of(target[:, None] + offsets[:, :, None], confidence), replace(truth_of(target), **facts)


def by_time(scores, name):
    return [scores["breakdown"][f"vehicle at {time} s"][name] for time in (3, 5, 8)]


@pytest.mark.parametrize("step", [0.5, 0.1])
@pytest.mark.parametrize(
    ("metric", "targets", "distance", "miss_rate", "hard", "soft"),
    [
        ("soft_map", (A, B), 1.25, [0.5, 0, 0], [0.25, 0.5, 1], [0.25, 0.6667, 1]),
        ("soft_map", (A, B, C), 1.0333, [0.6667, 0, 0], [0.125, 0.75, 1], [0.125, 0.8333, 1]),
        ("pair_soft_map", ((*A[:2], B[2]), B), 1.25, [1, 0, 0], [0, 0.5, 1], [0, 0.5, 1]),
    ],
)
def test_worked_cases(metric, targets, distance, miss_rate, hard, soft, step):
    scores = score(*case(*targets, step=step), METRICS[metric]())
    expected = {"min_ade": [distance] * 3, "min_fde": [distance] * 3, "miss_rate": miss_rate}
    for name, values in (expected | {"map": hard, "soft_map": soft}).items():
        assert by_time(scores, name) == pytest.approx(values, abs=1e-4), name
    assert scores[metric] == pytest.approx(np.mean(soft), abs=1e-4)
    assert not scores["lower_is_better"]


def test_a_target_that_is_lost_stays_in_min_ade_alone():
    forecast, truth = case(A, B)
    truth = replace(truth, valid=np.arange(16) < np.array([[16], [10]]))
    assert score(forecast, truth, METRICS["map"]())["breakdown"]["vehicle at 8 s"] == pytest.approx(
        {"min_ade": 1.25, "min_fde": 0.5, "miss_rate": 0, "map": 1, "soft_map": 1}
    )


def test_the_edge_of_the_box_hits_and_a_tie_goes_to_the_miss():
    forecast, truth = case((12, [(2, 1), (0, 9)], [0.5, 0.5]))
    scores = score(forecast, truth, METRICS["map"]())
    assert by_time(scores, "miss_rate") == [0, 0, 0]
    assert by_time(scores, "map") == [0.5, 0.5, 0.5]
    assert METRICS["map"]().per_sample(forecast, truth)[0, 0] == 0.5


def test_the_box_lies_along_the_true_heading_at_that_time():
    forecast, truth = case((12, [(0, 1.5)], [1]))
    for heading, yaw, miss_rate in [(0, 0, 1), (np.pi / 2, 0, 0), (np.pi / 2, np.pi / 2, 1)]:
        turned = replace(truth, heading=truth.heading + heading, yaw=truth.yaw + yaw)
        scores = score(replace(forecast, yaw=turned.yaw), turned, METRICS["balanced_miss_rate"]())
        assert by_time(scores, "miss_rate")[0] == miss_rate


def test_kinds_weigh_equally_and_only_six_modes_count():
    forecast, truth = case(*[(12, [(0, metres)] * 6 + [(0, 0)], [0.1] * 6 + [0.4]) for metres in (1, 1, 4, 100)])
    truth = replace(truth, kind=np.array([Kind.VEHICLE, Kind.VEHICLE, Kind.CYCLIST, Kind.OTHER]))
    assert score(forecast, truth, METRICS["balanced_min_fde"]())["balanced_min_fde"] == 2.5


def test_manoeuvres():
    ends = {
        driving.STILL: (2.9, 0, 2, 1.9),
        driving.STRAIGHT: (2.9, 0, 0.5, 2),
        driving.STRAIGHT_RIGHT: (30, -2.5, 0.5, 5),
        driving.STRAIGHT_LEFT: (30, 2.5, -0.5, 5),
        driving.RIGHT: (30, -1, 0.53, 5),
        driving.LEFT: (30, 1, -0.53, 5),
        driving.LEFT_U_TURN: (-1, 8, 3, 5),
        driving.RIGHT_U_TURN: (-1, -8, -3, 5),
    }
    assert driving.manoeuvres(np.ones(8), np.array(list(ends.values()))).tolist() == list(ends)


def test_map_pools_over_batches_and_over_a_stop():
    forecast, truth = case(A, B, C)
    running = RunningScores(METRICS["soft_map"]())
    for row in range(3):
        running.add(forecast.take([row]), truth.take([row]))
        state = running.state_dict()
        running = RunningScores(METRICS["soft_map"]())
        running.load_state_dict(state)
    assert by_time(running.result(), "soft_map") == pytest.approx([0.125, 0.8333, 1], abs=1e-4)


def test_what_cannot_be_scored_is_refused():
    forecast, truth = case(A, B, C)
    with pytest.raises(WayfanError, match="soft_map needs the agents' speed, which these labels lack"):
        score(forecast, replace(truth, speed=None), METRICS["soft_map"]())
    with pytest.raises(WayfanError, match="scene scene0 has 3 targets"):
        score(forecast, truth, METRICS["pair_map"]())
    with pytest.raises(WayfanError, match="no step at any of them"):
        score(forecast, replace(truth, step_seconds=truth.step_seconds / 5), METRICS["map"]())
