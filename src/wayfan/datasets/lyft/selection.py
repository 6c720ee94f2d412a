"""The competition's rules for which agents are reliable enough to predict."""

import numpy as np

from wayfan.core.frames import wrap_angle
from wayfan.core.scene import Kind

FIRST_ROAD_USER_LABEL = 3
# Labels 3 to 15: car, van, tram, bus, truck, emergency, other; four kinds of two-wheeler; pedestrian; animal.
KIND_OF_ROAD_USER = np.array([Kind.VEHICLE] * 7 + [Kind.CYCLIST] * 4 + [Kind.PEDESTRIAN, Kind.OTHER], np.uint8)

DEFAULT_THRESHOLD = 0.5
MAX_METRES_FROM_RECORDER = 50
MAX_YAW_CHANGE = np.radians(30)
MAX_AREA_RATIO = 1.1
MIN_AREA = 0.01  # square metres


def classify(label_probabilities: np.ndarray, threshold: float) -> np.ndarray:
    """Kind [N] from probabilities [N, 17]: clutter, unless the road users' labels sum to over `threshold`."""
    road_users = label_probabilities[:, FIRST_ROAD_USER_LABEL : FIRST_ROAD_USER_LABEL + len(KIND_OF_ROAD_USER)]
    return np.where(road_users.sum(1) > threshold, KIND_OF_ROAD_USER[road_users.argmax(1)], np.uint8(Kind.CLUTTER))


def good_rows(agents: np.ndarray, kind: np.ndarray, recorder: np.ndarray) -> np.ndarray:
    """bool [N]: road users that are near the ego vehicle, whose position [N, 2] is given for each row."""
    distance = np.hypot(*(agents["centroid"].astype(np.float64) - recorder).T)
    return (kind != Kind.CLUTTER) & (distance < MAX_METRES_FROM_RECORDER)


def reliable_frames(agents: np.ndarray, frame: np.ndarray, is_good: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each of a scene's rows, how many frames its unbroken run of good rows reaches back and ahead."""
    rows = np.flatnonzero(is_good)
    rows = rows[np.argsort(agents["track_id"][rows], kind="stable")]
    area = agents["extent"][rows, :2].prod(1)
    smaller = np.minimum(area[1:], area[:-1])
    larger = np.maximum(area[1:], area[:-1])
    starts_run = np.ones(len(rows), bool)
    starts_run[1:] = ~(
        (np.diff(agents["track_id"][rows]) == 0)
        & (np.diff(frame[rows]) == 1)
        & (np.abs(wrap_angle(np.diff(agents["yaw"][rows].astype(np.float64)))) < MAX_YAW_CHANGE)
        & (smaller >= MIN_AREA)
        & (larger / np.maximum(smaller, MIN_AREA) < MAX_AREA_RATIO)
    )
    run = np.cumsum(starts_run) - 1
    past, future = np.zeros((2, len(agents)), np.int64)
    past[rows] = np.arange(len(rows)) - np.flatnonzero(starts_run)[run]
    future[rows] = np.bincount(run)[run] - 1 - past[rows]
    return past, future
