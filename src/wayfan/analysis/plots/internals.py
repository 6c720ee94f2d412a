"""What a network makes of one case: its occupancy maps, and where its attention goes."""

from typing import Any

import numpy as np
import torch
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import Formatter, PercentFormatter

from wayfan.analysis.evaluation import Case, Evaluation, case_of
from wayfan.analysis.plots import marks
from wayfan.analysis.plots.canvas import ASPECT, Canvas
from wayfan.analysis.plots.inputs import piece_points, raster_panels, show_plane, sightings, vector_points
from wayfan.analysis.plots.scene import SceneView, in_legend_order
from wayfan.analysis.plots.style import BLACK, GREY, TARGET, TRUTH, Handles, add_legend, panels, styled
from wayfan.core.batch import Batch
from wayfan.core.errors import WayfanError
from wayfan.data.inputs.agents import VALID
from wayfan.data.inputs.map_pieces import PIECE_FEATURES, TAGS
from wayfan.data.inputs.targets import OCCUPANCY_PIXELS
from wayfan.models.base import Tensors

HEAT = "YlOrBr"  # it darkens steadily, so it reads without colour
LABELLED_AGENTS = 4
_NAMES = {"all_agents_state": "agents", "map_pieces": "map pieces", "map_lines": "map lines", "image": "raster"}


@styled
def plot_occupancy(run: Evaluation, case: int) -> Figure:
    """Where a segmentation model expects the agent to be at each horizon, and where it was.

    Args:
        run: A run from `open_run`.
        case: The number of the case.

    Example:
        >>> analysis.plot_occupancy(run, 0)
    """
    chosen = case_of(run, case)
    model, batch, tensors = _load(run, chosen)
    with torch.no_grad():
        logits = model(tensors).get("occupancy_logits")
    if logits is None:
        raise WayfanError(f"'{run.name}' draws no occupancy maps. segmentation and segmentation_and_regression do.")
    layout = chosen.samples.layout
    maps = logits[0].sigmoid().numpy() / OCCUPANCY_PIXELS**2
    figure, axes = raster_panels(len(maps), 2, layout.raster, width=3.4, right=0.95)
    truth: Any = {"marker": "X", "color": TRUTH, "markeredgecolor": "white", "markersize": 7, "linestyle": "none"}
    handles: Handles = {}
    for ax, step, plane in zip(axes, layout.occupancy_steps, maps, strict=True):
        view = SceneView(ax, chosen, "agent")
        _add_colour_bar(view.canvas, _overlay(view.canvas, plane), "chance in a pixel")
        handles |= view.draw_map() | view.draw_moment(0)
        if batch.target_valid[0, step]:
            ax.plot(*batch.target[0, step], zorder=6, **truth)
        ax.set_title(f"case {case}, in {run.seconds_ahead[step]:.3g} {run.symbols.time}")
    add_legend(figure, handles | {"truth": Line2D([], [], **truth)})
    return figure


@styled
def plot_attention(run: Evaluation, case: int) -> Figure:
    """The share of the decoder's attention that each agent, map piece or raster cell receives.

    It is the mean over heads and layers.

    Args:
        run: A run from `open_run`.
        case: The number of the case.

    Example:
        >>> analysis.plot_attention(run, 0)
    """
    chosen = case_of(run, case)
    model, _, tensors = _load(run, chosen)
    if not hasattr(model, "attention_by_input"):
        raise WayfanError(
            f"'{run.name}' has no attention to show. scene_transformer, vector_transformer and attention have."
        )
    with torch.no_grad():
        shares = {name: share[0].numpy() for name, share in model.attention_by_input(tensors).items()}
    inputs = {name: array[0] for name, array in chosen.samples.batch([chosen.number], list(shares)).inputs.items()}
    heat = ScalarMappable(Normalize(0, max(share.max() for share in shares.values())), HEAT)
    agents = inputs["all_agents_state"]
    figure, (ax,) = panels(1, 1, 5.4, 5.4 / ASPECT, right=0.95)
    view = SceneView(ax, chosen, "agent" if "image" in shares else "world")
    if "image" in shares:
        show_plane(view.canvas, shares["image"], cmap=HEAT, norm=heat.norm, zorder=1.05)
    else:
        view.frame(vector_points(agents, inputs.get("map_pieces", np.zeros((1, PIECE_FEATURES)))))
    handles = view.draw_map()
    for name in ("map_pieces", "map_lines"):
        if name in shares:
            handles |= _heat_pieces(view.canvas, inputs[name], shares[name], heat)
    handles |= _heat_agents(view.canvas, agents, shares["all_agents_state"], heat)
    handles |= marks.draw_truth(view.canvas, view.truth)
    add_legend(figure, in_legend_order(handles))
    _add_colour_bar(view.canvas, heat, "share of attention", PercentFormatter(1, 0))
    totals = [f"{_NAMES.get(name, name)} {share.sum():.0%}" for name, share in shares.items() if share.any()]
    ax.set_title(f"case {case}: {', '.join(totals) if len(totals) > 1 else view.title}")
    return figure


