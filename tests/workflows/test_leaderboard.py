import json
from pathlib import Path

import numpy as np
import pytest
from helpers import forecast_of, truth_of
from scipy import stats

from wayfan.experiment.loading import load_experiment
from wayfan.metrics.built_in import find_metric
from wayfan.metrics.scores import RunningScores
from wayfan.runs.run import Workspace

SCENES = 12
HARDNESS = np.random.default_rng(0).uniform(1, 9, SCENES)
WOBBLE = np.random.default_rng(1).normal(0, 0.05, SCENES)


def store(name, errors, metric="min_fde", **overrides):
    """A scored run with one sample in each scene, which misses by these distances."""
    modes = np.zeros((SCENES, 1, 1, 2))
    modes[:, 0, 0, 0] = errors
    running = RunningScores(find_metric(metric, 1))
    running.add(forecast_of(modes, 1, SCENES), truth_of(np.zeros((SCENES, 1, 2)), scenes=SCENES))
    run = Workspace(Path()).run(name)
    run.keep(load_experiment("constant_velocity", overrides=overrides))
    run.oof.write_metrics(running.result() | {"data": "same", "root": None, "simulated": True})


@pytest.fixture
def _runs():
    store("best", HARDNESS)
    store("alike", HARDNESS + WOBBLE - WOBBLE.mean() + 0.01, seed=1, **{"train_params.num_workers": 7})
    store("worse", HARDNESS + WOBBLE + 0.2, **{"train_params.initial_lr": 0.5})


@pytest.mark.usefixtures("_runs")
def test_gaps_are_paired_by_scene(cli):
    best, alike, worse = json.loads(cli("leaderboard", "--json").out)
    assert worse["ci95"][0] < best["min_fde"]  # apart from their pairing, the two could not be told apart
    assert worse["behind_best"]["ci95"] == pytest.approx(stats.ttest_1samp(WOBBLE + 0.2, 0).confidence_interval())
    assert (alike["behind_best"]["beyond_noise"], worse["behind_best"]["beyond_noise"]) == (False, True)
    assert worse["behind_previous"]["to"] == "alike"
    assert alike["settings"] == {"seed": 1}
    assert best["settings"] == {"seed": 0, "train_params.initial_lr": 0.001}
    shown = cli("leaderboard").out
    assert (shown.count("within noise"), shown.count("beyond noise")) == (2, 2)
    assert "worse  train_params.initial_lr=0.5" in shown


def test_extra_data_is_among_the_settings_that_differ(cli):
    store("alone", HARDNESS)
    store("mixed", HARDNESS + 1, extra_data=[{"experiment": "constant_velocity", "name": "more"}])
    alone, mixed = json.loads(cli("leaderboard", "--json").out)
    assert (alone["settings"], mixed["settings"]["extra_data"][0]["name"]) == ({"extra_data": []}, "more")


def test_a_metric_that_is_no_mean_is_paired_too_and_an_older_run_is_not(cli):
    for name, factor in {"a": 1, "b": 1.1, "old": 1.2}.items():
        store(name, HARDNESS * factor, "rmse")
    older = json.loads((path := Path("oof/old/metrics.json")).read_text())
    path.write_text(json.dumps({key: value for key, value in older.items() if key != "jackknife"}))
    a, b, old = json.loads(cli("leaderboard", "--json").out)
    left_out = [np.sqrt(np.mean(np.delete(HARDNESS, scene) ** 2) / 2) for scene in range(SCENES)]
    assert sorted(a["jackknife"]) == pytest.approx(sorted(left_out))
    assert (b["behind_best"]["beyond_noise"], old["behind_best"]["beyond_noise"]) == (True, None)
    assert "lack: old." in cli("leaderboard").out


@pytest.mark.usefixtures("_runs")
def test_public_scores_are_kept_beside_validation(cli):
    cli("leaderboard", "--public", "submissions/best.csv.gz", 1, "--public", "alike.zip", 6)
    shown = cli("leaderboard", "--public", "worse.tar.gz", 8, "--public", "best", 7, "--public", "best-tta.csv", 5).out
    assert "orders 2 of 3 pairs" in shown
    entries = json.loads(cli("leaderboard", "--json").out)
    assert f"{7 - np.mean([entry['min_fde'] for entry in entries]):.3f} higher" in shown
    assert entries[0]["public"] == [
        {"submission": "best", "public": 7, "validation": pytest.approx(HARDNESS.mean())},
        {"submission": "best-tta", "public": 5, "validation": None},
    ]
    assert "'best'" in cli.fails("leaderboard", "--public", "bset.csv", 1)
    assert "not a number" in cli.fails("leaderboard", "--public", "best", "1,5")
