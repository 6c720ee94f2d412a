from dataclasses import replace

import numpy as np
import shapely
from helpers import forecast_of, samples_of, scene, straight_lane, track, truth_of

import wayfan
from wayfan.core.scene import RoadMap
from wayfan.data.off_road import Road

ELL = np.array([(20, -2), (40, -2), (40, 30), (36, 30), (36, 2), (20, 2)], float)


def test_the_share_of_modes_that_leave_the_road():
    road = RoadMap([straight_lane((0, 0), (20, 0))], drivable_areas=[ELL])
    scenes = scene(track(1, [0], (0, 0)), name="scene0", map_index=0), scene(track(1, [0], (0, 0)), name="bare")
    stays = [(1, 0), (19, 2.05), (38, 20)]
    cuts_the_corner = [(1, 0), (30, 10), (38, 20)]
    overshoots = [(1, 0), (30, 0), (41, 0)]
    forecast = forecast_of([[stays, cuts_the_corner, overshoots, overshoots]] * 5, [0.8, 0.1, 0.1, 0])
    valid = np.array([[1, 1, 1], [1, 1, 0], [1, 1, 1], [0, 0, 0], [1, 1, 1]], bool)
    truth = truth_of([stays, overshoots, overshoots, stays, stays], valid)
    truth = replace(truth, scene_id=np.array(["scene0"] * 4 + ["bare"], object))
    rates = Road(samples_of(*scenes, road_map=road).store).off_road_rate(forecast.turned_to(np.ones(5)), truth)
    np.testing.assert_allclose(rates, [2 / 3, 1 / 3, np.nan, np.nan, np.nan])


def test_real_maps_agree_with_shapely(real_data):
    experiment = wayfan.load_experiment("av2_vector", real_data / "av2")
    samples = wayfan.open_split(experiment, "val")
    batch = samples.batch(range(len(samples)), inputs=[])
    points = batch.origin[:, None] + np.random.default_rng(0).uniform(-25, 25, (len(batch), 400, 2))
    road = Road(samples.store)
    is_off = road.leaves(road.maps_of(batch.scene_id), points[:, :, None], np.ones((len(batch), 1), bool))
    source = experiment.format.open(experiment.data_params, real_data / "av2", "val")
    for own, found, road_map in zip(points, is_off, source.maps(), strict=True):
        rings = [np.vstack([lane.left, lane.right[::-1]]) for lane in road_map.lanes]
        polygons = [shapely.Polygon(ring) for ring in [*rings, *road_map.crosswalks, *road_map.drivable_areas]]
        gaps = shapely.distance(shapely.GeometryCollection(polygons), shapely.points(own))
        is_clear = np.abs(gaps - Road.margin) > 0.04  # the store keeps outlines to within this
        np.testing.assert_array_equal(found[is_clear], gaps[is_clear] > Road.margin)
    assert 0.2 < is_off.mean() < 0.8