def _load(run: Evaluation, case: Case) -> tuple[Any, Batch, Tensors]:
    """The model that held this case out, and its inputs."""
    if case.load_model is None:
        raise WayfanError(f"'{run.name}' has no network of its own to look into. Open a trained run.")
    batch = case.samples.batch([case.number])
    model = case.load_model().eval()
    return model, batch, model.scaled({name: torch.from_numpy(array) for name, array in batch.inputs.items()})


def _overlay(canvas: Canvas, plane: np.ndarray) -> ScalarMappable:
    """Faint pixels are clear, so that the map shows through."""
    heat = ScalarMappable(Normalize(0, plane.max()), HEAT)
    colours = heat.to_rgba(plane)
    colours[..., 3] = np.clip(8 * plane / max(plane.max(), 1e-12), 0, 1)
    show_plane(canvas, colours, zorder=3)
    return heat


def _add_colour_bar(canvas: Canvas, heat: ScalarMappable, label: str, ticks: Formatter | None = None) -> None:
    canvas.ax.figure.colorbar(heat, canvas.ax.inset_axes((1.03, 0.15, 0.03, 0.7)), label=label, format=ticks)


def _heat_pieces(canvas: Canvas, pieces: np.ndarray, share: np.ndarray, heat: ScalarMappable) -> Handles:
    order = [piece for piece in np.argsort(share) if pieces[piece, TAGS].any()]
    lines = list(piece_points(pieces)[order])
    marks.draw_paths(canvas, lines, colors=GREY, linewidths=4, zorder=2)
    marks.draw_paths(canvas, lines, colors=heat.to_rgba(share[order]), linewidths=3, zorder=2)
    return {"map piece": Line2D([], [], color=GREY, linewidth=3)} if lines else {}


def _heat_agents(canvas: Canvas, agents: np.ndarray, share: np.ndarray, heat: ScalarMappable) -> Handles:
    now = sightings(agents[:, :1])
    past = sightings(agents)
    share = share[agents[:, 0, VALID] > 0]
    marks.draw_paths(canvas, past.paths(past.track >= 0), colors=GREY, linewidths=0.8, zorder=3)
    edges: Any = {"edgecolors": np.where(now.is_target, TARGET, BLACK), "linewidths": 0.6 + now.is_target}
    rings = canvas.place_each(marks.outlines(canvas, now))
    canvas.ax.add_collection(PolyCollection(rings, facecolors=heat.to_rgba(share), zorder=6, **edges), autolim=False)
    look: Any = {"textcoords": "offset points", "ha": "center", "fontsize": 7.5, "path_effects": marks.HALO}
    for row in np.argsort(-share)[: min(LABELLED_AGENTS, np.count_nonzero(share >= 0.005))]:
        x, y = canvas.place(now.position[[row]])[0]
        canvas.ax.annotate(f"{share[row]:.0%}", (x, y), (0, 11), zorder=7, **look)
    return {"target": Patch(fill=False, color=TARGET, linewidth=1.6), "others": Patch(fill=False, color=BLACK)}
