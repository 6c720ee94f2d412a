"""Compiled operations on polylines, each float64 [P, 2]."""

import math

import numpy as np

from wayfan.core.kernels import inline, kernel


@inline
def squared_distance_to_segment(x: float, y: float, end_x: float, end_y: float) -> float:
    """From the point (x, y) to the segment between the origin and (end_x, end_y)."""
    along = min(max((x * end_x + y * end_y) / max(end_x**2 + end_y**2, 1e-12), 0.0), 1.0)
    return (x - along * end_x) ** 2 + (y - along * end_y) ** 2


@kernel
def length(line: np.ndarray) -> float:
    total = 0.0
    for point in range(1, len(line)):
        total += math.hypot(line[point, 0] - line[point - 1, 0], line[point, 1] - line[point - 1, 1])
    return total


@kernel
def is_anticlockwise(ring: np.ndarray) -> bool:
    twice_area = 0.0
    for point in range(2, len(ring)):
        x = ring[point - 1, 0] - ring[0, 0]
        y = ring[point - 1, 1] - ring[0, 1]
        twice_area += x * (ring[point, 1] - ring[0, 1]) - y * (ring[point, 0] - ring[0, 0])
    return twice_area >= 0


@kernel
def resample(line: np.ndarray, count: int) -> np.ndarray:
    """[count, 2]: points evenly spaced along the line, from end to end."""
    points = np.empty((count, 2))
    spacing = length(line) / (count - 1)
    start = 0
    travelled = 0.0
    segment = length(line[:2])
    for point in range(count):
        while start < len(line) - 2 and travelled + segment < point * spacing:
            travelled += segment
            start += 1
            segment = math.hypot(line[start + 1, 0] - line[start, 0], line[start + 1, 1] - line[start, 1])
        end = min(start + 1, len(line) - 1)
        fraction = (point * spacing - travelled) / max(segment, 1e-12)
        for axis in range(2):
            points[point, axis] = line[start, axis] + fraction * (line[end, axis] - line[start, axis])
    return points


@kernel
def middle_pieces(left: np.ndarray, right: np.ndarray, longest: float, points: int) -> np.ndarray:
    """[pieces, points, 2]: the middle of two lines, in equal pieces of which each starts where the last one ends."""
    count = max(math.ceil((length(left) + length(right)) / 2 / longest), 1)
    one = resample(left, count * (points - 1) + 1)
    other = resample(right, len(one))
    pieces = np.empty((count, points, 2))
    for piece, point, axis in np.ndindex(pieces.shape):
        place = piece * (points - 1) + point
        pieces[piece, point, axis] = (one[place, axis] + other[place, axis]) / 2
    return pieces


@kernel
def essential_points(line: np.ndarray, tolerance: float) -> np.ndarray:
    """bool [P]: few points whose polyline stays within `tolerance` of the line (Douglas and Peucker)."""
    keep = np.zeros(len(line), np.bool_)
    keep[0] = True
    keep[-1] = True
    start = 0
    while start < len(line) - 1:
        end = start + 1
        while not keep[end]:
            end += 1
        x = line[start, 0]
        y = line[start, 1]
        farthest = -1
        most = tolerance**2
        for point in range(start + 1, end):
            away = squared_distance_to_segment(
                line[point, 0] - x, line[point, 1] - y, line[end, 0] - x, line[end, 1] - y
            )
            if away > most:
                farthest = point
                most = away
        if farthest < 0:
            start = end
        else:
            keep[farthest] = True
    return keep
