import numpy as np
import pandas as pd
import pytest
from helpers import metrics, random_forecast, sets

import wayfan
from wayfan.ensembling import spilling


@pytest.fixture
def small_limits(monkeypatch):
    def shrink():
        for module in ("ensembling.spilling", "runs.ensemble"):
            monkeypatch.setattr(f"wayfan.{module}.MAX_BYTES_IN_MEMORY", 50_000)
        monkeypatch.setattr(spilling, "_BYTES_TO_MAP", 20_000)
        monkeypatch.setattr("wayfan.ensembling.blender.ROWS_AT_ONCE", 37)

    return shrink


def test_rows_on_disk_are_read_in_any_order(small_limits):
    small_limits()
    whole = random_forecast(200)
    spilled = spilling.Spilled(whole.take(slice(start, start + 30)) for start in range(0, 200, 30))
    for rows in (np.random.default_rng(0).integers(200, size=50), slice(25, 95), np.arange(0)):
        np.testing.assert_equal(spilled.take(rows).arrays(), whole.take(rows).arrays())


@pytest.mark.parametrize("metric", ["nll", "joint_min_fde"])
def test_a_blend_on_disk_and_in_small_chunks_is_the_same(cli, quick, small_limits, metric):
    for seed in (0, 1):
        cli("train", quick, "--name", f"m{seed}", "--set", f"seed={seed}", *sets(data={"folds": 2}))
    results = [wayfan.ensemble(["m0", "m1"], metric=metric, name="whole")]
    small_limits()
    results.append(wayfan.ensemble(["m0", "m1"], metric=metric, name="pieces"))
    assert results[0].weights == pytest.approx(results[1].weights)
    assert results[0].gain.members == pytest.approx(results[1].gain.members)
    assert metrics("pieces")[metric] == pytest.approx(results[0].gain.blend)
    assert metrics("pieces")["samples"] > 100
    for name in ("fold0.parquet", "fold1.parquet"):
        pd.testing.assert_frame_equal(*(pd.read_parquet(f"oof/{result.name}/{name}") for result in results))
    pd.testing.assert_frame_equal(*(pd.read_csv(result.submission) for result in results))


def test_a_fit_on_a_few_samples_still_blends_them_all(cli, quick, monkeypatch):
    monkeypatch.setattr("wayfan.ensembling.crossing.MAX_ROWS_TO_FIT", 1)
    cli("train", quick)
    cli("train", quick, "--name", "steady", *sets(model={"model_type": "constant_velocity"}))
    for method in ("kmeans", "hill_climb"):
        blend = wayfan.ensemble([quick, "steady"], method=method, search_samples=1)
        assert blend.metrics["samples"] == metrics(quick)["samples"]
        assert sum(blend.weights) == pytest.approx(1)
