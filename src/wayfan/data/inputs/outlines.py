"""Find the lanes and crosswalks that a raster shows, and trace them onto it."""

import math

import numpy as np

from wayfan.core.kernels import fast_kernel, kernel
from wayfan.data.inputs.drawing import Grid, draw_line, mark_edge
from wayfan.data.map_tables import Outlines
from wayfan.data.views import View, first_east_of, is_element_dropped, point_in_view, vector_in_view


@kernel
def outlines_in_view(outlines: Outlines, view: View, grid: Grid, height: int, width: int) -> np.ndarray:
    """int [N]: the outlines whose bounding circles touch the raster."""
    if view.map < 0:
        return np.empty(0, np.int64)
    middle_x, middle_y = ((width - 1) / 2 - grid[1]) / grid[0], ((height - 1) / 2 - grid[3]) / grid[2]
    reach_x, reach_y = (width / 2 + 1) / abs(grid[0]), (height / 2 + 1) / abs(grid[2])
    east = view.x + (view.cos * middle_x - view.sin * view.flip * middle_y) / view.scale
    reach = (abs(view.cos) * reach_x + abs(view.sin) * reach_y) / view.scale + outlines.map_widest_radius[view.map]
    centres, end = outlines.outline_centre, outlines.map_outline_start[view.map + 1]
    first = first_east_of(centres, outlines.map_outline_start[view.map], end, east - reach)
    stop = first_east_of(centres, first, end, east + reach)
    found, count = np.empty(stop - first, np.int64), 0
    for outline in range(first, stop):
        x, y = point_in_view(view, centres[outline, 0], centres[outline, 1])
        is_near = (
            max(abs(x - middle_x) - reach_x, abs(y - middle_y) - reach_y)
            < outlines.outline_radius[outline] * view.scale
        )
        if is_near and not is_element_dropped(view, outlines.outline_element[outline]):
            found[count] = outline
            count += 1
    return found[:count]


@fast_kernel
def trace(outlines: Outlines, view: View, grid: Grid, outline: int, crossings: np.ndarray, ink: np.ndarray) -> None:
    """Mark a lane's area in `crossings`, and draw its boundaries, or a crosswalk's edge, in `ink`."""
    first, stop = outlines.outline_point_start[outline], outlines.outline_point_start[outline + 1]
    is_lane, turn = outlines.outline_element[outline] >= 0, first + outlines.outline_turn[outline]
    centre_x, centre_y = point_in_view(view, outlines.outline_centre[outline, 0], outlines.outline_centre[outline, 1])
    points = outlines.outline_point
    column = row = math.nan
    for end in range(first - 1, stop):
        point = end if end >= first else stop - 1
        x, y = vector_in_view(view, points[point, 0], points[point, 1])
        end_column, end_row = grid[0] * (centre_x + x) + grid[1], grid[2] * (centre_y + y) + grid[3]
        if end >= first:
            if is_lane:
                mark_edge(crossings, column, row, end_column, end_row)
            if not (is_lane and end in (first, turn)):  # a lane's two ends stay open
                draw_line(ink, column, row, end_column, end_row)
        column, row = end_column, end_row


@kernel
def blank_cutout(plane: np.ndarray, view: View, grid: Grid, value: int) -> None:
    if view.cut_reach > 0:
        column, columns = grid[0] * view.cut_x + grid[1] + 1, view.cut_reach * abs(grid[0])
        row, rows = grid[2] * view.cut_y + grid[3] + 1, view.cut_reach * abs(grid[2])
        top, bottom = max(int(row - rows), 0), max(int(row + rows), 0)
        plane[top:bottom, max(int(column - columns), 0) : max(int(column + columns), 0)] = value
