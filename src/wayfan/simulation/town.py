"""The roads: a few junctions under lights. One lane each way serves every turn, so turns are ambiguous."""

from dataclasses import dataclass
from functools import cached_property
from itertools import permutations

import numpy as np

from wayfan.core.scene import Lane

LANE_WIDTH = 3.5
STOP_LINE = 12.0  # metres from a junction's centre
CROSSWALK = 8.5
ARM_LENGTH = 90.0
APPROACH = ARM_LENGTH - STOP_LINE  # metres along a route to its stop line

# Points are complex numbers, x + iy, in world metres.


@dataclass(frozen=True)
class Route:
    entry: int  # arms
    exit: int
    turn: float  # radians, positive to the left
    points: np.ndarray  # complex [P]: two on the way in, the curve between them and the last two

    @cached_property
    def distances(self) -> np.ndarray:
        return np.r_[0, np.abs(np.diff(self.points)).cumsum()]

    def at(self, distance: np.ndarray) -> np.ndarray:
        return np.interp(distance, self.distances, self.points)


@dataclass(frozen=True)
class Junction:
    centre: complex
    bearings: tuple[float, ...]  # of its arms, in degrees. Even arms share one green phase, and odd arms the other

    def point(self, arm: int, out: np.ndarray | float, left: np.ndarray | float) -> np.ndarray:
        """A point `out` metres along an arm and `left` metres to the side, looking outwards."""
        return self.centre + (out + 1j * np.asarray(left)) * np.exp(1j * np.radians(self.bearings[arm]))

    def way_in(self, arm: int) -> np.ndarray:
        return self.point(arm, np.array([ARM_LENGTH, STOP_LINE]), LANE_WIDTH / 2)

    def way_out(self, arm: int) -> np.ndarray:
        return self.point(arm, np.array([STOP_LINE, ARM_LENGTH]), -LANE_WIDTH / 2)

    def crosswalk(self, arm: int) -> np.ndarray:
        return as_xy(
            self.point(arm, CROSSWALK + np.array([-1.5, 1.5, 1.5, -1.5]), np.array([-1, -1, 1, 1]) * LANE_WIDTH)
        )

    @cached_property
    def routes(self) -> list[Route]:
        return [self._route(*arms) for arms in permutations(range(len(self.bearings)), 2)]

    def _route(self, entry: int, exit: int) -> Route:
        start, stop = self.way_in(entry)
        leave, end = self.way_out(exit)
        handle = 0.38 * abs(leave - stop) / APPROACH
        first = stop + (stop - start) * handle
        second = leave - (end - leave) * handle
        t = np.linspace(0, 1, 16)
        curve = (1 - t) ** 3 * stop + 3 * (1 - t) ** 2 * t * first + 3 * (1 - t) * t**2 * second + t**3 * leave
        return Route(entry, exit, float(np.angle((end - leave) / (stop - start))), np.r_[start, curve, end])


JUNCTIONS = (
    Junction(500 - 1200j, (20, 110, 200, 290)),
    Junction(800 - 1050j, (-35, 55, 145)),
    Junction(350 - 800j, (65, 140, 245, 320)),
)


def as_xy(points: np.ndarray) -> np.ndarray:
    return np.stack([points.real, points.imag], -1)


def lane_along(middle: np.ndarray) -> Lane:
    heading = np.gradient(middle)
    to_left = 1j * heading / np.abs(heading) * LANE_WIDTH / 2
    return Lane(as_xy(middle + to_left), as_xy(middle - to_left))
