"""A path between its points, as nuScenes' off-road rate takes it."""

import numpy as np

POINTS = 200
SMOOTHING = 0.1  # squared metres, summed over a path


def smoothed(paths: np.ndarray) -> np.ndarray:
    """[..., POINTS, 2] along cubic splines near paths [..., T, 2]. With under 4 distinct points, just those."""
    from scipy.interpolate import splev, splprep

    along = np.linspace(0, 1, POINTS)
    curves = np.empty((*paths.shape[:-2], POINTS, 2))
    for index in np.ndindex(paths.shape[:-2]):
        points = np.array(list(dict.fromkeys(map(tuple, paths[index].tolist()))))
        curves[index] = points[np.arange(POINTS) % len(points)]
        if len(points) > 3 and np.isfinite(points).all():
            (spline, _), _, fault, _ = splprep(points.T, s=SMOOTHING, full_output=True)
            if fault < 10:  # or else two points are too near to be told apart
                curves[index] = np.transpose(splev(along, spline))
    return curves
