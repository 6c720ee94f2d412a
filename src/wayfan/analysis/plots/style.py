"""What all figures share: colours, sizes, axes and legends."""

import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any, NamedTuple, ParamSpec, TypeVar

import matplotlib as mpl
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from wayfan.core.scene import Light, LineKind

# Okabe and Ito's colour-blind-safe palette
BLACK = "#000000"
ORANGE = "#E69F00"
SKY = "#56B4E9"
GREEN = "#009E73"
YELLOW = "#F0E442"
BLUE = "#0072B2"
VERMILION = "#D55E00"
PURPLE = "#CC79A7"
GREY = "#8A8F98"
INK = "#3B4048"
DRIVABLE = "#F8F8F9"
LANE = "#EEEFF1"
LANE_EDGE = "#CFD2D6"

TRUTH = BLACK
MODE = BLUE
TARGET = PURPLE
OTHERS = GREY
LIGHTS = {Light.GREEN: (GREEN, "dotted"), Light.YELLOW: (YELLOW, "dashed"), Light.RED: (VERMILION, "solid")}
# A label, a colour, a style and a width
LINES: dict[LineKind, tuple[str, str, Any, float]] = {
    LineKind.WALKWAY: ("walkway", "#A5CDB9", "solid", 0.7),
    LineKind.OTHER: ("other line", GREY, "dotted", 0.8),
    LineKind.DASHED: ("dashed line", "#B4B8BE", (0, (5, 5)), 1),
    LineKind.SOLID: ("solid line", "#B4B8BE", "solid", 1),
    LineKind.CROSSING: ("side of a crossing", ORANGE, "dotted", 1),
    LineKind.EDGE: ("road edge", "#8C7B66", "solid", 1),
    LineKind.STOP: ("stop line", ORANGE, "solid", 2),
}

DPI = 130

Handles = dict[str, Artist]  # for a legend, by label
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_TICKS = {"color": GREY, "labelcolor": INK, "labelsize": 8, "major.size": 2.5, "major.width": 0.6, "major.pad": 2}
_SETTINGS: Any = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.titley": 1.0,  # or every title measures its axes' labels
    "axes.edgecolor": GREY,
    "axes.linewidth": 0.6,
    "axes.labelcolor": INK,
    **{f"{axis}tick.{key}": value for axis in "xy" for key, value in _TICKS.items()},
    "legend.fontsize": 8.5,
    "legend.frameon": False,
    "text.parse_math": False,  # a $ in a scene's name is not a formula
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "wayfan",  # the same figure gives the same bytes
}


class Margins(NamedTuple):
    """Inches around each panel, for its labels."""

    left: float = 0.7
    right: float = 0.12
    bottom: float = 0.48
    top: float = 0.28


class Picture(Figure):
    """A grid of panels that shows itself in a notebook.

    Its margins are fixed in inches, as matplotlib's own layouts draw a figure several times to measure it.
    """

    def __init__(self, count: int, columns: int, width: float, height: float, margins: Margins) -> None:
        super().__init__(dpi=DPI)
        self.set_layout_engine("none")
        columns = min(columns, count)
        self._grid = self.add_gridspec(-(-count // columns), columns)
        self._panel = width, height
        self._margins = margins
        self.cells = [self._grid[index] for index in range(count)]
        self.arrange()

    def share_width(self, ratios: Sequence[float]) -> None:
        """Make the columns unequally wide."""
        self._grid.set_width_ratios(ratios)
        self.arrange()

    def arrange(self, legend_height: float = 0) -> None:
        left, right, bottom, top = self._margins
        panel_width, panel_height = self._panel
        width = self._grid.ncols * (left + panel_width + right)
        height = self._grid.nrows * (bottom + panel_height + top) + legend_height
        self.set_size_inches(width, height)
        self.subplots_adjust(
            left / width,
            (bottom + legend_height) / height,
            1 - right / width,
            1 - top / height,
            (left + right) / panel_width,
            (bottom + top) / panel_height,
        )

    def _repr_png_(self) -> bytes:
        return encode(self, "png")


def styled(draw: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    @wraps(draw)
    def wrapper(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        with mpl.rc_context(_SETTINGS):
            return draw(*args, **kwargs)

    return wrapper


@styled
def encode(figure: Figure, file_format: str) -> bytes:
    """`png` or `svg`."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # in SVG, the reader's own fonts draw the text
        figure.savefig(content := io.BytesIO(), format=file_format, metadata={"Date": None})
    return content.getvalue()


def panels(count: int, columns: int, width: float, height: float, **margins: float) -> tuple[Picture, list[Axes]]:
    """A grid of axes of this size in inches."""
    figure = Picture(count, columns, width, height, Margins(**margins))
    return figure, [figure.add_subplot(cell) for cell in figure.cells]


def add_legend(figure: Picture, handles: Mapping[str, Artist]) -> None:
    """Below the panels, in as many columns as fit."""
    inches = [0.55 + 0.065 * len(label) for label in handles]
    width = figure.get_figwidth()
    rows = 1 if sum(inches) < width else -(-len(handles) // max(int(width / max(inches)), 1))
    labels = [f" {label}" for label in handles]  # matplotlib drops a label that starts with an underscore
    look: Any = {"handletextpad": 0.3, "columnspacing": 1.4, "borderaxespad": 0.2}
    figure.legend(handles.values(), labels, loc="lower center", ncols=-(-len(handles) // rows), **look)
    figure.arrange(0.08 + 0.19 * rows)
