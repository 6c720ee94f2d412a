"""Bring members' forecasts into one order and one frame. Rows are joined by id."""

from collections.abc import Container, Sequence

import numpy as np

from wayfan.core.errors import WayfanError
from wayfan.core.forecast import Forecast, Rows
from wayfan.forecasts.horizons import with_steps
from wayfan.forecasts.joining import match_rows
from wayfan.forecasts.long_table import regridded
from wayfan.io.units import Units

MAX_POOLED_POINTS = 500_000_000  # samples x modes x steps over all members: 4 GB
_SAME_PLACE = 0.01  # metres


def align(
    forecasts: list[Forecast], names: Sequence[str], files: Container[int] = (), units: Units = "m"
) -> list[Forecast]:
    """Put each in the order and the frame of the first run. The list is changed in place, to hold one copy.

    `files` are the members that come from submission files alone, whose frames are not the agents' own.
    """
    lead = next((index for index in range(len(names)) if index not in files), 0)
    forecasts[:] = [with_steps(forecast, forecasts[lead].modes.shape[2]) for forecast in forecasts]
    steps = {name: forecast.modes.shape[2] for name, forecast in zip(names, forecasts, strict=True)}
    if len(set(steps.values())) > 1:
        raise WayfanError(f"The members predict different numbers of steps: {steps}.")
    if sum(forecast.modes.size for forecast in forecasts) > 2 * MAX_POOLED_POINTS:
        raise WayfanError(f"The members hold over {MAX_POOLED_POINTS:,} points. Use fewer members or samples.")
    wanted = Rows(**forecasts[lead].identity())
    for index, name in enumerate(names):
        own = forecasts[index].take(match_rows(forecasts[index], wanted, f"'{name}'", f"'{names[lead]}'"))
        if index not in files and np.abs(own.origin - wanted.origin).max() > _SAME_PLACE:
            raise WayfanError(f"'{name}' and '{names[lead]}' place the same agents differently: their data differs.")
        modes = (regridded(own, wanted, units) if index in files else own.moved_to(wanted)).modes.astype(
            np.float32, copy=False
        )
        forecasts[index] = Forecast(
            **wanted.identity(), modes=modes, log_confidence=own.log_confidence, world=own.world
        )
    return forecasts
