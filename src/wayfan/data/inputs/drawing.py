"""Drawing on contiguous uint8 planes [H, W]. Whole-number coordinates are the centres of pixels.

A `grid` is (a, b, c, d), with column = a x + b and row = c y + d for a point in the sample's frame.
Indices are cast to unsigned so that numba leaves out its handling of negative ones.
"""

import math

import numpy as np
from numpy import float32, uint64

from wayfan.core.kernels import filling_kernel, inline

Grid = tuple[float, float, float, float]
Linear = tuple[float, float, float]  # (a, b, c) for a x + b y + c
Placing = tuple[Linear, Linear]  # gives the column and the row of a shape's point
BoxAxis = tuple[float32, float32, float32, float32]  # in pixels: its direction, its ink's reach, the most overlap
LineAxis = tuple[float, float, int, int]  # a line's start and end on one of a plane's axes; that axis's size and stride

_RUN = 16  # a loop over just so many pixels compiles to a few vector instructions
_ONE = 1 << 16  # lines advance in fixed point


@inline
def is_off_plane(plane: np.ndarray, grid: Grid, x: float, y: float, reach: float) -> bool:
    """Whether all within `reach` metres of a point misses the plane."""
    half_height = plane.shape[0] / 2
    half_width = plane.shape[1] / 2
    columns_away = abs(grid[0] * x + grid[1] - half_width) - reach * abs(grid[0])
    rows_away = abs(grid[2] * y + grid[3] - half_height) - reach * abs(grid[2])
    return max(columns_away - half_width, rows_away - half_height) > 2


@filling_kernel
def draw_box(
    plane: np.ndarray, grid: Grid, x: float, y: float, cos: float, sin: float, length: float, width: float
) -> None:
    """Add to each pixel the share of it that a box covers, so that ink keeps the box's area and centre.

    The share is the product of the overlaps along the box's two axes, which is exact when they are the grid's.
    """
    column = grid[0] * x + grid[1]
    row = grid[2] * y + grid[3]
    along, half_length = _box_axis(grid, cos, sin, length)
    across, half_width = _box_axis(grid, -sin, cos, width)
    first, stop = _span(column, (half_length * abs(cos) + half_width * abs(sin)) * abs(grid[0]), plane.shape[1])
    top, bottom = _span(row, (half_length * abs(sin) + half_width * abs(cos)) * abs(grid[2]), plane.shape[0])
    for start in range(first, stop, _RUN):
        for pixel_row in range(top, bottom):
            pixels = plane[uint64(pixel_row)]
            right = float32(start - column)
            down = float32(pixel_row - row)
            if start + _RUN <= len(pixels):
                _ink_run(pixels, start, _RUN, right, down, along, across)
            else:
                _ink_run(pixels, start, stop - start, right, down, along, across)


@inline
def _box_axis(grid: Grid, cos: float, sin: float, size: float) -> tuple[BoxAxis, float]:
    """The axis that points along (cos, sin), and how many metres from the box's centre its ink reaches."""
    per_column = cos / grid[0]
    per_row = sin / grid[2]
    pixel = math.sqrt(per_column**2 + per_row**2)  # metres
    reach = (size + pixel) / 2
    most = min(size, pixel)
    axis = float32(per_column / pixel), float32(per_row / pixel), float32(reach / pixel), float32(most / pixel)
    return axis, reach


@inline
def _overlap(axis: BoxAxis, right: float32, down: float32) -> float32:
    """The share of a pixel, so far from a box's centre, that lies within the box's extent on one axis."""
    per_column, per_row, reach, most = axis
    return max(min(reach - abs(right * per_column + down * per_row), most), float32(0))


@inline
def _ink_run(
    pixels: np.ndarray, start: int, count: int, right: float32, down: float32, along: BoxAxis, across: BoxAxis
) -> None:
    """On `count` pixels of a row, the first of which lies `right` and `down` of the box's centre."""
    for step in range(count):
        here = right + float32(step)
        at = uint64(start + step)
        share = _overlap(along, here, down) * _overlap(across, here, down)
        pixels[at] = np.int32(min(float32(pixels[at]) + share * float32(255) + float32(0.5), float32(255)))


@inline
def _span(centre: float, reach: float, size: int) -> tuple[int, int]:
    return _pixel_after(centre - reach, size), _pixel_after(centre + reach, size)


@inline
def _pixel_after(coordinate: float, size: int) -> int:
    return int(min(max(coordinate + 1, 0.0), float(size)))


