"""Stores as users have them, sound and damaged."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import wayfan
from wayfan.datasets.lyft import selection, writer
from wayfan.datasets.lyft.zarr_records import RecordArray, write_records


@pytest.fixture
def data(demo):
    return Path(shutil.copytree(demo, "copy"))


def open_split(data, split="train"):
    return wayfan.open_split(wayfan.load_experiment("demo", data), split)


def refusal(data, split="train"):
    with pytest.raises(wayfan.WayfanError) as caught:
        open_split(data, split)
    return str(caught.value)


def rewrite(folder, edit=lambda records: records, chunk_rows=777, compress=False):
    array = RecordArray(folder, ())
    records = edit(array.read(0, array.length).copy())
    shutil.rmtree(folder)
    write_records(folder, records, chunk_rows, compress)


def test_an_uncompressed_store_with_other_chunks_reads_the_same(demo, data):
    for name in ("agents", "frames", "scenes", "traffic_light_faces"):
        rewrite(data / "scenes/train.zarr" / name)
    assert open_split(data).store.fingerprint == open_split(demo).store.fingerprint


def test_a_missing_folder_is_named(cli):
    assert "nowhere does not exist" in cli.fails("train", "demo", "--data", "nowhere")
    Path("empty").mkdir()
    assert "scenes/train.zarr does not exist" in cli.fails("train", "demo", "--data", "empty")
    assert not Path("checkpoints/demo").exists()


@pytest.mark.parametrize("compress", [True, False])
@pytest.mark.parametrize("kept", [0, 10, 5000])
def test_a_truncated_chunk_is_named(data, compress, kept):
    rewrite(data / "scenes/train.zarr/agents", compress=compress)
    chunk = data / "scenes/train.zarr/agents/1"
    chunk.write_bytes(chunk.read_bytes()[:kept])
    assert "agents/1 is truncated" in refusal(data)


def test_a_missing_chunk_is_not_read_as_zeros(data):
    (data / "scenes/train.zarr/agents/0").unlink()
    assert "agents/0 is missing" in refusal(data)


@pytest.mark.parametrize("change", [{"compressor": {"id": "pickle"}}, {"dtype": [["x", "|O"]]}, {"chunks": [10**12]}])
def test_unsafe_arrays_are_refused(data, change):
    header = data / "scenes/train.zarr/agents/.zarray"
    header.write_text(json.dumps(json.loads(header.read_text()) | change))
    assert "does not describe an array of Lyft records" in refusal(data)


def test_a_mask_of_the_wrong_length_is_refused(data):
    np.savez(data / "scenes/mask.npz", np.ones(17, bool))
    assert "mask.npz has 17 entries" in refusal(data, "test")


def test_a_pickled_mask_is_refused(data):
    np.savez(data / "scenes/mask.npz", np.array([{}], object))
    assert "mask.npz is not an .npz file with a boolean array" in refusal(data, "test")


def test_a_broken_test_scene_is_never_skipped(data):
    def spoil(agents):
        agents["centroid"][agents["label_probabilities"][:, 3].argmax()] = np.nan
        return agents

    rewrite(data / "scenes/test.zarr/agents", spoil)
    assert "in frame 0 of scene simulated-0_" in refusal(data, "test")


def test_masked_agents_outside_every_scene_are_reported(data):
    rewrite(data / "scenes/test.zarr/scenes", lambda scenes: scenes[:1])
    assert "mask.npz marks" in refusal(data, "test")


@pytest.mark.parametrize(("name", "content"), [("semantic_map/semantic_map.pb", b"\x12\xff\x01"), ("meta.json", b"{}")])
def test_a_damaged_map_is_named(data, name, content):
    (data / name).write_bytes(content)
    assert name in refusal(data)


def test_runs_break_at_gaps_turns_and_changes_of_size():
    agents = np.zeros(9, writer.AGENT)
    frame = np.array([0, 1, 2, 4, 5, 6, 7, 8, 9])  # a gap after the third
    agents["yaw"] = np.radians([179, -179, 179, 0, 0, 45, 45, 45, 45])  # 179 to -179 is a change of 2 degrees
    agents["extent"][:, :2] = [(4, 2)] * 7 + [(5, 2)] * 2
    past, future = selection.reliable_frames(agents, frame, np.ones(9, bool))
    assert past.tolist() == [0, 1, 2, 0, 1, 0, 1, 0, 1]
    assert future.tolist() == [2, 1, 0, 1, 0, 1, 0, 1, 0]
