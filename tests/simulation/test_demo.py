from pathlib import Path

import numpy as np
import pytest
from helpers import files_in

import wayfan
from wayfan.core.scene import Kind, Light
from wayfan.datasets.lyft.reader import LyftParams, LyftSource
from wayfan.simulation import traffic
from wayfan.simulation.town import JUNCTIONS, STOP_LINE


@pytest.fixture(scope="module")
def drives():
    """For several scenes at the first junction: its lights [F, 2] and its cars."""
    results = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        lights = traffic.light_cycle(400, rng)
        results.append((lights[traffic.WARM_UP_FRAMES :], traffic.Cars(JUNCTIONS[0], len(lights), rng).drive(lights)))
    return results


def arrivals(drives):
    """For each car that is seen to enter the junction: its arm, the light then, and how far it turns."""
    for lights, cars in drives:
        for car in cars:
            offset = car.position - JUNCTIONS[0].centre
            is_inside = np.abs(offset) < STOP_LINE
            for frame in np.flatnonzero(is_inside[1:] & ~is_inside[:-1]):
                arm = int(np.cos(np.angle(offset[frame]) - np.radians(JUNCTIONS[0].bearings)).argmax())
                last_yaw = car.yaw[np.isfinite(car.yaw)][-1]
                yield arm, lights[frame, arm % 2], np.angle(np.exp(1j * (last_yaw - car.yaw[frame])))


def test_cars_obey_the_lights_and_turn_every_way(drives):
    _, light, turn = np.array(list(arrivals(drives))).T
    assert len(light) > 60
    assert (light == Light.RED).mean() < 0.03
    assert np.histogram(turn, [-2, -1, 1, 2])[0].min() > len(turn) / 8


def test_cars_in_a_queue_keep_their_distance(drives):
    for _, cars in drives:
        places = np.array([car.position for car in cars])
        places[np.abs(places - JUNCTIONS[0].centre) < STOP_LINE + 5] = np.nan
        same_way = np.cos(np.array([car.yaw for car in cars])[:, None] - [car.yaw for car in cars]) > 0.9
        gaps = np.abs(places[:, None] - places)[same_way & ~np.eye(len(cars), dtype=bool)[..., None]]
        assert 4 < np.nanmin(gaps) < 8


def test_the_reader_finds_lights_pedestrians_clutter_and_dropouts(demo):
    scene = next(LyftSource(LyftParams(), demo, "train").scenes())
    assert set(scene.observations.kind) == {Kind.CLUTTER, Kind.VEHICLE, Kind.PEDESTRIAN}
    assert 8 < np.hypot(*scene.observations.velocity.T).max() < 15
    assert set(scene.lights.state) == {Light.GREEN, Light.YELLOW, Light.RED}
    samples = wayfan.open_split(wayfan.load_experiment("demo", demo), "train")
    valid = samples.batch(samples.evenly_spaced(500), inputs=[]).target_valid
    assert (valid[:, 1:] & ~valid[:, :-1]).any()


def test_the_same_seed_gives_the_same_files(cli):
    for folder, seed in (("a", 0), ("b", 0), ("c", 1)):
        cli("demo", folder, "--scenes", 3, "--seed", seed)
    first, again, other = (Path(folder, "gt.csv").read_bytes() for folder in "abc")
    assert first == again != other
    assert Path("a/scenes/train.zarr/agents/0").read_bytes() == Path("b/scenes/train.zarr/agents/0").read_bytes()


def test_a_folder_in_use_is_left_alone(cli):
    Path("mine").mkdir()
    Path("mine/notes.txt").write_text("keep")
    assert "not an empty folder" in cli.fails("demo", "mine")
    assert files_in("mine") == {"mine/notes.txt": b"keep"}


def test_it_is_the_default_data_and_is_called_simulated(cli, monkeypatch):
    monkeypatch.setattr("wayfan.datasets.lyft.demo.DEFAULT_SCENES", 3)
    assert "simulated samples" in cli("train", "constant_velocity").err
    assert Path("data/demo/scenes/train.zarr").is_dir()
