import numpy as np
import pytest
from helpers import samples_of, scene, straight_lane, track

from wayfan.core.scene import RoadMap, Role
from wayfan.data.inputs.image import LANE_COLOUR


def ink_of(plane, raster):
    """The area that a plane's ink covers, in square metres, and its centre in the agent's frame."""
    cell = np.prod(np.multiply(raster.pixel_size, raster.raster_size)) / plane.size
    return plane.sum() / 255 * cell, np.average(raster.cell_centres(plane.shape).reshape(-1, 2), 0, plane.ravel())


@pytest.mark.parametrize("raster", [{}, {"raster_size": [50, 37], "pixel_size": [0.7, 1.0], "ego_center": [0.4, 0.3]}])
def test_ink_keeps_a_boxs_area_and_centre(raster):
    rng = np.random.default_rng(0)
    places, yaws = rng.uniform(0, 6, (40, 2)), rng.uniform(-3, 3, 40)
    samples = samples_of(
        scene(track(1, range(40), (0, 0)), track(2, range(40), places, yaws, role=Role.CONTEXT)), raster=raster
    )
    batch = samples.batch(range(40))
    for image, masks, place in zip(batch.image, batch.other_agents_masks, places, strict=True):
        area, centre = ink_of(image[0], samples.layout.raster)
        assert area == pytest.approx(8, rel=0.05)
        np.testing.assert_allclose(centre, place, atol=0.05)
        np.testing.assert_allclose(ink_of(masks[0], samples.layout.raster)[1], place, atol=1)  # 4 m cells


def test_a_creep_of_two_centimetres_a_frame_is_visible():
    samples = samples_of(scene(track(1, range(11), np.arange(11)[:, None] * (0.02, 0))))
    centres = [ink_of(plane, samples.layout.raster)[1][0] for plane in samples.batch([10]).image[0, 11:22]]
    np.testing.assert_allclose(centres, -0.02 * np.arange(11), atol=0.002)


def test_ahead_is_right_and_left_is_up():
    road = RoadMap([straight_lane((-10, -50), (-10, 50))])  # 10 m to the left of an agent that faces north
    agents = track(1, [0], (0, 0), yaw=np.pi / 2), track(2, [0], (-5, 12), size=(0.5, 0.5))
    image = samples_of(scene(*agents, map_index=0), road_map=road).batch([0]).image[0]
    assert np.argwhere(image[0]).tolist() == [[32 - 10, 16 + 24]]
    assert np.flatnonzero((image[22:, :, 30].T == LANE_COLOUR).all(1)).tolist() == list(range(9, 16))


def test_history_box_frames_choose_channels():
    moving = scene(track(1, range(11), np.arange(11)[:, None] * (0.5, 0)), track(2, range(11), (8, 3)))
    every = samples_of(moving).batch([20]).image
    chosen = samples_of(moving, window={"history_box_frames": [0, 1, 4]}).batch([20]).image
    np.testing.assert_array_equal(chosen, every[:, [0, 1, 4, 11, 12, 15, 22, 23, 24]])


def test_occupancy_and_corners_lie_where_they_should():
    samples = samples_of(scene(track(1, range(45), (100, 200) + np.arange(45)[:, None] * (0.11, 0.33), yaw=np.pi / 2)))
    batch = samples.batch([0], inputs=["occupancy", "corners"])
    centres = [ink_of(plane, samples.layout.raster)[1] for plane in batch.occupancy[0, :4]]
    np.testing.assert_allclose(centres, batch.target[0, 9:40:10], atol=0.01)
    assert not batch.occupancy[0, 4].any()
    expected = [(83.75, 191.75), (83.75, 223.75), (115.75, 223.75), (115.75, 191.75)]
    np.testing.assert_allclose(batch.corners[0], expected, atol=1e-4)


def test_reused_memory_never_changes_a_batch_that_is_still_held():
    samples = samples_of(scene(track(1, range(30), np.arange(30)[:, None] ** 2 * (0.02, 0))))
    view = samples.batch([12, 13]).image[1, 11:]
    expected = view.copy()
    for number in range(20):
        samples.batch([number, number]).image.fill(7)
    np.testing.assert_array_equal(view, expected)
    np.testing.assert_array_equal(samples.batch([12, 13]).image[1, 11:], expected)
