"""Forecasts and what really happened: the currency of metrics, OOF files, ensembles and submissions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from pandas import factorize
from pandas.util import hash_array

from wayfan.core.channels import HEIGHT
from wayfan.core.frames import rotate, wrap_angle


@dataclass(frozen=True, kw_only=True)
class Rows:
    """Arrays with one row for each sample, and the frame that the sample's points are in.

    A point p lies at `origin + Rot(yaw) p` in the world. Files that hold offsets along the world's axes, as Kaggle's
    do, read with a zero origin and yaw, and with empty scene ids.
    """

    scene_id: np.ndarray  # str [N]
    track_id: np.ndarray  # int64 or str [N]
    timestamp: np.ndarray  # [N], the data's own value: int64, float64 or str
    origin: np.ndarray  # float64 [N, 2]
    yaw: np.ndarray  # float64 [N]
    horizon: np.ndarray | None = None  # int [N], the steps that count, where the data gives each sample its own

    NO_TIME: ClassVar = ""  # the timestamp of a row from a file that has none

    def __len__(self) -> int:
        return len(self.timestamp)

    @property
    def knows_places(self) -> bool:
        """Whether the scene ids and the frames are real, which they are not when read from a file of offsets."""
        return bool(np.all(self.scene_id != ""))

    @property
    def has_origins(self) -> bool:
        """Whether the frames are real. A file of world points may name no scenes."""
        return self.knows_places or bool(self.origin.any())

    def moments(self) -> np.ndarray:
        """int64 [N]: one number for all the rows of a scene and timestamp, and the same in any batch or file."""
        columns = map(factorize, (self.scene_id, self.timestamp))
        scenes, times = (hash_array(ids.astype(str).astype(object), categorize=False)[rows] for rows, ids in columns)
        return (hash_array(scenes) ^ times).view(np.int64)

    def start_of_last_moment(self) -> int:
        """Find where the last moment starts, as later rows may belong to it. Give 0 if its rows are not together."""
        is_last = (self.scene_id == self.scene_id[-1]) & (self.timestamp == self.timestamp[-1])
        start = int(is_last.argmax())
        return start if is_last[start:].all() else 0

    def arrays(self) -> dict[str, np.ndarray]:
        """Gather the fields that have a row for each sample."""
        return {name: array for name, array in vars(self).items() if isinstance(array, np.ndarray)}

    def take(self, rows: np.ndarray | slice) -> Self:
        return replace(self, **{name: array[rows] for name, array in self.arrays().items()})

    def identity(self) -> dict[str, Any]:
        """Give the ids and frames alone, as arguments for other rows about the same samples."""
        return {field.name: getattr(self, field.name) for field in fields(Rows)}

    def label(self, row: int) -> str:
        scene = f" in scene {self.scene_id[row]}" if self.scene_id[row] else ""
        time = "" if self.timestamp[row] == self.NO_TIME else f" at {self.timestamp[row]}"
        return f"track {self.track_id[row]}{time}{scene}"

    def in_world(self, points: np.ndarray) -> np.ndarray:
        """float64: the rows' points [N, ..., 2] in the world."""
        return rotate(points, self.yaw) + self.origin.reshape(-1, *[1] * (points.ndim - 2), 2)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        arrays = {name: np.concatenate([getattr(part, name) for part in parts]) for name in parts[0].arrays()}
        return replace(parts[0], **arrays)


class Mixing(NamedTuple):
    """What a reducer finds: K new modes, each a weighted mean of M old ones."""

    weights: np.ndarray  # float [N, K, M]; each mode's sum to 1
    confidence: np.ndarray  # float [N, K]


