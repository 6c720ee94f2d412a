"""What a reader yields: scenes and maps in world metres, with nothing of their file format left."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from enum import IntEnum
from pathlib import Path

import numpy as np


class Kind(IntEnum):
    """An agent's class: `VEHICLE`, `CYCLIST`, `PEDESTRIAN`, `OTHER`, or `CLUTTER` for a doubtful detection."""

    CLUTTER = 0  # a doubtful detection: never drawn or a neighbour, but it counts in a target's own track
    VEHICLE = 1
    CYCLIST = 2
    PEDESTRIAN = 3
    OTHER = 4


class Role(IntEnum):
    CONTEXT = 0  # never a sample
    CANDIDATE = 1  # a sample if it passes the experiment's filter
    REQUIRED = 2  # always a sample, as the rows of a competition's test set are


class Light(IntEnum):
    """Ordered by strictness: the strictest wins where several signals govern one lane."""

    UNKNOWN = 0
    GREEN = 1
    YELLOW = 2
    RED = 3


class LineKind(IntEnum):
    STOP = 0  # where traffic halts, at a light or a sign
    EDGE = 1  # of the road: a kerb, a rail or a wall
    CROSSING = 2  # the side of a crossing that the map does not outline
    SOLID = 3  # paint
    DASHED = 4
    OTHER = 5
    WALKWAY = 6  # the whole outline of one, which ends where it starts


@dataclass(frozen=True)
class Polyline:
    kind: LineKind
    points: np.ndarray  # float64 [P, 2], P >= 1; their order means nothing


@dataclass(frozen=True)
class Lane:
    left: np.ndarray  # float64 [L, 2], in the direction of travel
    right: np.ndarray  # float64 [R, 2], likewise


@dataclass(frozen=True)
class Picture:
    """A view of the ground from above. Its pixels stay in the file until they are stored."""

    path: Path
    size: tuple[int, int]  # width and height
    world_from_pixel: np.ndarray  # float64 [2, 3], from (column, row, 1); whole numbers are the centres of pixels
    in_degrees: bool = False  # whether that gives longitude and latitude, and not metres


@dataclass(frozen=True)
class RoadMap:
    lanes: Sequence[Lane] = ()
    crosswalks: Sequence[np.ndarray] = ()  # float64 [P, 2] outlines
    drivable_areas: Sequence[np.ndarray] = ()  # likewise, and not always convex
    lines: Sequence[Polyline] = ()  # stored only for a `Source` with `has_lines`
    picture: Picture | None = None


def side_records(count: int, **columns: np.ndarray) -> np.ndarray:
    """Make `count` records, with a field for each of these arrays [count, ...]."""
    records = np.empty(count, [(name, values.dtype, values.shape[1:]) for name, values in columns.items()])
    for name, values in columns.items():
        records[name] = values
    return records


@dataclass(frozen=True)
class Observations:
    """One row for each time that an agent was seen, sorted by frame."""

    frame: np.ndarray  # int [N], counting from 0 in the scene
    track_id: np.ndarray  # int64 or str [N], the data's own ids
    position: np.ndarray  # float64 [N, 2]
    yaw: np.ndarray  # float [N], radians anticlockwise from +x
    velocity: np.ndarray  # float [N, 2], m/s, as known at that time
    size: np.ndarray  # float [N, 2], length and width
    kind: np.ndarray  # Kind [N]
    role: np.ndarray  # Role [N]
    past: np.ndarray  # int [N], reliable frames before this one
    future: np.ndarray  # int [N], reliable frames after this one
    # `side_records` [N]: what else is known of each row, at its time. Each field is a column of the store.
    side: np.ndarray = field(default_factory=lambda: side_records(0))

    def __post_init__(self) -> None:
        if not self.side.dtype.names:
            object.__setattr__(self, "side", side_records(len(self.frame)))

    def take(self, rows: np.ndarray | slice) -> "Observations":
        return Observations(*(getattr(self, column.name)[rows] for column in fields(self)))

    @classmethod
    def by_frame(cls, *parts: "Observations") -> "Observations":
        """Join the rows of all the parts, which may be in any order, and sort them."""
        order = np.argsort(np.concatenate([part.frame for part in parts]), kind="stable")
        return cls(*(np.concatenate([getattr(part, column.name) for part in parts])[order] for column in fields(cls)))


@dataclass(frozen=True)
class LaneLights:
    """One row for each frame, lane and signal that governs it."""

    frame: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    lane: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))  # index into RoadMap.lanes
    state: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint8))  # Light


@dataclass(frozen=True)
class Scene:
    """The tracks of one recording, on evenly spaced frames. `scene_from_arrays` makes one."""

    id: str
    timestamps: np.ndarray  # int64 or str [F], the data's own time value for each of the evenly spaced frames
    observations: Observations
    lights: LaneLights = field(default_factory=LaneLights)
    map_index: int = -1  # which of its source's maps it lies on; -1 for none
    groups: Mapping[str, str] = field(default_factory=dict)  # coarser units for folds, such as {"drive": ...}
    recording: str = ""  # the same wherever these observations appear, so that leaks are found; the id if empty
    lags: np.ndarray | None = None  # float [F], seconds from each timestamp to its frame, where they differ
