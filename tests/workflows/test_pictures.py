from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import wayfan
from wayfan.analysis.plots.scene import plot_scene
from wayfan.core.errors import WayfanError
from wayfan.core.frames import rotate
from wayfan.core.units import from_metres
from wayfan.data.inputs import build_inputs
from wayfan.data.inputs.pictures import ray_directions
from wayfan.data.views import plain_views, turn
from wayfan.models.parts.picture_rays import PictureEncoder, places_among_rays

QUICK = {"nb_epochs": 1, "epoch_size": 16, "batch_size": 16, "val_epoch_size": 16}
TILTED = np.array([(0.8, 0.6, -100), (0.6, -0.8, 20)])  # metres from (column, row, 1)


def write_picture(path, blue=0, matrix=TILTED):
    """Red is a pixel's column, and green its row."""
    row, column = np.indices((200, 250))
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.dstack([column, row, np.full_like(row, blue)]).astype(np.uint8)).save(path)
    np.savetxt(Path(path).with_suffix(".pgw"), matrix.T.ravel())


def write_tracks(path, sites, matrix=TILTED):
    """A car in each scene, which crosses the middle of the picture. `sites` gives each scene's."""
    step = np.arange(30)
    x, y = matrix @ [100 + step, 90 + step / 2, np.ones(30)]
    tracks = {"track": 1, "time": step / 10, "x": x, "y": y}
    rows = pd.concat(pd.DataFrame({"scene": scene, "site": site, **tracks}) for scene, site in sites.items())
    rows.to_csv(path, index=False)
    return rows


def samples_of(split="train", **data):
    keys = {"format": "table", "root": "data", "train": "train.csv", "val": "train.csv", "scene": "scene"}
    keys |= {"track": "track", "time": "time", "step_seconds": 0.1, "map": "maps/{site}.png"}
    Path("mine.yaml").write_text("model_params: {history_num_frames: 2, future_num_frames: 3}\n")
    overrides = {"data_params": keys | data, "raster_params": {"raster_size": 16, "pixel_size": 4}}
    return wayfan.open_split(wayfan.load_experiment("mine.yaml", overrides=overrides), split)


def first_view(samples):
    return plain_views(samples.store, *samples.index.locate(np.array([0])))


def drawn(samples, views, name="image"):
    return build_inputs([name], samples.store, views, samples.layout)[name][0, -3:]


@pytest.fixture
def sites():
    """Training scenes are named as their sites are, and test scenes are not."""
    for number in range(7):
        write_picture(f"data/maps/s{number}.png", blue=10 * number)
    write_tracks("data/train.csv", {f"s{number}": f"s{number}" for number in range(5)})
    return write_tracks("data/test.csv", {"a": "s6", "b": "s5"})


@pytest.mark.parametrize(
    ("units", "matrix"),
    [
        ("m", TILTED),
        ("km", TILTED / 1000),
        (0.7, np.array([(1, 0, 0.5), (0, 1, 0.5)])),  # pixels, with y down
        ("degrees", np.array([(1.5e-5, 0, 8.4980), (0, -1e-5, 49)])),  # nearer to 8 degrees, and in part to 9
    ],
)
def test_a_raster_shows_the_ground_under_each_of_its_cells(units, matrix):
    write_picture("data/site.png", matrix=matrix)
    write_tracks("data/train.csv", {"a": ""}, matrix)
    samples = samples_of(map="site.png", units=units)
    views = first_view(samples)
    turn(views, np.array([0.7]))
    views["flip"], views["scale"] = -1, 1.3
    views["x"] += 3
    cells = samples.layout.raster.cell_centres().reshape(1, -1, 2) * (1, -1) / 1.3
    ground = from_metres(rotate(cells, views["yaw"])[0] + (views["x"][0], views["y"][0]), units)
    expected = np.linalg.solve(matrix[:, :2], (ground - matrix[:, 2]).T)
    assert np.abs(drawn(samples, views)[:2].reshape(2, -1) - expected).max() < 1.6  # each halving rounds up


def test_fine_detail_is_averaged_and_not_aliased(sites):
    Image.fromarray((np.indices((200, 250)).sum(0) % 2 * 200).astype(np.uint8)).save("data/maps/s0.png")
    samples = samples_of()
    assert (drawn(samples, first_view(samples)) == 100).all()


def test_what_is_hidden_or_past_the_edge_is_white(sites):
    samples = samples_of()
    for name in ("image", "picture_rays"):
        for change in ({"drop_map": 1}, {"cut_reach": 500}, {"x": 1e4}, {"map": -1}):
            views = first_view(samples)
            assert (drawn(samples, views, name)[2] == 0).all()
            for key, value in change.items():
                views[key] = value
            assert (drawn(samples, views, name) == 255).all()