@inline
def _place(placing: Placing, points: np.ndarray, point: int) -> tuple[float, float]:
    x = points[point, 0]
    y = points[point, 1]
    column, row = placing
    return column[0] * x + column[1] * y + column[2], row[0] * x + row[1] * y + row[2]


@filling_kernel
def draw_polyline(ink: np.ndarray, placing: Placing, points: np.ndarray, is_closed: bool) -> None:
    """Anti-aliased, and one pixel wide."""
    height, width = ink.shape
    pixels = ink.reshape(-1)
    column, row = _place(placing, points, -1 if is_closed else 0)
    for point in range(0 if is_closed else 1, len(points)):
        end_column, end_row = _place(placing, points, point)
        if abs(end_row - row) > abs(end_column - column):
            _draw_line(pixels, (row, end_row, height, width), (column, end_column, width, 1))
        else:
            _draw_line(pixels, (column, end_column, width, 1), (row, end_row, height, width))
        column = end_column
        row = end_row


@inline
def _draw_line(pixels: np.ndarray, major: LineAxis, minor: LineAxis) -> None:
    """Wu's method. `major` is the axis that the line mostly runs along."""
    start, end, steps, stride = major
    side, end_side, sides, side_stride = minor
    first = _pixel_after(min(start, end), steps)
    stop = _pixel_after(max(start, end), steps)
    if first < stop and max(side, end_side) > -1 and min(side, end_side) < sides:
        slope = (end_side - side) / (end - start)
        place = int((side + 1 + slope * (first - start)) * _ONE) - _ONE
        advance = int(slope * _ONE)
        for step in range(first, stop):
            near = place >> 16
            share = np.uint8(place >> 8)
            at = step * stride + near * side_stride
            if uint64(near) < uint64(sides):
                pixels[uint64(at)] = max(pixels[uint64(at)], ~share)
            if uint64(near + 1) < uint64(sides):
                pixels[uint64(at + side_stride)] = max(pixels[uint64(at + side_stride)], share)
            place += advance


@filling_kernel
def mark_polygon(plane: np.ndarray, placing: Placing, points: np.ndarray) -> None:
    """Add 1 or -1, by direction, where a polygon's edges cross each column. `fill_polygons` does the rest."""
    height, width = plane.shape
    column, row = _place(placing, points, -1)
    for point in range(len(points)):
        end_column, end_row = _place(placing, points, point)
        after = _pixel_after(column, width)
        end_after = _pixel_after(end_column, width)
        if after != end_after and min(row, end_row) < height - 1:
            first = min(after, end_after)
            stop = max(after, end_after)
            sign = 1 if end_after > after else -1
            slope = (end_row - row) / (end_column - column)
            place = int((row + 1 + slope * (first - column)) * _ONE)
            advance = int(slope * _ONE)
            for step in range(first, stop):
                below = max(place >> 16, 0)
                if below < height:
                    plane[uint64(below), uint64(step)] += sign
                place += advance
        column = end_column
        row = end_row


@filling_kernel
def fill_polygons(plane: np.ndarray) -> None:
    """Turn marks into 255 inside any of their polygons, which must all wind the same way, and 0 outside.

    Summed down a column, the marks count the polygons that hold each pixel.
    """
    for row in range(1, len(plane)):
        above = plane[row - 1]
        below = plane[row]
        for column in range(len(above)):
            below[column] += above[column]
    pixels = plane.reshape(-1)
    for pixel in range(len(pixels)):
        pixels[pixel] = 255 if pixels[pixel] else 0


@filling_kernel
def paint(rgb: np.ndarray, ink: np.ndarray, colour: np.ndarray) -> None:
    """Move each pixel of rgb [3, H, W] towards a colour, by its share of ink."""
    shares = ink.reshape(-1)
    for channel in range(3):
        pixels = rgb[channel].reshape(-1)
        shade = np.uint16(colour[channel])
        for pixel in range(len(pixels)):
            share = np.uint16(shares[pixel]) + np.uint16(shares[pixel] >> 7)
            pixels[pixel] = np.uint16(pixels[pixel] * np.uint16(256 - share) + shade * share) >> np.uint16(8)


@inline
def fill(array: np.ndarray, value: int) -> None:
    """In the form of loop that compiles to memset."""
    cells = array.reshape(-1)
    for index in range(len(cells)):
        cells[index] = value
