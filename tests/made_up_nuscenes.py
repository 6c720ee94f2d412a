"""Made-up nuScenes tables and maps, complete enough for nuscenes-devkit to load. Traffic crosses a grid of streets."""

import json
import math
import random
from collections import defaultdict
from contextlib import ExitStack
from itertools import pairwise, product

import numpy as np

from wayfan.core.forecast import Forecast

MINI = [f"scene-{number:04}" for number in (61, 103, 553, 655, 757, 796, 916, 1077, 1094, 1100)]
LOCATIONS = ("singapore-onenorth", "boston-seaport", "singapore-hollandvillage", "singapore-queenstown")
# Width, length and height
CATEGORIES = {"vehicle.car": (1.9, 4.6, 1.7), "vehicle.bus.rigid": (2.9, 11.1, 3.4), "vehicle.bicycle": (0.6, 1.7, 1.3)}
CATEGORIES |= {"human.pedestrian.adult": (0.7, 0.7, 1.8), "movable_object.trafficcone": (0.4, 0.4, 1.0)}
CORNER = 100  # metres: x and y of the first junction
BLOCK = 80  # from one junction to the next
KERB = 6  # from a street's middle
_OWN = "@@@@"  # in a token, it stands for the scene's number


def write_dataset(root, names=MINI, version="v1.0-mini", samples=18, tracks=10, sweeps=2, blocks=2, locations=2):
    """`sweeps` are the sensor frames of a sample. After the tenth, scenes repeat under new tokens."""
    folder = root / version
    for inner in (folder, root / "maps/expansion", root / "maps/prediction"):
        inner.mkdir(parents=True)
    originals = [_scene(random.Random(seed), samples, tracks, sweeps, blocks) for seed in range(10)]
    texts = [{table: json.dumps(records, indent=0)[1:-2] for table, records in own.items()} for own, _ in originals]
    targets = {}
    with ExitStack() as stack:
        files = {table: stack.enter_context((folder / f"{table}.json").open("w")) for table in texts[0]}
        for number, name in enumerate(names):
            targets[name] = [target.replace(_OWN, f"{number:04x}") for target in originals[number % 10][1]]
            for table, text in texts[number % 10].items():
                files[table].write("," if number else "[")
                files[table].write(text.replace(_OWN, f"{number:04x}"))
        for file in files.values():
            file.write("\n]")
    logs = [{"token": f"log{number}", "location": LOCATIONS[number % locations]} for number in range(len(names))]
    others = {
        "log": logs,
        "scene": [{"token": f"{n:04x}", "name": name, "log_token": f"log{n}"} for n, name in enumerate(names)],
        "category": [{"token": name, "name": name} for name in CATEGORIES],
        "sensor": [{"token": name, "channel": name, "modality": "any"} for name in ("LIDAR_TOP", "CAM_FRONT")],
        "calibrated_sensor": [{"token": name, "sensor_token": name} for name in ("LIDAR_TOP", "CAM_FRONT")],
        "map": [{"token": "map", "filename": "maps/mask.png", "log_tokens": [log["token"] for log in logs]}],
        "attribute": [],
        "visibility": [],
    }
    for table, records in others.items():
        (folder / f"{table}.json").write_text(json.dumps(records, indent=0))
    (root / "maps/mask.png").touch()
    (root / "maps/prediction/prediction_scenes.json").write_text(json.dumps(targets))
    district = json.dumps(street_grid(blocks), indent=2)
    for location in LOCATIONS:
        (root / f"maps/expansion/{location}.json").write_text(district)
    return root


def made_up_forecast(truth, count=12):
    """Modes that drift from the truth, some far enough to miss it and to leave the road."""
    rng = np.random.default_rng(0)
    drift = rng.normal(0, 3, (len(truth), count, 1, 2)) * np.linspace(0.1, 1, 12)[:, None]
    modes = truth.target[:, None] + drift + rng.normal(0, 0.15, (len(truth), count, 12, 2))
    return Forecast(**truth.identity(), modes=modes, log_confidence=np.log(rng.dirichlet(np.ones(count), len(truth))))


