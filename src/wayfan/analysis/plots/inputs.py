"""What a network sees: exactly the arrays of a batch, and nothing else of the scene."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from wayfan.analysis.evaluation import Evaluation, case_of
from wayfan.analysis.plots import marks
from wayfan.analysis.plots.canvas import ASPECT, Canvas
from wayfan.analysis.plots.style import BLUE, GREY, LIGHTS, ORANGE, Handles, Picture, add_legend, panels, styled
from wayfan.analysis.surroundings import NearbyAgents
from wayfan.core.errors import WayfanError, suggest
from wayfan.core.scene import Kind, Light, LineKind, Polyline
from wayfan.data.inputs.agents import HEADING, KIND, POSITION, SIZE, VALID
from wayfan.data.inputs.map_pieces import POINTS, TAGS
from wayfan.data.inputs.planes import LIGHT_SECONDS_AGO
from wayfan.data.layout import Layout, RasterParams
from wayfan.data.samples import Samples

RASTERS = ("image", "image_4x", "other_agents_masks")
MAX_PLANES = 48
_LIGHT_NAMES = ["no known light", *(f"{light.name.lower()} light" for light in Light if light != Light.UNKNOWN)]
# In the order of a piece's tags
_PIECE_LOOKS: dict[str, tuple[str, Any]] = {
    "lane piece": (BLUE, "solid"),
    **{f"{light.name.lower()} light": look for light, look in LIGHTS.items()},
    "crosswalk": (ORANGE, "dashdot"),
}


@styled
def plot_raster(source: Evaluation | Samples, case: int, name: str = "image", columns: int = 4) -> Figure:
    """Each channel of the input `image`, `image_4x` or `other_agents_masks`. The map's three are shown as one.

    Only the first 48 are drawn.

    Args:
        source: A run from `open_run`, or a split from `open_split`.
        case: The number of the case.
        name: The input: "image", "image_4x" or "other_agents_masks".
        columns: The channels in each row.

    Example:
        >>> analysis.plot_raster(run, 0, "image")
    """
    if name not in RASTERS:
        raise WayfanError(f"'{name}' is not a raster input. {suggest(name, RASTERS)}")
    chosen = case_of(source, case)
    layout = chosen.samples.layout
    planes = chosen.samples.batch([chosen.number], [name]).inputs[name][0]
    pictures = list(_titled_planes(name, planes, layout).items())[:MAX_PLANES]
    figure, axes = raster_panels(len(pictures), columns, layout.raster)
    for index, (ax, (title, plane)) in enumerate(zip(axes, pictures, strict=True)):
        show_plane(Canvas(ax, chosen, "agent"), plane, cmap="gray_r", vmin=0, vmax=255)
        ax.set_title(title)
        ax.xaxis.label.set_visible(index >= len(axes) - columns)
        ax.yaxis.label.set_visible(index % columns == 0)
    add_legend(figure, {"0": Patch(facecolor="white", edgecolor=GREY), "255": Patch(color="black")})
    return figure


@styled
def plot_vectors(source: Evaluation | Samples, case: int) -> Figure:
    """The inputs `all_agents_state`, `map_pieces` and any `map_lines`: what was near enough to be kept.

    Args:
        source: A run from `open_run`, or a split from `open_split`.
        case: The number of the case.

    Example:
        >>> analysis.plot_vectors(run, 0)
    """
    chosen = case_of(source, case)
    batch = chosen.samples.batch([chosen.number], ["all_agents_state", "map_pieces"])
    agents = batch.all_agents_state[0]
    pieces = batch.map_pieces[0]
    figure, (ax,) = panels(1, 1, 5.4, 5.4 / ASPECT)
    canvas = Canvas(ax, chosen, "agent")
    canvas.frame(vector_points(agents, pieces), 8 * canvas.layout.window.scales.length, 1.15)
    handles = _draw_pieces(canvas, pieces)
    if "map_lines" in batch.inputs:
        points = piece_points(batch.map_lines[0])
        found = np.argwhere(batch.map_lines[0, :, TAGS])
        handles |= marks.draw_lines(canvas, [Polyline(LineKind(kind), points[slot]) for slot, kind in found])
    now = sightings(agents[:, :1])
    add_legend(figure, marks.draw_agents(canvas, now, sightings(agents), len(set(now.kind)) > 1) | handles)
    used = f"{np.count_nonzero(agents[:, 0, VALID])} of {len(agents)} agents"
    ax.set_title(f"case {case}: {used}, {np.count_nonzero(pieces[:, TAGS])} of {len(pieces)} map pieces")
    return figure


def raster_panels(
    count: int, columns: int, raster: RasterParams, width: float = 1.9, **margins: float
) -> tuple[Picture, list[Axes]]:
    left, right, bottom, top = _extent(raster)
    return panels(count, columns, width, width * min((top - bottom) / (right - left), 2), left=0.48, **margins)


def show_plane(canvas: Canvas, plane: np.ndarray, **look: Any) -> AxesImage:
    """An array [H, W] or [H, W, 3] of any resolution, over the ground that the raster covers in the agent's frame."""
    extent = _extent(canvas.layout.raster)
    canvas.set_limits(*extent)
    return canvas.ax.imshow(plane, extent=extent, interpolation="nearest", **look)


