"""Forecasts and what really happened: the currency of metrics, OOF files, ensembles and submissions."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from wayfan.core.frames import rotate


@dataclass(frozen=True, kw_only=True)
class Rows:
    """Arrays with one row for each sample, and the frame that the sample's points are in.

    A point p lies at `origin + Rot(yaw) p` in the world. Files that hold offsets along the world's axes, as Kaggle's
    do, read with a zero origin and yaw, and with empty scene ids.
    """

    scene_id: np.ndarray  # str [N]
    track_id: np.ndarray  # int64 or str [N]
    timestamp: np.ndarray  # int64 [N]
    origin: np.ndarray  # float64 [N, 2]
    yaw: np.ndarray  # float64 [N]

    def __len__(self) -> int:
        return len(self.timestamp)

    @property
    def knows_places(self) -> bool:
        """Whether the scene ids and the frames are real, which they are not when read from a file of offsets."""
        return bool(np.all(self.scene_id != ""))

    def take(self, rows: np.ndarray | slice) -> Self:
        return type(self)(**{field.name: getattr(self, field.name)[rows] for field in fields(self)})

    def identity(self) -> dict[str, np.ndarray]:
        """The ids and frames alone, as arguments for other rows about the same samples."""
        return {field.name: getattr(self, field.name) for field in fields(Rows)}

    def label(self, row: int) -> str:
        return f"track {self.track_id[row]} at {self.timestamp[row]}"

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        return cls(**{f.name: np.concatenate([getattr(part, f.name) for part in parts]) for f in fields(cls)})


@dataclass(frozen=True, kw_only=True)
class Forecast(Rows):
    modes: np.ndarray  # float [N, K, T, 2], metres
    log_confidence: np.ndarray  # float [N, K]; -inf marks a mode that is only padding

    @property
    def confidence(self) -> np.ndarray:
        """float64 [N, K]."""
        return np.exp(self.log_confidence.astype(np.float64))

    def turned_to(self, yaw: np.ndarray) -> Self:
        """The same forecast on axes that point along `yaw` [N]."""
        if np.array_equal(yaw, self.yaw):
            return self
        return replace(self, modes=rotate(self.modes, self.yaw - yaw), yaw=yaw)


@dataclass(frozen=True, kw_only=True)
class Truth(Rows):
    target: np.ndarray  # float [N, T, 2], metres
    valid: np.ndarray  # bool [N, T]


def log_of(confidence: np.ndarray) -> np.ndarray:
    """The logarithm, in which a confidence of 0 is welcome."""
    with np.errstate(divide="ignore"):
        return np.log(confidence)
