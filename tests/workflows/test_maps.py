import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import wayfan

ORIGIN = (49, 8.4)
END = (8.42, 49.005), (1467.0865, 544.4536)  # of a road from that origin, in degrees and on UTM
QUICK = {"nb_epochs": 1, "epoch_size": 16, "batch_size": 16, "val_epoch_size": 16}


def write_site(folder, name="site", shift=(0, 0), scenes=5):
    """Cars on one straight road, with a side table that states the origin."""
    folder = Path(folder)
    folder.mkdir(exist_ok=True)
    line = {"type": "LineString", "coordinates": [ORIGIN[::-1], END[0]]}
    features = [{"type": "Feature", "geometry": line, "properties": {"kind": kind}} for kind in ("lane", "edge")]
    (folder / f"{name}.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    (folder / "meta.csv").write_text(f"Place;Origin Lat;Origin Lon\nhere;{ORIGIN[0]};{ORIGIN[1]}\n")
    step = np.arange(60)
    for number in range(scenes):
        x, y = (np.outer(0.1 * (number + 1) + step / 2000, END[1]) + shift).T
        rows = pd.DataFrame({"track_id": 1, "time": step / 10, "x": x, "y": y, "class": "car"})
        rows.to_csv(folder / f"tracks_{number}.csv", index=False)
    return rows


def maps_of(name, overrides=None):
    return wayfan.load_experiment(name, overrides=overrides).data_params.map


def test_from_init_to_scores_and_the_predictor(cli, caplog):
    rows = write_site("data")
    out = cli("init", "data", "--name", "mine", "--set=data_params.split_by=scene").out
    assert "site.geojson: 1 lane, 1 edge; 100% of the tracks of vehicles lie on it" in out
    assert maps_of("mine")[0].origin == ORIGIN
    assert maps_of("mine", {"data_params.map": None}) is None
    assert maps_of("mine", {"data_params.map": {"file": "elsewhere.osm"}})[0].origin is None
    wayfan.train("mine", overrides={"train_params": QUICK})
    metrics = json.loads(Path("oof/mine/metrics.json").read_text())
    assert metrics["baseline"]["off_road_rate"] == 0
    run = wayfan.open_run("mine")
    across = np.abs(run.forecast.in_world(run.forecast.modes) @ (END[1][1], -END[1][0]) / np.hypot(*END[1]))
    expected = (across > 1.85).any(2).mean()
    assert run.errors["off_road_rate"].mean() == pytest.approx(expected)
    assert wayfan.score("oof/mine/val.parquet", "oof/mine/val.parquet")["off_road_rate"] == pytest.approx(expected)

    predictor = wayfan.load_predictor("mine")
    test = wayfan.open_split(wayfan.load_experiment("mine"), "test")
    assert test.batch([4]).map_lines.any()
    cli("predict", "mine", "--split", "test")
    written = pd.read_csv("submissions/mine.csv").query("scene_id == 'tracks_4'")[["x", "y"]]
    here, elsewhere = (
        np.abs(predictor.predict(rows, road_map)[["x", "y"]].to_numpy() - written.to_numpy()).max()
        for road_map in ("data/site.geojson", {"file": "data/site.geojson", "origin": (49.0001, 8.4)})
    )
    assert here < min(elsewhere / 5, 1e-3)
    assert "standing still would win" in cli.fails("train", "mine", "--set", "data_params.metric=off_road_rate")


def test_tracks_that_miss_their_map_are_noticed(cli):
    write_site("data", shift=(0, 200))
    assert "site.geojson is NOT USED, as only 0% of the tracks" in cli("init", "data", "--name", "found").out
    assert maps_of("found") is None
    out = cli("init", "data", "--name", "named", "--set", "data_params.map=data/site.geojson").out
    assert "Half the rows are over 186 m off, so the origin or the projection must be wrong." in out
    assert maps_of("named")[0].origin == ORIGIN
    assert "must be wrong" in cli("train", "named", "--set", "model_params.model_type=constant_velocity").err


def test_another_projection_is_taken_where_it_clearly_fits(cli):
    write_site("data")
    tangent = (1463.3, 556.2)  # the road's end, east and north of the origin
    for path in Path("data").glob("tracks*"):
        rows = pd.read_csv(path)
        rows.assign(x=rows.x / END[1][0] * tangent[0], y=rows.y / END[1][1] * tangent[1]).to_csv(path, index=False)
    assert "fits the tracks clearly best" in cli("init", "data", "--name", "mine").out
    assert maps_of("mine")[0].projection != "utm"


def test_a_map_in_the_tracks_own_coordinates_needs_no_origin(cli):
    write_site("data")
    Path("data/site.geojson").write_text(json.dumps({"type": "LineString", "coordinates": [(0, 0), END[1]]}))
    assert "clearly best with no origin" in cli("init", "data", "--name", "mine").out
    assert maps_of("mine")[0].origin is None


def test_a_side_table_may_have_a_row_for_each_recording(cli):
    write_site("data", scenes=3)
    Path("data/meta.csv").write_text("originLon,originLat,id\n8.4,49,000\n8.4,49.000001,001\n")
    assert "meta.csv has several origins, and no one row" in cli("init", "data", "--name", "mine").out
    found = [(site.tracks, site.origin) for site in maps_of("mine")]
    assert found == [(("tracks_0.csv",), ORIGIN), (("tracks_1.csv",), (49.000001, 8.4))]


def test_each_recording_may_have_its_own_utm_origin(cli):
    write_site("data", scenes=2)
    Path("data/meta.csv").unlink()
    corner = np.array([456114.596, 5427629.204])  # ORIGIN on UTM
    for number, shift in enumerate([0, 500]):
        rows = pd.read_csv(f"data/tracks_{number}.csv")
        Path(f"data/tracks_{number}.csv").unlink()
        rows.assign(x=rows.x - shift).to_csv(f"data/0{number}_tracks.csv", index=False)
        Path(f"data/0{number}_recordingMeta.csv").write_text(
            f"xUtmOrigin,yUtmOrigin,id\n{corner[0] + shift},{corner[1]},1\n"
        )
    assert cli("init", "data", "--name", "mine").out.count("100% of the tracks") == 2
    assert [site.tracks for site in maps_of("mine")] == [("00_tracks.csv",), ("01_tracks.csv",)]


def test_real_sites_each_get_their_own_map(cli, real_data):
    out = cli("init", real_data / "taf-bw", "--name", "taf").out
    assert "k729_2022-03-16.osm: 35 lanes, 7 crosswalks, 27 walkways" in out
    assert "Warning: for" not in out
    assert [site.origin[0] for site in maps_of("taf")] == [49.01160993928274, 49.005306]
    stores = [wayfan.open_split(wayfan.load_experiment("taf"), split).store for split in ("train", "val")]
    maps = {name: index for own in stores for name, index in zip(own.names(), own.columns["scene_map"], strict=True)}
    assert maps.pop("k733_2020-09-15/vehicle_tracks_000") == 1
    assert set(maps.values()) == {0}

    shutil.copytree(real_data / "tables/sind", "sind", copy_function=shutil.copyfile)
    Path("sind").chmod(0o755)
    for name in ("changchun", "tianjin"):
        shutil.copyfile(real_data / f"sind/{name}.osm", f"sind/{name[::-1]}.osm")  # so that only the fit can choose
    assert "nuhcgnahc.osm: 37 lanes, 4 stop lines, 18 edges" in cli("init", "sind", "--name", "sind").out
