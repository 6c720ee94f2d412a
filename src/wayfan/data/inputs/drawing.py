"""Drawing on uint8 planes [H, W]. Whole-number coordinates are the centres of pixels.

A `grid` is (a, b, c, d), with column = a x + b and row = c y + d for a point in the sample's frame.
Indices are cast to unsigned so that numba leaves out its handling of negative ones.
"""

import math

import numpy as np

from wayfan.core.kernels import fast_kernel, inline

Grid = tuple[float, float, float, float]
_ONE = 1 << 16  # lines advance in fixed point


@fast_kernel
def draw_box(
    plane: np.ndarray, grid: Grid, x: float, y: float, cos: float, sin: float, length: float, width: float
) -> None:
    """Add to each pixel the share of it that a box covers, so that ink keeps the box's area and centre.

    The share is the product of the overlaps along the box's two axes, which is exact when they are the grid's.
    """
    per_column, per_row = 1 / grid[0], 1 / grid[2]  # metres
    along_pixel, across_pixel = math.hypot(cos * per_column, sin * per_row), math.hypot(sin * per_column, cos * per_row)
    half_length, half_width = (length + along_pixel) / 2, (width + across_pixel) / 2
    column, row = grid[0] * x + grid[1], grid[2] * y + grid[3]
    columns = _span(column, (half_length * abs(cos) + half_width * abs(sin)) * abs(grid[0]), plane.shape[1])
    rows = _span(row, (half_length * abs(sin) + half_width * abs(cos)) * abs(grid[2]), plane.shape[0])
    most_along, most_across = min(length, along_pixel), min(width, across_pixel)
    ink = 255 / (along_pixel * across_pixel)
    for pixel_row in rows:
        left = (pixel_row - row) * per_row
        for pixel_column in columns:
            ahead = (pixel_column - column) * per_column
            along = min(half_length - abs(ahead * cos + left * sin), most_along)
            across = min(half_width - abs(left * cos - ahead * sin), most_across)
            at = np.uint64(pixel_row), np.uint64(pixel_column)
            plane[at] = min(plane[at] + int(max(along, 0.0) * max(across, 0.0) * ink + 0.5), 255)


@inline
def is_off_plane(plane: np.ndarray, grid: Grid, x: float, y: float, reach: float) -> bool:
    """Whether all within `reach` metres of a point misses the plane."""
    half_height, half_width = plane.shape[0] / 2, plane.shape[1] / 2
    columns_away = abs(grid[0] * x + grid[1] - half_width) - reach * abs(grid[0])
    rows_away = abs(grid[2] * y + grid[3] - half_height) - reach * abs(grid[2])
    return columns_away > half_width + 2 or rows_away > half_height + 2


@inline
def _span(centre: float, reach: float, size: int) -> range:
    return range(int(min(max(centre - reach + 1, 0.0), size)), int(min(max(centre + reach + 1, 0.0), size)))


@inline
def draw_line(ink: np.ndarray, column: float, row: float, end_column: float, end_row: float) -> None:
    """An anti-aliased line, one pixel wide (Wu's method), on a plane that has a margin of one pixel on every side."""
    is_steep = abs(end_row - row) > abs(end_column - column)
    # `major` is the axis that the line mostly runs along.
    major, minor, end_major, end_minor = (
        (row, column, end_row, end_column) if is_steep else (column, row, end_column, end_row)
    )
    majors, minors = (ink.shape[0] - 2, ink.shape[1] - 2) if is_steep else (ink.shape[1] - 2, ink.shape[0] - 2)
    slope = (end_minor - minor) / (end_major - major) if end_major != major else 0.0
    first = int(min(max(min(major, end_major) + 1, 0.0), majors))
    stop = int(min(max(max(major, end_major) + 1, 0.0), majors))
    place, advance = int((minor + 1 + slope * (first - major)) * _ONE), int(slope * _ONE)
    for step in range(first + 1, stop + 1):
        near, share = np.uint64(place >> 16), (place >> 8) & 255
        if near <= np.uint64(minors):
            at = (np.uint64(step), near) if is_steep else (near, np.uint64(step))
            beside = (at[0], near + np.uint64(1)) if is_steep else (near + np.uint64(1), at[1])
            ink[at], ink[beside] = max(ink[at], 255 - share), max(ink[beside], share)
        place += advance


@inline
def mark_edge(crossings: np.ndarray, column: float, row: float, end_column: float, end_row: float) -> None:
    """Note, in int8 [H + 1, W], where a polygon's edge crosses each column. See `sum_crossings`."""
    height, width = crossings.shape[0] - 1, crossings.shape[1]
    first = int(min(max(min(column, end_column) + 1, 0.0), width))
    stop = int(min(max(max(column, end_column) + 1, 0.0), width))
    if first < stop:
        slope, sign = (end_row - row) / (end_column - column), 1 if end_column > column else -1
        for step in range(first, stop):
            crossings[np.uint64(min(max(row + 1 + slope * (step - column), 0.0), height)), np.uint64(step)] += sign


@fast_kernel
def sum_crossings(crossings: np.ndarray, plane: np.ndarray, inside: int, outside: int) -> None:
    """Fill all marked polygons at once, and clear the marks. They must all wind the same way.

    Summed down a column, the crossings count the polygons that hold each pixel.
    """
    inside_value, outside_value = np.uint8(inside), np.uint8(outside)
    for row in range(plane.shape[0]):
        depth, below, pixels = crossings[row], crossings[row + 1], plane[row]
        for column in range(len(pixels)):
            pixels[column] = inside_value if depth[column] else outside_value
        for column in range(len(pixels)):
            below[column] += depth[column]
    clear(crossings)


@fast_kernel
def blend(plane: np.ndarray, ink: np.ndarray, value: int) -> None:
    """Move each pixel towards `value` by the share that `draw_line` left in `ink`."""
    shade = np.uint16(np.uint8(value))
    for row in range(plane.shape[0]):
        pixels, shares = plane[row], ink[row + 1, 1:]
        for column in range(len(pixels)):
            share = np.uint16(shares[column]) + np.uint16(shares[column] >> 7)
            pixels[column] = np.uint16(pixels[column] * np.uint16(256 - share) + shade * share) >> np.uint16(8)


@inline
def clear(array: np.ndarray) -> None:
    """Zero a contiguous array, in the form of loop that compiles to memset."""
    flat = array.reshape(-1)
    for index in range(len(flat)):
        flat[index] = 0
