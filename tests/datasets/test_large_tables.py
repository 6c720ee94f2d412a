"""Tables that do not fit in memory. Here a few thousand simulated rows count as that many."""

import gzip
import sys
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from wayfan.core.errors import WayfanError
from wayfan.core.files import scratch_folder
from wayfan.core.scene import Kind, Role
from wayfan.core.scene_batch import SceneBatch
from wayfan.data.store import SceneStore
from wayfan.datasets.table import recordings, source, workers
from wayfan.datasets.table.params import TableParams
from wayfan.datasets.table.source import TableSource
from wayfan.io import sizes, spilling, text
from wayfan.io.delimited import TextTable

SUMS = {"tracks_sums", "context_sums"}  # whose last bits depend on the order of adding


def walks(scenes=6, tracks=8, rows=40):
    """Shuffled, on a clock that wavers and drops rows, with a long pause in each scene."""
    rng = np.random.default_rng(0)
    scene, track, step = np.indices((scenes, tracks, rows)).reshape(3, -1)
    time = (step + 3 * track + 900 * (track == 5)) / 10 + rng.uniform(-0.02, 0.02, len(step))
    x, y, z = (step * (1 + track) / 10 + rng.normal(0, 0.01, (3, len(step)))).round(3)
    table = pd.DataFrame(
        {"scene": scene * 4, "track_id": track * 3, "timestamp": time.round(3), "x": x, "y": y, "z": z}
    )
    return table.sample(frac=0.9, random_state=0)


def opened(split, **keys):
    params = TableParams(**{"train": "tracks.csv", "scene": "scene", "step_seconds": 0.1} | keys)
    return TableSource(params, Path(), split, 5)


def stored(split, **keys):
    return SceneStore(opened(split, **keys), None)


def content(store):
    return {name: values.tobytes() for name, values in store.columns.arrays.items()}


def fingerprints(store):
    return store.fingerprint, store.context_fingerprint


def observations(store):
    """What a store says of each row, however its tracks are numbered."""
    columns = store.columns
    frame = np.arange(len(columns["lag"])).repeat(np.diff(columns["row_start"]))
    scene = np.searchsorted(columns["scene_frame_start"], frame, "right") - 1
    track = columns["scene_track_start"][scene] + columns["track"]
    found = {name: columns[name] for name in ("offset", "yaw", "velocity", "role", "past", "future", "lag")}
    found |= {"scene": store.names("recording")[scene], "frame": frame, "time": store.timestamps(frame)}
    return found | {"track": store.track_ids(track), "origin": columns["track_origin"][track]}


@pytest.fixture
def as_if_large(monkeypatch):
    def shrink(whole_rows=100):
        for name, value in {"MEMORY_BYTES": 5000, "CHUNK_ROWS": 100, "WHOLE_ROWS": whole_rows}.items():
            monkeypatch.setattr(spilling, name, value)
        monkeypatch.setattr(text, "PIECE_LENGTH", 1 << 14)
        monkeypatch.setattr(workers, "usable_cores", lambda: 3)

    monkeypatch.delenv("WAYFAN_CACHE")
    return shrink


@pytest.mark.parametrize("split", ["train", "test"])
def test_sorting_on_disk_and_on_many_cores_stores_the_same_bytes(split, as_if_large, monkeypatch):
    walks().to_csv("tracks.csv", index=False)
    keys = {"z": "z", "max_gap": 0.4, "max_speed_change": 5}
    with monkeypatch.context() as small:
        small.setitem(sys.modules, "duckdb", None)  # a small table does without it
        expected = content(stored(split, **keys))
    assert not Path(".wayfan").exists()
    as_if_large(whole_rows=1000)
    assert content(stored(split, **keys)) == expected
    assert not list(Path(".wayfan").iterdir())


@pytest.mark.parametrize(
    ("split", "keys"),
    [("train", {"split_by": "time", "parts": 3}), ("train", {"val": "tracks.csv", "step_by": "rows"}), ("test", {})],
)
def test_a_recording_that_is_never_held_whole_gives_the_same_rows(split, keys, as_if_large):
    walks(scenes=1, rows=80).to_csv("tracks.csv", index=False)
    whole = stored(split, max_gap=0.4, **keys)
    ends = opened("test").ends
    as_if_large()
    assert split == "test" or any(batch.goes_on for batch in opened(split, **keys).batches())
    in_stretches = SceneStore(opened(split, max_gap=0.4, **keys), Path())
    np.testing.assert_equal(observations(in_stretches), observations(whole))
    assert fingerprints(in_stretches) == fingerprints(whole)
    pd.testing.assert_frame_equal(opened("test").ends, ends)


@pytest.mark.parametrize("fault", [KeyboardInterrupt, MemoryError])
def test_what_stops_a_sort_comes_out_as_it_is_and_leaves_no_files(fault):
    def tables():
        yield from [pa.table({"scene": [1, 0], "track": [0, 0]})] * 3
        raise fault

    spool = spilling.Spool(Path("cache"))
    spool.keep("rows", spilling.MEMORY_BYTES + 1)
    with pytest.raises(fault):
        list(spilling.sorted_chunks(tables(), ["scene", "track"], spool))
    assert not list(Path("cache").iterdir())


