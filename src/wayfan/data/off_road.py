"""Which forecasts leave the road: the lanes, crosswalks and drivable areas of a store's maps."""

from functools import cached_property

import numpy as np
import pandas as pd

from wayfan.core.forecast import Forecast, Rows, Truth
from wayfan.core.kernels import inline, kernel
from wayfan.data.store import SceneStore
from wayfan.data.store.map_tables import DRIVABLE_AREA, Outlines
from wayfan.data.views import first_east_of
from wayfan.maps.polylines import squared_distance_to_segment
from wayfan.maps.splines import smoothed
from wayfan.metrics.built_in import OFF_ROAD
from wayfan.metrics.scores import PerSample, Scores


def off_road_scorer(store: SceneStore, quick: bool = False) -> PerSample | None:
    """For `RunningScores`. None without a map, or if it must be `quick` and is not."""
    if not len(store.outlines.outline_element) or (quick and store.has_strict_road):
        return None
    return (StrictRoad if store.has_strict_road else Road)(store).off_road_rate


def off_road_score(store: SceneStore, forecast: Forecast, truth: Truth, rows: Rows) -> Scores:
    """Empty if no agent counts. `rows` are the same samples in the store, as files of offsets name no scene."""
    if (scorer := off_road_scorer(store)) is None:
        return {}
    path = Forecast(**truth.identity(), modes=truth.target[:, None], log_confidence=np.zeros((len(truth), 1)))
    placed = Truth(**rows.identity(), target=path.moved_to(rows).modes[:, 0], valid=truth.valid)
    rates = scorer(forecast, placed)
    return {} if np.isnan(rates).all() else {OFF_ROAD: float(np.nanmean(rates))}


class Road:
    margin = 0.1  # metres beside the road that count as on it, as the outlines of neighbouring lanes may leave a slit

    def __init__(self, store: SceneStore) -> None:
        self._store = store
        self._outlines = store.outlines

    def off_road_rate(self, forecast: Forecast, truth: Truth) -> np.ndarray:
        """float [N]: the share of modes that leave the road. Both arguments have one order.

        It is NaN for an agent that really leaves it, such as a parked car or a pedestrian, so a true forecast scores 0.
        """
        rates = np.full(len(truth), np.nan)
        maps = self.maps_of(truth.scene_id)
        stays = ~self.leaves(maps, truth.in_world(truth.target)[:, None], truth.valid)[:, 0]
        if len(rows := np.flatnonzero(stays & truth.valid.any(1))):
            labels = truth.take(rows)
            own = forecast.take(rows).moved_to(labels)
            is_mode = ~np.isneginf(own.log_confidence)
            rates[rows] = (self.leaves(maps[rows], own.in_world(own.modes), labels.valid) & is_mode).sum(
                1
            ) / is_mode.sum(1)
        return rates

    def maps_of(self, scene_id: np.ndarray) -> np.ndarray:
        """int [N], with -1 for a scene that has none."""
        return self._map_of_scene.reindex(scene_id, fill_value=-1).to_numpy(np.int64, copy=True)

    def leaves(self, maps: np.ndarray, paths: np.ndarray, valid: np.ndarray) -> np.ndarray:
        """bool [N, K]: whether each of paths [N, K, T, 2], in the world, is off the road at a valid step [N, T]."""
        paths = np.array(paths, np.float64, order="C")
        return _leaves(self._outlines, self.margin, maps, paths, np.array(valid, order="C"))

    @cached_property
    def _map_of_scene(self) -> pd.Series:
        maps = pd.Series(self._store.columns["scene_map"], self._store.names())
        return maps[~maps.index.duplicated()]