def _scene(rng, samples, tracks, sweeps, blocks):
    def token():
        return f"{_OWN}{rng.getrandbits(112):028x}"

    times = 1_532_402_927_647_951 + np.cumsum([rng.randint(490_000, 510_000) for _ in range(samples)])
    frames = _chained([{"token": token(), "timestamp": time, "scene_token": _OWN} for time in times.tolist()])
    seconds = ((times - times[0]) / 1e6).tolist()
    tables = defaultdict(list, sample=frames)
    targets = []
    junction = CORNER * (1 + 1j) + BLOCK * complex(rng.randint(1, blocks - 1), rng.randint(1, blocks - 1))
    for track in range(tracks):
        category = list(CATEGORIES)[track % len(CATEGORIES)]
        instance = {"token": token(), "category_token": category}
        is_target = track < tracks / 2 and category in ("vehicle.car", "vehicle.bus.rigid")
        length = rng.randint(14, min(samples, 20)) if is_target else rng.randint(3, min(samples, 38))
        seen = list(range(start := rng.randint(0, samples - length), start + length))
        if not is_target and track % 3 == 0:
            del seen[1]
        pose = _drive(rng, junction, 7 if category.startswith("vehicle") else 1)
        fixed = {"instance_token": instance["token"], "visibility_token": "4", "attribute_tokens": [token()]}
        fixed |= {"size": CATEGORIES[category], "num_lidar_pts": 57, "num_radar_pts": 2}
        boxes = [{"token": token(), "sample_token": frames[at]["token"], **fixed, **pose(seconds[at])} for at in seen]
        ends = {"first_annotation_token": boxes[0]["token"], "last_annotation_token": boxes[-1]["token"]}
        tables["instance"].append(instance | ends | {"nbr_annotations": len(boxes)})
        tables["sample_annotation"] += _chained(boxes)
        if is_target:
            targets += [f"{instance['token']}_{box['sample_token']}" for box in boxes[1:-12]]
    pose = _drive(rng, junction, 7)
    for (frame, second), sweep in product(zip(frames, seconds, strict=True), range(sweeps)):
        channel = "CAM_FRONT" if sweep % 2 else "LIDAR_TOP"
        both = {"token": token(), "timestamp": frame["timestamp"] - 5000 * sweep}
        links = {"sample_token": frame["token"], "ego_pose_token": both["token"], "calibrated_sensor_token": channel}
        name = f"sweeps/{channel}/n015-2018-07-24-11-22-45+0800__{channel}__{both['timestamp']}.pcd.bin"
        file = {"fileformat": "pcd", "is_key_frame": sweep < 2, "height": 0, "width": 0, "filename": name}
        tables["sample_data"].append(both | links | file)
        tables["ego_pose"].append(both | pose(second - 0.005 * sweep))
    _chained(tables["sample_data"])
    return tables, targets


def _chained(records):
    tokens = ["", *(record["token"] for record in records), ""]
    for record, before, after in zip(records, tokens, tokens[2:], strict=False):
        record |= {"prev": before, "next": after}
    return records


def _drive(rng, junction, top_speed):
    """The pose at any time of an agent that nears a junction, and then goes straight on or turns left."""
    way = 1j ** rng.randrange(4)
    speed = top_speed * rng.uniform(0.3, 1)
    start = -rng.uniform(10, 40)
    most_turn = rng.choice((0, math.pi / 2))
    roll = rng.uniform(-0.03, 0.03)

    def pose(second):
        gone = start + speed * second
        turn = min(max(gone / 8, 0), most_turn)
        facing = complex(math.cos(turn), math.sin(turn))
        place = min(gone, 0) - KERB + 6j - 8j * facing + max(gone - 8 * most_turn, 0) * facing
        place = junction + way * place
        half = math.atan2((way * facing).imag, (way * facing).real) / 2
        flat = (math.cos(half) * math.cos(roll), math.cos(half) * math.sin(roll))
        rotation = [*flat, math.sin(half) * math.sin(roll), math.sin(half) * math.cos(roll)]
        return {"translation": [round(place.real, 3), round(place.imag, 3), 0.813], "rotation": rotation}

    return pose


