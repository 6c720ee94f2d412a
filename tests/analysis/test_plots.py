"""Figures put things where they are, in the data's own coordinates and units."""

import io
from dataclasses import replace

import numpy as np
import pytest
from helpers import samples_of, scene, straight_lane, track
from matplotlib.colors import same_color
from PIL import Image

from wayfan import analysis
from wayfan.analysis.plots import style
from wayfan.analysis.surroundings import Surroundings
from wayfan.core.errors import WayfanError
from wayfan.core.scene import Kind, LaneLights, Light, RoadMap, Role
from wayfan.core.units import Symbols, to_metres

FAR = np.array([500_000.0, 4_000_000.0])
NORTH = np.pi / 2


@pytest.fixture
def samples():
    """One sample: north at 10 m/s, with a parked car 12 m ahead and 6 m to its left. The light then turns red."""
    driving = track(1, range(21), FAR + np.outer(np.arange(-10, 11), (0, 1)), NORTH)
    parked = track(2, range(21), np.add(FAR, (-6, 12)), NORTH, role=Role.CONTEXT)
    lights = LaneLights(np.arange(21), np.zeros(21, int), np.where(np.arange(21) < 15, Light.GREEN, Light.RED))
    return samples_of(
        scene(driving, parked, name=r"$\broken{$", lights=lights, map_index=0),
        road_map=RoadMap([straight_lane(np.add(FAR, (0, -20)), np.add(FAR, (0, 20)))]),
        min_history=10,
        min_future=10,
        window={"future_num_frames": 10, "history_box_frames": [0]},
    )


def colour_at(figure, ax, point):
    pixels = np.asarray(Image.open(io.BytesIO(style.encode(figure, "png"))).convert("RGB"))
    column, row = ax.transData.transform(point)
    return "#{:02X}{:02X}{:02X}".format(*pixels[len(pixels) - 1 - int(row), int(column)])


def legend_of(figure):
    return {text.get_text().strip() for text in figure.legends[0].get_texts()}


def test_surroundings_are_in_the_agents_frame(samples):
    around = Surroundings(samples, 0)
    np.testing.assert_allclose(around.agents().position, [(0, 0), (12, 6)], atol=1e-4)
    np.testing.assert_allclose(around.agents(10, 99).position, [(10, 0), (12, 6)], atol=1e-4)
    lanes = around.map_within(5).lanes
    np.testing.assert_allclose([lanes[0].min(0), lanes[0].max(0)], [(-20, -2), (20, 2)], atol=1e-4)
    assert (around.lights(4), around.lights(5)) == ({0: Light.GREEN}, {0: Light.RED})


@pytest.mark.parametrize("frame", ["world", "agent"])
def test_a_scene_shows_everything_in_its_place(samples, evaluate, frame):
    def placed(*points):
        return np.array(points) if frame == "agent" else FAR + np.array(points)[:, ::-1] * (-1, 1)

    run = evaluate(samples, [[(0, 3)], [(0, -3)], [(0, 9)]], (0.8, 0.2, 0))
    figure = analysis.plot_scene(run, 0, frame=frame)
    (ax,) = figure.axes
    assert ax.get_aspect() == 1
    assert legend_of(figure) == {"lane", "green light", "others", "target", "truth", "forecast"}
    colours = [colour_at(figure, ax, point) for point in placed((-1, 0.5), (12, 6), (12, -6))]
    assert colours == [style.TARGET, style.OTHERS, "#FFFFFF"]
    unlikely, likely = (line for line in ax.lines if same_color(line.get_color(), style.MODE))  # padding is not drawn
    ends = [likely.get_xydata()[-1], unlikely.get_xydata()[-1]]
    np.testing.assert_allclose(ends, placed((10, 3), (10, -3)), rtol=0, atol=1e-4)
    assert likely.get_linewidth() > unlikely.get_linewidth()
    assert [text.get_text() for text in ax.texts] == ["80%", "20%"]
    with pytest.raises(WayfanError, match="no case 1"):
        analysis.plot_scene(samples, 1)
    with pytest.raises(WayfanError, match="Did you mean 'world'"):
        analysis.plot_scene(samples, 0, frame="word")


