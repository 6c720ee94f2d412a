"""The map near an agent as short polylines, nearest first, in the sample's frame. Padding is all zeros."""

import math

import numpy as np

from wayfan.core.kernels import filling_kernel, inline
from wayfan.core.scene import Light
from wayfan.data.inputs.nearest import empty_rankings, offer, path_in_world
from wayfan.data.layout import Layout, VectorParams
from wayfan.data.store import SceneStore
from wayfan.data.store.map_tables import PIECE_METRES, PIECE_POINTS, Pieces
from wayfan.data.store.scene_tables import CENTIMETRE, Lights, Tracks
from wayfan.data.views import (
    View,
    first_east_of,
    is_cut_out,
    is_element_dropped,
    light_of_lane,
    point_in_view,
    vector_in_view,
)
from wayfan.maps.polylines import squared_distance_to_segment

# The last axis of a piece: x and y of each point, in metres; then one flag for a lane under each Light, and one
# for a crosswalk.
POINTS = slice(0, 2 * PIECE_POINTS)
TAGS = slice(2 * PIECE_POINTS, None)
_FIRST_TAG = TAGS.start
_CROSSWALK_TAG = len(Light)
PIECE_FEATURES = _FIRST_TAG + _CROSSWALK_TAG + 1


def map_pieces(store: SceneStore, views: np.ndarray, layout: Layout) -> np.ndarray:
    """float32 [B, max_map_pieces, PIECE_FEATURES]."""
    return nearest_pieces(store, store.pieces, views, layout.vector, layout.vector.max_map_pieces)[1]


def nearest_pieces(
    store: SceneStore, pieces: Pieces, views: np.ndarray, vector: VectorParams, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Their numbers [B, count], with -1 for padding, and their features."""
    chosen, distances = empty_rankings(len(views), count, vector.radius)
    _rank_pieces(pieces, store.tracks, views, vector.look_ahead, chosen, distances)
    features = np.zeros((*chosen.shape, PIECE_FEATURES), np.float32)
    _describe(pieces, store.lights, views, chosen, features)
    return chosen, features


@filling_kernel
def _rank_pieces(
    pieces: Pieces, tracks: Tracks, views: np.ndarray, look_ahead: float, chosen: np.ndarray, distances: np.ndarray
) -> None:
    for sample, view in enumerate(views):
        if view.map >= 0:
            _rank_outwards(pieces, view, path_in_world(tracks, view, look_ahead), chosen[sample], distances[sample])


@inline
def _rank_outwards(
    pieces: Pieces, view: View, path: tuple[float, float], nearest: np.ndarray, squares: np.ndarray
) -> None:
    """Pieces are sorted by x. Walk both ways from the middle of the target's path, while a nearer one could come."""
    end = vector_in_view(view, path[0], path[1])
    centres = pieces.piece_centre
    middle_x = view.x + path[0] / 2
    middle_y = view.y + path[1] / 2
    first = pieces.map_piece_start[view.map]
    stop = pieces.map_piece_start[view.map + 1]
    middle = first_east_of(centres, first, stop, middle_x)
    reach = _reach(view, squares)
    step = 0
    is_walking = True
    while is_walking:
        is_walking = False
        for piece in (middle + step, middle - step - 1):
            if first <= piece < stop and abs(centres[piece, 0] - middle_x) < reach + abs(path[0]) / 2:
                is_walking = True
                if abs(centres[piece, 1] - middle_y) < reach + abs(path[1]) / 2:
                    offer(nearest, squares, piece, _squared_distance(pieces, view, piece, end))
                    reach = _reach(view, squares)
        step += 1


@inline
def _reach(view: View, squares: np.ndarray) -> float:
    """How far from the path, in the world's metres, the centre of a piece can be that would still be ranked."""
    return math.sqrt(squares[-1]) / view.scale + PIECE_METRES / 2


@inline
def _squared_distance(pieces: Pieces, view: View, piece: int, end: tuple[float, float]) -> float:
    """From the target's path to the piece's nearest point; infinite for a piece that is hidden."""
    x, y = point_in_view(view, pieces.piece_centre[piece, 0], pieces.piece_centre[piece, 1])
    least = np.inf
    if not (is_cut_out(view, x, y) or is_element_dropped(view, pieces.piece_element[piece])):
        for point in range(PIECE_POINTS):
            dx, dy = _from_centre(pieces, view, piece, point)
            least = min(least, squared_distance_to_segment(x + dx, y + dy, end[0], end[1]))
    return least


@inline
def _from_centre(pieces: Pieces, view: View, piece: int, point: int) -> tuple[float, float]:
    points = pieces.piece_points
    return vector_in_view(view, points[piece, point, 0] * CENTIMETRE, points[piece, point, 1] * CENTIMETRE)


@filling_kernel
def _describe(pieces: Pieces, lights: Lights, views: np.ndarray, chosen: np.ndarray, features: np.ndarray) -> None:
    for sample, view in enumerate(views):
        for slot, piece in enumerate(chosen[sample]):
            if piece < 0:
                break
            x, y = point_in_view(view, pieces.piece_centre[piece, 0], pieces.piece_centre[piece, 1])
            for point in range(PIECE_POINTS):
                dx, dy = _from_centre(pieces, view, piece, point)
                features[sample, slot, 2 * point] = x + dx
                features[sample, slot, 2 * point + 1] = y + dy
            element = pieces.piece_element[piece]
            tag = _CROSSWALK_TAG if element < 0 else light_of_lane(lights, view, view.frame, element)
            features[sample, slot, _FIRST_TAG + tag] = 1
