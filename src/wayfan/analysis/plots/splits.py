"""Charts of what splits hold."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from wayfan.analysis.plots.charts import slice_charts
from wayfan.analysis.plots.style import BLUE, GREEN, ORANGE, add_legend, styled
from wayfan.analysis.traits import describe_samples, slice_labels
from wayfan.core.units import Symbols
from wayfan.data.samples import Samples

_COLOURS = {"train": BLUE, "validation": ORANGE, "test": GREEN}


@styled
def plot_samples(samples: Samples) -> Figure:
    """How a split's samples divide by speed, turning, class and history length.

    Args:
        samples: A split from `open_split`.

    Example:
        >>> analysis.plot_samples(wayfan.open_split(experiment, "train"))
    """
    traits = describe_samples(samples)
    figure, axes = slice_charts(traits, samples.layout.symbols)
    for by, ax in axes.items():
        counts = traits.groupby(slice_labels(traits, by), observed=True).size()
        ax.bar_label(ax.bar(range(len(counts)), counts, color=BLUE), fmt="{:,.0f}", fontsize=7.5)
        ax.set_ylabel("samples")
    return figure


@styled
def plot_shares(traits: Mapping[str, pd.DataFrame], symbols: Symbols) -> Figure:
    """The same slices, as shares of each split's samples, side by side."""
    every = pd.concat([cases_of_split.assign(split=name) for name, cases_of_split in traits.items()], ignore_index=True)
    figure, axes = slice_charts(every, symbols)
    width = 0.8 / len(traits)
    for by, ax in axes.items():
        counts = every.groupby([slice_labels(every, by), "split"], observed=True).size().unstack(fill_value=0)
        places = np.arange(len(counts))
        for number, name in enumerate(traits):
            shares = counts[name] / counts[name].sum()
            ax.bar(places - 0.4 + number * width, shares, 0.9 * width, align="edge", color=_COLOURS[name])
        ax.set_ylabel("share of samples")
        ax.yaxis.set_major_formatter(PercentFormatter(1, 0))
    add_legend(figure, {name: Patch(color=_COLOURS[name]) for name in traits})
    return figure
