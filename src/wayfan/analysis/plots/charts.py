"""Charts of runs' errors. A run keeps its colour for as long as it keeps its place."""

from collections.abc import Iterator, Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, StrMethodFormatter

from wayfan.analysis.errors import by_horizon, compare, matched_errors
from wayfan.analysis.evaluation import BASELINE, Evaluation
from wayfan.analysis.modes import calibration
from wayfan.analysis.plots import style
from wayfan.analysis.plots.style import BLUE, GREY, Picture, add_legend, panels, styled
from wayfan.analysis.traits import slice_labels, telling_slices
from wayfan.core.units import Symbols

MIN_MODES_IN_BAND = 30  # the share won by fewer is mostly noise
_COLOURS = (style.BLUE, style.VERMILION, style.GREEN, style.PURPLE, style.ORANGE, style.SKY, style.BLACK)
_MARKERS = "osD^vPX*"
_DOTS: dict[str, Any] = {"linestyle": "none", "markersize": 6}


@styled
def plot_learning(*runs: Evaluation) -> Figure:
    """The training loss and the headline validation score after each epoch, with a line for each fold.

    Args:
        runs: Any number of runs from `open_run`.

    Example:
        >>> analysis.plot_learning(run).savefig("learning.pdf")
    """
    figure, axes = chart(2)
    labels = {"train_loss": "training loss", runs[0].metric: f"validation {runs[0].heading}"}
    for ax, (column, label) in zip(axes, labels.items(), strict=True):
        for run, look in _looks(runs):
            if column in run.curves:
                for _, curve in run.curves.dropna(subset=column).groupby("fold", dropna=False):
                    ax.plot(curve["epoch"], curve[column] / run.gauge(column).divisor, **look)
        ax.set(xlabel="epoch", ylabel=label)
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        _logarithmic_if_wide(ax)
    _name_runs(figure, runs, [run for run in runs if len(run.curves)])
    return figure


