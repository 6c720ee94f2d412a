"""The built-in metrics, on each sample's available steps only. docs/scoring.md defines them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from wayfan.core.channels import HEIGHT, Channel, Height
from wayfan.core.errors import WayfanError
from wayfan.core.forecast import Forecast, Truth
from wayfan.core.registry import Registry
from wayfan.core.units import Units, length_symbol, metres_in
from wayfan.metrics.base import Metric
from wayfan.metrics.collisions import CollisionRule
from wayfan.metrics.distances import MISS_METRES, Distances, channel_errors, mode_distances, squared_distances
from wayfan.metrics.driving import DRIVING_METRICS
from wayfan.metrics.joint import JOINT_LABELS, JointError
from wayfan.metrics.top_k import TOP_K_METRICS

LABELS = {
    "nll": "NLL",
    "min_ade": "minADE",
    "min_fde": "minFDE",
    "miss_rate": "miss rate",
    "ade_at_min_fde": "ADE at minFDE",
    "brier_min_fde": "brier-minFDE",
}
OFF_ROAD = "off_road_rate"  # it needs the map, so `data.off_road` measures it
NEED_METRES = ("miss_rate", "joint_miss_rate", "collision_rate", OFF_ROAD)  # of those scored beside any metric


def mode_errors(forecast: Forecast, truth: Truth, distances: Distances | None = None) -> dict[str, np.ndarray]:
    """Give each metric of `LABELS` as float64 [N]. Distances are NaN for a sample with no available step."""
    squared, ade, fde = distances or mode_distances(forecast, truth)
    steps = truth.valid.sum(1)
    rows = np.arange(len(truth))
    min_fde = fde.min(1)
    nearest = np.where(fde == min_fde[:, None], forecast.log_confidence, -np.inf).argmax(1)  # ties go to the likelier
    errors = {
        "min_ade": ade.min(1),
        "min_fde": min_fde,
        "miss_rate": min_fde > MISS_METRES,
        "ade_at_min_fde": ade[rows, nearest],
        "brier_min_fde": min_fde + (1 - forecast.confidence[rows, nearest]) ** 2,
    }
    return {
        # Kaggle's mean counts a sample with no future, as 0.
        "nll": -np.logaddexp.reduce(forecast.log_confidence - squared / 2, axis=1),
        **{name: np.where(steps > 0, values, np.nan) for name, values in errors.items()},
    }


class ModeError(Metric):
    """One of `LABELS`."""

    def per_sample(self, forecast: Forecast, truth: Truth) -> np.ndarray:
        return mode_errors(forecast, truth)[self.name]


class Ade(Metric):
    """The mean distance of the likeliest mode."""

    name = "ade"
    label = "ADE"

    def per_sample(self, forecast: Forecast, truth: Truth) -> np.ndarray:
        distances = mode_distances(forecast.picked(forecast.log_confidence.argmax(1)[:, None]), truth)
        return np.where(truth.valid.any(1), getattr(distances, self.name)[:, 0], np.nan)


class Fde(Ade):
    """The final distance of the likeliest mode."""

    name = "fde"
    label = "FDE"


class Rmse(Metric):
    """Of the modes' weighted mean: for each coordinate, pooled over all steps, in the data's own units."""

    name = "rmse"
    label = "RMSE"
    max_modes = 1

    def per_sample(self, forecast: Forecast, truth: Truth) -> np.ndarray:
        squared = squared_distances(_mean_mode(forecast), truth)[:, 0].sum(1)
        with np.errstate(invalid="ignore"):
            return np.sqrt(squared / ((2 + (HEIGHT in truth.channel_names)) * truth.valid.sum(1))) / self.unit

    def summarise(self, values: np.ndarray, steps: np.ndarray) -> float:
        return np.sqrt(np.average(values**2, weights=steps))


class Mse(Metric):
    """Of the modes' weighted mean: over x, y and every channel, pooled over all steps, each in its own unit."""

    name = "mse"
    label = "MSE"
    max_modes = 1

    def per_sample(self, forecast: Forecast, truth: Truth) -> np.ndarray:
        mean = _mean_mode(forecast)
        squared = squared_distances(mean, replace(truth, channel_names=()))[:, 0].sum(1) / self.unit**2
        cells = 2 * truth.valid.sum(1)
        if names := truth.channel_names:
            units = [self.height_unit or self.unit if name == HEIGHT else 1 for name in names]
            errors = np.where(truth.valid[..., None], channel_errors(mean, truth, names)[:, 0] / units, np.nan)
            squared, cells = squared + np.nansum(errors**2, (1, 2)), cells + (~np.isnan(errors)).sum((1, 2))
        with np.errstate(invalid="ignore"):
            return squared / cells

    def summarise(self, values: np.ndarray, steps: np.ndarray) -> float:
        return float(np.average(values, weights=steps))


def _mean_mode(forecast: Forecast) -> Forecast:
    shares = forecast.confidence / forecast.confidence.sum(1, keepdims=True)

    def mean(paths: np.ndarray) -> np.ndarray:
        return (shares[:, None] @ paths.reshape(*shares.shape, -1)).reshape(len(paths), 1, *paths.shape[2:])

    return forecast.with_paths(mean, log_confidence=np.zeros((len(forecast), 1)))


_MODE_ERRORS = {
    name: type(name, (ModeError,), {"label": label, "reducer": "gmm" if name == "nll" else "kmeans"})
    for name, label in LABELS.items()
}
_MODE_ERRORS |= {name: type(name, (JointError,), {"label": label}) for name, label in JOINT_LABELS.items()}
BUILT_IN: dict[str, type[Metric]] = {**_MODE_ERRORS, "ade": Ade, "fde": Fde, "mse": Mse, "rmse": Rmse}
BUILT_IN |= DRIVING_METRICS | TOP_K_METRICS
METRICS: Registry[type[Metric]] = Registry("metric", BUILT_IN, Metric)


def rewards_more_modes(name: str) -> bool:
    """Say whether the metric takes the best of any number of modes. A user's metric is assumed to."""
    return name not in {"nll", "ade", "fde", "mse", "rmse", *DRIVING_METRICS, *TOP_K_METRICS}


def find_metric(
    spec: str, units: Units, collision_rule: CollisionRule = Metric.collision_rule, channels: Sequence[Channel] = ()
) -> Metric:
    """Make the metric for data in these units. With channels, `mse` is scored beside it, so that they all count."""
    if spec == OFF_ROAD:
        raise WayfanError(
            f"{OFF_ROAD} is scored beside any metric wherever there is a map. It cannot be the one that chooses, as "
            "standing still would win. Name another, such as min_ade."
        )
    metric = METRICS[spec](metres_in(units))
    metric.length_symbol = length_symbol(units)
    if (metric.needs_metres or spec in NEED_METRES) and not metric.has_metres:
        raise WayfanError(
            f"{metric.name} needs metres, but the unit of the positions is not known. Set data_params.units, or "
            "choose another metric, such as min_ade."
        )
    metric.is_in_degrees = units == "degrees"
    metric.height_unit = next((channel.metres for channel in channels if isinstance(channel, Height)), None)
    if channels and metric.name != Mse.name:
        metric.companions = (find_metric(Mse.name, units, collision_rule, channels),)
    metric.collision_rule = collision_rule
    if metric.name in LABELS and type(metric) is not _MODE_ERRORS[metric.name]:  # the built-in one would be scored
        raise WayfanError(f"The metric {spec} is named '{metric.name}', as a built-in one is. Give it another name.")
    return metric
