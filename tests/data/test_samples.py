"""Which samples there are, and what they may know."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import ALL_INPUTS, samples_of, scene, straight_lane, track

from wayfan.core.scene import Kind, LaneLights, Light, RoadMap, Role
from wayfan.data.inputs.agents import HEADING, POSITION, VALID
from wayfan.data.inputs.map_pieces import POINTS, TAGS
from wayfan.datasets.lyft.reader import LyftParams, LyftSource


def x_is_frame(track_id, frames):
    return track(track_id, frames, [(frame, 0) for frame in frames])


@pytest.mark.parametrize(("history", "future", "count"), [(0, 0, 28), (3, 0, 22), (0, 10, 10), (5, 2, 14), (10, 9, 1)])
def test_filters_give_counts_worked_by_hand(history, future, count):
    tracks = x_is_frame(1, range(20)), x_is_frame(2, range(8)), track(3, range(20), (0, 9), role=Role.CONTEXT)
    assert len(samples_of(scene(*tracks), min_history=history, min_future=future)) == count


def test_a_step_of_two_takes_every_second_frame_and_masks_a_gap():
    frames = [frame for frame in range(30) if frame not in (6, 14)]
    window = {"history_num_frames": 3, "history_step_size": 2, "future_num_frames": 3, "future_step_size": 2}
    batch = samples_of(scene(x_is_frame(1, frames)), window=window).batch([frames.index(10)])
    assert batch.agent_state[0, :, 0].tolist() == [0, -2, 0, -6]
    assert batch.agent_state[0, :, VALID].tolist() == [1, 1, 0, 1]
    assert batch.target[0, :, 0].tolist() == [2, 0, 6]
    assert batch.target_valid[0].tolist() == [True, False, True]


def test_windows_stop_at_the_edges_of_a_scene():
    batch = samples_of(scene(x_is_frame(1, range(5)), name="a"), scene(x_is_frame(1, range(5)), name="b")).batch([4, 5])
    assert batch.scene_id.tolist() == ["a", "b"]
    assert batch.target_valid.sum(1).tolist() == [0, 4]
    assert batch.agent_state[..., VALID].sum(1).tolist() == [5, 1]


def test_scrambling_the_future_changes_no_input(demo):
    source, rng, now = LyftSource(LyftParams(), demo, "train"), np.random.default_rng(0), 90
    real, (road_map,) = next(source.scenes()), source.maps()
    seen = real.observations
    # An agent first seen at the moment of prediction
    newcomer = track(999, range(now, now + 30), seen.position[0] + np.arange(30)[:, None], velocity=(3, 1))
    whole = scene(seen, newcomer, lights=real.lights, map_index=0)
    seen, lights = whole.observations, whole.lights

    def scrambled(column, is_later, values):
        return np.where(is_later.reshape(-1, *[1] * (column.ndim - 1)), values, column)

    later = seen.frame > now
    noisy = {name: rng.uniform(0, 50, getattr(seen, name).shape) for name in ("position", "yaw", "velocity", "size")}
    noisy |= {"kind": rng.integers(0, 5, len(later)), "track_id": rng.permutation(seen.track_id)}
    other = replace(
        whole,
        observations=replace(
            seen, **{name: scrambled(getattr(seen, name), later, noise) for name, noise in noisy.items()}
        ),
        lights=replace(
            lights, state=scrambled(lights.state, lights.frame > now, rng.integers(1, 4, len(lights.state)))
        ),
    )
    first, second = (samples_of(each, road_map=road_map) for each in (whole, other))
    chosen = np.flatnonzero(first.batch(range(len(first)), inputs=[]).timestamp == now)
    before, after = first.batch(chosen), second.batch(chosen)
    assert 999 in before.track_id
    assert not np.array_equal(before.target, after.target)
    for name in ALL_INPUTS:
        assert before.inputs[name].any() or not before.inputs[name].size  # these scenes have no features
        assert before.inputs[name].tobytes() == after.inputs[name].tobytes(), name


def test_inputs_do_not_depend_on_where_the_world_is():
    def inputs_at(offset):
        agents = [
            track(number, range(12), offset + np.arange(12)[:, None] * (0.9, 0.1) + number * 3) for number in (1, 2)
        ]
        road = RoadMap([straight_lane(np.add(offset, (-30, 1.13)), np.add(offset, (40, 9.21)))])
        return samples_of(scene(*agents, map_index=0), road_map=road).batch([20])

    near, far = inputs_at(np.zeros(2)), inputs_at(np.array([612_345.678, 4_123_456.789]))
    for name in ("all_agents_state", "map_pieces"):
        np.testing.assert_allclose(near.inputs[name], far.inputs[name], atol=1e-3)
    assert np.abs(near.image.astype(int) - far.image).max() <= 2


def test_heading_changes_wrap():
    agent = track(1, [0, 1], (0, 0), yaw=np.radians([179, -179]))
    cos, sin = samples_of(scene(agent)).batch([1]).agent_state[0, 1, HEADING]
    assert np.degrees(np.arctan2(sin, cos)) == pytest.approx(-2, abs=1e-3)


def test_a_crowd_is_capped_to_the_nearest():
    spots = np.random.default_rng(0).uniform(-40, 40, (2000, 2))
    spots[0] = 0
    crowd = scene(*(track(number, [0], spot) for number, spot in enumerate(spots)))
    states = samples_of(crowd, vector={"max_agents": 8}).batch([0]).all_agents_state
    np.testing.assert_allclose(states[0, :, 0, POSITION], spots[np.argsort(np.hypot(*spots.T))[:8]], atol=1e-5)


def test_clutter_is_not_shown_but_counts_as_a_step_of_the_target():
    kinds = [Kind.VEHICLE, Kind.CLUTTER, Kind.VEHICLE]
    batch = samples_of(scene(track(1, range(3), (0, 0), kind=kinds), track(2, range(3), (5, 0), kind=kinds))).batch(
        [0, 2]
    )
    assert batch.target_valid[0, :2].all()
    assert batch.all_agents_state[:, :, 0, VALID].sum(1).tolist() == [2, 1]


def test_text_ids_come_back_as_they_were():
    batch = samples_of(scene(track("P10", [0], (0, 0)), track("é=1", [0], (1, 1)), name="site 7")).batch([0, 1])
    assert (batch.track_id.tolist(), batch.scene_id.tolist()) == (["P10", "é=1"], ["site 7"] * 2)


def test_lights_reach_pieces_and_planes_at_their_moments():
    # Two signals govern the lane now, and the stricter wins.
    lights = LaneLights(np.array([0, 10, 20, 20]), np.zeros(4, int), np.array([1, 2, 1, 3]))
    road = RoadMap([straight_lane((-5, 0), (10, 0))])
    batch = samples_of(scene(track(1, range(21), (0, 0)), lights=lights, map_index=0), road_map=road).batch([20])
    np.testing.assert_allclose(
        batch.map_pieces[0, 0, POINTS].reshape(-1, 2), np.linspace((-5, 0), (10, 0), 6), atol=0.01
    )
    assert batch.map_pieces[0, :2, TAGS].tolist() == [[0, 0, 0, 1, 0], [0] * 5]
    painted = batch.image_4x[0].reshape(3, len(Light), -1).any(2)
    assert np.argwhere(painted).tolist() == [[0, Light.RED], [1, Light.YELLOW], [2, Light.GREEN]]


def test_sample_numbers_out_of_range_are_refused():
    samples = samples_of(scene(x_is_frame(1, range(5))))
    for number in (-1, 5):
        with pytest.raises(IndexError):
            samples.batch([number])
