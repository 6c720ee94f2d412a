"""What is forecast beside x and y, such as altitude, over time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from wayfan.analysis.evaluation import Case
from wayfan.analysis.plots.marks import TRUTH_LOOK, mode_looks
from wayfan.analysis.plots.style import TARGET
from wayfan.core.channels import Channel, Height, decoded
from wayfan.core.units import METRES
from wayfan.data.layout import Layout

_HISTORY_LOOK: dict[str, Any] = {"color": TARGET, "linewidth": 1.8, "marker": "o", "markersize": 3.5, "markevery": [0]}


def draw_channels(axes: Sequence[Axes], case: Case) -> None:
    """Each of the first channels on its own axes, in its column's unit: the history, the truth and the modes."""
    layout = case.samples.layout
    batch = case.samples.batch([case.number], ["agent_channels"])
    numbers, is_known = np.moveaxis(batch.agent_channels[0], -1, 0)
    past = np.where(is_known, numbers, np.nan)  # [history + 1, C], now first
    before = -layout.history_lags * layout.step_seconds
    ahead = np.r_[0, layout.future_leads] * layout.step_seconds
    assert batch.target_channels is not None
    truth = np.where(batch.target_valid[0, :, None], batch.target_channels[0], np.nan)
    lines = [(before, past, _HISTORY_LOOK), (ahead, np.r_[past[:1], truth], TRUTH_LOOK)]
    if (forecast := case.forecast) is not None and forecast.channels is not None:
        for mode, look in mode_looks(forecast.confidence[0]).items():
            lines.append((ahead, np.r_[past[:1], forecast.channels[0, mode]], look))
    for times, line, look in lines:
        for ax, (_, values) in zip(axes, decoded(layout.outputs, line), strict=False):
            if (is_seen := np.isfinite(values)).any():
                ax.plot(times[is_seen], values[is_seen], **look)
    for ax, channel in zip(axes, layout.outputs, strict=False):
        ax.set(xlabel=f"{layout.symbols.times} ahead", ylabel=_label(channel, layout))
        ax.margins(0.02, 0.15)
        ax.spines[["top", "right"]].set_visible(False)
        ax.xaxis.set_major_locator(MaxNLocator(6 // len(axes) + 1, steps=(1, 2, 3, 5, 10)))
        ax.yaxis.set_major_locator(MaxNLocator(3, steps=(1, 2, 5, 10)))
        ax.ticklabel_format(useOffset=False)


def _label(channel: Channel, layout: Layout) -> str:
    if isinstance(channel, Height) and layout.symbols.length == "m":
        for unit, metres in METRES.items():
            if metres == channel.metres:
                return f"{channel.column} ({unit})"
    return channel.column
