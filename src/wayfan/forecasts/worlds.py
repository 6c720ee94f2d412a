"""Keep the worlds of joint forecasts whole: when they are merged, cut into chunks or thinned."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from wayfan.core.forecast import Forecast, log_of
from wayfan.metrics.joint import group_means, ranked_modes


def as_joint(forecast: Forecast) -> Forecast:
    """With the worlds that the joint metrics see in it, likeliest first. Its moments must be whole."""
    world = forecast.moments()
    moment = pd.factorize(world)[0]
    mode, confidence = ranked_modes(forecast.log_confidence)
    modes = forecast.modes[np.arange(len(forecast))[:, None], mode]
    return replace(forecast, modes=modes, log_confidence=log_of(group_means(confidence, moment))[moment], world=world)


def are_joint(forecasts: Sequence[Forecast]) -> bool:
    return all(forecast.world is not None for forecast in forecasts)


def merge_worlds(merge: Callable[..., Forecast], *forecasts: Forecast) -> Forecast:
    """Apply a merge of single agents' modes to joint forecasts, whose rows are in one order.

    It is shown each moment as one agent, whose modes are all the agents' paths end to end.
    """
    first = forecasts[0]
    assert first.world is not None
    turned = [forecast.turned_to(first.yaw) for forecast in forecasts]
    moment = pd.factorize(first.world)[0]
    sizes = np.bincount(moment)[moment]
    order = np.lexsort((moment, sizes))
    modes = []
    log_confidence = []
    for size in np.unique(sizes):
        rows = order[sizes[order] == size].reshape(-1, size)  # [moments, agents]
        merged = merge(*(_end_to_end(forecast, rows) for forecast in turned))
        paths = merged.modes.reshape(len(rows), -1, size, *first.modes.shape[2:])
        modes.append(paths.swapaxes(1, 2).reshape(rows.size, -1, *first.modes.shape[2:]))
        log_confidence.append(merged.log_confidence.repeat(size, 0))
    back = np.argsort(order)
    return replace(first, modes=np.concatenate(modes)[back], log_confidence=np.concatenate(log_confidence)[back])


def whole_moments(batches: Iterable[Forecast]) -> Iterator[Forecast]:
    """The same rows, in batches that are cut only between moments."""
    waiting: list[Forecast] = []
    for batch in batches:
        rows = Forecast.concatenate([*waiting, batch])
        if start := rows.start_of_last_moment():
            yield rows.take(slice(start))
        waiting = [rows.take(slice(start, None))]
    yield from waiting


def whole_slices(world: np.ndarray, size: int) -> Iterator[slice]:
    """Slices of `size` rows, or as few more as leave no moment [N] divided."""
    moment = pd.factorize(world)[0]
    last_rows = len(moment) - 1 - np.unique(moment[::-1], return_index=True)[1]
    ends = 1 + np.flatnonzero(np.maximum.accumulate(last_rows[moment]) == np.arange(len(moment)))
    start = 0
    while start < len(moment):
        end = int(ends[np.searchsorted(ends, min(start + size, len(moment)))])
        yield slice(start, end)
        start = end


def _end_to_end(forecast: Forecast, rows: np.ndarray) -> Forecast:
    modes = forecast.modes[rows].swapaxes(1, 2).reshape(len(rows), forecast.modes.shape[1], -1, 2)
    return replace(forecast.take(rows[:, 0]), modes=modes, world=None, horizon=None)
