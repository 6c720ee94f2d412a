"""How the lights, cars and pedestrians at one junction move. Everything here is the truth, free of sensor noise."""

from dataclasses import dataclass

import numpy as np

from wayfan.core.scene import Kind, Light
from wayfan.simulation.town import APPROACH, CROSSWALK, LANE_WIDTH, Junction

STEP_SECONDS = 0.1
WARM_UP_FRAMES = 250  # simulated before the recording starts, so that it opens on a busy road
GREEN = 11.0  # seconds
YELLOW = 3.0
CLEARING = 2.0
SECONDS_BETWEEN_CARS = 2.2

# The intelligent driver model of Treiber, Hennecke and Helbing
ACCELERATION = 1.8
BRAKING = 2.5
HEADWAY = 1.2
STANDING_GAP = 2.0
TURNING_SPEED = 5.5


@dataclass(frozen=True)
class Mover:
    kind: Kind
    size: tuple[float, float]
    position: np.ndarray  # complex [F]; NaN while it is not there
    yaw: np.ndarray  # [F]


def light_cycle(frames: int, rng: np.random.Generator) -> np.ndarray:
    """Light [WARM_UP_FRAMES + frames, 2], for the even and the odd arms."""
    half = GREEN + YELLOW + CLEARING
    seconds = np.arange(WARM_UP_FRAMES + frames) * STEP_SECONDS + rng.uniform(0, 2 * half)
    phase = (seconds[:, None] + (0, half)) % (2 * half)
    return np.select([phase < GREEN, phase < GREEN + YELLOW], [Light.GREEN, Light.YELLOW], Light.RED)


class Cars:
    """Each follows the car ahead, stops for lights, slows for its turn, and gives way before turning left."""

    def __init__(self, junction: Junction, frames: int, rng: np.random.Generator) -> None:
        count = round(frames * STEP_SECONDS / SECONDS_BETWEEN_CARS)
        self._routes = [junction.routes[index] for index in rng.integers(len(junction.routes), size=count)]
        self._entry, self._exit, self._turn, self._end = np.array(
            [(route.entry, route.exit, route.turn, route.distances[-1]) for route in self._routes]
        ).T
        self._arrival = np.sort(rng.integers(frames, size=count))
        self._cruise = rng.uniform(8, 13, count)
        self._length = rng.uniform(4, 5.2, count)
        self._distance = np.full(count, np.nan)
        self._speed = self._cruise * 0.8
        self._is_waiting = np.ones(count, bool)

    def drive(self, lights: np.ndarray) -> list[Mover]:
        travelled = np.array([self._advance(frame, light) for frame, light in enumerate(lights)])[WARM_UP_FRAMES:]
        return [
            Mover(
                Kind.VEHICLE,
                (length, 0.41 * length),
                route.at(along),
                np.angle(route.at(along + 1) - route.at(along - 1)),
            )
            for route, length, along in zip(self._routes, self._length, travelled.T, strict=True)
        ]

    def _advance(self, frame: int, light: np.ndarray) -> np.ndarray:
        for car in np.flatnonzero(self._is_waiting & (self._arrival <= frame)):
            if not (self._distance[self._entry == self._entry[car]] < 22).any():
                self._distance[car] = 0
                self._is_waiting[car] = False
        gap, closing = self._car_ahead()
        to_line = APPROACH - self._distance - self._length / 2
        stopping = np.where(self._must_stop(light, to_line), self._braking(to_line + 1.5, self._speed), 0)
        is_turning = (np.abs(self._turn) > 0.5) & (to_line < 12) & (self._end - self._distance > APPROACH)
        free = np.maximum(1 - (self._speed / np.where(is_turning, TURNING_SPEED, self._cruise)) ** 4, -1.5)
        change = np.maximum(ACCELERATION * (free - np.maximum(self._braking(gap, closing), stopping)), -7)
        self._speed = np.where(
            np.isnan(self._distance), self._speed, np.maximum(self._speed + change * STEP_SECONDS, 0)
        )
        self._distance = self._distance + self._speed * STEP_SECONDS
        self._distance[self._distance > self._end] = np.nan
        return self._distance.copy()

    def _car_ahead(self) -> tuple[np.ndarray, np.ndarray]:
        """The gap to the nearest car on the same way in or out, and how fast it is closing."""
        left = self._end - self._distance
        share_entry = (self._entry[:, None] == self._entry) & (self._distance < APPROACH + 12)
        share_exit = (self._exit[:, None] == self._exit) & (self._distance > APPROACH)
        ahead = np.where(
            share_entry, self._distance - self._distance[:, None], np.where(share_exit, left[:, None] - left, 0)
        )
        ahead = np.where(ahead > 0, ahead, np.inf)
        leader = ahead.argmin(1)
        return ahead.min(1) - (self._length + self._length[leader]) / 2, self._speed - self._speed[leader]

    def _must_stop(self, light: np.ndarray, to_line: np.ndarray) -> np.ndarray:
        is_near = (to_line < 3 * self._speed) & (to_line > -15) & (self._turn < 0.5)
        is_oncoming = (np.abs(self._entry[:, None] - self._entry) == 2) & is_near
        gives_way = (self._turn > 0.5) & is_oncoming.any(1)
        can_stop = to_line > self._speed**2 / (4 * BRAKING) - 1
        return can_stop & (gives_way | (light[self._entry.astype(int) % 2] != Light.GREEN))

    def _braking(self, gap: np.ndarray, closing: np.ndarray) -> np.ndarray:
        wanted = STANDING_GAP + np.maximum(self._speed * (HEADWAY + closing / (2 * np.sqrt(ACCELERATION * BRAKING))), 0)
        return (wanted / np.maximum(gap, 0.1)) ** 2


def pedestrian(junction: Junction, lights: np.ndarray, rng: np.random.Generator) -> Mover:
    """Walks to a crosswalk, waits until the cars there have red, crosses, and walks away."""
    arm = int(rng.integers(len(junction.bearings)))
    pavement = rng.choice([-1, 1]) * (LANE_WIDTH + 1.5)
    corners = junction.point(arm, np.array([60, CROSSWALK, CROSSWALK, 90]), np.array([1, 1, -1, -1]) * pavement)
    marks = np.r_[0, np.abs(np.diff(corners)).cumsum()]
    pace = rng.uniform(1, 1.7) * STEP_SECONDS
    along = [rng.uniform(25, marks[2])]
    for light in lights[WARM_UP_FRAMES + 1 :, arm % 2]:
        waits = along[-1] < marks[1] <= along[-1] + pace and light != Light.RED
        along.append(along[-1] + pace * (not waits))
    here, behind, ahead = (np.interp(np.add(along, lead), marks, corners) for lead in (0, -0.7, 0.7))
    return Mover(Kind.PEDESTRIAN, (0.7, 0.7), here, np.angle(ahead - behind))


def parked_car(junction: Junction, arm: int, out: float, frames: int) -> Mover:
    position = junction.point(arm, out, -LANE_WIDTH - 3.5)
    return Mover(
        Kind.VEHICLE, (4.5, 1.8), np.full(frames, position), np.full(frames, np.radians(junction.bearings[arm]))
    )
