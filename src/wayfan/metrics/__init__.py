"""Scores of forecasts. The names in `__all__` are public: they are what a metric outside the package builds on."""

from wayfan.core.forecast import Forecast, Truth
from wayfan.metrics.base import Metric

__all__ = ["Forecast", "Metric", "Truth"]
