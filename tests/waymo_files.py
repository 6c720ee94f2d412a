"""Made-up Waymo scenarios, written by the protobuf library. Agents move along arcs, with the quirks of real files."""

import struct
from pathlib import Path

import numpy as np

from wayfan.core.forecast import Forecast
from wayfan.datasets.waymo.records import checksum
from wayfan.io.protos import message_types

Scenario = message_types(Path(__file__).with_name("waymo_scenario.binpb"))["Scenario"]
NOW = 10


def write_records(path, contents):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        for content in contents:
            for part in (struct.pack("<Q", len(content)), content):
                file.write(part + struct.pack("<I", checksum(part)))


def write_split(folder, scenarios, files=1):
    for number in range(files):
        path = folder / f"{folder.name}.tfrecord-{number:05}-of-{files:05}"
        write_records(path, (scenario.SerializeToString() for scenario in scenarios[number::files]))


def made_up(seed, steps=91, tracks=5, targets=3, lanes=3, signals=2):
    """With 85 tracks and 200 lanes it is about 1 MB, as a real one is."""
    rng = np.random.default_rng(seed)
    centre = rng.uniform(-8000, 8000, 2)
    scenario = Scenario(scenario_id=f"{seed:016x}", current_time_index=NOW, timestamps_seconds=np.arange(steps) / 10)
    for number in range(tracks):
        valid = rng.random(91) > 0.05
        valid[rng.integers(20, 160) :] = False
        if number < targets:
            valid[[NOW, NOW + 5]] = True
            scenario.tracks_to_predict.add(track_index=number)
        else:
            valid[: max(rng.integers(-30, 60), 0)] = False
        kind = rng.choice([1, 1, 2, 3])
        speed = rng.choice([0.2, 1.5, 5, 9, 14]) * np.linspace(1, rng.uniform(0.5, 1.5), 91)
        place, heading = _arc(rng, centre, speed / 10, rng.choice([0, 0.002, 0.02, 0.05]) * rng.normal())
        velocity = speed[:, None] * np.c_[np.cos(heading), np.sin(heading)]
        track = scenario.tracks.add(id=int(1000 - 7 * number), object_type=kind)
        for (x, y), yaw, (vx, vy), is_valid in list(zip(place, heading, velocity, valid, strict=True))[:steps]:
            if is_valid:
                box = {"length": 4.5 / kind, "width": 2 / kind, "height": 1.6, "heading": yaw}
                track.states.add(center_x=x, center_y=y, center_z=9, velocity_x=vx, velocity_y=vy, valid=True, **box)
            else:
                track.states.add(center_z=-1, valid=False)
    _add_map(scenario, rng, centre, lanes)
    for step in range(steps):
        lit = [
            {"lane": 100 + lane, "state": (lane + step // 30) % 9, "stop_point": {"x": 1}} for lane in range(signals)
        ]
        scenario.dynamic_map_states.add(lane_states=lit)
    return scenario


def near_the_truth(truth):
    """Six modes that drift from it, so that some hit and some miss. The targets of a scene share their confidences."""
    rng = np.random.default_rng(0)
    drift = rng.normal(0, 2, (len(truth), 6, 1, 2)) * np.linspace(0.2, 1.5, 16)[:, None]
    _, scene = np.unique(truth.scene_id, return_inverse=True)
    confidence = rng.dirichlet(np.ones(6), scene.max() + 1)[scene]
    return Forecast(**truth.identity(), modes=truth.target[:, None] + drift, log_confidence=np.log(confidence))


def _arc(rng, centre, metres, turn):
    heading = rng.uniform(-4, 9) + turn * np.arange(len(metres))
    moves = metres[:, None] * np.c_[np.cos(heading), np.sin(heading)]
    return centre + rng.uniform(-60, 60, 2) + moves.cumsum(0), heading


def _add_map(scenario, rng, centre, lanes):
    def line(count, metres=0.5, turn=0.0):
        place, _ = _arc(rng, centre, np.full(count, metres), turn or rng.choice([0, 0.01]) * rng.normal())
        return [{"x": x, "y": y, "z": 8} for x, y in place.tolist()]

    features = [
        {"lane": {"type": 2, "speed_limit_mph": 25, "polyline": line(rng.integers(2, 120)), "entry_lanes": [1, 300]}}
        for _ in range(lanes)
    ]
    for number in range(-(-lanes // 5)):
        features.append({"road_line": {"type": 1 + number % 8, "polyline": line(rng.integers(2, 150))}})
        features.append({"road_edge": {"type": 1, "polyline": line(rng.integers(2, 350))}})
    for _ in range(-(-lanes // 30)):
        features += [{name: {"polygon": line(4, 5, np.pi / 2)}} for name in ("crosswalk", "speed_bump", "driveway")]
        features.append({"stop_sign": {"lane": [100], "position": line(1)[0]}})
    for number, feature in enumerate(features):
        scenario.map_features.add(id=100 + number, **feature)
