"""Plane geometry. docs/concepts.md describes the frames."""

import numpy as np


def wrap_angle(radians: np.ndarray) -> np.ndarray:
    """Bring the angles into [-pi, pi)."""
    return (radians + np.pi) % (2 * np.pi) - np.pi


def rotate(points: np.ndarray, yaw: np.ndarray) -> np.ndarray:
    """Turn points [N, ..., 2] anticlockwise by yaw [N] radians, in float64."""
    turn = np.exp(1j * np.asarray(yaw, np.float64)).reshape(-1, *[1] * (points.ndim - 1))
    return (np.ascontiguousarray(points, np.float64).view(np.complex128) * turn).view(np.float64)
