"""The marks that scenes are made of. Each function takes points in the agent's frame, and returns legend handles."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import to_rgba
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.patheffects import withStroke

from wayfan.analysis.plots.canvas import Canvas
from wayfan.analysis.plots.style import DRIVABLE, LANE, LANE_EDGE, LIGHTS, LINES, MODE, OTHERS, TARGET, TRUTH, Handles
from wayfan.analysis.surroundings import NearbyAgents, NearbyMap
from wayfan.core.scene import Kind, Polyline

LABELLED_MODES = 6
MARKER_INCHES = 0.12  # about the length of a marker
TRUTH_LOOK: dict[str, Any] = {"color": TRUTH, "linewidth": 1.1, "linestyle": (0, (3, 1.5)), "zorder": 5.5}
HALO = [withStroke(linewidth=2.5, foreground="white")]
_AROUND = np.array([(0, 1), (0, -1), (1, 0), (0.8, 0.8), (0.8, -0.8), (-1, 0)])  # in a label's widths and heights
# Outlines that face along +x, as complex points. A box is stretched to its agent's size, and the others are markers.
_BOX = np.array([0.5, 0.3 + 0.5j, -0.5 + 0.5j, -0.5 - 0.5j, 0.3 - 0.5j])
_MARKERS = {
    Kind.VEHICLE: np.array([0.7, -0.6 + 0.48j, -0.3, -0.6 - 0.48j]),
    Kind.CYCLIST: np.array([0.6, 0.33j, -0.6, -0.33j]),
    Kind.PEDESTRIAN: 0.33 * np.exp(2j * np.pi * np.arange(20) / 20),
    Kind.OTHER: 0.3 * np.array([1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j]),
}
_PLURALS = {Kind.VEHICLE: "vehicles", Kind.CYCLIST: "cyclists", Kind.PEDESTRIAN: "pedestrians"}


def draw_map(canvas: Canvas, nearby: NearbyMap) -> Handles:
    lanes = list(nearby.lanes.values())
    edges = {"edgecolor": LANE_EDGE, "linewidth": 0.5}
    handles = _polygons(canvas, "drivable area", nearby.drivable_areas, 0.9, facecolor=DRIVABLE, **edges)
    handles |= _polygons(canvas, "lane", lanes, 1, facecolor=LANE, **edges)
    _polygons(canvas, "lane", lanes, 1.1, facecolor="none", **edges)  # again, as lanes overlap in junctions
    handles |= _polygons(canvas, "crosswalk", nearby.crosswalks, 1.2, facecolor="none", hatch="////", **edges)
    return handles | draw_lines(canvas, nearby.lines)


def draw_lines(canvas: Canvas, lines: Sequence[Polyline]) -> Handles:
    handles: Handles = {}
    for kind, (label, colour, dashes, width) in LINES.items():
        if paths := [line.points for line in lines if line.kind == kind]:
            look: Any = {"color": colour, "linestyle": dashes, "linewidth": width}
            draw_paths(canvas, paths, zorder=1.3, **look)
            handles[label] = Line2D([], [], **look)
    return handles


def draw_traffic(canvas: Canvas, points: np.ndarray) -> Handles:
    """Many tracks as one line [P, 2] with gaps."""
    canvas.ax.plot(*canvas.place(points).T, color=LANE_EDGE, linewidth=0.35, alpha=0.75, zorder=0.5)
    return {"tracks at other times": Line2D([], [], color=LANE_EDGE, linewidth=0.8)}


def draw_lights(canvas: Canvas, lanes: Mapping[int, np.ndarray], lights: Mapping[int, int]) -> Handles:
    """Each state has a line style as well as a colour."""
    handles: Handles = {}
    for light, (colour, dashes) in LIGHTS.items():
        rings = [lanes[lane] for lane, state in lights.items() if state == light and lane in lanes]
        look = {"facecolor": to_rgba(colour, 0.12), "edgecolor": to_rgba(colour, 0.8), "linestyle": dashes}
        handles |= _polygons(canvas, f"{light.name.lower()} light", rings, 1.5, linewidth=0.8, **look)
    return handles


def draw_agents(canvas: Canvas, now: NearbyAgents, past: NearbyAgents, has_kinds: bool) -> Handles:
    """An outline where each agent is, and a line where it has been. The legend names kinds if the data `has_kinds`."""
    rings = outlines(canvas, now)
    for is_target, colour, layer in ((False, OTHERS, 2), (True, TARGET, 6)):
        paths = past.paths((past.is_target == is_target) & np.isin(past.track, now.track))
        draw_paths(canvas, paths, colors=colour, linewidths=1.8 if is_target else 0.8, zorder=layer)
        own = [rings[row] for row in np.flatnonzero(now.is_target == is_target)]
        _polygons(canvas, "", own, layer, facecolor=colour, edgecolor="white", linewidth=0.5)
    is_shown = canvas.shows(now.position)
    is_box = _is_box(canvas, now)
    handles: Handles = {}
    for row in sorted(np.flatnonzero(is_shown), key=lambda row: (not now.is_target[row], now.kind[row])):
        shape = _BOX.real + 0.45j * _BOX.imag if is_box[row] else _marker(now.kind[row])
        look: Any = {
            "marker": _points(np.r_[shape, shape[0]]),
            "markersize": (20 if is_box[row] else 16) * abs(shape).max(),
            "mew": 0,
        }
        label = "target" if now.is_target[row] else _PLURALS.get(now.kind[row], "others") if has_kinds else "others"
        handles.setdefault(label, Line2D([], [], color=TARGET if now.is_target[row] else OTHERS, ls="none", **look))
    return handles


def draw_truth(canvas: Canvas, path: np.ndarray) -> Handles:
    """`path` [P, 2] holds the available steps."""
    if not len(path):
        return {}
    look: Any = TRUTH_LOOK | {"marker": "X", "markersize": 6, "markeredgecolor": "white", "markeredgewidth": 0.4}
    canvas.ax.plot(*canvas.place(_from_origin(path)).T, markevery=[-1], **look)
    return {"truth": Line2D([], [], **look)}


def draw_modes(canvas: Canvas, modes: np.ndarray, confidence: np.ndarray) -> Handles:
    """Modes [K, T, 2]. Set the limits first, for the labels' sake."""
    paths = canvas.place(np.array([_from_origin(mode) for mode in modes]))
    for mode, look in mode_looks(confidence).items():
        canvas.ax.plot(*paths[mode].T, "o-", markevery=[-1], **look)
    if len(modes) > 1:
        _label_modes(canvas, paths, confidence)
    return {"forecast": Line2D([], [], color=MODE, linewidth=2.2, marker="o", markersize=5, mew=0, alpha=0.9)}


