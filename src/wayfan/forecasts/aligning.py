"""Bring a forecast into the order, the steps and the frames of other rows about the same samples."""

from dataclasses import replace

import numpy as np

from wayfan.core.errors import WayfanError
from wayfan.core.forecast import Forecast, Truth, anchor
from wayfan.core.units import Units, on_grid_of
from wayfan.forecasts.extending import extended
from wayfan.forecasts.joining import match_rows

_SAME_PLACE = 0.01  # metres


def aligned(
    forecast: Forecast,
    rows: Forecast | Truth,
    name: str,
    rows_name: str,
    units: Units | None,
    may_have_more: bool = False,
) -> Forecast:
    """Join by id, and refuse a forecast that lacks any of the rows, their steps or their channels.

    `units` are the data's. Give None if both sides are in the agents' own frames, which must then agree.
    """
    order = match_rows(forecast, rows, name, rows_name, may_have_more)
    if not np.array_equal(order, np.arange(len(forecast))):  # most are in order, and a copy costs as much as scoring
        forecast = forecast.take(order)
    return shaped_like(forecast, rows, name, rows_name, units)


def shaped_like(forecast: Forecast, rows: Forecast | Truth, name: str, rows_name: str, units: Units | None) -> Forecast:
    """Do the rest of `aligned`, for a forecast that is already in the order of the rows."""
    steps = rows.valid.shape[1] if isinstance(rows, Truth) else rows.modes.shape[2]
    if forecast.horizon is not None:  # what lies past a horizon never counts, so it is cut or padded
        is_past = np.arange(steps) >= forecast.horizon[:, None]
        if isinstance(rows, Truth) and len(short := np.argwhere(rows.valid & is_past)):
            raise WayfanError(f"{name} lacks step {short[0, 1] + 1} of {rows.label(short[0, 0])}, which has a label.")
        forecast = extended(replace(forecast, horizon=forecast.horizon.clip(max=steps)))
        forecast = forecast.at_steps(np.arange(steps).clip(max=forecast.modes.shape[2] - 1))
    if forecast.modes.shape[2] != steps:
        raise WayfanError(f"{name} has {forecast.modes.shape[2]} steps, but {rows_name} has {steps}.")
    if missing := [channel for channel in rows.channel_names if channel not in forecast.channel_names]:
        raise WayfanError(f"{name} lacks {', '.join(missing)}, which {rows_name} has.")
    if units is None and np.abs(forecast.origin - rows.origin).max() > _SAME_PLACE:
        raise WayfanError(f"{name} and {rows_name} place the same agents differently: their data differs.")
    if units == "degrees":
        frames, modes = anchor(on_grid_of(forecast.in_world(forecast.modes), rows.origin))
        forecast = replace(forecast, origin=frames["origin"], yaw=frames["yaw"], modes=modes)
    return forecast.moved_to(rows)
