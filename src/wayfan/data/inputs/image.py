"""The bird's-eye raster, in l5kit's channel order: other agents, then the target, each now first; then the RGB map."""

import numpy as np

from wayfan.core.kernels import kernel
from wayfan.core.scene import Kind
from wayfan.data.buffers import recycled_bytes
from wayfan.data.inputs.drawing import Grid, blend, clear, draw_box, is_off_plane, sum_crossings
from wayfan.data.inputs.outlines import blank_cutout, outlines_in_view, trace
from wayfan.data.layout import Layout
from wayfan.data.map_tables import Outlines
from wayfan.data.scene_tables import Lights, Tracks
from wayfan.data.store import SceneStore
from wayfan.data.views import View, heading_in_view, is_seen, light_of_lane, seen_position, size_in_view

BACKGROUND = 255
LANE_COLOUR = (17, 17, 31)
# Lane boundaries in the order of Light, then crosswalks. Later layers are drawn on top.
LAYER_COLOURS = np.array([(255, 217, 82), (0, 255, 0), (255, 255, 0), (255, 0, 0), (255, 117, 69)], np.uint8)
_CROSSWALK_LAYER = len(LAYER_COLOURS) - 1


def image(store: SceneStore, views: np.ndarray, layout: Layout) -> np.ndarray:
    """uint8 [B, 2 x box frames + 3, H, W]."""
    images = recycled_bytes((len(views), layout.image_channels, *layout.raster.shape()))
    grid = layout.raster.raster_from_agent()
    _draw_agents(store.tracks, views, grid, layout.box_lags, images)
    _draw_maps(store.outlines, store.lights, views, grid, images)
    return images


@kernel
def _draw_agents(tracks: Tracks, views: np.ndarray, grid: Grid, lags: np.ndarray, images: np.ndarray) -> None:
    for sample, view in enumerate(views):
        for channel, lag in enumerate(lags):
            others, own = images[sample, channel], images[sample, len(lags) + channel]
            clear(own)
            clear(others)
            if view.frame - lag < view.first_frame:
                continue
            for row in range(tracks.row_start[view.frame - lag], tracks.row_start[view.frame - lag + 1]):
                x, y = seen_position(tracks, view, row)
                length, width = size_in_view(tracks, view, row)
                if is_off_plane(others, grid, x, y, (length + width) / 2):
                    continue
                # As in l5kit, the target's doubtful detections are part of its history, but are not drawn.
                is_doubtful = tracks.kind[row] == Kind.CLUTTER.value and row != view.row
                if not is_doubtful and is_seen(view, tracks.kind[row], tracks.track[row], lag, x, y):
                    cos, sin = heading_in_view(view, tracks.yaw[row])
                    draw_box(own if tracks.track[row] == view.track else others, grid, x, y, cos, sin, length, width)


@kernel
def _draw_maps(outlines: Outlines, lights: Lights, views: np.ndarray, grid: Grid, images: np.ndarray) -> None:
    channels, height, width = images.shape[1:]
    crossings = np.zeros((height + 1, width), np.int8)
    inks = np.zeros((len(LAYER_COLOURS), height + 2, width + 2), np.uint8)
    for sample, view in enumerate(views):
        is_used = np.zeros(len(inks), np.bool_)
        for outline in outlines_in_view(outlines, view, grid, height, width):
            element = outlines.outline_element[outline]
            layer = _CROSSWALK_LAYER if element < 0 else light_of_lane(lights, view, view.frame, element)
            trace(outlines, view, grid, outline, crossings, inks[layer])
            is_used[layer] = True
        _paint(images[sample, channels - 3 :], view, grid, crossings, inks, is_used)


@kernel
def _paint(
    rgb: np.ndarray, view: View, grid: Grid, crossings: np.ndarray, inks: np.ndarray, is_used: np.ndarray
) -> None:
    """Turn what was traced into colours, and clear it for the next sample."""
    sum_crossings(crossings, rgb[0], 0, BACKGROUND)
    for colour in (2, 1, 0):  # red is last, as it holds the fill that the others are made from
        is_open, pixels, lane = rgb[0].reshape(-1), rgb[colour].reshape(-1), np.uint8(LANE_COLOUR[colour])
        for pixel in range(len(pixels)):
            pixels[pixel] = is_open[pixel] | lane
        for layer in range(len(inks)):
            if is_used[layer]:
                blend(rgb[colour], inks[layer], LAYER_COLOURS[layer, colour])
        blank_cutout(rgb[colour], view, grid, BACKGROUND)
    for layer in range(len(inks)):
        if is_used[layer]:
            clear(inks[layer])