def mode_looks(confidence: np.ndarray) -> dict[int, dict[str, Any]]:
    """For each mode but padding, least likely first. The likelier one is, the wider and darker."""
    fine = np.clip(np.sqrt(confidence.max() / 0.3), 0.55, 1)  # many even modes would merge into a blot
    return {
        mode: {
            "color": MODE,
            "linewidth": (0.8 + 1.6 * weight) * fine,
            "alpha": 0.35 + 0.55 * weight,
            "markersize": (3 + 3 * weight) * fine,
            "markeredgewidth": 0,
            "zorder": 3,
        }
        for mode in np.argsort(confidence)
        if (weight := confidence[mode] / confidence.max()) > 0
    }


def draw_paths(canvas: Canvas, paths: Sequence[np.ndarray], **look: Any) -> None:
    canvas.ax.add_collection(LineCollection(canvas.place_each(paths), **look), autolim=False)


def outlines(canvas: Canvas, agents: NearbyAgents) -> list[np.ndarray]:
    """A ring [P, 2] for each row: its true box where that is known and large enough to see, or its kind's marker."""
    least = MARKER_INCHES * canvas.width / canvas.inches[0]
    shapes = [
        _BOX.real * length + 1j * _BOX.imag * width if is_box else _marker(kind) * least
        for is_box, kind, (length, width) in zip(_is_box(canvas, agents), agents.kind, agents.size, strict=True)
    ]
    poses = zip(shapes, agents.position, agents.heading @ [1, 1j], strict=True)
    return [position + _points(shape * (turn or 1)) for shape, position, turn in poses]


def _is_box(canvas: Canvas, agents: NearbyAgents) -> np.ndarray:
    is_large = agents.size[:, 0] >= MARKER_INCHES / 1.8 * canvas.width / canvas.inches[0]
    return is_large & np.isin(agents.kind, (Kind.VEHICLE, Kind.OTHER)) & canvas.layout.has_sizes


def _marker(kind: int) -> np.ndarray:
    return _MARKERS.get(Kind(kind), _MARKERS[Kind.OTHER])


def _label_modes(canvas: Canvas, paths: np.ndarray, confidence: np.ndarray) -> None:
    """The likeliest first, each beside its end where there is most room. One that would cover another is left out."""
    limits = np.array([canvas.ax.get_xlim(), canvas.ax.get_ylim()])
    size = np.ptp(limits, axis=1) * (0.22, 0.14) / canvas.inches
    drawn = [np.asarray(line.get_xydata()) for line in canvas.ax.lines if line.get_zorder() > 1]
    lines = np.concatenate([*drawn, *((line[1:] + line[:-1]) / 2 for line in drawn)]) / size
    look: Any = {"color": MODE, "fontsize": 7.5, "path_effects": HALO, "ha": "center", "va": "center", "zorder": 7}
    labels = np.empty((0, 2))
    for mode in np.argsort(-confidence)[: min(LABELLED_MODES, np.count_nonzero(confidence >= 0.005))]:
        places = paths[mode, -1] / size + _AROUND
        is_inside = (np.abs(places - limits.mean(1) / size) < np.ptp(limits, axis=1) / size / 2 - 0.6).all(1)
        is_clear = (np.abs(places[:, None] - paths[:, -1] / size) > 0.7).any(2).all(1)  # of the modes' ends
        places = places[is_inside & is_clear & (np.abs(places[:, None] - labels) > (1.4, 1)).any(2).all(1)]
        if len(places):
            room = np.linalg.norm(places[:, None] - lines, axis=2).min(1)
            labels = np.vstack([labels, places[room.round(1).argmax()]])
            x, y = labels[-1] * size
            canvas.ax.text(x, y, f"{confidence[mode]:.0%}", **look)


def _polygons(canvas: Canvas, label: str, rings: Sequence[np.ndarray], layer: float, **look: Any) -> Handles:
    if not len(rings):
        return {}
    canvas.ax.add_collection(PolyCollection(canvas.place_each(rings), zorder=layer, **look), autolim=False)
    return {label: Patch(**look)}


def _points(shape: np.ndarray) -> np.ndarray:
    return np.stack([shape.real, shape.imag], -1)


def _from_origin(path: np.ndarray) -> np.ndarray:
    return np.vstack([(0, 0), path])
