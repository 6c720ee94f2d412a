"""Axes that show the ground around one sample, in the data's own coordinates or in the agent's frame."""

from collections.abc import Sequence
from typing import Literal, get_args

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from wayfan.analysis.evaluation import Case
from wayfan.core.errors import WayfanError, suggest
from wayfan.core.frames import rotate
from wayfan.core.units import from_metres

Frame = Literal["world", "agent"]

ASPECT = 4 / 3
KM_FROM = 3000  # a view of more metres than this is labelled in km
_STEP = np.array([(0.0, 0.0), (1.0, 0.0), (0.0, 1.0)])


class Canvas:
    """Marks are given in the agent's frame and in metres, and `place` puts them on the axes."""

    def __init__(self, ax: Axes, case: Case, frame: Frame = "world") -> None:
        if frame not in get_args(Frame):
            raise WayfanError(f"Unknown frame '{frame}'. {suggest(frame, get_args(Frame))}")
        self.ax = ax
        self.layout = case.samples.layout
        self._is_world = frame == "world"
        (self._view,) = case.samples.views(np.array([case.number]))
        self._is_y_down = self._is_world and _counts_rows(case, self._view["map"])
        self._origin, *ends = self.place(_STEP)
        self._agent_from_axes = np.linalg.inv(ends - self._origin)
        self._metres = np.hypot(*self._agent_from_axes.T)  # in one unit of each axis, near the agent

    def place(self, points: np.ndarray) -> np.ndarray:
        """Turn points [..., 2] into the axes' coordinates."""
        if not self._is_world:
            return points
        origin = np.array([self._view["x"], self._view["y"]])
        placed = from_metres(rotate(points[None], self._view["yaw"])[0] + origin, self.layout.units)
        if self.layout.units == "degrees":  # a path goes on past the 180th meridian
            own = from_metres(origin[None], "degrees")[0, 0]
            placed[..., 0] = own + (placed[..., 0] - own + 180) % 360 - 180
        return placed

    def place_each(self, paths: Sequence[np.ndarray]) -> list[np.ndarray]:
        ends = np.cumsum([len(path) for path in paths])
        return np.split(self.place(np.concatenate(paths)), ends[:-1]) if len(paths) else []

    def shows(self, points: np.ndarray) -> np.ndarray:
        """bool [P]: which of these points [P, 2] are in view."""
        limits = np.array([self.ax.get_xlim(), self.ax.get_ylim()])
        return (np.abs(self.place(points) - limits.mean(1)) <= np.ptp(limits, axis=1) / 2).all(1)

    def grid(self, size: int) -> np.ndarray:
        """[size, size, 2]: where the cells of an image that fills the axes lie, in the agent's frame."""
        (left, right), (bottom, top) = self.ax.get_xlim(), self.ax.get_ylim()
        centres = (np.arange(size) + 0.5) / size
        cells = np.stack(np.meshgrid(left + centres * (right - left), top + centres * (bottom - top)), -1)
        return (cells - self._origin) @ self._agent_from_axes

    @property
    def width(self) -> float:
        """Of the view, in metres."""
        return float(np.ptp(self.ax.get_xlim()) * self._metres[0])

    @property
    def inches(self) -> np.ndarray:
        """[2]: the width and the height that the axes have on the figure."""
        return np.multiply(self.ax.get_position(original=True).size, self.ax.figure.bbox.size) / self.ax.figure.dpi

    @property
    def reach(self) -> float:
        """Metres from the agent to the farthest corner."""
        corners = np.abs(np.array([self.ax.get_xlim(), self.ax.get_ylim()]).T - self._origin)
        return float(np.hypot(*corners.max(0) * self._metres))

    def frame(self, points: np.ndarray, least_width: float, margin: float = 1.25) -> None:
        """Show these points [P, 2], in a view that is at least so many metres wide."""
        placed = self.place(points)
        placed = placed[np.isfinite(placed).all(1)]
        width = max(least_width, *(margin * np.ptp(placed, axis=0) * self._metres * (1, ASPECT)))
        half = np.array([width, width / ASPECT]) / self._metres / 2
        self.set_limits(*((placed.min(0) + placed.max(0)) / 2 + np.outer((-1, 1), half)).T.ravel())

    def set_limits(self, left: float, right: float, bottom: float, top: float) -> None:
        """In the axes' coordinates. A metre is as long on one axis as on the other."""
        ylim = (top, bottom) if self._is_y_down else (bottom, top)
        self.ax.set(xlim=(left, right), ylim=ylim, aspect=round(self._metres[1] / self._metres[0], 6))
        units = self.layout.units if self._is_world else self.layout.symbols.length
        in_km = units == "m" and self.width > KM_FROM
        unit = "km" if in_km else units
        names = ("ahead", "left") if not self._is_world else ("longitude", "latitude") if unit == "degrees" else "xy"
        suffix = f" ({unit})" if isinstance(unit, str) and unit not in ("unknown", "units", "degrees") else ""
        ending = "°" if unit == "degrees" else ""

        def label(value: float, _: int) -> str:
            return f"{round(value / (1000 if in_km else 1), 9) + 0:,.10g}{ending}".replace("-", "\N{MINUS SIGN}")

        sides = (self.ax.xaxis, (left, right), self.inches[0]), (self.ax.yaxis, ylim, self.inches[1])
        for name, (axis, limits, inches) in zip(names, sides, strict=True):
            locator = MaxNLocator(6, steps=(1, 2, 5, 10))
            letters = max(len(label(tick, 0)) for tick in locator.tick_values(*limits))
            locator.set_params(nbins=int(np.clip(inches / (0.15 + 0.07 * letters), 2, 6)))
            axis.set(major_locator=locator, major_formatter=FuncFormatter(label), label_text=name + suffix)
        self.ax.tick_params("y", labelrotation=90)  # so that the margin holds any number
        for text in self.ax.get_yticklabels():
            text.set_verticalalignment("center")


def _counts_rows(case: Case, map_index: int) -> bool:
    """Whether y goes down: as it does in the map's picture, or else as pixels do."""
    store = case.samples.store
    if store.has_pictures and map_index >= 0 and np.diff(store.pictures.map_level_start)[map_index]:
        return bool(store.pictures.map_world_from_pixel[map_index, 1, 1] > 0)
    return case.samples.layout.units == "px"
