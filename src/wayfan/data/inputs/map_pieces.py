"""The map near an agent as short polylines, nearest first, in the sample's frame. Padding is all zeros."""

import numpy as np

from wayfan.core.kernels import kernel
from wayfan.core.scene import Light
from wayfan.data.inputs.nearest import offer, path_end
from wayfan.data.layout import Layout
from wayfan.data.map_tables import PIECE_METRES, PIECE_POINTS, Pieces
from wayfan.data.polylines import squared_distance_to_segment
from wayfan.data.scene_tables import CENTIMETRE, Lights, Tracks
from wayfan.data.store import SceneStore
from wayfan.data.views import (
    first_east_of,
    is_cut_out,
    is_element_dropped,
    light_of_lane,
    point_in_view,
    vector_in_view,
)

# The last axis of a piece: x and y of each point, in metres; then one flag for a lane under each Light, and one
# for a crosswalk.
POINTS, TAGS = slice(0, 2 * PIECE_POINTS), slice(2 * PIECE_POINTS, None)
_FIRST_TAG, _CROSSWALK_TAG = TAGS.start, len(Light)
PIECE_FEATURES = _FIRST_TAG + _CROSSWALK_TAG + 1


def map_pieces(store: SceneStore, views: np.ndarray, layout: Layout) -> np.ndarray:
    """float32 [B, max_map_pieces, PIECE_FEATURES]."""
    vector = layout.vector
    chosen = _nearest_pieces(store.pieces, store.tracks, views, vector.max_map_pieces, vector.radius, vector.look_ahead)
    return _describe(store.pieces, store.lights, views, chosen)


@kernel
def _nearest_pieces(
    pieces: Pieces, tracks: Tracks, views: np.ndarray, count: int, radius: float, look_ahead: float
) -> np.ndarray:
    """int [B, count], padded with -1. A piece is as near as its nearest point."""
    chosen, distances = np.full((len(views), count), -1), np.empty(count)
    centres, points = pieces.piece_centre, pieces.piece_points
    for sample, view in enumerate(views):
        if view.map < 0:
            continue
        nearest = chosen[sample]
        distances[:] = radius**2
        end_x, end_y = path_end(tracks, view, look_ahead)
        slack = PIECE_METRES / 2 * view.scale  # no point is farther than this from its piece's centre
        reach = (radius + slack + np.hypot(end_x, end_y)) / view.scale
        stop = pieces.map_piece_start[view.map + 1]
        first = first_east_of(centres, pieces.map_piece_start[view.map], stop, view.x - reach)
        for piece in range(first, first_east_of(centres, first, stop, view.x + reach)):
            if abs(centres[piece, 1] - view.y) > reach:
                continue
            x, y = point_in_view(view, centres[piece, 0], centres[piece, 1])
            is_too_far = squared_distance_to_segment(x, y, end_x, end_y) > (np.sqrt(distances[-1]) + slack) ** 2
            if is_too_far or is_cut_out(view, x, y) or is_element_dropped(view, pieces.piece_element[piece]):
                continue
            least = np.inf
            for point in range(PIECE_POINTS):
                dx, dy = vector_in_view(
                    view, points[piece, point, 0] * CENTIMETRE, points[piece, point, 1] * CENTIMETRE
                )
                least = min(least, squared_distance_to_segment(x + dx, y + dy, end_x, end_y))
            offer(nearest, distances, piece, least)
    return chosen


@kernel
def _describe(pieces: Pieces, lights: Lights, views: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    features = np.zeros((len(views), chosen.shape[1], PIECE_FEATURES), np.float32)
    points = pieces.piece_points
    for sample, view in enumerate(views):
        for slot, piece in enumerate(chosen[sample]):
            if piece < 0:
                break
            x, y = point_in_view(view, pieces.piece_centre[piece, 0], pieces.piece_centre[piece, 1])
            for point in range(PIECE_POINTS):
                dx, dy = vector_in_view(
                    view, points[piece, point, 0] * CENTIMETRE, points[piece, point, 1] * CENTIMETRE
                )
                features[sample, slot, 2 * point], features[sample, slot, 2 * point + 1] = x + dx, y + dy
            element = pieces.piece_element[piece]
            tag = _CROSSWALK_TAG if element < 0 else light_of_lane(lights, view, view.frame, element)
            features[sample, slot, _FIRST_TAG + tag] = 1
    return features
