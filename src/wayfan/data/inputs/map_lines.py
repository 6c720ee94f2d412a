"""A map's stop lines, edges and paint: as short polylines for vector models, and drawn on the raster."""

import numpy as np

from wayfan.core.kernels import filling_kernel
from wayfan.core.scene import LineKind
from wayfan.data.inputs.drawing import Grid, draw_polyline, fill, paint
from wayfan.data.inputs.map_pieces import POINTS, TAGS, nearest_pieces
from wayfan.data.inputs.outlines import BACKGROUND, blank_cutout, ground_of, is_shown, lay_on_grid, outlines_near
from wayfan.data.layout import Layout
from wayfan.data.store import SceneStore
from wayfan.data.store.map_tables import LINE_KINDS, Outlines

LINE_FEATURES = POINTS.stop + LINE_KINDS  # the points of a piece, then one flag for each LineKind
LINE_COLOURS = {
    LineKind.STOP: (255, 0, 255),
    LineKind.EDGE: (0, 110, 255),
    LineKind.CROSSING: (255, 117, 69),  # as a crosswalk's outline is
    LineKind.SOLID: (0, 255, 255),
    LineKind.DASHED: (0, 150, 150),
    LineKind.OTHER: (150, 90, 200),
    LineKind.WALKWAY: (90, 170, 60),
}
_COLOURS = np.array([LINE_COLOURS[kind] for kind in LineKind], np.uint8)


def map_lines(store: SceneStore, views: np.ndarray, layout: Layout) -> np.ndarray:
    """float32 [B, max_map_lines, LINE_FEATURES], nearest first. Padding is all zeros."""
    features = np.zeros((len(views), layout.vector.max_map_lines, LINE_FEATURES), np.float32)
    if features.size:
        chosen, pieces = nearest_pieces(store, store.line_pieces, views, layout.vector, layout.vector.max_map_lines)
        is_found = chosen >= 0
        features[..., POINTS] = pieces[..., POINTS]
        features[is_found, TAGS] = np.eye(LINE_KINDS)[store.line_pieces.piece_element[chosen[is_found]] % LINE_KINDS]
    return features


def draw_lines(store: SceneStore, views: np.ndarray, grid: Grid, images: np.ndarray) -> None:
    """Over the map in the last three planes of images [B, C, H, W]."""
    inks = np.zeros((LINE_KINDS, *images.shape[2:]), np.uint8)
    _draw_lines(store.line_outlines, views, grid, inks, images)


@filling_kernel
def _draw_lines(lines: Outlines, views: np.ndarray, grid: Grid, inks: np.ndarray, images: np.ndarray) -> None:
    ground = ground_of(grid, inks.shape[1], inks.shape[2])
    for sample, view in enumerate(views):
        used = 0
        for line in outlines_near(lines, view, ground):
            if is_shown(lines, view, ground, line):
                kind = lines.outline_element[line] % LINE_KINDS
                placing, points = lay_on_grid(lines, view, grid, line)
                draw_polyline(inks[kind], placing, points, False)
                used |= 1 << kind
        for kind in range(LINE_KINDS - 1, -1, -1):  # stop lines lie on top
            if used >> kind & 1:
                paint(images[sample, -3:], inks[kind], _COLOURS[kind])
                fill(inks[kind], 0)
        blank_cutout(images[sample, -3:], view, grid, BACKGROUND)
