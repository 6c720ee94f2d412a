"""Find the lanes, crosswalks and drivable areas that a raster shows, and lay them on its grid."""

import numpy as np

from wayfan.core.kernels import filling_kernel, inline
from wayfan.data.inputs.drawing import Grid, Placing
from wayfan.data.store.map_tables import DRIVABLE_AREA, Outlines
from wayfan.data.views import View, first_east_of, is_element_dropped, point_in_view, vector_in_view

BACKGROUND = 255  # of a raster's map

Ground = tuple[float, float, float, float]  # what a plane shows: its middle's x and y, and its reach along each


@inline
def ground_of(grid: Grid, height: int, width: int) -> Ground:
    """In the sample's frame, with a pixel to spare."""
    middle_x = ((width - 1) / 2 - grid[1]) / grid[0]
    middle_y = ((height - 1) / 2 - grid[3]) / grid[2]
    return middle_x, middle_y, (width / 2 + 1) / abs(grid[0]), (height / 2 + 1) / abs(grid[2])


@filling_kernel
def outlines_near(outlines: Outlines, view: View, ground: Ground) -> range:
    """Those in a north-south strip of the map that holds all that could be shown."""
    if view.map < 0:
        return range(0, 0)
    middle_x, middle_y, reach_x, reach_y = ground
    east = view.x + (view.cos * middle_x - view.sin * view.flip * middle_y) / view.scale
    reach = (abs(view.cos) * reach_x + abs(view.sin) * reach_y) / view.scale + outlines.map_widest_radius[view.map]
    centres = outlines.outline_centre
    end = outlines.map_outline_start[view.map + 1]
    first = first_east_of(centres, outlines.map_outline_start[view.map], end, east - reach)
    return range(first, first_east_of(centres, first, end, east + reach))


@inline
def is_shown(outlines: Outlines, view: View, ground: Ground, outline: int) -> bool:
    """Whether its bounding circle touches the ground, and it has not been dropped."""
    x, y = point_in_view(view, outlines.outline_centre[outline, 0], outlines.outline_centre[outline, 1])
    gap = max(abs(x - ground[0]) - ground[2], abs(y - ground[1]) - ground[3])
    if gap >= outlines.outline_radius[outline] * view.scale:
        return False
    element = outlines.outline_element[outline]
    return element == DRIVABLE_AREA or not is_element_dropped(view, element)


@inline
def lay_on_grid(outlines: Outlines, view: View, grid: Grid, outline: int) -> tuple[Placing, np.ndarray]:
    """How to place an outline's points, and those points [P, 2]."""
    x, y = point_in_view(view, outlines.outline_centre[outline, 0], outlines.outline_centre[outline, 1])
    east = vector_in_view(view, 1.0, 0.0)
    north = vector_in_view(view, 0.0, 1.0)
    column = grid[0] * east[0], grid[0] * north[0], grid[0] * x + grid[1]
    row = grid[2] * east[1], grid[2] * north[1], grid[2] * y + grid[3]
    starts = outlines.outline_point_start
    return (column, row), outlines.outline_point[starts[outline] : starts[outline + 1]]


@filling_kernel
def blank_cutout(planes: np.ndarray, view: View, grid: Grid, value: int) -> None:
    """On each of planes [N, H, W]."""
    if view.cut_reach > 0:
        column = grid[0] * view.cut_x + grid[1] + 1
        columns = view.cut_reach * abs(grid[0])
        row = grid[2] * view.cut_y + grid[3] + 1
        rows = view.cut_reach * abs(grid[2])
        top = max(int(row - rows), 0)
        bottom = max(int(row + rows), 0)
        planes[:, top:bottom, max(int(column - columns), 0) : max(int(column + columns), 0)] = value
