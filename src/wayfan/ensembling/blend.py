"""The one blend of weighted members. The six built-in methods are presets, which differ in what they search."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self, cast

from wayfan.core.forecast import Forecast, Truth
from wayfan.ensembling.blender import Blender, BlendOptions, Fit, MemberForecasts
from wayfan.ensembling.pairing import average_paired
from wayfan.ensembling.searching import reduction_search, weight_search
from wayfan.forecasts.mixture import Reducer, reduce_forecast
from wayfan.forecasts.selection import SELECTIONS, tempered
from wayfan.metrics.base import Metric


@dataclass(frozen=True)
class Blend(Blender):
    reducer: Reducer  # brings each member to `modes` modes before they are paired
    modes: int
    weights: Sequence[float]
    reduction: str  # paired, gmm, kmeans, or one of `SELECTIONS`
    temperature: float = 1  # of the members' confidences, before they are reduced

    takes_weights = True
    keeps_worlds = True
    is_thread_safe = True
    # A preset sets these.
    named_reduction: ClassVar[str | None] = None  # the metric's usual one if not given
    fits_weights: ClassVar[bool] = False
    searches_reduction: ClassVar[bool] = False  # and the temperature

    @classmethod
    def fit(cls, members: MemberForecasts, truth: Truth | None, options: BlendOptions) -> Self:
        if truth is None:
            return cls._unfitted(members, options, has_labels=False)
        return cast(Self, cls.fitter(members, truth, options)(members, truth))

    @classmethod
    def fitter(cls, members: MemberForecasts, truth: Truth, options: BlendOptions) -> Fit:
        start = cls._unfitted(members, options, has_labels=True)
        fits_weights = cls.fits_weights and not options.weights
        if cls.searches_reduction:
            return reduction_search(start, members, truth, options, fits_weights)
        return weight_search(start, members, truth, options) if fits_weights else lambda *_: start

    @classmethod
    def _unfitted(cls, members: MemberForecasts, options: BlendOptions, has_labels: bool) -> Self:
        count = len(members.forecasts)
        reduction = cls.named_reduction or default_method(options.metric, can_be_checked=has_labels)
        reducer = options.metric.reducer if reduction == "paired" else cast(Reducer, reduction)
        return cls(reducer, options.modes, options.weights or (1 / count,) * count, reduction)

    def merge(self, members: MemberForecasts) -> Forecast:
        used = [member for member, weight in enumerate(self.weights) if weight]
        forecasts = [members.forecasts[member] for member in used]
        if self.temperature != 1:
            forecasts = [tempered(forecast, self.temperature) for forecast in forecasts]
        if not members.is_joint:  # the chunks then cut through moments, even if only joint members have a weight
            forecasts = [replace(forecast, world=None) for forecast in forecasts]
        weights = [self.weights[member] for member in used]
        if self.reduction == "paired":
            return average_paired(forecasts, weights, self.modes, self.reducer)
        if self.reduction in SELECTIONS:
            return SELECTIONS[self.reduction].choose(Forecast.pooled(forecasts, weights), self.modes)
        return reduce_forecast(Forecast.pooled(forecasts, weights), self.modes, cast(Reducer, self.reduction))

    def blend_chunk(self, chunk: MemberForecasts) -> Forecast:
        return self.merge(chunk)  # which needs no check, and reads only the members that have a weight


_PRESETS: dict[str, dict[str, object]] = {
    "paired": {"named_reduction": "paired", "fits_weights": True},
    "gmm": {"named_reduction": "gmm", "fits_weights": True},
    "kmeans": {"named_reduction": "kmeans", "fits_weights": True},
    "mean": {},
    "reduce": {"searches_reduction": True, "needs_labels": True},
    "hill_climb": {"searches_reduction": True, "needs_labels": True, "fits_weights": True},
}
PRESETS: dict[str, type[Blend]] = {name: type(name, (Blend,), keys) for name, keys in _PRESETS.items()}


def default_method(metric: Metric, can_be_checked: bool) -> str:
    """Name the metric's usual reduction. Pairing assumes that members foresee the same outcomes, so needs a check."""
    return "paired" if metric.reducer == "gmm" and can_be_checked else metric.reducer
