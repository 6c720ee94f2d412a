"""What the blending methods have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from wayfan.core.forecast import Forecast, Truth
from wayfan.data.folds import assign_folds

ROWS_AT_ONCE = 2048
CROSS_FIT_PARTS = 4


@dataclass(frozen=True)
class MemberForecasts:
    """What the members say about the same samples, in one order."""

    forecasts: Sequence[Forecast]
    embedding: np.ndarray | None = None  # float32 [N, D]: the members', side by side

    def __len__(self) -> int:
        return len(self.forecasts[0])

    def take(self, rows: np.ndarray | slice) -> Self:
        embedding = None if self.embedding is None else self.embedding[rows]
        return type(self)([forecast.take(rows) for forecast in self.forecasts], embedding)

    def chunks(self) -> Iterator[Self]:
        return (self.take(slice(start, start + ROWS_AT_ONCE)) for start in range(0, len(self), ROWS_AT_ONCE))


class Blender(ABC):
    @abstractmethod
    def blend_chunks(self, members: MemberForecasts) -> Iterator[Forecast]:
        """The blend, in order, in the first member's frame."""

    @abstractmethod
    def state(self) -> dict[str, Any]:
        """What `restore_blender` needs: numbers, text and tensors."""

    def blend(self, members: MemberForecasts) -> Forecast:
        return Forecast.concatenate(list(self.blend_chunks(members)))


def cross_fit(fit: Callable[[MemberForecasts, Truth], Blender], members: MemberForecasts, truth: Truth) -> Forecast:
    """Blend every sample with a blender that was fitted on other scenes only."""
    part_of_row = assign_folds(truth.scene_id, CROSS_FIT_PARTS)
    blends = []
    for part in np.unique(part_of_row):
        is_held_out = part_of_row == part
        blends.append(fit(members.take(~is_held_out), truth.take(~is_held_out)).blend(members.take(is_held_out)))
    return Forecast.concatenate(blends).take(np.argsort(np.argsort(part_of_row, kind="stable")))
