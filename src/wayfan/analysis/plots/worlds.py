"""The worlds of one moment: a future for every agent, beside the truth."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from wayfan.analysis.evaluation import Evaluation, case_of
from wayfan.analysis.plots import marks
from wayfan.analysis.plots.canvas import ASPECT
from wayfan.analysis.plots.scene import MIN_METRES, SceneView, in_legend_order
from wayfan.analysis.plots.style import MODE, TRUTH, VERMILION, add_legend, panels, styled
from wayfan.core.errors import WayfanError
from wayfan.core.frames import rotate
from wayfan.metrics.collisions import collided
from wayfan.metrics.joint import Worlds

_LOOKS: dict[str, dict[str, Any]] = {
    "truth": {"color": TRUTH, "linewidth": 1.0, "linestyle": (0, (3, 1.5))},
    "forecast": {"color": MODE, "linewidth": 1.8},
    "forecast that collides": {"color": VERMILION, "linewidth": 1.8},
}


@styled
def plot_worlds(run: Evaluation, case: int, count: int = 3) -> Figure:
    """The moment of a case: its best world, then the likeliest others, up to `count` in all.

    Collisions are marked.

    Args:
        run: A run from `open_run`.
        case: The number of the case.
        count: The most worlds to draw.

    Example:
        >>> analysis.plot_worlds(run, 0)
    """
    chosen = case_of(run, case)
    moments = run.truth.moments()
    rows = np.flatnonzero((moments == moments[case]) & run.truth.valid.any(1))
    if not len(rows) or count < 1:
        raise WayfanError(f"There is no world to draw: count is {count}, and {len(rows)} agents have a future.")
    forecast = run.forecast.take(rows)
    truth = run.truth.take(rows)
    worlds = Worlds(forecast, truth)
    best = worlds.best[0]
    shown = [best, *(world for world in np.flatnonzero(worlds.confidence[0]) if world != best)][:count]

    def in_view(points: np.ndarray) -> np.ndarray:
        from_origin = np.concatenate([np.zeros_like(points[:, :1]), points], 1)
        return rotate(truth.in_world(from_origin) - run.truth.origin[case], -run.truth.yaw[[case]])

    is_drawn = np.pad(truth.valid, ((0, 0), (1, 0)), constant_values=True)
    real = in_view(truth.target)
    futures = [in_view(forecast.modes[np.arange(len(rows)), worlds.mode[:, world]]) for world in shown]
    points = np.concatenate([paths[is_drawn] for paths in (real, *futures)])
    figure, axes = panels(len(shown), 3, 2.9, 2.9 / ASPECT, left=0.48, top=0.45)
    for ax, world, paths in zip(axes, shown, futures, strict=True):
        view = SceneView(ax, chosen)
        view.canvas.frame(points, MIN_METRES * view.canvas.layout.window.scales.length, 1.15)
        handles = view.draw_map() | view.draw_moment(0)
        hits = collided(paths[:, 1:], truth.valid, worlds.moment, run.scorer.collision_rule) & run.scorer.has_metres
        drawn = ((real, is_drawn[:, 0]), (paths, ~hits), (paths, hits))
        for (label, look), (lines, agents) in zip(_LOOKS.items(), drawn, strict=True):
            kept = [lines[agent, is_drawn[agent]] for agent in np.flatnonzero(agents)]
            marks.draw_paths(view.canvas, kept, zorder=5.5, **look)
            x, y = view.canvas.place(np.reshape([line[-1] for line in kept], (-1, 2))).T
            ax.scatter(x, y, s=10, color=look["color"], zorder=5.5)
            handles[label] = Line2D([], [], **look)
        name = f"world {world + 1}{', the best' if world == best else ''}"
        error = run.gauge("fde").amount(worlds.fde[:, world].mean())
        facts = f"{worlds.confidence[0, world]:.0%} likely, mean FDE {error}"
        ax.set_title(f"case {case}, {name}\n{facts}", fontsize=8)
    add_legend(figure, in_legend_order(handles))
    return figure
