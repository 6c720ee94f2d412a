"""How far wayfan is from what nuscenes-devkit finds, as benchmarks/nuscenes_peer.py gives that."""

import hashlib
from pathlib import Path

import numpy as np
from made_up_nuscenes import LOCATIONS, made_up_forecast

import wayfan
from wayfan.datasets.nuscenes.map_expansion import read_map
from wayfan.datasets.nuscenes.splits import SPLITS
from wayfan.training.inference import truth_of

# Metres, radians and m/s. The devkit draws the road on a grid of 0.1 m, so a few modes at its edge fall otherwise.
TOLERANCES = {"off-road rate": 0.01, "size": 0.005, "targets of the splits": 0}
TOLERANCE = 1e-4
_SCORES = {"MinADEK": "min_ade", "MinFDEK": "min_fde", "MissRateTopK_2": "miss_rate"}


def digest(names):
    return hashlib.sha256(" ".join(sorted(names)).encode()).hexdigest()[:16]


def opened(root, version, split):
    """The format, and a batch of all of a split's targets."""
    keys = {"format": "nuscenes", "version": version, "test": split, "ego_vehicle": True}
    overrides = {"data_params": keys, "model_params.history_num_frames": 4, "vector_params.radius": 500}
    experiment = wayfan.load_experiment("constant_velocity", root, overrides)
    samples = wayfan.open_split(experiment, "test")
    return experiment.format, samples.batch(np.arange(len(samples)), ("agent_state", "all_agents_state"))


def submit(root, version, split):
    data_format, batch = opened(root, version, split)
    path = Path(root, "submission.json")
    data_format.write_submission(path, [made_up_forecast(truth_of(batch))])
    return path


def differences(root, version, submission, devkit):
    """The greatest of each kind."""
    found = {"targets of the splits": [digest(SPLITS[name]) != own for name, own in devkit["scenes"].items()]}
    for split, listed in devkit["splits"].items():
        _, batch = opened(root, version, split)
        targets = (batch.track_id + "_" + batch.timestamp).tolist()
        found["targets of the splits"].append(digest(targets) != listed)
        rows = truth_of(batch)
        futures = rows.in_world(batch.target)
        pasts = rows.in_world(batch.agent_state[..., :2])
        agents = rows.in_world(batch.all_agents_state[:, :, 0, :2])
        for row, target in enumerate(targets):
            if (theirs := devkit["targets"].get(target)) is None:
                continue
            state = batch.agent_state[row]
            ours = {
                "position": batch.origin[row],
                "yaw": batch.yaw[row],
                "size": state[0, 6:8],
                "speed": np.hypot(*state[0, 4:6]),
                "past": pasts[row, state[:, 8] > 0][1:],
                "future": futures[row, batch.target_valid[row]],
                "local_future": batch.target[row, :, ::-1] * (-1, 1),  # the devkit's agent faces +y
                "agents": np.sort(agents[row, batch.all_agents_state[row, :, 0, 8] > 0], axis=0),
            }
            for name, value in ours.items():
                wanted = np.sort(theirs[name], axis=0) if name == "agents" else theirs[name]
                found.setdefault(name, []).append(np.abs(value - wanted).max())
    lanes = read_map(Path(root, f"maps/expansion/{LOCATIONS[0]}.json")).lanes
    middles = [(lane.left + lane.right) / 2 for lane in lanes]
    found["lanes"] = [np.abs(middles[int(number)] - line).max() for number, line in devkit["lanes"].items()]
    scores = wayfan.score(submission, Path(root, version), verbose=False)
    for theirs, name in _SCORES.items():
        ours = [scores["breakdown"]["Likeliest modes"][f"{name}_{count}"] for count in (1, 5, 10)]
        found[name] = np.abs(np.subtract(ours, devkit["scores"][theirs]["RowMean"]))
    found["off-road rate"] = [abs(scores["off_road_rate"] - devkit["scores"]["OffRoadRate"]["RowMean"][0])]
    return {name: float(max(values)) for name, values in found.items()}


def beyond_tolerance(found):
    return [name for name, gap in found.items() if not gap <= TOLERANCES.get(name, TOLERANCE)]