@dataclass(frozen=True, kw_only=True)
class Forecast(Rows):
    """K weighted modes of T steps for each of N samples. A point p lies at `origin + Rot(yaw) p` in the world.

    Attributes:
        scene_id: str [N].
        track_id: int64 or str [N].
        timestamp: [N], the data's own value at the last observed step.
        origin: float64 [N, 2], the agent's position in the world.
        yaw: float64 [N], its heading in the world.
        modes: float [N, K, T, 2], metres in the agent's frame.
        log_confidence: float [N, K]; -inf marks a mode that is only padding.
        confidence: float64 [N, K].
        world: int64 [N], in a joint forecast: mode k of all rows with one number is a world, with one confidence.
        radius: float [N, T], metres about each mode, once it is calibrated.
        channels: float [N, K, T, C], what is forecast beside x and y. No frame turns it.
        channel_names: The names of those C channels. Any `z` comes first.
    """

    modes: np.ndarray
    log_confidence: np.ndarray
    world: np.ndarray | None = None  # the rows' `moments`
    radius: np.ndarray | None = None
    channels: np.ndarray | None = None
    channel_names: tuple[str, ...] = ()

    @property
    def confidence(self) -> np.ndarray:
        """float64 [N, K]."""
        return np.exp(self.log_confidence.astype(np.float64))

    @property
    def points(self) -> np.ndarray:
        """The modes with their height, if they have one: [N, K, T, 2 or 3], in metres."""
        return _with_height(self.modes, self.channels, self.channel_names)

    def with_paths(self, change: Callable[[np.ndarray], np.ndarray], **others: Any) -> Self:
        """Apply one change to the modes and to the channels, each [N, K, T, ...], and replace any other fields."""
        channels = None if self.channels is None else change(self.channels)
        return replace(self, modes=change(self.modes), channels=channels, **others)

    def at_steps(self, steps: np.ndarray | slice) -> Self:
        radius = None if self.radius is None else self.radius[:, steps]
        return self.with_paths(lambda paths: paths[:, :, steps], radius=radius)

    def picked(self, modes: np.ndarray) -> Self:
        """Keep these modes [N, K'] of each row, with their confidences as they are."""
        chosen = np.arange(len(self))[:, None], modes
        return self.with_paths(lambda paths: paths[chosen], log_confidence=self.log_confidence[chosen])

    def mixed(self, mixing: Mixing) -> Self:
        """Make the new modes, in float32 and likeliest first."""
        order = np.argsort(-mixing.confidence, axis=1, kind="stable")
        chosen = np.arange(len(self))[:, None], order
        weights = mixing.weights[chosen].astype(np.float32, copy=False)

        def mix(paths: np.ndarray) -> np.ndarray:
            flat = paths.reshape(*paths.shape[:2], -1).astype(np.float32, copy=False)
            return (weights @ flat).reshape(*order.shape, *paths.shape[2:])

        return self.with_paths(mix, log_confidence=log_of(mixing.confidence[chosen]))

    @classmethod
    def pooled(cls, forecasts: Sequence[Self], weights: Sequence[float] | np.ndarray | None = None) -> Self:
        """Make one mixture of all their modes, in the first one's frame. Their rows are in one order.

        It is joint if they all are.
        """
        first = forecasts[0]
        shares = np.ones(len(forecasts)) if weights is None else np.asarray(weights, np.float64)
        log_shares = log_of(shares / shares.sum())
        channels = [part.channels for part in forecasts if part.channels is not None]
        return replace(
            first,
            modes=np.concatenate([part.turned_to(first.yaw).modes for part in forecasts], 1, dtype=np.float32),
            channels=np.concatenate(channels, 1) if channels else None,
            log_confidence=np.hstack([part.log_confidence + log_shares[n] for n, part in enumerate(forecasts)]),
            world=first.world if all(part.world is not None for part in forecasts) else None,
            radius=None,
        )

    def turned_to(self, yaw: np.ndarray) -> Self:
        """Give the same forecast on axes that point along `yaw` [N]."""
        if np.array_equal(yaw, self.yaw):
            return self
        return replace(self, modes=rotate(self.modes, self.yaw - yaw), yaw=yaw)

    def moved_to(self, rows: Rows) -> Self:
        """Give the same forecast in the frames of other rows about the same samples, and under their ids."""
        modes = self.turned_to(rows.yaw).modes
        if self.has_origins and rows.has_origins and not np.array_equal(self.origin, rows.origin):
            modes = modes + rotate(self.origin - rows.origin, -rows.yaw)[:, None, None]
        identity = {name: array for name, array in rows.identity().items() if array is not None}
        return replace(self, **identity, modes=modes)


@dataclass(frozen=True, kw_only=True)
class Truth(Rows):
    """What really happened to each of N samples: `target` [N, T, 2] in the agent's frame, and `valid` [N, T]."""

    target: np.ndarray  # float [N, T, 2], metres
    valid: np.ndarray  # bool [N, T]
    channels: np.ndarray | None = None  # float [N, T, C], as a forecast's; NaN where one is not known
    channel_names: tuple[str, ...] = ()
    is_in_degrees: bool = False  # whether the world is a projection of the globe, on which distances are great circles
    # These are given only to a metric that `needs` them.
    step_seconds: np.ndarray | None = None  # float [N], from one target step to the next
    kind: np.ndarray | None = None  # Kind [N]
    size: np.ndarray | None = None  # float [N, 2], length and width
    speed: np.ndarray | None = None  # float [N], m/s when the forecast starts
    heading: np.ndarray | None = None  # float [N, T], radians in the world: less `yaw`, they are in the rows' frames
    end: np.ndarray | None = None  # float [N, 4], the `end_state` in the last frame that shows it, within the horizon

    FACTS: ClassVar = ("step_seconds", "kind", "size", "speed", "heading", "end")

    @property
    def points(self) -> np.ndarray:
        """The target with its height, if it has one: [N, T, 2 or 3], in metres."""
        return _with_height(self.target, self.channels, self.channel_names)


def _with_height(planar: np.ndarray, channels: np.ndarray | None, names: tuple[str, ...]) -> np.ndarray:
    return np.concatenate([planar, channels[..., :1]], -1) if channels is not None and names[0] == HEIGHT else planar


def end_state(moved: np.ndarray, first_yaw: np.ndarray, last_yaw: np.ndarray, speed: np.ndarray) -> np.ndarray:
    """float32 [N, 4]: a move in the world [N, 2] as metres ahead and to the left, the turn in radians, the speed."""
    turn = wrap_angle(last_yaw - first_yaw)
    return np.column_stack([rotate(moved, -first_yaw), turn, speed]).astype(np.float32)


def anchor(points: np.ndarray) -> tuple[dict[str, Any], np.ndarray]:
    """Give frames that start at each row's first world point [N, ..., 2], and the points in those frames."""
    origin = points.reshape(len(points), -1, 2)[:, 0].copy()
    return {"origin": origin, "yaw": np.zeros(len(points))}, points - origin.reshape(-1, *[1] * (points.ndim - 2), 2)


def log_of(confidence: np.ndarray) -> np.ndarray:
    """Take the logarithm, with no warning for a confidence of 0."""
    with np.errstate(divide="ignore"):
        return np.log(confidence)
