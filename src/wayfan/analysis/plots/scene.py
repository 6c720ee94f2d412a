"""A case in its scene: map, lights, history, truth and modes."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from wayfan.analysis.evaluation import Case, Evaluation, case_of
from wayfan.analysis.plots import marks
from wayfan.analysis.plots.canvas import ASPECT, Canvas, Frame
from wayfan.analysis.plots.channels import draw_channels
from wayfan.analysis.plots.style import Handles, Margins, Picture, add_legend, styled
from wayfan.analysis.surroundings import Surroundings
from wayfan.core.errors import WayfanError
from wayfan.data.inputs.pictures import paint_pictures
from wayfan.data.samples import Samples

MAX_PANELS = 64
MAX_CHANNELS = 2  # that are drawn under a scene
MIN_METRES = 8.0  # a view is at least this wide, in the data's scale,
MIN_LENGTHS = 8  # and this many of its agent's lengths
FRAMED_CONFIDENCE = 0.02  # a less likely mode may leave the picture
PICTURE_PIXELS = 512  # a side, at which a map's picture is drawn
PICTURE_ALPHA = 0.27
PICTURE_SATURATION = 0.25
_STRIP_INCHES = (0.5, 0.65)  # from a scene to its channels, and their height


class SceneView:
    """One case on a canvas. Frame it before drawing, here or through the canvas."""

    def __init__(self, ax: Axes, case: Case, frame: Frame = "world") -> None:
        self.canvas = Canvas(ax, case, frame)
        self._case = case
        self.around = Surroundings(case.samples, case.number)
        self.history_frames = int(case.samples.layout.history_lags[-1])
        batch = case.samples.batch([case.number], inputs=[])
        track = _shortened(batch.track_id[0], 13)
        scene = _shortened(batch.scene_id[0], 35 - len(track))
        self.title = f"{'scene ' * scene.isdigit()}{scene}, track {track}"
        self.truth = batch.target[0, batch.target_valid[0]]

    def frame(self, *more: np.ndarray) -> None:
        """Show the history, the truth, the modes and any further points [P, 2]."""
        layout = self.canvas.layout
        past = self.around.agents(-self.history_frames, 0)
        points = [past.position[past.is_target], self.truth, *more]
        if (forecast := self._case.forecast) is not None:
            confidence = forecast.confidence[0]
            points += list(forecast.modes[0, confidence >= min(FRAMED_CONFIDENCE, confidence.max())])
        length = past.size[past.is_target][-1, 0] * layout.has_sizes
        self.canvas.frame(np.concatenate(points), max(MIN_METRES * layout.window.scales.length, MIN_LENGTHS * length))

    def draw(self) -> Handles:
        self.frame()
        ground = self.draw_map()
        return self.draw_moment(0) | self.draw_futures() | ground

    def draw_map(self) -> Handles:
        """With no map, a model that knows its place has the ground drawn by the tracks that crossed it."""
        samples = self._case.samples
        self._map = self.around.map_within(self.canvas.reach)
        if samples.store.has_pictures:
            self._draw_picture()
        elif samples.layout.window.use_place and samples.layout.units != "px" and not self.around.has_map:
            return marks.draw_traffic(self.canvas, self.around.traffic())
        return marks.draw_map(self.canvas, self._map)

    def draw_moment(self, when: int) -> Handles:
        """The agents and the map's lights, `when` frames after the prediction time."""
        now = self.around.agents(when, when)
        past = self.around.agents(when - self.history_frames, when)
        lights = marks.draw_lights(self.canvas, self._map.lanes, self.around.lights(when))
        return marks.draw_agents(self.canvas, now, past, self.around.has_kinds) | lights

    def draw_futures(self) -> Handles:
        forecast = self._case.forecast
        handles = marks.draw_truth(self.canvas, self.truth)
        if forecast is not None:
            handles |= marks.draw_modes(self.canvas, forecast.modes[0], forecast.confidence[0])
        return handles

    def _draw_picture(self) -> None:
        """Fill the axes with the map's picture, faded so that the marks stand out."""
        samples = self._case.samples
        ax = self.canvas.ax
        planes = np.full((1, 3, PICTURE_PIXELS, PICTURE_PIXELS), 255, np.uint8)
        views = samples.views(np.array([self._case.number]))
        points = self.canvas.grid(PICTURE_PIXELS)
        paint_pictures(samples.store, views, points, self.canvas.width / PICTURE_PIXELS, planes)
        extent = (*ax.get_xlim(), *ax.get_ylim())
        ax.imshow(_faded(planes[0]), extent=extent, aspect=ax.get_aspect(), interpolation="bilinear", zorder=-1)


