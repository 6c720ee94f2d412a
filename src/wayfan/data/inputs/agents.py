"""Agents' histories as numbers, now first, in the sample's frame. A step that was not seen is all zeros."""

import numpy as np

from wayfan.core.kernels import kernel
from wayfan.core.scene import Kind
from wayfan.data.inputs.nearest import offer, path_end
from wayfan.data.layout import Layout
from wayfan.data.polylines import squared_distance_to_segment
from wayfan.data.scene_tables import Tracks
from wayfan.data.store import SceneStore
from wayfan.data.views import find_row, heading_in_view, is_seen, seen_position, size_in_view, velocity_in_view

# The last axis of a state: metres, a unit vector, m/s, metres, a flag, and one flag for each Kind but clutter.
POSITION, HEADING, VELOCITY, SIZE, VALID, KIND = slice(0, 2), slice(2, 4), slice(4, 6), slice(6, 8), 8, slice(9, 13)
STATE_FEATURES = 13
_FIRST_KIND = KIND.start - Kind.VEHICLE


def agent_state(store: SceneStore, views: np.ndarray, layout: Layout) -> np.ndarray:
    """float32 [B, history + 1, STATE_FEATURES]: the target alone."""
    return _states(store.tracks, views, views["track"][:, None].copy(), layout.history_lags)[:, 0]


def all_agents_state(store: SceneStore, views: np.ndarray, layout: Layout) -> np.ndarray:
    """float32 [B, max_agents, history + 1, STATE_FEATURES]: the target, then its neighbours, nearest first."""
    return nearest_states(store, views, layout, layout.history_lags)


def nearest_states(store: SceneStore, views: np.ndarray, layout: Layout, lags: np.ndarray) -> np.ndarray:
    vector = layout.vector
    chosen = _nearest_tracks(store.tracks, views, vector.max_agents, vector.radius, vector.look_ahead)
    return _states(store.tracks, views, chosen, lags)


@kernel
def _nearest_tracks(tracks: Tracks, views: np.ndarray, count: int, radius: float, look_ahead: float) -> np.ndarray:
    """int [B, count], padded with -1."""
    chosen, distances = np.full((len(views), count), -1), np.empty(count)
    for sample, view in enumerate(views):
        nearest = chosen[sample]
        distances[:] = radius**2
        nearest[0], distances[0] = view.track, -1.0
        end_x, end_y = path_end(tracks, view, look_ahead)
        for row in range(tracks.row_start[view.frame], tracks.row_start[view.frame + 1]):
            x, y = seen_position(tracks, view, row)
            if tracks.track[row] != view.track and is_seen(view, tracks.kind[row], tracks.track[row], 0, x, y):
                offer(nearest, distances, tracks.track[row], squared_distance_to_segment(x, y, end_x, end_y))
    return chosen


@kernel
def _states(tracks: Tracks, views: np.ndarray, chosen: np.ndarray, lags: np.ndarray) -> np.ndarray:
    states = np.zeros((len(views), chosen.shape[1], len(lags), STATE_FEATURES), np.float32)
    for sample, view in enumerate(views):
        for slot in range(chosen.shape[1]):
            track = chosen[sample, slot]
            for step in range(len(lags) if track >= 0 else 0):
                is_now = slot == 0 and lags[step] == 0
                row = view.row if is_now else find_row(tracks, view, view.frame - lags[step], track)
                if row < 0:
                    continue
                x, y = seen_position(tracks, view, row)
                if not is_seen(view, tracks.kind[row], track, lags[step], x, y):
                    continue
                cos, sin = heading_in_view(view, tracks.yaw[row])
                vx, vy = velocity_in_view(tracks, view, row)
                length, width = size_in_view(tracks, view, row)
                for feature, value in enumerate((x, y, cos, sin, vx, vy, length, width, 1.0)):
                    states[sample, slot, step, feature] = value
                if tracks.kind[row] != Kind.CLUTTER.value:
                    states[sample, slot, step, _FIRST_KIND + tracks.kind[row]] = 1
    return states
