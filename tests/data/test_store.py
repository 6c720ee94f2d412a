import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from helpers import files_in

import wayfan
from wayfan.core.prefetch import prefetch
from wayfan.data.augmentation import AugmentParams
from wayfan.data.folds import assign_folds


@pytest.fixture
def cache(monkeypatch):
    monkeypatch.delenv("WAYFAN_CACHE")
    return Path(".wayfan")


def size_of(folder):
    return sum(map(len, files_in(folder).values()))


def open_train(data, experiment="lyft_small_raster"):
    return wayfan.open_split(wayfan.load_experiment(experiment, data), "train")


def test_all_models_share_one_store_that_is_smaller_than_the_raw_data(real_data, cache):
    for split in ("train", "val", "test"):
        wayfan.open_split(wayfan.load_experiment("lyft_small_raster", real_data / "lyft100"), split)
    built = {path: path.stat().st_mtime_ns for path in cache.rglob("*")}
    open_train(real_data / "lyft100", "lyft_small_vector").batch([0])
    assert {path: path.stat().st_mtime_ns for path in cache.rglob("*")} == built
    assert size_of(cache) < size_of(real_data / "lyft100")


def test_changed_source_files_rebuild_the_store_and_leave_no_stale_copy(demo, cache):
    data = Path(shutil.copytree(demo, "copy"))
    before = open_train(data)
    assert files_in(data).keys() == {name.replace(str(demo), "copy") for name in files_in(demo)}
    shutil.rmtree(data / "scenes/train.zarr")
    shutil.copytree(data / "scenes/validate.zarr", data / "scenes/train.zarr")
    after = open_train(data)
    assert (before.store.scene_count, after.store.scene_count) == (6, 2)
    assert len(list(cache.glob("train-*/*"))) == 1


def test_a_damaged_store_is_rebuilt(demo, cache):
    expected = open_train(demo).batch([5, 900]).image.copy()
    next(cache.glob("train-*/*/offset")).write_bytes(b"short")
    np.testing.assert_array_equal(open_train(demo).batch([5, 900]).image, expected)


def test_memory_is_flat_after_warm_up(demo):
    samples = open_train(demo)

    def build(step):
        return samples.training_batch(np.arange(8) + 8 * step, 0, AugmentParams(mirror=0.5))

    batch_bytes = build(0).image.nbytes
    tracemalloc.start()
    held = [tracemalloc.get_traced_memory()[0] for _ in prefetch(build, range(400), workers=4)]
    tracemalloc.stop()
    assert max(held[300:]) < max(held[:100]) + 4 * batch_bytes


def test_folds_keep_groups_whole_and_ignore_order():
    groups = np.random.default_rng(0).integers(0, 23, 200).astype(str)
    folds = assign_folds(groups, 5)
    assert all(len(set(folds[groups == group])) == 1 for group in groups)
    assert sorted(len(set(groups[folds == fold])) for fold in range(5)) == [4, 4, 5, 5, 5]
    np.testing.assert_array_equal(assign_folds(groups[::-1], 5), folds[::-1])