@styled
def plot_scene(source: Evaluation | Samples, case: int, ax: Axes | None = None, *, frame: Frame = "world") -> Figure:
    """Draw one case over its map: the agents, their histories, the truth and the modes.

    A height or other outputs are drawn over time, under the scene.

    Args:
        source: A run from `open_run`, or a split from `open_split`.
        case: The number of the run's case, or of the split's sample.
        ax: Axes of your own. They get the scene alone, with no title and no legend.
        frame: "world" for the data's own coordinates, or "agent" for metres ahead of the agent and to its left.

    Example:
        >>> analysis.plot_scene(run, 0).savefig("scene.pdf")
    """
    if ax is not None:
        SceneView(ax, case_of(source, case), frame).draw()
        return ax.figure.figure
    return _gallery(source, [case], 1, frame, width=5.4)


@styled
def plot_gallery(
    source: Evaluation | Samples, cases: Iterable[int] | pd.DataFrame, columns: int = 3, *, frame: Frame = "world"
) -> Figure:
    """Draw several cases side by side, as `plot_scene` does.

    Args:
        source: A run from `open_run`, or a split from `open_split`.
        cases: Up to 64 numbers of cases, or rows of a data frame such as `worst_cases` returns.
        columns: The cases in each row.
        frame: "world" for the data's own coordinates, or "agent" for metres ahead of the agent and to its left.

    Example:
        >>> analysis.plot_gallery(run, analysis.worst_cases(run, 6))
    """
    numbers = list(cases.index if isinstance(cases, pd.DataFrame) else cases)
    if not 1 <= len(numbers) <= MAX_PANELS:
        raise WayfanError(f"A gallery holds 1 to {MAX_PANELS} cases, not {len(numbers):,}.")
    return _gallery(source, numbers, columns, frame, width=2.9)


def _gallery(source: Evaluation | Samples, cases: list[int], columns: int, frame: Frame, width: float) -> Figure:
    """The figure's first axes are the scenes, and those of their channels follow."""
    chosen = [case_of(source, case) for case in cases]
    channels = min(len(chosen[0].samples.layout.outputs), MAX_CHANNELS)
    heights = [width / ASPECT, *(_STRIP_INCHES if channels else ())]
    figure = Picture(len(cases), columns, width, sum(heights), Margins(left=0.64 if channels else 0.5, top=0.45))
    grids = [cell.subgridspec(len(heights), 1, height_ratios=heights, hspace=0) for cell in figure.cells]
    handles: Handles = {}
    for grid, number, case in zip(grids, cases, chosen, strict=True):
        ax = figure.add_subplot(grid[0])
        view = SceneView(ax, case, frame)
        handles |= view.draw()
        score = ""
        if isinstance(source, Evaluation):
            score = f": {source.scorer.label} {source.gauge().amount(source.errors[source.metric][number])}"
        ax.set_title(f"case {number}{score}\n{view.title}", fontsize=8)
    for grid, case in zip(grids, chosen, strict=True) if channels else ():
        strips = grid[-1].subgridspec(1, channels, wspace=0.55)
        draw_channels([figure.add_subplot(strips[index]) for index in range(channels)], case)
    add_legend(figure, in_legend_order(handles))
    return figure


def in_legend_order(handles: Handles) -> Handles:
    return {label: handles[label] for label in ("target", "truth", "forecast") if label in handles} | handles


def _faded(planes: np.ndarray) -> np.ndarray:
    """Turn uint8 [3, H, W] into pale [H, W, 3]. A map that is drawn on black is put on white."""
    colours = planes.astype(np.float32)
    if np.mean(planes.max(0) == 0) > 0.02:  # a photograph has hardly any pure black
        colours += 255 - colours.max(0)
    colours += (1 - PICTURE_SATURATION) * (colours.mean(0) - colours)
    return (255 - PICTURE_ALPHA * (255 - colours)).round().astype(np.uint8).transpose(1, 2, 0)


def _shortened(name: object, limit: int) -> str:
    text = " ".join(str(name).split())
    return text if len(text) <= limit else f"{text[: limit // 2]}…{text[-(limit // 2) :]}"
