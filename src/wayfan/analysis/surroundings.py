"""The map, the lights and the agents around one sample, in its agent's frame. Unlike a model, it can see the future."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from wayfan.core.frames import rotate
from wayfan.core.scene import Kind, LineKind, Polyline
from wayfan.data.order import ranges
from wayfan.data.samples import Samples
from wayfan.data.store import SceneStore
from wayfan.data.store.map_tables import DRIVABLE_AREA, LINE_KINDS, Outlines
from wayfan.data.views import plain_views

TRAFFIC_ROWS = 100_000
_TRAFFIC_STRETCH = 2_000  # rows that follow each other


@dataclass(frozen=True)
class NearbyAgents:
    """One row for each time that an agent was seen, earliest first."""

    track: np.ndarray  # int [N]
    is_target: np.ndarray  # bool [N]
    position: np.ndarray  # float [N, 2], metres
    heading: np.ndarray  # float [N, 2], a unit vector
    size: np.ndarray  # float [N, 2], length and width
    kind: np.ndarray  # Kind [N]

    def paths(self, chosen: np.ndarray) -> list[np.ndarray]:
        """The points [P, 2] of each track among the chosen rows."""
        return [self.position[chosen & (self.track == track)] for track in np.unique(self.track[chosen])]


@dataclass(frozen=True)
class NearbyMap:
    """Rings [P, 2]. Lanes are keyed by the index that their lights have."""

    lanes: dict[int, np.ndarray] = field(default_factory=dict)
    crosswalks: list[np.ndarray] = field(default_factory=list)
    drivable_areas: list[np.ndarray] = field(default_factory=list)
    lines: list[Polyline] = field(default_factory=list)


class Surroundings:
    """Times are in frames from the sample's own: negative in its past."""

    def __init__(self, samples: Samples, number: int) -> None:
        self._store = samples.store
        self._view = plain_views(samples.store, *samples.index.locate(np.array([number])))[0]
        self.first = int(self._view["first_frame"] - self._view["frame"])
        self.last = int(self._view["end_frame"] - self._view["frame"]) - 1
        self.has_map = len(self._store.outlines.outline_element) + len(self._store.line_outlines.outline_element) > 0

    @cached_property
    def has_kinds(self) -> bool:
        """Whether agents are of several kinds. Data with no classes calls them all by one name, which may be wrong."""
        kinds = self._store.tracks.kind
        return len(set(np.unique(kinds[:: -(-len(kinds) // 10_000)])) - {Kind.CLUTTER}) > 1

    def agents(self, first: int = 0, last: int = 0) -> NearbyAgents:
        tracks = self._store.tracks
        view = self._view
        bounds = tracks.row_start[view["frame"] + np.array([max(first, self.first), min(last, self.last) + 1])]
        rows = np.arange(*bounds)
        rows = rows[(tracks.kind[rows] != Kind.CLUTTER) | (tracks.track[rows] == view["track"])]
        track = tracks.track[rows].astype(np.int64)
        yaw = tracks.yaw[rows] - view["yaw"]
        world = tracks.track_origin[view["first_track"] + track] + tracks.offset[rows]
        position = self._from_world(world - view["lag"] * tracks.velocity[rows] * tracks.velocity_unit)
        heading = np.stack([np.cos(yaw), np.sin(yaw)], 1)
        size = tracks.size[rows] * tracks.size_unit
        kind = tracks.kind[rows]
        if not self.has_kinds:  # a vehicle's marker shows the heading
            kind = np.where(kind == Kind.OTHER, Kind.VEHICLE, kind)
        return NearbyAgents(track, track == view["track"], position, heading, size, kind)

    def traffic(self) -> np.ndarray:
        """[P, 2]: tracks from all over the split, one after another with NaN between them."""
        return self._from_world(_some_tracks(self._store))

    def map_within(self, reach: float) -> NearbyMap:
        """The parts of the map that come within `reach` metres."""
        nearby = NearbyMap()
        for element, ring in self._outlines_within(self._store.outlines, reach):
            if element >= 0:
                nearby.lanes[element] = ring
            else:
                (nearby.drivable_areas if element == DRIVABLE_AREA else nearby.crosswalks).append(ring)
        for element, points in self._outlines_within(self._store.line_outlines, reach):
            nearby.lines.append(Polyline(LineKind(element % LINE_KINDS), points))
        return nearby

    def lights(self, when: int = 0) -> dict[int, int]:
        """The `Light` of each lane that has one."""
        lights = self._store.lights
        frame = self._view["frame"] + when
        rows = slice(*lights.light_start[frame : frame + 2])
        return dict(zip(lights.light_lane[rows].tolist(), lights.light_state[rows].tolist(), strict=True))

    def _outlines_within(self, table: Outlines, reach: float) -> Iterator[tuple[int, np.ndarray]]:
        """The element and the points of each."""
        index = self._view["map"]
        every = np.arange(*table.map_outline_start[index : index + 2]) if index >= 0 else np.arange(0)
        is_near = np.hypot(*self._from_world(table.outline_centre[every]).T) < reach + table.outline_radius[every]
        for outline in every[is_near]:
            points = table.outline_point[slice(*table.outline_point_start[outline : outline + 2])]
            yield int(table.outline_element[outline]), self._from_world(table.outline_centre[outline] + points)

    def _from_world(self, points: np.ndarray) -> np.ndarray:
        return rotate((points - (self._view["x"], self._view["y"]))[None], -self._view["yaw"])[0]


def _some_tracks(store: SceneStore) -> np.ndarray:
    """World points [P, 2] of evenly spaced stretches of the store's rows, by track, with NaN before each."""
    columns = store.columns
    total = len(columns["track"])
    starts = np.arange(0, total, max(_TRAFFIC_STRETCH * total // TRAFFIC_ROWS, _TRAFFIC_STRETCH))
    rows, stretch = ranges(starts, np.minimum(starts + _TRAFFIC_STRETCH, total))
    scene = np.searchsorted(columns["row_start"][columns["scene_frame_start"]], rows, "right") - 1
    track = columns["scene_track_start"][scene] + columns["track"][rows]
    order = np.lexsort((track, stretch))
    points = (columns["track_origin"][track] + columns["offset"][rows])[order]
    is_first = (np.diff(track[order]) != 0) | (np.diff(stretch[order]) != 0)
    return np.insert(points, np.flatnonzero(is_first) + 1, np.nan, axis=0)