class StrictRoad(Road):
    """nuScenes' rule. Every agent counts, only drivable areas are road, and a mode is followed between its points."""

    margin = 0.001  # closes the cuts between an area's tiles

    def __init__(self, store: SceneStore) -> None:
        super().__init__(store)
        radius = store.outlines.outline_radius.copy()
        radius[store.outlines.outline_element != DRIVABLE_AREA] = -np.inf  # so that no point is near them
        radius.flags.writeable = store.outlines.outline_radius.flags.writeable  # or the kernel is compiled again
        self._outlines = store.outlines._replace(outline_radius=radius)

    def off_road_rate(self, forecast: Forecast, truth: Truth) -> np.ndarray:
        own = forecast.moved_to(truth)
        maps = self.maps_of(truth.scene_id)
        is_mode = ~np.isneginf(own.log_confidence)
        is_off = np.zeros_like(is_mode)
        for row, paths in enumerate(own.in_world(own.modes)):
            curves = smoothed(paths)[None]
            is_off[row] = self.leaves(maps[row : row + 1], curves, np.ones((1, curves.shape[2]), bool))
        return (is_off & is_mode).sum(1) / is_mode.sum(1)


@kernel
def _leaves(outlines: Outlines, margin: float, maps: np.ndarray, paths: np.ndarray, valid: np.ndarray) -> np.ndarray:
    is_off = np.ones(paths.shape[:2], np.bool_)
    near = np.empty(len(outlines.outline_element), np.int64)
    for sample, index in enumerate(maps):
        count = _find_near(outlines, margin, index, paths[sample], near) if index >= 0 else 0
        for mode in range(paths.shape[1]):
            is_on = count > 0
            for step in range(paths.shape[2]):
                if is_on and valid[sample, step]:
                    is_on = _is_on_any(
                        outlines, margin, near, count, paths[sample, mode, step, 0], paths[sample, mode, step, 1]
                    )
            is_off[sample, mode] = not is_on
    return is_off


@inline
def _find_near(outlines: Outlines, margin: float, index: int, paths: np.ndarray, near: np.ndarray) -> int:
    """Fill `near` with the map's outlines that come near the box around paths [K, T, 2]. Returns how many there are."""
    west = south = np.inf
    east = north = -np.inf
    for x, y in paths.reshape(-1, 2):
        west = min(west, x)
        east = max(east, x)
        south = min(south, y)
        north = max(north, y)
    centres = outlines.outline_centre
    reach = outlines.map_widest_radius[index] + margin
    end = outlines.map_outline_start[index + 1]
    first = first_east_of(centres, outlines.map_outline_start[index], end, west - reach)
    count = 0
    for outline in range(first, first_east_of(centres, first, end, east + reach)):
        gap = max(west - centres[outline, 0], centres[outline, 0] - east)
        gap = max(gap, south - centres[outline, 1], centres[outline, 1] - north)
        if gap <= outlines.outline_radius[outline] + margin:
            near[count] = outline
            count += 1
    return count


@inline
def _is_on_any(outlines: Outlines, margin: float, near: np.ndarray, count: int, x: float, y: float) -> bool:
    """The outline that holds the point moves to the front of `near`, as it is likely to hold the next one too."""
    is_on = False
    for place in range(count):
        outline = near[place]
        east = x - outlines.outline_centre[outline, 0]
        north = y - outlines.outline_centre[outline, 1]
        if east**2 + north**2 <= (outlines.outline_radius[outline] + margin) ** 2:
            starts = outlines.outline_point_start
            is_on = _is_within(outlines.outline_point, margin, starts[outline], starts[outline + 1], east, north)
            if is_on:
                near[place] = near[0]
                near[0] = outline
                break
    return is_on


@kernel
def _is_within(points: np.ndarray, margin: float, start: int, stop: int, x: float, y: float) -> bool:
    """Whether a ray from (x, y) crosses the ring points[start:stop] an odd number of times, or the ring is near."""
    is_inside = False
    last = stop - 1
    for point in range(start, stop):
        east = x - points[point, 0]
        north = y - points[point, 1]
        side_x = points[last, 0] - points[point, 0]
        side_y = points[last, 1] - points[point, 1]
        if min(side_y, 0) - margin <= north <= max(side_y, 0) + margin:
            if squared_distance_to_segment(east, north, side_x, side_y) <= margin**2:
                return True
            if (points[point, 1] > y) != (points[last, 1] > y) and east < north * side_x / side_y:
                is_inside = not is_inside
        last = point
    return is_inside
