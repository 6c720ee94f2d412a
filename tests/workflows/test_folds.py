from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import checkpoint, files_in, metrics, sets

import wayfan
from wayfan.data.samples import Samples
from wayfan.datasets.lyft.demo import write_competition
from wayfan.datasets.lyft.kaggle_csv import KaggleCsv
from wayfan.experiment.splits import open_fold
from wayfan.runs.run import Workspace
from wayfan.runs.trained_run import TrainedRun

KEYS = ["scene_id", "track_id", "timestamp"]
FOLDS = sets(data={"folds": 2, "min_future": 150}, train={"nb_epochs": 1, "batch_size": 40, "epoch_size": 400})


def oof_table(run):
    return pd.concat(map(pd.read_parquet, sorted(Path("oof", run).glob("*.parquet"))))


def test_every_training_sample_is_forecast_once_by_a_model_that_never_saw_its_scene(cli, tiny, monkeypatch):
    trained_on, training_batch = defaultdict(set), Samples.training_batch

    def spy(self, *arguments):
        batch = training_batch(self, *arguments)
        trained_on[fold].update(batch.scene_id)
        return batch

    monkeypatch.setattr(Samples, "training_batch", spy)
    for fold in (0, 1):
        cli("train", tiny, "--fold", fold, *FOLDS, *sets(data={"val_frames": None}))
    table, run = oof_table(tiny), Workspace(Path()).run(tiny)
    samples = wayfan.open_split(run.experiment(), "train")
    everything = samples.batch(range(len(samples)), inputs=[])
    assert sorted(table[KEYS].itertuples(index=False, name=None)) == sorted(
        zip(*(getattr(everything, k) for k in KEYS), strict=True)
    )
    assert (table.groupby("scene_id")["fold"].nunique() == 1).all()
    for fold, rows in table.groupby("fold"):
        assert trained_on[fold] == set(table["scene_id"]) - set(rows["scene_id"])
        first = next(TrainedRun(run, run.experiment(), folds=[fold]).forecast(open_fold(run.experiment(), fold)[1]))
        np.testing.assert_array_equal(first.forecast.modes[0].ravel(), rows["modes"].iloc[0])
    assert (metrics(tiny)["samples"], metrics(tiny)["nll"]) == (len(samples), pytest.approx(table["nll"].mean()))


def test_folds_are_the_same_for_every_model_and_seed_and_can_be_blended(cli, tiny, demo):
    cli("train", tiny, "--fold", "all", *FOLDS)
    cli("train", tiny, "--name", "other", "--set", "seed=5", *sets(model={"model_type": "vector_transformer"}), *FOLDS)
    cli("ensemble", tiny, "other", "--name", "both")
    first, second, blend = (oof_table(run)[[*KEYS, "fold"]] for run in (tiny, "other", "both"))
    pd.testing.assert_frame_equal(first, second)
    pd.testing.assert_frame_equal(first, blend)
    cli("check", "submissions/both.csv", "--data", demo)
    assert "folds' embeddings are not comparable" in cli.fails("ensemble", tiny, "other", "--method", "stack")


def test_test_forecasts_merge_the_folds(cli, tiny, copy_run):
    copy_run(tiny, *FOLDS)
    cli("predict", tiny, "--split", "test")
    run = Workspace(Path()).run(tiny)
    samples = wayfan.open_split(run.experiment(), "test")
    parts = [next(TrainedRun(run, run.experiment(), folds=[fold]).forecast(samples)).forecast for fold in (0, 1)]
    merged = KaggleCsv().read(Path("submissions/tiny.csv")).turned_to(parts[0].yaw)
    first, second, both = ((f.modes * f.confidence[..., None, None]).sum(1) for f in (*parts, merged))
    assert np.abs(first - second).max() > 0.01
    np.testing.assert_allclose(both, (first + second) / 2, atol=1e-4)


def test_a_coarser_group_stays_whole(demo):
    experiment = wayfan.load_experiment("demo", demo, {"data_params": {"folds": 2, "fold_group": "drive"}})
    drives = []
    for part in open_fold(experiment, 0):
        names = dict(zip(part.store.names(), part.store.names("drive"), strict=True))
        drives.append({names[scene] for scene in part.batch(range(len(part)), inputs=[]).scene_id})
    assert sorted(map(sorted, drives)) == [["simulated-0_2020-09-13"], ["simulated-0_2020-09-14"]]


def test_impossible_folds_are_refused(cli, tiny):
    assert "There is no fold 2" in cli.fails("train", tiny, "--fold", 2, *FOLDS)
    assert "2 different values of 'host'" in cli.fails("train", tiny, *sets(data={"folds": 2, "fold_group": "host"}))
    assert "Did you mean 'drive'" in cli.fails("train", tiny, *sets(data={"folds": 2, "fold_group": "drives"}))


def test_a_limit_spans_the_folds_and_fresh_spares_the_other_folds(cli, tiny):
    cli("train", tiny, "--max-steps", 13, *FOLDS)
    assert [checkpoint(f"tiny/fold{fold}")["step"] for fold in (0, 1)] == [10, 3]
    assert metrics(tiny)["folds"] == [0]
    before = files_in("checkpoints/tiny/fold0")
    cli("train", tiny, "--fold", 1, "--fresh", "--max-steps", 1, *FOLDS)
    assert (checkpoint("tiny/fold1")["step"], files_in("checkpoints/tiny/fold0")) == (1, before)


def test_init_from_cannot_leak_held_out_scenes(cli, tiny):
    cli("train", tiny, "--name", "plain", *sets(data={"semantic_map": None}))  # the same scenes, in another store
    assert "trained on 3 of the scenes that are held out here" in cli.fails(
        "train", tiny, *FOLDS, *sets(train={"init_from": "plain"})
    )
    cli("train", tiny, *FOLDS)
    assert (
        "tiny/fold1/best.pt"
        in cli("train", tiny, "--name", "next", "--fold", 1, *FOLDS, *sets(train={"init_from": tiny})).err
    )


def test_folds_cannot_be_trained_on_different_data(cli, tiny):
    write_competition(Path("other"), scenes=5, seed=1)
    cli("train", tiny, "--fold", 0, *FOLDS)
    assert "is not what it trained on" in cli.fails("train", tiny, "--fold", 1, "--data", "other", *FOLDS)


def test_a_restarted_fold_drops_out_until_it_is_finished(cli, tiny, copy_run):
    copy_run(tiny, *FOLDS)
    cli("train", tiny, "--fold", 1, "--fresh", "--max-steps", 1, *FOLDS)
    assert not Path("oof/tiny/metrics.json").exists()
    assert "1 of the 2 folds of 'tiny' are finished. Using [0]" in cli("predict", tiny).err
    assert metrics(tiny)["folds"] == [0]
    before = files_in("checkpoints")
    assert "Epoch 1 was never saved in checkpoints/tiny/fold1" in cli.fails(
        "train", tiny, "--continue-epoch", 1, *FOLDS
    )
    assert files_in("checkpoints") == before
