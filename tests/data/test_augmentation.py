"""Every augmentation must leave the raster, the vectors and the targets telling one story."""

import numpy as np
import pytest
from helpers import ALL_INPUTS, samples_of, scene, straight_lane, track

from wayfan.core.scene import RoadMap, Role
from wayfan.data.augmentation import AugmentParams
from wayfan.data.inputs.agents import HEADING, POSITION, VALID, VELOCITY
from wayfan.data.inputs.map_pieces import POINTS, TAGS
from wayfan.data.order import shuffled

POSITIONS = np.arange(64)
SETTINGS = {
    "mirror": 0.5,
    "rotate": 40,
    "scale": 0.1,
    "shift": 2,
    "position_noise": 0.2,
    "uneven_noise": 0.2,
    "drop_history": 0.7,
    "drop_neighbours": 0.5,
    "drop_map": 0.5,
    "cutout": 1,
}


@pytest.fixture
def samples():
    """One sample: an agent that moves steadily along a lane, a little askew, with a neighbour."""
    velocity = np.array([3.0, 1.0])
    path = (50, 70) + np.arange(-10, 51)[:, None] * velocity / 10
    roles = np.where(np.arange(61) == 10, Role.REQUIRED, Role.CONTEXT)
    agents = (
        track(1, range(61), path, 0.2, velocity=velocity, role=roles),
        track(2, range(61), (56, 66), role=Role.CONTEXT),
    )
    road = RoadMap([straight_lane(path[5], path[55], width=6)])
    return samples_of(scene(*agents, map_index=0), road_map=road, raster={"raster_size": 96, "ego_center": [0.5, 0.5]})


@pytest.mark.parametrize("name", SETTINGS)
def test_inputs_and_targets_stay_consistent(samples, name):
    batch = samples.training_batch(POSITIONS, 0, AugmentParams(**{name: SETTINGS[name]}))
    plain, raster = samples.batch(np.zeros(64, int)), samples.layout.raster
    assert not np.array_equal(batch.image, plain.image)
    assert any(not np.array_equal(batch.inputs[key], plain.inputs[key]) for key in ("all_agents_state", "map_pieces"))
    a, b, c, d = raster.raster_from_agent()
    cells = raster.cell_centres().reshape(-1, 2).astype(float)
    for image, states, pieces, target in zip(
        batch.image, batch.all_agents_state, batch.map_pieces, batch.target, strict=True
    ):
        for plane, state in zip(image[:22], [*states[1], *states[0]], strict=True):
            assert plane.any() == state[VALID]
            if state[VALID]:
                centre = plane.ravel() @ cells / plane.sum()
                np.testing.assert_allclose(centre, state[POSITION], atol=0.03)
        now = states[0, 0]
        np.testing.assert_allclose(target[-1] - target[-11], now[VELOCITY], atol=1e-3)
        assert now[HEADING] @ now[VELOCITY] == pytest.approx(
            np.hypot(*now[VELOCITY]) * np.cos(np.arctan(1 / 3) - 0.2), 1e-4
        )
        has_lane = pieces[0, TAGS].any()
        if has_lane:
            np.testing.assert_allclose(pieces[0, POINTS][-2:], target[44], atol=0.02)
        if name != "cutout":
            x, y = target[20]
            assert (image[22, round(c * y + d), round(a * x + b)] < 100) == has_lane


def test_a_jittered_sample_is_centred_on_where_the_agent_was_seen(samples):
    batch = samples.training_batch(POSITIONS, 0, AugmentParams(position_noise=0.2))
    np.testing.assert_allclose(batch.agent_state[:, 0, POSITION], 0, atol=1e-6)
    assert batch.target[:, 0].std(0) == pytest.approx([0.2, 0.2], rel=0.25)


def test_mirroring_flips_the_raster(samples):
    plain, mirrored = samples.batch([0]), samples.batch([0], mirror=True)
    assert np.abs(mirrored.image[:, :, 1:].astype(int) - plain.image[:, :, :0:-1]).max() <= 2
    np.testing.assert_array_equal(mirrored.target, plain.target * (1, -1))


def test_a_sample_depends_on_the_seed_and_its_position_alone(samples):
    everything = AugmentParams(**SETTINGS)
    whole, part = (samples.training_batch(positions, 3, everything) for positions in (POSITIONS, POSITIONS[40:9:-1]))
    for name in ALL_INPUTS:
        np.testing.assert_array_equal(whole.inputs[name][40:9:-1], part.inputs[name])
    assert not np.array_equal(whole.target, samples.training_batch(POSITIONS, 4, everything).target)


@pytest.mark.parametrize("count", [1, 2, 5, 64, 1000, 4097])
def test_each_pass_is_a_new_permutation(count):
    passes = shuffled(np.arange(3 * count), count, seed=1).reshape(3, count)
    assert (np.sort(passes, 1) == np.arange(count)).all()
    if count >= 1000:
        correlations = np.corrcoef([np.arange(count), *passes, np.roll(passes[0], 1)]) - np.eye(5)
        assert np.abs(correlations).max() < 0.12


def test_the_order_needs_no_table_of_all_samples():
    samples = shuffled(np.arange(10**12, 10**12 + 1000), 200_000_000, seed=0)
    assert len(set(samples)) == 1000
    assert np.histogram(samples, 4, (0, 200_000_000))[0].min() > 200
