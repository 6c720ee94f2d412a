"""Waymo's side of waymo_speed.py and waymo_check.py, run in its own package's environment. A line asks for a job.

To make that environment:

    python -m venv waymo
    waymo/bin/pip install --no-deps waymo-open-dataset-tf-2-12-0==1.6.7
    waymo/bin/pip install tensorflow-cpu==2.13.0 numpy==1.23.5
"""

import json
import sys
import tarfile
import time
from pathlib import Path

import numpy as np
import tensorflow as tf
from waymo_open_dataset.metrics.ops import py_metrics_ops
from waymo_open_dataset.protos import motion_metrics_pb2, motion_submission_pb2, scenario_pb2

# The challenges' settings
CONFIG = motion_metrics_pb2.MotionMetricsConfig(
    track_steps_per_second=10,
    prediction_steps_per_second=2,
    track_history_samples=10,
    track_future_samples=80,
    speed_lower_bound=1.4,
    speed_upper_bound=11,
    speed_scale_lower=0.5,
    speed_scale_upper=1,
    max_predictions=6,
    step_configurations=[
        {"measurement_step": step, "lateral_miss_threshold": metres, "longitudinal_miss_threshold": 2 * metres}
        for step, metres in [(5, 1), (9, 1.8), (15, 3)]
    ],
)


def scenarios(folder: str):
    for record in tf.data.TFRecordDataset(sorted(map(str, Path(folder).iterdir()))).as_numpy_iterator():
        yield scenario_pb2.Scenario.FromString(record)


def states_of(scenario) -> np.ndarray:
    """[tracks, steps, 8]"""
    return np.array(
        [
            [(s.center_x, s.center_y, s.length, s.width, s.heading, s.velocity_x, s.velocity_y, s.valid) for s in own]
            for own in (track.states for track in scenario.tracks)
        ]
    )


def parse(folder: str) -> int:
    return sum(1 for _ in scenarios(folder))


def read(folder: str) -> int:
    """The fields that wayfan takes, as arrays. Counts the valid states."""
    valid = 0
    for scenario in scenarios(folder):
        valid += states_of(scenario)[..., -1].sum()
        for feature in scenario.map_features:
            kind = feature.WhichOneof("feature_data")
            own = getattr(feature, kind)
            points = [own.position] if kind == "stop_sign" else getattr(own, "polyline", None) or own.polygon
            np.array([(point.x, point.y) for point in points])
        np.array([(light.lane, light.state) for step in scenario.dynamic_map_states for light in step.lane_states])
    return int(valid)


def groups_of(entry) -> list:
    """For each target or pair, for each mode: its confidence, and each member's id and trajectory."""
    if worlds := entry.joint_prediction.joint_trajectories:
        return [[(own.confidence, [(one.object_id, one.trajectory) for one in own.trajectories]) for own in worlds]]
    singles = entry.single_predictions.predictions
    return [[(mode.confidence, [(one.object_id, mode.trajectory)]) for mode in one.trajectories] for one in singles]


def score(submission: str, folder: str) -> dict[str, list[float]]:
    """By kind and then by time. The scenarios must be of one size."""
    with tarfile.open(submission) as archive:
        message = motion_submission_pb2.MotionChallengeSubmission.FromString(archive.extractfile(archive.next()).read())
    entries = {entry.scenario_id: groups_of(entry) for entry in message.scenario_predictions}
    rows = []
    for scenario in scenarios(folder):
        groups, ids = entries[scenario.scenario_id], [track.id for track in scenario.tracks]
        paths = [[[np.c_[own.center_x, own.center_y] for _, own in mode] for _, mode in modes] for modes in groups]
        confidence = [[share for share, _ in modes] for modes in groups]
        targets = [[ids.index(track) for track, _ in modes[0][1]] for modes in groups]
        rows.append((paths, confidence, targets, states_of(scenario), [own.object_type for own in scenario.tracks]))
    paths, confidence, targets, states, kinds = map(np.array, zip(*rows, strict=True))
    scores = py_metrics_ops.motion_metrics(
        config=CONFIG.SerializeToString(),
        prediction_trajectory=paths.astype(np.float32),
        prediction_score=confidence.astype(np.float32),
        ground_truth_trajectory=states[..., :-1].astype(np.float32),
        ground_truth_is_valid=states[..., -1] > 0,
        prediction_ground_truth_indices=targets,
        prediction_ground_truth_indices_mask=targets >= 0,
        object_type=kinds,
    )
    names = ("min_ade", "min_fde", "miss_rate", "overlap_rate", "map")
    return {name: values.numpy().tolist() for name, values in zip(names, scores, strict=True)}


if __name__ == "__main__":
    for line in sys.stdin:
        job, *arguments = json.loads(line)
        wall, cpu = time.perf_counter(), time.process_time()
        result = {"parse": parse, "read": read, "score": score}[job](*arguments)
        print(json.dumps([time.perf_counter() - wall, time.process_time() - cpu, result]), flush=True)