def test_a_sort_clears_what_a_killed_one_left_but_not_a_running_one(as_if_large):
    walks().to_csv("tracks.csv", index=False)
    as_if_large()
    with scratch_folder(Path(".wayfan")) as running:
        (left := Path(".wayfan", "scratch-" + "0" * 32)).mkdir()
        (left / "rows.tmp").write_text("rows")
        stored("train")
        assert (left.exists(), running.exists()) == (False, True)


def test_a_scene_in_stretches_is_stored_as_a_whole_one_with_its_clutter_left_out_and_its_blanks_hashed():
    table = walks(scenes=1)
    table.assign(z=table.z.mask(table.index % 7 == 0)).to_csv("tracks.csv", index=False)
    tracks = opened("train", val="tracks.csv", z="z")
    scene = next(tracks.scenes())
    seen = scene.observations
    is_clutter = (seen.track_id == "3") | ((seen.track_id == "6") & (seen.frame < 23))
    seen.kind[is_clutter], seen.role[is_clutter] = Kind.CLUTTER, Role.CONTEXT

    def stored_in_stretches(*bounds):
        batches = []
        for start, stop in pairwise([0, *bounds, len(scene.timestamps)]):
            rows = seen.take(np.flatnonzero((seen.frame >= start) & (seen.frame < stop)))
            frames = {"timestamps": scene.timestamps[start:stop], "lags": scene.lags[start:stop]}
            stretch = replace(scene, observations=replace(rows, frame=rows.frame - start), **frames)
            batches.append(replace(SceneBatch.of(stretch), goes_on=stop in bounds))
        tracks.batches_from = lambda start: iter(batches)
        return SceneStore(tracks, None)

    whole, cut = stored_in_stretches(), stored_in_stretches(5, 23, 24)
    assert np.isnan(whole.columns["channels"]).any()
    assert set(observations(cut)["track"]) == {0, 6, 9, 12, 18, 21}
    assert fingerprints(cut) == fingerprints(whole)
    assert {name for name, values in content(cut).items() if values != content(whole)[name]} <= SUMS


@pytest.mark.parametrize("split", ["train", "test"])
def test_scenes_whose_rows_lie_together_are_stored_the_same_with_no_sort_on_disk(split, as_if_large, monkeypatch):
    walks(scenes=12).sort_values("scene").to_csv("tracks.csv", index=False)
    expected = content(stored(split))
    as_if_large(whole_rows=1000)
    monkeypatch.setitem(sys.modules, "duckdb", None)
    assert content(stored(split)) == expected


def test_a_clock_with_too_many_times_is_thinned_and_no_row_is_lost(as_if_large, monkeypatch):
    walks(scenes=1, rows=80).to_csv("tracks.csv", index=False)
    expected = observations(stored("train", val="tracks.csv"))
    as_if_large()
    monkeypatch.setattr(recordings, "MOST_TIMES", 10)
    np.testing.assert_equal(observations(stored("train", val="tracks.csv")), expected)


def test_a_scene_passes_midnight_though_most_of_its_tracks_do_not(as_if_large):
    track, step = np.indices((6, 60)).reshape(2, -1)
    time = (86_400 - 150 + 50 * track + step) % 86_400
    pd.DataFrame({"scene": 1, "track_id": track, "timestamp": time, "x": step, "y": track}).to_csv("tracks.csv")
    as_if_large()
    ends = opened("test", step_seconds=1, wraps_at_midnight=True).ends
    assert ends["@frame"].tolist() == [59, 109, 159, 209, 259, 309]


def test_faults_are_named_by_line_and_counted_once(as_if_large, caplog, monkeypatch):
    as_if_large()
    rows = walks().reset_index(drop=True)
    rows.assign(x=rows.x.mask(rows.index % 400 == 7)).to_csv("tracks.csv", index=False)
    stored("train")
    assert caplog.messages == ["tracks.csv: 5 rows with an empty position are left out, the first at line 9."]
    for table, message in [
        (rows.assign(y=rows.y.astype(str).mask(rows.index == 1500, "1.2.3")), "line 1502, column y: '1.2.3'"),
        (pd.concat([rows, rows[3:4].assign(x=500)]), f"line 5 and line {len(rows) + 2} disagree"),
    ]:
        table.to_csv("tracks.csv", index=False)
        with pytest.raises(WayfanError, match=message):
            stored("train")
    monkeypatch.setattr(spilling, "MAX_CHUNK_ROWS", 300)
    walks(1, 1, 400).to_csv("tracks.csv", index=False)
    with pytest.raises(WayfanError, match="track 0 of scene 0 has more than 300 rows"):
        stored("test")