@pytest.mark.parametrize(
    ("units", "start", "step", "label", "aspect"),
    [
        ("m", (0, 0), (200, 0), "x (km)", 1),
        ("km", (3, 4), (0.1, 0.02), "x (km)", 1),
        ("px", (900, 500), (3, 1), "x (px)", 1),
        ("degrees", (179.985, 60), (0.001, 0), "longitude", 2),  # across the 180th meridian
        ((1.0, 3.0), (5, 5), (1, 1), "x", 3),
    ],
)
def test_a_scene_is_drawn_in_the_datas_own_coordinates(units, start, step, label, aspect):
    path = np.add(start, np.outer(np.arange(21), step))
    moving = track(1, range(21), to_metres(path, units))
    samples = samples_of(scene(moving), min_history=10, min_future=10, window={"future_num_frames": 10})
    layout = replace(samples.layout, units=units, symbols=Symbols("px" if units == "px" else "m"))
    (ax,) = analysis.plot_scene(replace(samples, layout=layout), 0).axes
    np.testing.assert_allclose(ax.lines[0].get_xydata(), path[10:], rtol=0, atol=1e-3 * step[0])
    assert (ax.get_xlabel(), ax.yaxis_inverted()) == (label, units == "px")
    assert ax.get_aspect() == pytest.approx(aspect, 0.01)
    assert ax.get_xlim()[0] < path[0, 0] < path[-1, 0] < ax.get_xlim()[1]
    assert units != "m" or "2" in [text.get_text() for text in ax.get_xticklabels()]


def test_every_kind_has_a_marker_that_shows_from_afar():
    flying = track(0, range(21), np.outer(np.arange(-10, 11), (100, 0)))
    kinds = [Kind.VEHICLE, Kind.CYCLIST, Kind.PEDESTRIAN, Kind.OTHER]
    others = [track(int(kind), range(21), (200 * kind, 400), kind=kind, role=Role.CONTEXT) for kind in kinds]
    samples = samples_of(scene(flying, *others), min_history=10, min_future=10, window={"future_num_frames": 10})
    figure = analysis.plot_scene(samples, 0)
    assert legend_of(figure) == {"target", "truth", "vehicles", "cyclists", "pedestrians", "others"}
    assert {colour_at(figure, figure.axes[0], (200 * kind + 15, 400)) for kind in kinds} == {style.OTHERS}
    rings = [path.vertices for path in figure.axes[0].collections[1].get_paths()]
    assert len({(len(ring), *np.ptp(ring, axis=0).round()) for ring in rings}) == len(kinds)


def test_no_panel_repeats_another(samples, evaluate):
    single, double = evaluate(samples, [[(0, 1)]], 1), evaluate(samples, [[(0, 1)], [(0, 2)]], 0.5)
    assert [len(analysis.plot_horizon(run).axes) for run in (single, double)] == [1, 2]
    assert len(analysis.plot_slices(single).axes) == 1  # no trait divides one case


def test_raster_channels_and_vectors_lie_over_the_same_ground(samples):
    figure = analysis.plot_raster(samples, 0)
    assert [ax.get_title() for ax in figure.axes] == ["2 to 4: map", "0: others, now", "1: target, now"]
    assert [colour_at(figure, figure.axes[1], point) for point in [(12, 6), (12, -6)]] == ["#000000", "#FFFFFF"]
    assert analysis.plot_raster(samples, 0, "image_4x").axes[5].get_title() == "5: green light, 1 s ago"
    figure = analysis.plot_vectors(samples, 0)
    assert colour_at(figure, figure.axes[0], (12, 6)) == style.OTHERS
    assert "green light" in legend_of(figure)


def test_an_animation_moves_the_agents_and_changes_the_lights(samples):
    clip = analysis.animate_scene(samples, 0, max_frames=3)
    clip.save("scene.gif", writer="pillow")
    assert Image.open("scene.gif").n_frames == 3
    figure = clip._fig  # at its last frame
    assert {"green light", "red light"} <= legend_of(figure)
    assert [colour_at(figure, figure.axes[0], np.add(FAR, (0.5, y))) == style.TARGET for y in (10, -4)] == [True, False]


def test_a_run_named_with_an_underscore_is_in_the_legend(samples, evaluate):
    run = evaluate(samples, [[(0, 1)]], 1, name="_mine")
    assert legend_of(analysis.plot_horizon(run, run.baseline)) == {"_mine", "constant velocity"}
