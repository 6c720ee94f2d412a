"""Extra inputs for raster models: coarse planes over the same ground as the image, and where that ground is."""

import numpy as np

from wayfan.core.frames import rotate
from wayfan.core.kernels import filling_kernel
from wayfan.core.scene import Light
from wayfan.data.inputs.agents import nearest_states
from wayfan.data.inputs.drawing import Grid, draw_box, fill_polygons, mark_polygon
from wayfan.data.inputs.outlines import blank_cutout, ground_of, is_shown, lay_on_grid, outlines_near
from wayfan.data.layout import Layout
from wayfan.data.store import SceneStore
from wayfan.data.store.map_tables import Outlines
from wayfan.data.store.scene_tables import Lights
from wayfan.data.views import light_of_lane

SHRINK = 4
LIGHT_SECONDS_AGO = (0, 1, 2)
_STATES = len(Light)
IMAGE_4X_CHANNELS = len(LIGHT_SECONDS_AGO) * _STATES


def image_4x(store: SceneStore, views: np.ndarray, layout: Layout) -> np.ndarray:
    """uint8 [B, 12, H / 4, W / 4]: for now, 1 s and 2 s ago, the lanes under no known light, green, yellow and red."""
    shape = layout.raster.shape(SHRINK)
    planes = np.zeros((len(views), IMAGE_4X_CHANNELS, *shape), np.uint8)
    lags = np.rint(np.array(LIGHT_SECONDS_AGO) / layout.step_seconds).astype(np.int64)
    _fill_lanes(store.outlines, store.lights, views, layout.raster.raster_from_agent(shape), lags, planes)
    return planes


def other_agents_masks(store: SceneStore, views: np.ndarray, layout: Layout) -> np.ndarray:
    """uint8 [B, max_agents - 1, H / 4, W / 4]: one neighbour's box in each plane, nearest first."""
    shape = layout.raster.shape(SHRINK)
    neighbours = nearest_states(store, views, layout, lags=np.zeros(1, np.int64))[:, 1:, 0]
    masks = np.zeros((*neighbours.shape[:2], *shape), np.uint8)
    draw_boxes(masks, layout.raster.raster_from_agent(shape), neighbours[..., [0, 1, 2, 3, 6, 7]].astype(np.float64))
    return masks


def corners(store: SceneStore, views: np.ndarray, layout: Layout) -> np.ndarray:
    """float64 [B, 4, 2]: the world positions of the raster's corners, clockwise in the image from its top left."""
    a, b, c, d = layout.raster.raster_from_agent(shape=(1, 1))
    local = (np.array([(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)]) - (b, d)) / (a, c)
    unscale = np.stack([1 / views["scale"], views["flip"] / views["scale"]], 1)
    return rotate(local * unscale[:, None], views["yaw"]) + np.stack([views["x"], views["y"]], 1)[:, None]


@filling_kernel
def draw_boxes(planes: np.ndarray, grid: Grid, boxes: np.ndarray) -> None:
    """One of boxes [B, N, 6] (x, y, cos, sin, length, width) on each of planes [B, N, H, W]."""
    for sample in range(boxes.shape[0]):
        for slot in range(boxes.shape[1]):
            x, y, cos, sin, length, width = boxes[sample, slot]
            if length > 0:
                draw_box(planes[sample, slot], grid, x, y, cos, sin, length, width)


@filling_kernel
def _fill_lanes(
    outlines: Outlines, lights: Lights, views: np.ndarray, grid: Grid, lags: np.ndarray, planes: np.ndarray
) -> None:
    ground = ground_of(grid, planes.shape[2], planes.shape[3])
    for sample, view in enumerate(views):
        for outline in outlines_near(outlines, view, ground):
            lane = outlines.outline_element[outline]
            if lane >= 0 and is_shown(outlines, view, ground, outline):
                placing, points = lay_on_grid(outlines, view, grid, outline)
                for moment, lag in enumerate(lags):
                    state = light_of_lane(lights, view, view.frame - lag, lane)
                    mark_polygon(planes[sample, moment * _STATES + state], placing, points)
        for channel in range(planes.shape[1]):
            fill_polygons(planes[sample, channel])
        blank_cutout(planes[sample], view, grid, 0)