def test_a_file_is_read_once_for_both_splits_and_again_when_it_changes(monkeypatch):
    reads = []
    blocks = TextTable.blocks
    monkeypatch.setattr(TextTable, "blocks", lambda table: reads.append(table.path) or blocks(table))
    monkeypatch.setattr(source, "SHARED_BYTES", 0)
    walks().to_csv("tracks.csv", index=False)
    names = [set(stored(split).names()) for split in ("train", "val")]
    assert (len(reads), len(names[0] | names[1]), names[0] & names[1]) == (1, 6, set())
    walks(scenes=10).to_csv("tracks.csv", index=False)
    assert len(set(stored("train").names())) == 8


def test_small_files_are_read_together_but_judged_and_named_one_by_one(caplog):
    def write(name, xs):
        rows = (f"1,{step / 10},{x},0" for step, x in enumerate(xs))
        Path(f"{name}.csv").write_text("\n".join(["track_id,timestamp,x,y", *rows]))

    def positions():
        return {
            name: seen.position[:, 0].tolist() for name, seen in opened("test", train=".", scene="file").recordings()
        }

    write("1.0", ["1.234", "1.235"])
    write("b", ["2", "3"])
    assert positions() == {"1.0": [1.234, 1.235], "b": [2, 3]}
    write("b", ['"2,5"', '"3,5"'])
    assert positions() == {"1.0": [1.234, 1.235], "b": [2.5, 3.5]}
    write("b", ["2", "", "4"])
    positions()
    assert caplog.messages == ["b.csv: 1 rows with an empty position are left out, the first at line 3."]
    write("b", ["2", "3", "far"])
    with pytest.raises(WayfanError, match=r"b\.csv, line 4, column x"):
        positions()


def test_a_store_that_is_opened_twice_is_mapped_once():
    walks().to_csv("tracks.csv", index=False)
    first, second = (SceneStore(opened("test"), Path()) for _ in range(2))
    assert np.shares_memory(first.columns["offset"], second.columns["offset"])


def test_a_build_carries_on_from_any_scene():
    walks().to_csv("tracks.csv", index=False)
    tracks = opened("train")
    whole = SceneStore(tracks, None)
    first = [SceneBatch.of(scene) for scene in list(tracks.scenes())[:3]]
    rest = list(tracks.batches_from(3))
    tracks.batches_from = lambda start: iter(first + rest)
    assert content(SceneStore(tracks, None)) == content(whole)


@pytest.mark.parametrize("name", ["tracks.csv", "tracks.csv.gz", "tracks.parquet"])
def test_too_many_rows_are_refused_unread(name, monkeypatch):
    monkeypatch.setattr(sizes, "MAX_ROWS", 30_000)
    monkeypatch.setattr(sizes, "_WINDOW", 1 << 24)
    rows = walks(scenes=150)
    rows.to_parquet(name) if name.endswith("parquet") else rows.to_csv(name, index=False)
    with pytest.raises(WayfanError, match=r"has (about \d\d,000|43,200) rows, and the limit for one file is 30,000"):
        next(opened("train", train=name).tables())


def test_a_packed_file_that_swells_is_refused_wherever_that_starts(monkeypatch):
    monkeypatch.setattr(sizes, "_WINDOW", 1 << 24)
    sound = walks().to_csv(index=False).encode()
    Path("tracks.csv.gz").write_bytes(gzip.compress(sound + b"0,0,0,0,0,0\n" * 1_500_000))
    with pytest.raises(WayfanError, match="unpacks to more than 200 times its size"):
        stored("train", train="tracks.csv.gz")


def ships(gaps):
    """Simulated, with their times cut to the minute."""
    seconds = np.cumsum(gaps, 1).ravel()
    ship = np.arange(len(gaps)).repeat(gaps.shape[1])
    table = pd.DataFrame({"scene": 1, "track_id": ship, "timestamp": seconds // 60, "x": 5 * seconds, "y": 900 * ship})
    table.to_csv("tracks.csv", index=False)
    return table


MINUTES = {"time_unit": "min", "step_seconds": 300}


def test_a_few_rows_that_share_a_rounded_time_are_left_out(caplog):
    rng = np.random.default_rng(0)
    table = ships(np.where(rng.random((5, 100)) < 0.05, 20, rng.uniform(200, 400, (5, 100))))
    is_repeat = table.duplicated(["track_id", "timestamp"])
    ((_, seen),) = opened("test", **MINUTES).recordings()
    assert seen.position[:, 0] == pytest.approx(table.x[~is_repeat].to_numpy())
    assert f"{is_repeat.sum()} rows repeat the time" in caplog.text
    table.assign(y=table.y + 5000 * is_repeat).to_csv("tracks.csv")  # too far for one minute
    with pytest.raises(WayfanError, match="disagree about track 0"):
        stored("test", **MINUTES)


def test_a_clock_that_most_rows_share_is_named_but_two_agents_with_one_id_are_not_blamed_on_it():
    table = ships(np.full((2, 100), 20))
    with pytest.raises(WayfanError, match=r"The clock is too coarse: \d+% of the rows share their timestamp"):
        stored("test", **MINUTES)
    table.assign(track_id=0, timestamp=table.x / 100).to_csv("tracks.csv")
    with pytest.raises(WayfanError, match="disagree about track 0"):
        stored("test", **MINUTES)
