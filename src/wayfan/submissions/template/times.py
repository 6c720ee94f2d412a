"""Move paths between a model's steps and the times that a template asks for.

Both count frames ahead. `asked` is float [N, A], as `Template.leads`. `leads` is the model's, int [T]. Where that is
None, the steps are all the distinct asked ones; or, if some lie between frames, just each track's own in their order.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from wayfan.core.errors import WayfanError
from wayfan.core.forecast import Forecast
from wayfan.forecasts.extending import extended

NEAR_STEP = 0.1  # frames; a time so near to a step needs no other step


def frames_to_forecast(asked: np.ndarray) -> np.ndarray:
    """List the whole frames at the asked times, and on both sides of those that lie between two."""
    times = pd.unique(asked[~np.isnan(asked)])
    return np.union1d(np.floor(times + NEAR_STEP).clip(1), np.ceil(times - NEAR_STEP).clip(1)).astype(np.int64)


def is_on_leads(asked: np.ndarray, leads: np.ndarray) -> bool:
    return bool(np.isin(asked[~np.isnan(asked)], _reaching(leads, asked)).all())


def at_asked_times(forecast: Forecast, leads: np.ndarray | None, steps: np.ndarray, asked: np.ndarray) -> Forecast:
    """Interpolate a forecast to [N, K, A]. Past its last step it goes on at its last velocity.

    `steps` are its rows of `forecast_steps`, so that the result does not depend on which rows come together.
    """
    if (given := forecast.modes.shape[2]) < steps.shape[1] and given != (0 if leads is None else len(leads)):
        raise WayfanError(f"The forecast has {given} steps, but {steps.shape[1]} are needed to fill the template.")
    forecast = extended(forecast, steps.shape[1]).at_steps(slice(steps.shape[1]))
    wanted = np.fmin(asked, np.nanmax(asked, 1, keepdims=True))
    return replace(forecast, radius=None).with_paths(lambda paths: _interpolated(paths, steps, wanted))


def at_leads(paths: np.ndarray, asked: np.ndarray, leads: np.ndarray | None) -> np.ndarray:
    """Interpolate paths [N, K, A, C] to [N, K, T, C]. A frame past the asked times, they stand still."""
    last = np.nanmax(asked, 1, keepdims=True)
    wanted = np.fmin(forecast_steps(asked, leads), np.ceil(last)).clip(np.floor(asked[:, :1]))
    return _interpolated(paths, asked, wanted)


def steps_asked(is_known: np.ndarray, asked: np.ndarray, leads: np.ndarray | None) -> np.ndarray:
    """Mark the steps [N, T] that are nearest to the asked times at which `is_known` [N, A] is true."""
    steps = forecast_steps(asked, leads)
    before, share = _brackets(steps, np.nan_to_num(asked))
    is_asked = np.zeros(steps.shape, bool)
    is_asked[np.nonzero(is_known)[0], (before + (share > 0.5))[is_known]] = True
    return is_asked


def forecast_steps(asked: np.ndarray, leads: np.ndarray | None) -> np.ndarray:
    """Give the frames ahead [N, T] of a forecast's steps."""
    if leads is None and np.nansum(asked % 1):
        return asked
    steps = frames_to_forecast(asked) if leads is None else _reaching(leads, asked)
    return np.broadcast_to(steps, (len(asked), len(steps)))


def _reaching(leads: np.ndarray, asked: np.ndarray) -> np.ndarray:
    """Continue the leads at their last spacing, as far as is asked. An earlier time needs two to follow from."""
    gap = np.diff(leads, prepend=0)[-1]
    end = np.nanmax(asked) - NEAR_STEP
    if len(leads) == 1 and np.nanmin(asked) < leads[0] - NEAR_STEP:
        end = max(end, 2 * leads[0])
    return np.r_[leads, np.arange(leads[-1] + gap, end + gap, gap)]


def _interpolated(paths: np.ndarray, known: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Take paths [N, K, S, C] at the times `known` [N, S] to the times `wanted` [N, W], along straight lines."""
    if np.array_equal(known, wanted):
        return paths
    before, share = (values[:, None, :, None] for values in _brackets(known, wanted))
    first, second = (np.take_along_axis(paths, step, 2) for step in (before, before + (share != 0)))
    return np.where(share == 1, second, first + (second - first) * share).astype(paths.dtype)


def _brackets(known: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each wanted time [N, W], find the known one before it, and the share of the way from that to the next."""
    rows = np.arange(len(known))[:, None]
    span = max(np.nanmax(known), wanted.max()) + 2  # it sets the rows apart, so that one search serves them all
    found = np.searchsorted((np.nan_to_num(known, nan=span - 1) + rows * span).ravel(), wanted + rows * span, "right")
    last = (~np.isnan(known)).sum(1, keepdims=True) - 1
    before = np.minimum(found - rows * known.shape[1] - 1, last - 1).clip(0)
    start, end = known[rows, before], known[rows, np.minimum(before + 1, last)]
    return before, np.divide(wanted - start, end - start, out=np.zeros(wanted.shape), where=end > start)