def sightings(states: np.ndarray) -> NearbyAgents:
    """The steps that were seen among states [agents, steps, STATE_FEATURES], of which the first agent is the target."""
    slot, step = np.nonzero(states[..., VALID])
    seen = states[slot, step]
    kind = np.where(seen[:, KIND].any(1), Kind.VEHICLE + seen[:, KIND].argmax(1), Kind.OTHER)
    return NearbyAgents(slot, slot == 0, seen[:, POSITION], seen[:, HEADING], seen[:, SIZE], kind)


def piece_points(pieces: np.ndarray) -> np.ndarray:
    """[pieces, points, 2]."""
    return pieces[:, POINTS].reshape(len(pieces), -1, 2)


def vector_points(agents: np.ndarray, pieces: np.ndarray) -> np.ndarray:
    """[P, 2]: all the points of these inputs. Padding lies at the target's own place."""
    return np.concatenate([agents[..., POSITION].reshape(-1, 2), piece_points(pieces).reshape(-1, 2)])


def _draw_pieces(canvas: Canvas, pieces: np.ndarray) -> Handles:
    ax = canvas.ax
    handles: Handles = {}
    for flags, (label, (colour, dashes)) in zip(pieces[:, TAGS].T, _PIECE_LOOKS.items(), strict=True):
        if flags.any():
            lines = piece_points(pieces)[flags > 0]
            marks.draw_paths(canvas, list(lines), colors=colour, linestyles=dashes, linewidths=1, zorder=1)
            ax.plot(*lines[:, :-1].reshape(-1, 2).T, ".", color=colour, markersize=3, zorder=1)
            last = lines[:, -1] - lines[:, -2]
            arrows = last / np.hypot(*last.T).clip(1e-6)[:, None]
            ax.quiver(*lines[:, -1].T, *arrows.T, color=colour, pivot="tip", scale=60, width=0.004, zorder=1)
            handles[label] = Line2D([], [], color=colour, linestyle=dashes, marker=".")
    return handles


def _extent(raster: RasterParams) -> tuple[float, float, float, float]:
    """Left, right, bottom and top, in metres."""
    a, b, c, d = raster.raster_from_agent(shape=(1, 1))
    return (-0.5 - b) / a, (0.5 - b) / a, (0.5 - d) / c, (-0.5 - d) / c


def _titled_planes(name: str, planes: np.ndarray, layout: Layout) -> dict[str, np.ndarray]:
    if name == "other_agents_masks":
        return {f"{channel}: neighbour {channel + 1}": plane for channel, plane in enumerate(planes)}
    if name == "image_4x":
        titles = [f"{light}, {_ago(seconds, layout)}" for seconds in LIGHT_SECONDS_AGO for light in _LIGHT_NAMES]
        return {f"{channel}: {title}": planes[channel] for channel, title in enumerate(titles)}
    times = [_ago(lag * layout.step_seconds, layout) for lag in layout.box_lags]
    titles = [f"{who}, {time}" for who in ("others", "target") for time in times]
    the_map = {f"{len(titles)} to {len(titles) + 2}: map": planes[-3:].transpose(1, 2, 0)}
    return the_map | {f"{channel}: {title}": planes[channel] for channel, title in enumerate(titles)}


def _ago(seconds: float, layout: Layout) -> str:
    return f"{seconds:.3g} {layout.symbols.time} ago" if seconds else "now"
