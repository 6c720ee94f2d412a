import json
from pathlib import Path

import numpy as np
import pytest
from helpers import forecast_of, truth_of
from scipy import stats

from wayfan.cli.typesetting import latex, markdown
from wayfan.experiment.loading import load_experiment
from wayfan.metrics.built_in import find_metric
from wayfan.metrics.scores import RunningScores
from wayfan.runs.run import Workspace

SCENES = 12
HARDNESS = np.random.default_rng(0).uniform(1, 9, SCENES)
WOBBLE = np.random.default_rng(1).normal(0, 0.05, SCENES)


def store(name, errors, metric="min_fde", modes=1, ahead=0, **overrides):
    """A scored run with one sample in each scene, which misses by these distances. The truth is `ahead` metres off."""
    scenes = len(errors)
    paths = np.full((scenes, modes, 1, 2), float(ahead))
    paths[..., 0, 0] += errors[:, None]
    running = RunningScores(find_metric(metric, 1))
    running.add(forecast_of(paths, 1 / modes, scenes), truth_of(np.full((scenes, 1, 2), ahead), scenes=scenes))
    run = Workspace(Path()).run(name)
    run.settings.keep(load_experiment("constant_velocity", overrides=overrides))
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
    assert (shown.count("within noise"), shown.count("beyond noise"), shown.count("initial_lr")) == (1, 1, 0)
    assert "worse  train_params.initial_lr=0.5" in cli("leaderboard", "--verbose").out


def test_it_is_typeset_with_names_as_text(cli):
    store("a_1", HARDNESS)
    score = f"{HARDNESS.mean():.3f}"
    assert f"\n| a\\_1 | constant\\_velocity | {score} | " in cli("leaderboard", "--markdown").out
    assert f"\\midrule\na\\_1 & constant\\_velocity & {score} & " in cli("leaderboard", "--latex").out
    rows = [["run"], ["[a]|<b>\n\\input{c}"]]
    assert markdown("", rows, 1).endswith(r"| \[a\]\|\<b\> \\input{c} |")
    assert r"{[}a]\textbar{}\textless{}b\textgreater{} \textbackslash{}input\{c\} \\" in latex("", rows, 1)


def tables(cli):
    """The names in each table of scores."""
    sections = [section.splitlines()[2:] for section in cli("leaderboard").out.split("\n\n")]
    return sorted([line.split()[0] for line in lines if line[0] not in " ("] for lines in sections)


def test_three_scenes_give_no_interval_and_no_verdict(cli):
    store("a", np.array([0.1, 0.2, 0.71]))
    store("b", np.array([0.103, 0.2031, 0.7129]))
    a, b = json.loads(cli("leaderboard", "--json").out)
    assert (a["ci95"], b["behind_best"]["ci95"], b["behind_best"]["beyond_noise"]) == (None, None, None)
    assert "too few scenes" in cli("leaderboard").out


def test_the_interval_of_a_gap_stays_within_the_scenes_gaps(cli):
    store("a", HARDNESS[:6])
    store("b", HARDNESS[:6] + np.array([0.1, 0.1, 0.1, 0.1, -0.01, 5]))
    assert json.loads(cli("leaderboard", "--json").out)[1]["behind_best"]["ci95"][0] == pytest.approx(-0.01)


@pytest.mark.parametrize(("metric", "wanted"), [("min_ade", [["six"], ["twenty"]]), ("nll", [["twenty", "six"]])])
def test_numbers_of_modes_part_runs_only_under_a_metric_of_the_best_mode(cli, metric, wanted):
    store("six", HARDNESS + 1, metric, modes=6)
    store("twenty", HARDNESS, metric, modes=20)
    assert tables(cli) == wanted


@pytest.mark.usefixtures("_runs")
def test_a_run_with_its_own_metric_is_ranked_by_the_others(cli):
    store("pooled", HARDNESS + 0.1, "rmse")
    assert tables(cli) == [["best", "alike", "pooled", "worse"]]
    gap = json.loads(cli("leaderboard", "--json").out)[2]["behind_best"]
    assert (gap["gap"], gap["beyond_noise"]) == (pytest.approx(0.1), True)


def test_other_labels_or_other_groups_of_folds_part_runs(cli):
    store("plain", HARDNESS, **{"data_params.folds": 2})
    store("more_folds", HARDNESS + 1, **{"data_params.folds": 3})
    store("by_site", HARDNESS, **{"data_params.folds": 2, "data_params.fold_group": "host"})
    store("other_labels", HARDNESS, ahead=3, **{"data_params.folds": 2})
    assert tables(cli) == [["by_site"], ["other_labels"], ["plain", "more_folds"]]


def test_ranking_a_file_runs_no_models_code(cli, quick):
    Path("mine.py").write_text(
        "from wayfan.models.types.constant_velocity import ConstantVelocity\nclass Mine(ConstantVelocity): ...\n"
    )
    cli("train", quick, "--set", "model_params.model_type=mine.py:Mine")
    cli("predict", quick, "--out", "theirs.csv")
    Path("mine.py").write_text("open('was_run', 'w').close()\n" + Path("mine.py").read_text())
    for like in ([], ["--like", quick]):
        first, second = json.loads(cli("leaderboard", "theirs.csv", *like, "--json").out)
        assert not Path("was_run").exists()
        assert (first["contest"], first["nll"]) == (second["contest"], pytest.approx(second["nll"], rel=1e-4))
    assert "not a file of forecasts" in cli.fails("leaderboard", quick)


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
    assert "the noise of old," in cli("leaderboard").out


@pytest.mark.usefixtures("_runs")
def test_public_scores_are_kept_beside_validation(cli):
    cli("leaderboard", "--public", "submissions/best.csv.gz", 1, "--public", "alike.zip", 6)
    shown = cli("leaderboard", "--public", "worse.tar.gz", 8, "--public", "best", 7, "--public", "best-tta.csv", 5).out
    assert "orders 2 of 3 pairs" in shown
    rows = {line.split()[0]: line.split() for line in shown.splitlines()}
    assert (rows["best"][-1], rows["best-tta"][-2:]) == ("7", ["-", "5"])
    entries = json.loads(cli("leaderboard", "--json").out)
    assert f"{7 - np.mean([entry['min_fde'] for entry in entries]):.3f} higher" in shown
    assert entries[0]["public"] == [
        {"submission": "best", "public": 7, "validation": pytest.approx(HARDNESS.mean())},
        {"submission": "best-tta", "public": 5, "validation": None},
    ]
    assert "'best'" in cli.fails("leaderboard", "--public", "bset.csv", 1)
    assert "not a number" in cli.fails("leaderboard", "--public", "best", "1,5")
