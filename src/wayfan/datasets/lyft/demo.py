"""Write simulated recordings as Kaggle lays out the Lyft competition, with the test split's labels in gt.csv."""

import os
import shutil
from pathlib import Path

import numpy as np

from wayfan.core.errors import WayfanError
from wayfan.core.files import PARTIAL_SUFFIX, explaining_write_errors, write_json
from wayfan.core.progress import Progress
from wayfan.core.scene import Lane, Light, RoadMap
from wayfan.datasets.lyft import sensor, writer
from wayfan.datasets.lyft.chopping import chop
from wayfan.datasets.lyft.kaggle_csv import write_truth
from wayfan.simulation import traffic
from wayfan.simulation.town import JUNCTIONS, lane_along

DEFAULT_SCENES = 80
MIN_SCENES = 3
MAX_SCENES = 5000
FRAMES = 200
_FIRST_TIMESTAMP = 1_600_000_000_123_456_789
_NANOSECONDS_BETWEEN_SCENES = 3 * 3600 * 10**9
_COLOURS = (Light.GREEN, Light.YELLOW, Light.RED)


def write_competition(folder: Path, scenes: int = DEFAULT_SCENES, seed: int = 0) -> None:
    """A fifth of the scenes go to validation and a fifth to test. The folder appears only once it is complete."""
    if not MIN_SCENES <= scenes <= MAX_SCENES:
        raise WayfanError(f"--scenes must lie between {MIN_SCENES} and {MAX_SCENES:,}.")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise WayfanError(f"{folder} exists and is not an empty folder. Choose another; nothing was changed.")
    partial = folder.resolve().with_name(f".{folder.resolve().name}.{os.getpid()}{PARTIAL_SUFFIX}")
    with explaining_write_errors(folder):
        try:
            _write(partial, scenes, seed)
            if folder.exists():  # it may be the shell's own folder, so it is filled and not replaced
                for path in partial.iterdir():
                    path.rename(folder / path.name)
            else:
                partial.rename(folder)
        finally:
            shutil.rmtree(partial, ignore_errors=True)


def _write(folder: Path, scenes: int, seed: int) -> None:
    recordings = []
    with Progress("Simulating", scenes, "scenes") as bar:
        for number in range(scenes):
            recordings.append(_record(number, seed))
            bar.advance()
    held_out = max(scenes // 5, 1)
    test, mask, truth = chop(recordings[-held_out:])
    writer.write_store(folder / "scenes/train.zarr", recordings[: -2 * held_out])
    writer.write_store(folder / "scenes/validate.zarr", recordings[-2 * held_out : -held_out])
    writer.write_store(folder / "scenes/test.zarr", test)
    np.savez_compressed(folder / "scenes/mask.npz", mask)
    write_truth(folder / "gt.csv", truth)
    writer.write_map(folder / "semantic_map/semantic_map.pb", *_road_map())
    write_json(folder / "meta.json", {"world_to_ecef": writer.ECEF_FROM_WORLD.tolist(), "simulated": True})


def _record(number: int, seed: int) -> writer.Recording:
    rng = np.random.default_rng([seed, number])
    place = number % len(JUNCTIONS)
    junction = JUNCTIONS[place]
    lights = traffic.light_cycle(FRAMES, rng)
    recorder = traffic.parked_car(junction, arm=0, out=14, frames=FRAMES)
    movers = [
        *traffic.Cars(junction, len(lights), rng).drive(lights),
        *(traffic.pedestrian(junction, lights, rng) for _ in range(2)),
        traffic.parked_car(junction, int(rng.integers(len(junction.bearings))), rng.uniform(22, 60), FRAMES),
        *(sensor.false_detection(junction.centre, FRAMES, rng) for _ in range(10)),
    ]
    agents, frame = sensor.observe(movers, recorder.position[0], rng)
    start = _FIRST_TIMESTAMP + number * _NANOSECONDS_BETWEEN_SCENES
    return writer.Recording(
        host=f"simulated-{seed % 10**6}",
        timestamps=start + np.arange(FRAMES) * round(traffic.STEP_SECONDS * 1e9),
        recorder_pose=np.stack([recorder.position.real, recorder.position.imag, recorder.yaw], 1),
        agents=agents,
        agent_frame=frame,
        active_faces=[
            [_face(place, phase, now[phase]) for phase in (0, 1)] for now in lights[traffic.WARM_UP_FRAMES :]
        ],
    )


def _face(place: int, phase: int, colour: int) -> str:
    return f"J{place}{phase}{Light(colour).name[0]}"


def _road_map() -> tuple[RoadMap, list[dict[str, Light]]]:
    """The map, and for each lane the faces that govern it."""
    lanes: list[tuple[Lane, dict[str, Light]]] = []
    for place, junction in enumerate(JUNCTIONS):
        faces = [{_face(place, phase, colour): colour for colour in _COLOURS} for phase in (0, 1)]
        for arm in range(len(junction.bearings)):
            lanes += [(lane_along(junction.way_in(arm)), faces[arm % 2]), (lane_along(junction.way_out(arm)), {})]
        lanes += [(lane_along(route.points[1:-1]), {}) for route in junction.routes]
    crosswalks = [junction.crosswalk(arm) for junction in JUNCTIONS for arm in range(len(junction.bearings))]
    return RoadMap([lane for lane, _ in lanes], crosswalks), [faces for _, faces in lanes]
