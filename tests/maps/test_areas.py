import numpy as np
from matplotlib.path import Path

from wayfan.maps.areas import TILE_METRES, tiles


def star(rng, centre, radius):
    angle = np.linspace(0, 2 * np.pi, 40, endpoint=False)[:: rng.choice((1, -1))]
    return centre + rng.uniform(0.4, 1, (40, 1)) * radius * np.c_[np.cos(angle), np.sin(angle)]


def test_tiles_cover_an_area_once_and_its_holes_never():
    rng = np.random.default_rng(0)
    area = [star(rng, (0, 0), 500), star(rng, (-90, 0), 80), star(rng, (90, 20), 80), star(rng, (0, 150), 9)]
    points = rng.uniform(-500, 500, (20_000, 2))
    inside, *in_holes = (Path(ring).contains_points(points) for ring in area)
    found = list(tiles(area))
    assert max(np.ptp(ring, axis=0).max() for ring in found) <= TILE_METRES
    np.testing.assert_array_equal(
        sum(Path(ring).contains_points(points) for ring in found), inside & ~np.any(in_holes, 0)
    )