def test_rays_start_behind_the_agent_and_can_be_turned(sites):
    samples = samples_of()
    views = first_view(samples)
    rays = drawn(samples, views, "picture_rays")
    ends = rotate(32 * ray_directions()[None], views["yaw"])[0] + (views["x"][0], views["y"][0])
    assert np.abs(rays[:2, -1] - np.linalg.solve(TILTED[:, :2], (ends - TILTED[:, 2]).T)).max() < 2
    assert ray_directions()[0, 0] < -0.9
    turn(views, np.array([0.6]))
    axis = torch.tensor([[np.cos(0.6), np.sin(0.6)]])
    turned = PictureEncoder(8).on_axes(torch.tensor(rays[None]).float(), axis)[0].numpy()
    assert np.abs(turned - drawn(samples, views, "picture_rays")).max() < 3


def test_a_mode_reads_the_picture_at_its_own_points(sites):
    samples = samples_of()
    views = first_view(samples)
    rays = torch.tensor(drawn(samples, views, "picture_rays")[None]).float()
    points = np.array([[20.0, 3], [5, -9], [12, 12], [-6, 4]])
    places = places_among_rays(torch.tensor(points / 32).float())
    colours = torch.nn.functional.grid_sample(rays, places[None, None], align_corners=False)[0, :2, 0]
    in_world = rotate(points[None], views["yaw"])[0] + (views["x"][0], views["y"][0])
    assert np.abs(colours.numpy() - np.linalg.solve(TILTED[:, :2], (in_world - TILTED[:, 2]).T)).max() < 2


def test_from_init_to_the_predictor_and_the_plots(cli, sites):
    out = cli("init", "data", "--name", "mine").out
    assert "maps/{site}.png: 7 files; in the 5 checked, 100% of the rows lie on their map" in out
    assert not wayfan.load_experiment("mine", overrides={"data_params.map": None}).model_params.use_picture
    wayfan.train("mine", overrides={"train_params": QUICK, "model_params": {"refine": True, "refine_on_picture": True}})
    test = wayfan.open_split(wayfan.load_experiment("mine"), "test")
    assert test.batch([0, 1]).picture_rays[:, 2, 0, 0].tolist() == [60, 50]
    blues = [plot_scene(test, case).axes[0].images[0].get_array()[256, 256, 2] for case in (0, 1)]
    assert 255 > blues[0] > blues[1]

    cli("predict", "mine", "--split", "test")
    written = pd.read_csv("submissions/mine.csv")[["x", "y"]].to_numpy()
    predictor = wayfan.load_predictor("mine")
    here, elsewhere = (
        np.abs(predictor.predict(sites, road_map)[["x", "y"]].to_numpy() - written).max()
        for road_map in ({"a": "data/maps/s6.png", "b": "data/maps/s5.png"}, "data/maps/s0.png")
    )
    assert here < min(elsewhere / 5, 1e-3)
    with pytest.raises(WayfanError, match="trained with a picture, not a vector map"):
        predictor.predict(sites, "site.geojson")

    Path("data/maps/s6.pgw").unlink()
    assert "s6.png has no world file" in cli.fails("predict", "mine", "--split", "test", "--out", "again.csv")


def test_init_finds_one_picture_for_all_if_the_tracks_lie_on_it(cli):
    write_picture("data/background.png")
    write_tracks("data/train.csv", dict.fromkeys("abcde", ""))
    out = cli("init", "data", "--name", "on").out
    assert "background.png: a picture of 250 by 200 pixels; 100% of the rows lie on it" in out
    write_picture("data/background.png", matrix=TILTED / 1000)
    assert "background.png is NOT USED, as only 0% of the rows" in cli("init", "data", "--name", "off").out


def test_a_site_with_no_sound_picture_is_refused(sites):
    Path("data/maps/s6.png").unlink()
    with pytest.raises(WayfanError, match=r"no map .*s6\.png for scene a of .*test\.csv"):
        samples_of("test", test="test.csv")
    with pytest.raises(WayfanError, match=r"data_params\.map needs a column that is constant in a scene"):
        samples_of(map="maps/{time}.png")
    write_picture("data/maps/s1.png", matrix=TILTED / 1000)
    with pytest.raises(WayfanError, match=r"do not lie on the picture .*s1\.png: only 0%"):
        samples_of()


def test_a_new_picture_or_world_file_changes_the_fingerprint(sites):
    seen = {samples_of().store.context_fingerprint}
    np.savetxt("data/maps/s0.pgw", TILTED.T.ravel() + 1e-3)
    seen.add(samples_of().store.context_fingerprint)
    write_picture("data/maps/s0.png", blue=1)
    assert len(seen | {samples_of().store.context_fingerprint}) == 3


def test_a_column_can_name_vector_maps_too(sites):
    for number in range(5):
        line = f'{{"type": "LineString", "coordinates": [[0, {number}], [80, {number}]]}}'
        feature = f'{{"type": "Feature", "properties": {{}}, "geometry": {line}}}'
        Path(f"data/maps/s{number}.geojson").write_text(f'{{"type": "FeatureCollection", "features": [{feature}]}}')
    store = samples_of(map="maps/{site}.geojson").store
    assert store.outlines.outline_centre[store.columns["scene_map"], 1] == pytest.approx(range(5))