def expansion(areas, paths=(), **layers):
    """A map file's content. An area is a list of rings; a layer is a list of outlines or lines, of complex points."""
    names = "node line polygon road_segment road_block lane lane_connector carpark_area traffic_light"
    content = {name: [] for name in f"{names} ped_crossing walkway stop_line road_divider lane_divider".split()}

    def add(table, **fields):
        content[table].append({"token": f"{table}-{len(content[table]):031}", **fields})
        return content[table][-1]["token"]

    def nodes(points):
        return [add("node", x=point.real, y=point.imag) for point in points]

    def polygon(outline, *holes):
        inner = [{"node_tokens": nodes(hole)} for hole in (*holes, [])]
        return add("polygon", exterior_node_tokens=nodes(outline), holes=inner)

    content["drivable_area"] = [{"token": "road", "polygon_tokens": [polygon(*rings) for rings in areas]}]
    for layer, shapes in layers.items():
        for points in shapes:
            if layer.endswith("divider"):
                add(layer, line_token=add("line", node_tokens=nodes(points)))
            else:
                add(layer, polygon_token=polygon(points), stop_line_type="STOP_SIGN")
    arcs = {add("lane_connector", polygon_token=None): [path] for path in paths}
    edge = [CORNER + max(node[axis] for node in content["node"]) for axis in "xy"]
    return content | {"version": "1.3", "canvas_edge": edge, "connectivity": {}, "arcline_path_3": arcs}


def rectangle(low, high, points_a_side=1):
    corners = [low, complex(high.real, low.imag), high, complex(low.real, high.imag), low]
    return [a + (b - a) * step / points_a_side for a, b in pairwise(corners) for step in range(points_a_side)]


def street_grid(blocks):
    """One drivable area, with a hole for each block. At each junction four lanes arrive, and four turn left."""
    first = CORNER * (1 + 1j)
    kerb = KERB * (1 + 1j)
    corners = [first + BLOCK * complex(*place) for place in product(range(blocks), repeat=2)]
    holes = [rectangle(corner + kerb, corner + BLOCK * (1 + 1j) - kerb, 8 * blocks // 5) for corner in corners]
    layers = defaultdict(list, walkway=holes)
    paths = []
    for corner, quarter in product(corners, range(4)):
        junction = corner + BLOCK * (1 + 1j) * (quarter == 0) + BLOCK * 1j * (quarter == 3) + BLOCK * (quarter == 1)
        way = 1j**quarter

        def placed(points, junction=junction, way=way):
            return [junction + way * point for point in points]

        start, stop, end = placed([-BLOCK - KERB - 2j, -KERB - 2j, 2 + KERB * 1j])
        yaw = quarter * math.pi / 2
        poses = [(start.real, start.imag, yaw), (stop.real, stop.imag, yaw), (end.real, end.imag, yaw + math.pi / 2)]
        shapes = (
            {"radius": 999.999, "segment_length": [0, BLOCK, 0]},
            {"radius": 8, "segment_length": [4 * math.pi, 0, 0]},
        )
        for (before, after), shape in zip(pairwise(poses), shapes, strict=True):
            paths.append({"start_pose": before, "end_pose": after, "shape": "LSR", **shape})
        layers["ped_crossing"].append(placed(rectangle(-9 - 6j, -6 + 6j)))
        layers["stop_line"].append(placed(rectangle(-11 - 4j, -10 + 0j)))
        layers["road_divider" if quarter % 2 else "lane_divider"].append(placed([-40 + 0j, -11 + 0j]))
    return expansion([[rectangle(first - kerb, first + blocks * BLOCK * (1 + 1j) + kerb), *holes]], paths, **layers)
