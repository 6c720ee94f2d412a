"""What the blending methods have in common."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
import pandas as pd

from wayfan.core.cores import usable_cores
from wayfan.core.errors import WayfanError
from wayfan.core.forecast import Forecast, Truth
from wayfan.core.prefetch import prefetch
from wayfan.core.seeding import keyed_bits
from wayfan.forecasts.worlds import are_joint, whole_slices
from wayfan.metrics.base import Metric

ROWS_AT_ONCE = 1024
MAX_THREADS = 8

Job = TypeVar("Job")
Result = TypeVar("Result")


@dataclass(frozen=True)
class MemberForecasts:
    """The members' forecasts of the same samples, in one order and one frame."""

    forecasts: Sequence[Forecast]
    embedding: np.ndarray | None = None  # float32 [N, D]: the members', side by side

    def __len__(self) -> int:
        return len(self.forecasts[0])

    def take(self, rows: np.ndarray | slice) -> Self:
        embedding = None if self.embedding is None else self.embedding[rows]
        return type(self)([forecast.take(rows) for forecast in self.forecasts], embedding)

    def compact(self) -> Self:
        """Give the same rows, laid out to be read many times."""
        return self

    def slices(self) -> Iterator[slice]:
        """Cut the rows into chunks, between worlds."""
        return whole_slices(self.groups(), ROWS_AT_ONCE)

    def chunks(self) -> Iterator[Self]:
        return map(self.take, self.slices())

    @property
    def world(self) -> np.ndarray | None:
        """Each row's world [N], if all the members are joint."""
        return self.forecasts[0].world if are_joint(self.forecasts) else None

    @property
    def is_joint(self) -> bool:
        return self.world is not None

    def groups(self) -> np.ndarray:
        """int [N], from 0: rows with one number stay together. They are a world's, if all the members are joint."""
        return np.arange(len(self)) if (world := self.world) is None else pd.factorize(world)[0]

    def some_rows(self, limit: int) -> np.ndarray:
        """Choose about `limit` rows, or all if there are no more: whole groups, by a seeded draw, in order."""
        groups = self.groups()
        sizes = np.bincount(groups)
        order = np.argsort(keyed_bits(0, "rows to fit a blend on", np.arange(len(sizes))))
        return np.flatnonzero(np.isin(groups, order[: np.searchsorted(sizes[order].cumsum(), limit) + 1]))


@dataclass(frozen=True)
class BlendOptions:
    """What a blend is asked for: its `metric`, its number of `modes`, and any given `weights`."""

    metric: Metric
    modes: int  # of the blend
    weights: tuple[float, ...] | None = None  # given, in place of fitted ones
    length_scale: float = 1.0  # the first member's, for a blender that is a network
    search_samples: int | None = None  # the most that a search scores each blend on, if not its usual number


class Blender(ABC):
    """A way to make one forecast of its members'.

    One that is a dataclass of numbers, text and lists is stored and restored with no more code.
    """

    takes_weights: ClassVar[bool] = False
    keeps_worlds: ClassVar[bool] = False  # whether its blend of joint members is joint too; if not, they are refused
    needs_labels: ClassVar[bool] = False  # whether it is refused members that have no held-out forecasts
    may_ignore_labels: ClassVar[bool] = False  # whether it takes --no-labels
    needs_embedding: ClassVar[bool] = False  # then it is fitted on the training split
    is_thread_safe: ClassVar[bool] = False  # whether it may merge several chunks at once

    @classmethod
    @abstractmethod
    def fit(cls, members: MemberForecasts, truth: Truth | None, options: BlendOptions) -> Self:
        """Fit a blender. `truth` is None where there are no labels to fit on."""

    @classmethod
    def fitter(cls, members: MemberForecasts, truth: Truth, options: BlendOptions) -> "Fit":
        """Give what fits it on any of these scenes. Override this if the fits can share their work."""
        return partial(cls.fit, options=options)

    @abstractmethod
    def merge(self, members: MemberForecasts) -> Forecast:
        """Blend up to about a thousand rows, in the members' frame."""

    def state(self) -> dict[str, Any]:
        """Numbers, text and tensors, as nothing else is ever unpickled."""
        return json.loads(json.dumps(vars(self), default=lambda array: array.tolist()))

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Self:
        return cls(**state)

    def for_each(self, work: Callable[[Job], Result], chunks: Iterable[Job]) -> Iterator[Result]:
        """Work on each chunk in turn, on several threads if it may merge so."""
        return prefetch(work, chunks, min(usable_cores(), MAX_THREADS) if self.is_thread_safe else 0)

    def blend_chunk(self, chunk: MemberForecasts) -> Forecast:
        """Merge, check the result, and give it channels if it has none."""
        blend = self.merge(chunk)
        if not isinstance(blend, Forecast):
            raise WayfanError(f"{type(self).__name__}.merge gave a {type(blend).__name__}, not a Forecast.")
        rows, _, steps, _ = chunk.forecasts[0].modes.shape
        shape = blend.log_confidence.shape
        if len(shape) != 2 or shape[0] != rows or blend.modes.shape != (*shape, steps, 2):
            raise WayfanError(
                f"{type(self).__name__}.merge gave modes of the shape {blend.modes.shape} and log_confidence of "
                f"{shape}, not ({rows}, K, {steps}, 2) and ({rows}, K)."
            )
        return _with_channels(blend, chunk)

    def blend_chunks(self, members: MemberForecasts) -> Iterator[Forecast]:
        return self.for_each(self.blend_chunk, members.chunks())

    def blend(self, members: MemberForecasts) -> Forecast:
        return Forecast.concatenate(list(self.blend_chunks(members)))


Fit = Callable[[MemberForecasts, Truth], Blender]


def _with_channels(blend: Forecast, members: MemberForecasts) -> Forecast:
    """Give a blend of x and y alone its members' channels: for each mode, the mean of each member's nearest mode."""
    first = members.forecasts[0]
    if first.channels is None:
        return blend
    # A blender that replaces one member's modes leaves that member's channels with them, where they do not belong.
    is_left_over = any(np.array_equal(blend.channels, member.channels) for member in members.forecasts)  # type: ignore[arg-type]
    is_a_member = any(np.array_equal(blend.modes, member.modes) for member in members.forecasts)
    if blend.channels is not None and (is_a_member or not is_left_over):
        return blend
    nearest = []
    for member in members.forecasts:
        squared = np.square(blend.modes[:, :, None] - member.modes[:, None]).sum((3, 4))  # [N, K, M]
        closest = np.where(np.isneginf(member.log_confidence)[:, None], np.inf, squared).argmin(2)
        nearest.append(member.picked(closest).channels)
    return replace(blend, channels=np.mean(nearest, 0), channel_names=first.channel_names)  # type: ignore[arg-type]
