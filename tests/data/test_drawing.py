import numpy as np
import pytest
from helpers import samples_of, scene, straight_lane, track

from wayfan.core.scene import RoadMap, Role
from wayfan.data.inputs.image import AREA_COLOUR, LANE_COLOUR


@pytest.mark.parametrize("winding", [1, -1])
def test_drivable_areas_lie_beneath_lanes(winding):
    ell = np.array([(-100, -6), (10, -6), (10, 100), (4, 100), (4, 6), (-100, 6)], float)[::winding]
    overlapping = np.array([(8, -3), (15, -3), (15, 3), (8, 3)], float)
    road = RoadMap([straight_lane((-50, 0), (0, 0))], drivable_areas=[ell, overlapping])
    samples = samples_of(scene(track(1, [0], (0, 0), role=Role.REQUIRED), map_index=0), road_map=road)
    batch = samples.batch([0])

    def colour_at(x, y):
        return tuple(batch.image[0, 22:, 32 - 2 * y, 16 + 2 * x])

    assert [colour_at(*place) for place in [(-4, 4), (7, 14), (9, 0), (13, 0)]] == [AREA_COLOUR] * 4
    assert [colour_at(*place) for place in [(2, 8), (13, 5), (0, -8)]] == [(255, 255, 255)] * 3
    assert colour_at(-4, 0) == LANE_COLOUR
    assert batch.map_pieces[0].any(1).sum() == 3  # the lane's, and none for the areas


@pytest.mark.parametrize("raster_size", [[8, 8], [17, 9], [40, 24]])
def test_a_small_raster_is_a_crop_of_a_large_one(raster_size):
    """Boxes, lines and fills that run over each edge are cut there."""
    rng = np.random.default_rng(0)
    lanes = [straight_lane(*rng.uniform(-25, 25, (2, 2)), width=2) for _ in range(8)]
    boxes = [track(n, [0], rng.uniform(-10, 10, 2), rng.uniform(-3, 3), (rng.uniform(1, 12), 1)) for n in range(1, 13)]
    crowd = scene(track(0, [0], (0, 0)), *boxes, map_index=0)
    width, height = raster_size
    small, large = (
        samples_of(crowd, road_map=RoadMap(lanes), raster={"raster_size": size, "ego_center": centre}).batch([0]).image
        for size, centre in [(raster_size, [4 / width, 1 - 4 / height]), (128, [0.5, 0.5])]
    )
    np.testing.assert_allclose(small, large[..., 60 : 60 + height, 60 : 60 + width].astype(int), atol=2)