@styled
def plot_horizon(*runs: Evaluation) -> Figure:
    """How the distance from the truth grows with time.

    Args:
        runs: Any number of runs from `open_run`.

    Example:
        >>> analysis.plot_horizon(run, run.baseline)
    """
    has_modes = any(run.forecast.modes.shape[1] > 1 for run in runs)
    labels = {name: f"error of the {name} mode" for name in ("likeliest", "nearest")}
    labels = labels if has_modes else {"likeliest": "error"}
    figure, axes = chart(len(labels))
    gauge = runs[0].gauge("fde")
    unit = f" ({gauge.symbol})" if gauge.symbol else ""
    for run, look in _looks(runs):
        table = by_horizon(run)
        for ax, (column, label) in zip(axes, labels.items(), strict=True):
            ax.plot(table[column] / gauge.divisor, markevery=-(-len(table) // 12), **look)
            ax.set(xlabel=f"{run.symbols.times} ahead", ylabel=label + unit)
    top = max(ax.get_ylim()[1] for ax in axes)
    for ax in axes:
        ax.set(xlim=(0, None), ylim=(0, top))
    _name_runs(figure, runs)
    return figure


@styled
def plot_slices(*runs: Evaluation) -> Figure:
    """The headline error by speed, turning, class and history length, where they vary, over each slice's count.

    Args:
        runs: Any number of runs from `open_run`.

    Example:
        >>> analysis.plot_slices(run, run.baseline)
    """
    figure, axes = slice_charts(runs[0].cases, runs[0].symbols, bottom=0.62)
    metric = runs[0].scorer
    steps = runs[0].steps
    spacing = min(0.14, 0.8 / len(runs))
    errors = [matched_errors(run, runs[0], by_agent=True) for run in runs]
    for by, ax in axes.items():
        # The first run's slices serve for all, as runs may read histories of different lengths.
        groups = runs[0].errors.groupby(slice_labels(runs[0].cases, by), observed=True)
        cases = groups.size()
        for place, (_, look) in enumerate(_looks(runs)):
            places = np.arange(len(cases)) + (place - (len(runs) - 1) / 2) * spacing
            totals = [metric.total(errors[place][group.index], steps[group.index]) for _, group in groups]
            ax.plot(places, np.divide(totals, runs[0].gauge().divisor), **look | _DOTS)
        _logarithmic_if_wide(ax)
        if ax.get_yscale() == "linear":
            ax.set_ylim(_from_zero(np.array([ax.dataLim.ymin, ax.dataLim.ymax]), 1.08))
        ax.set_xticks(range(len(cases)), [f"{_short(name)}\n{count:,}" for name, count in cases.items()])
        ax.set_ylabel(runs[0].heading)
    add_legend(figure, {run.name: Line2D([], [], **look | _DOTS) for run, look in _looks(runs)})
    return figure


@styled
def plot_calibration(*runs: Evaluation) -> Figure:
    """How often modes win against their confidence. Below the diagonal, a run is too sure.

    Args:
        runs: Any number of runs from `open_run`.

    Example:
        >>> analysis.plot_calibration(run)
    """
    figure, (ax,) = chart(1, 2.8, 2.8)
    for run, look in _looks(runs):
        table = calibration(run, int(np.clip(run.forecast.log_confidence.size // MIN_MODES_IN_BAND, 1, 10)))
        ax.plot(table["confidence"], table["won"], clip_on=False, **look)
    top = min(1.1 * max(ax.dataLim.max), 1)
    ax.plot([0, top], [0, top], color=GREY, linewidth=0.8, zorder=1)
    ax.set(xlabel="confidence", ylabel="share won", xlim=(0, top), ylim=(0, top), aspect="equal")
    _name_runs(figure, runs)
    return figure


@styled
def plot_pairs(first: Evaluation, second: Evaluation) -> Figure:
    """Each scene's error under two runs. Above the diagonal, the first has the lower score.

    Args:
        first: A run from `open_run`.
        second: Another, which held out the same cases.

    Example:
        >>> analysis.plot_pairs(run, run.baseline)
    """
    scenes = compare(first, second, "scene_id")
    scenes[["first", "second"]] /= first.gauge().divisor
    figure, (ax,) = chart(1, 3.6, 3.6)
    size = 8 + 40 * scenes["cases"] / scenes["cases"].max()
    dots = ax.scatter(scenes["first"], scenes["second"], size, color=BLUE, alpha=0.7, linewidths=0)
    limits = _from_zero(scenes[["first", "second"]].to_numpy(), 1.05)
    (diagonal,) = ax.plot(limits, limits, color=GREY, linewidth=0.8)
    ax.set(xlim=limits, ylim=limits, aspect="equal")
    ax.set(xlabel=f"{first.heading} of {first.name}", ylabel=f"{first.heading} of {second.name}")
    ax.set_title(f"{first.name} is better in {(scenes['gain'] > 0).sum():,} of {len(scenes):,} scenes")
    add_legend(figure, {"a scene, sized by its cases": dots, "equal": diagonal})
    return figure


def slice_charts(cases: pd.DataFrame, symbols: Symbols, **margins: float) -> tuple[Picture, dict[str, Axes]]:
    """Axes for each trait that divides these cases, with its slices at x = 0, 1, ... Three share one row."""
    slices = {by: slice_labels(cases, by).dropna().drop_duplicates().sort_values() for by in telling_slices(cases)}
    counts = [len(names) for names in slices.values()]
    if len(slices) == 3:
        figure, axes = chart(3, 2.6, 2.0, 3, **margins)
        figure.share_width(counts)
    else:
        figure, axes = chart(len(slices), 4.3, 2.0, 2, **margins)
    labels = {"speed": f"speed ({symbols.speed})", "kind": "class", "history": "steps of history"}
    for ax, (by, names) in zip(axes, slices.items(), strict=True):
        ax.set_xticks(range(len(names)), map(_short, names), fontsize=7.5)
        ax.set(xlabel=labels.get(by, by), xlim=(-0.6, len(names) - 0.4))
    return figure, dict(zip(slices, axes, strict=True))


def chart(
    count: int, width: float = 4.3, height: float = 2.0, columns: int = 2, **margins: float
) -> tuple[Picture, list[Axes]]:
    figure, axes = panels(count, columns, width, height, **margins)
    for ax in axes:
        ax.locator_params(nbins=6)
        ax.spines[["top", "right"]].set_visible(False)
        ax.grid(axis="y", color=style.LANE)
        ax.set_axisbelow(True)
    return figure, axes


def _short(band: str) -> str:
    return band.replace(" to ", "\N{EN DASH}").replace(" or more", "+")


def _looks(runs: Sequence[Evaluation]) -> Iterator[tuple[Evaluation, dict[str, Any]]]:
    """Each run with a colour and a marker of its own. The baseline is always grey."""
    pairs = zip(cycle(_COLOURS), cycle(_MARKERS))
    for run in runs:
        colour, marker, dashes = (GREY, "x", "--") if run.model_type == BASELINE else (*next(pairs), "-")
        yield run, {"color": colour, "marker": marker, "markersize": 4, "linestyle": dashes}


def _name_runs(figure: Picture, runs: Sequence[Evaluation], shown: Sequence[Evaluation] | None = None) -> None:
    add_legend(figure, {run.name: Line2D([], [], **look) for run, look in _looks(runs) if run in (shown or runs)})


def _from_zero(scores: np.ndarray, margin: float) -> tuple[float, float]:
    """An axis's limits. A user's metric may be negative."""
    low = margin * np.nanmin(scores, initial=0)
    high = margin * np.nanmax(scores, initial=0)
    return (low, high) if low < high else (0, 1)


def _logarithmic_if_wide(ax: Axes) -> None:
    """The baseline's error, or the first epoch's loss, can dwarf the rest."""
    values = pd.Series(np.concatenate([[], *(np.asarray(line.get_ydata()) for line in ax.lines)]))
    if values.min() > 0 and values.max() > 20 * values.min():
        ax.set_yscale("log")
        ax.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
        ax.yaxis.set(major_formatter=StrMethodFormatter("{x:,g}"), minor_formatter=NullFormatter())
