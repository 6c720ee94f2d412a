"""Read a map's picture through views: on a grid for rasters and plots, and along rays for vector models."""

import math

import numpy as np

from wayfan.core.frames import rotate
from wayfan.core.kernels import filling_kernel, inline
from wayfan.data.inputs.outlines import BACKGROUND
from wayfan.data.layout import Layout
from wayfan.data.store import SceneStore
from wayfan.data.store.picture_tables import TILE, Pictures
from wayfan.data.views import is_cut_out, is_element_dropped
from wayfan.maps.pictures import pixels_at

RAYS = 48
RINGS = 16  # points on each ray
RING_POWER = 1.5  # a ring's radius grows with its number to this power
CROWDING = 0.8  # of the rays towards the front; 0 would space them evenly
_SHRINKS = 0.5 ** np.arange(32)  # of each level


def picture_rays(store: SceneStore, views: np.ndarray, layout: Layout) -> np.ndarray:
    """uint8 [B, 3, RINGS, RAYS]: the picture's colours around the agent, out to half the raster's width.

    Rays go anticlockwise from behind it. Points lie closest together near it and ahead of it.
    """
    radii = ray_reach(layout) * (np.arange(1, RINGS + 1) / RINGS) ** RING_POWER
    points = radii[:, None, None] * ray_directions()
    across, along = (np.linalg.norm(np.gradient(points, axis=axis), axis=-1) for axis in (1, 0))
    planes = np.full((len(views), 3, RINGS, RAYS), BACKGROUND, np.uint8)
    paint_pictures(store, views, points, np.minimum(across, along), planes)
    return planes


def ray_reach(layout: Layout) -> float:
    return layout.raster.raster_size[0] * layout.raster.pixel_size[0] / 2


def ray_directions(crowding: float = CROWDING) -> np.ndarray:
    """Give unit vectors [RAYS, 2]. They are even steps around a circle, moved along it towards +x."""
    angles = 2 * np.pi * (np.arange(RAYS) + 0.5) / RAYS - np.pi
    directions = np.stack([np.cos(angles) + crowding, math.sqrt(1 - crowding**2) * np.sin(angles)], 1)
    return directions / np.linalg.norm(directions, axis=1, keepdims=True)


def paint_pictures(
    store: SceneStore, views: np.ndarray, points: np.ndarray, spacing: np.ndarray | float, planes: np.ndarray
) -> None:
    """Paint the last three of uint8 planes [B, C, H, W], wherever a picture shows.

    `points` [H, W, 2] lie in each view's frame. A colour is the mean over about `spacing` ([H, W] or one length).
    """
    if store.has_pictures:
        blur = np.log2(np.broadcast_to(spacing, points.shape[:2]), dtype=np.float64)
        _paint(store.pictures, views, _placings(store.pictures, views), points.astype(np.float64), blur, planes)


def _placings(pictures: Pictures, views: np.ndarray) -> np.ndarray:
    """Give [B, 3, 2]: the (column, row) of each view's origin, and what one step along its x and its y adds.

    For a picture in degrees this is exact at the origin, and near enough as far as a model looks.
    """
    steps = np.zeros((len(views), 3, 2))
    steps[:, 1, 0] = 1 / views["scale"]
    steps[:, 2, 1] = views["flip"] / views["scale"]
    points = rotate(steps, views["yaw"]) + np.stack([views["x"], views["y"]], 1)[:, None]
    pixels = pixels_at(points, pictures.map_world_from_pixel[views["map"]], pictures.map_in_degrees[views["map"]])
    pixels[:, 1:] -= pixels[:, :1]
    return pixels


@filling_kernel
def _paint(
    pictures: Pictures, views: np.ndarray, placings: np.ndarray, points: np.ndarray, blur: np.ndarray, out: np.ndarray
) -> None:
    """`blur` [H, W] is the log2 of the points' spacing. Each reads the level whose pixels are nearest that size."""
    for sample, view in enumerate(views):
        if view.map < 0 or is_element_dropped(view, 0):
            continue
        first = pictures.map_level_start[view.map]
        levels = pictures.map_level_start[view.map + 1] - first
        if levels == 0:
            continue
        (column_0, row_0), (column_x, row_x), (column_y, row_y) = placings[sample]
        zoom = 0.5 * math.log2(abs(column_x * row_y - column_y * row_x))
        width, height = pictures.level_size[first]
        for i in range(points.shape[0]):
            for j in range(points.shape[1]):
                x, y = points[i, j, 0], points[i, j, 1]
                column = column_0 + column_x * x + column_y * y + 0.5  # from the picture's corner
                row = row_0 + row_x * x + row_y * y + 0.5
                if 0 <= column <= width and 0 <= row <= height and not is_cut_out(view, x, y):
                    level = min(max(int(zoom + blur[i, j] + 0.5), 0), levels - 1)
                    shrink = _SHRINKS[level]
                    colour = _colour(pictures, view.map, first + level, column * shrink - 0.5, row * shrink - 0.5)
                    out[sample, -3, i, j], out[sample, -2, i, j], out[sample, -1, i, j] = colour


@inline
def _colour(pictures: Pictures, number: int, level: int, column: float, row: float) -> tuple[int, int, int]:
    """Interpolate between the four nearest pixels of one level of the map with this number."""
    width, height = pictures.level_size[level, 0], pictures.level_size[level, 1]
    left, top = int(column + 1) - 1, int(row + 1) - 1
    red = green = blue = 0.5  # so that they are rounded
    for down in range(2):
        # Unsigned indices spare numba its checks for negative ones.
        y = np.uint32(max(min(top + down, height - 1), 0))
        cells = pictures.level_cell_start[level] + y // TILE * ((width + TILE - 1) // TILE)
        for across in range(2):
            x = np.uint32(max(min(left + across, width - 1), 0))
            tile = np.uint64(pictures.map_tile_start[number] + pictures.cell_tile[np.uint64(cells + x // TILE)])
            pixel = pictures.tile_pixels[tile, y % TILE, x % TILE]
            weight = (row - top if down else 1 + top - row) * (column - left if across else 1 + left - column)
            red += weight * pixel[0]
            green += weight * pixel[1]
            blue += weight * pixel[2]
    return int(red), int(green), int(blue)
