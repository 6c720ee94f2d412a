"""A case played from the start of its history to its horizon, under the forecast."""

import numpy as np
from matplotlib.animation import FuncAnimation
from matplotlib.artist import Artist

from wayfan.analysis.evaluation import Evaluation, case_of
from wayfan.analysis.plots.canvas import ASPECT
from wayfan.analysis.plots.scene import SceneView, in_legend_order
from wayfan.analysis.plots.style import add_legend, panels, styled
from wayfan.data.samples import Samples


class Clip(FuncAnimation):
    """An animation that shows itself in a notebook."""

    def _repr_html_(self) -> str:
        return self.to_jshtml()


@styled
def animate_scene(source: Evaluation | Samples, case: int, max_frames: int = 30) -> FuncAnimation:
    """In real time, skipping frames to keep within `max_frames`. `.save("scene.gif")` writes it.

    Args:
        source: A run from `open_run`, or a split from `open_split`.
        case: The number of the case.
        max_frames: The most frames in the animation.

    Example:
        >>> analysis.animate_scene(run, 0).save("scene.gif")
    """
    chosen = case_of(source, case)
    figure, (ax,) = panels(1, 1, 4.4, 4.4 / ASPECT)
    view = SceneView(ax, chosen)
    view.frame()
    layout = chosen.samples.layout
    every = np.arange(max(-view.history_frames, view.around.first), min(layout.future_leads[-1], view.around.last) + 1)
    stride = -(-len(every) // max(max_frames, 1))
    moments = every[::-stride][::-1].tolist()  # counted from the end, so that the horizon is among them

    handles = view.draw_map() | view.draw_futures()
    fixed = set(ax.collections)
    title = ax.set_title("")

    def show(when: int) -> list[Artist]:
        for artist in set(ax.collections) - fixed:
            artist.remove()
        handles.update(view.draw_moment(when))
        title.set_text(f"{view.title}: {when * layout.step_seconds:+.1f} {layout.symbols.time}")
        return []

    for when in moments:  # the legend needs every light that will appear
        show(when)
    add_legend(figure, in_legend_order(handles))
    seconds = layout.step_seconds if layout.symbols.time == "s" else 0.1
    return Clip(figure, show, moments, interval=1000 * stride * seconds)
