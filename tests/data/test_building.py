"""Large data is stored on every core, says its cost first, and survives a kill. Here all data counts as large."""

import logging
import os
import re
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from wayfan.core.errors import WayfanError
from wayfan.data.store import SceneStore, building
from wayfan.datasets import DataParams, IndexedSource, find_format, scene_from_arrays

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="processes are forked on Linux alone")

KILLED_BUILD = """
import os, signal, sys
from pathlib import Path
from wayfan.data.store import SceneStore, building, columns
from wayfan.datasets import find_format

building.LARGE_BYTES, building.TRIALS, building._ITEMS_IN_JOB, building.forkable_cores = 0, 1, 2, lambda: 2
columns.SECONDS_BETWEEN_SAVES = 0
append = columns.FolderWriter.append

def append_or_die(out, **values):
    append(out, **values)
    if out.items == 3 and "yaw" in values:
        for file in out._files.values():
            file.flush()
        os.kill(os.getpid(), signal.SIGKILL)

columns.FolderWriter.append = append_or_die
lyft = find_format("lyft")
SceneStore(lyft.open(lyft.params_type(), Path(sys.argv[1]), "train"), Path("killed"))
"""


@pytest.fixture(autouse=True)
def _own_stores(monkeypatch, caplog):
    monkeypatch.delenv("WAYFAN_CACHE")
    caplog.set_level(logging.INFO, "wayfan")


def as_if_large(monkeypatch):
    for name, value in {"LARGE_BYTES": 0, "TRIALS": 1, "_ITEMS_IN_JOB": 1, "SECONDS_TO_ESTIMATE": 0}.items():
        monkeypatch.setattr(building, name, value)
    monkeypatch.setattr(building, "forkable_cores", lambda: 2)


def build(name, root, split, workspace, **keys):
    """Every stored file's bytes."""
    data_format = find_format(name)
    SceneStore(data_format.open(data_format.params_type(**keys), root, split), Path(workspace))
    files = Path(workspace).glob(".wayfan/*/*/*")
    return {str(path.relative_to(workspace)): path.read_bytes() for path in files}


@pytest.mark.parametrize(("name", "split"), [("lyft", "train"), ("lyft", "test"), ("av2", "val")])
def test_many_cores_store_the_same_bytes_as_one(name, split, demo, request, monkeypatch, caplog):
    root = demo if name == "lyft" else request.getfixturevalue("real_data") / name
    expected = build(name, root, split, "one")
    assert not caplog.text
    as_if_large(monkeypatch)
    assert build(name, root, split, "many") == expected
    assert "on 2 of the cores will take about" in caplog.text


def test_a_build_carries_on_after_kill_9(demo, monkeypatch, caplog):
    expected = build("lyft", demo, "train", "unbroken")
    # Its output ends only when the workers, which hold the store's lock too, have ended.
    killed = subprocess.run([sys.executable, "-c", KILLED_BUILD, demo], capture_output=True, timeout=300)
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    as_if_large(monkeypatch)
    assert build("lyft", demo, "train", "killed") == expected
    assert "Storing 3 scenes" in caplog.text


class Walks(IndexedSource):
    """The ids are text, which is a number in all but one scene."""

    step_seconds = 0.1
    fault = staticmethod(lambda: None)

    def scene_at(self, number):
        if number == 3:
            self.fault()
        ids = np.full(1000, "a" if number == 1 else "7", object)
        return scene_from_arrays(str(number), ids, np.arange(1000), np.ones((1000, 2)), self.step_seconds)


@pytest.fixture
def walks(monkeypatch):
    as_if_large(monkeypatch)
    Path("train").mkdir()
    for number in range(6):
        Path(f"train/{number}").touch()
    return Walks(DataParams(), Path(), "train")


def foretold(text):
    return float(re.search(r"will take about ([\d.]+) kB of disk and [\d.]+ (s|min)", text)[1]) * 1000


def test_the_size_is_foretold_and_a_full_disk_is_warned_of(walks, monkeypatch, caplog):
    monkeypatch.setattr(building.shutil, "disk_usage", lambda folder: SimpleNamespace(free=1000))
    store = SceneStore(walks, Path())
    assert foretold(caplog.text) == pytest.approx(sum(own.nbytes for own in store.columns.arrays.values()), rel=0.01)
    assert "Only 1.0 kB is free" in caplog.text
    assert store.track_ids(np.arange(3)).tolist() == ["7", "a", "7"]


def test_a_table_foretells_the_rest_of_its_size(monkeypatch, caplog):
    as_if_large(monkeypatch)
    monkeypatch.setattr("wayfan.io.spilling.CHUNK_ROWS", 200)  # a scene at a time
    rows = pd.DataFrame(np.indices((10, 2, 100)).reshape(3, -1).T, columns=["scene", "track", "frame"])
    rows.assign(x=rows.frame, y=rows.track).to_csv("tracks.csv")
    keys = {"scene": "scene", "track": "track", "time": "frame", "time_unit": "frame", "frame_rate": 10}
    stored = build("table", Path(), "train", "work", train="tracks.csv", val="tracks.csv", **keys)
    assert foretold(caplog.text) == pytest.approx(0.8 * sum(map(len, stored.values())), rel=0.05)


def test_a_workers_fault_or_death_is_explained(walks):
    def refuse():
        raise WayfanError("scene 3 is broken")

    for fault, message in [(refuse, "scene 3 is broken"), (lambda: os._exit(9), "A worker process was killed")]:
        walks.fault = fault
        with pytest.raises(WayfanError, match=message):
            SceneStore(walks, Path())
