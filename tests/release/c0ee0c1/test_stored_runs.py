"""Runs, blends, refits, sweeps, searches and episodes that the release wrote open, forecast the same, and carry on."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from release.comparing import (
    AFTER_TRAINING,
    METRES,
    SCORES,
    assert_same_forecasts,
    assert_went_the_same_way,
    checkpoint_bytes,
    columns_of,
    read_checkpoint,
    read_json,
    scores_in,
    weights_of,
)

import wayfan

pytestmark = pytest.mark.usefixtures("stored")

ON_TABLES = ["scene", "scene_positions", "joint", "features", "mapped", "extra", "contest"]
ON_OTHER_FORMATS = ["lyft", "av2", "ethucy", "bowl", "waymo", "nuscenes"]
CONSTANT_VELOCITY = ["gaps", "gaps_standing", "slow"]
BLENDS = ["paired", "gmm", "kmeans", "mean", "reduce", "hill_climb", "set_transformer", "stack"]
BLENDS += ["first_blend", "worlds_blend"]
REDUCTIONS = """by_gmm by_paired by_likeliest by_medians_of_end_points by_medians_of_paths by_cover_within_0_5_m
    by_cover_within_1_m by_cover_within_2_m by_cover_within_4_m by_cover_by_speed"""
REFITS = ["first_full", "first_full_blend", "of_refits"]
ADAPTED = ["adapted_by_finetune", "adapted_by_matching"]


def predict_test(cli, run):
    """Forecast the test split, which must change no checkpoint, and return the submission's path."""
    before = checkpoint_bytes()
    shutil.rmtree("submissions")
    cli("predict", run, "--split", "test")
    assert checkpoint_bytes() == before
    [path] = Path("submissions").glob(f"{run}.*")
    return path


def assert_resumes(cli, release, run, *arguments, share=0.02):
    start = read_checkpoint(run)
    assert not start["is_finished"]
    cli("train", *arguments)
    end = read_checkpoint(run)
    release.check("position", {key: end[key] for key in ("is_finished", "epoch", "step")})
    launches = read_json(f"checkpoints/{run}/run.json")["launches"]
    assert [launch["first_step"] for launch in launches] == [0, start["step"]]
    for key in ("model_state_dict", "ema_state_dict"):
        if start.get(key):
            assert_went_the_same_way(release, key, weights_of(start, key), weights_of(end, key), share)
    release.check("history", [[entry["train_loss"], entry["min_ade"]] for entry in end["history"]], AFTER_TRAINING)


def trained_weights():
    return {path: content for path, content in checkpoint_bytes().items() if path.name != "ensemble.pt"}


@pytest.mark.parametrize(
    "run",
    [
        *[*ON_TABLES, *CONSTANT_VELOCITY, *BLENDS, *REDUCTIONS.split(), *REFITS, *ADAPTED],
        *["lyft", "ethucy", "bowl", "folds", "confirmed"],
    ],
)
def test_test_forecasts(cli, release, run):
    assert_same_forecasts(release, "submission", pd.read_csv(predict_test(cli, run)))


def test_the_argoverse_submission(cli, release):
    release.check("submission", columns_of(pd.read_parquet(predict_test(cli, "av2"))), METRES)


def test_the_nuscenes_submission(cli, release):
    with zipfile.ZipFile(predict_test(cli, "nuscenes")) as archive:
        release.check("submission", json.loads(archive.read(*archive.namelist())), METRES)


def test_the_waymo_submission(cli, release):
    """The test scenario has no future, so validation's submission is the one that can be read back by its scores."""
    cli("check", predict_test(cli, "waymo"), "--data", "data/waymo")
    cli("predict", "waymo", "--out", "val.tar.gz")
    scores = json.loads(cli("score", "val.tar.gz", "data/waymo/validation", "--json").out)
    release.check("scores", scores_in(scores), METRES)


def test_a_users_own_blender(cli, release, unpacked):
    """Its binary file names the code, which may run only once the user has named it in the experiment too."""
    assert "add `ensemble_params: {method:" in cli.fails("predict", "own_blender", "--split", "test")
    with Path("checkpoints/own_blender/experiment.yaml").open("a") as file:
        file.write(f"ensemble_params: {{method: '{unpacked / 'experiments/by_speed.py'}:BySpeed'}}\n")
    assert_same_forecasts(release, "submission", pd.read_csv(predict_test(cli, "own_blender")))


@pytest.mark.parametrize(
    "run",
    [*ON_TABLES, *ON_OTHER_FORMATS, *CONSTANT_VELOCITY, "folds", "folds_like_val", "hill_climb", "worlds_blend"],
)
def test_held_out_scores(cli, release, run):
    before = checkpoint_bytes()
    cli("predict", run)
    evaluation = wayfan.open_run(run)
    release.check("kind", [evaluation.name, evaluation.model_type, evaluation.metric])
    release.check("scores", scores_in(read_json(f"oof/{run}/metrics.json")), METRES)
    release.check("modes", evaluation.forecast.modes[::7, :, -1], METRES)
    assert checkpoint_bytes() == before


@pytest.mark.parametrize("run", ["folds", "folds_like_val"])
def test_a_fold_holds_out_the_same_samples(cli, run):
    """Both have `val_frames`, which only the second applies to its folds."""
    path = Path(f"oof/{run}/fold1.parquet")
    old = pd.read_parquet(path)
    path.unlink()
    cli("predict", run)
    new = pd.read_parquet(path)
    ids = ["scene_id", "track_id", "timestamp"]
    pd.testing.assert_frame_equal(new[ids], old[ids])
    for name in ("modes", "target"):
        np.testing.assert_allclose(np.stack(new[name]), np.stack(old[name]), atol=METRES, err_msg=name)


@pytest.mark.parametrize("run", ["features", "joint", "gaps", "calibrated", "of_refits"])
def test_the_predictor_on_a_copy_of_the_checkpoints(release, run):
    shutil.move("checkpoints", "elsewhere")
    tracks = pd.read_csv("data/tracks/test.csv").query("scene_id == 'scene21'")
    forecasts = wayfan.load_predictor(f"elsewhere/{run}", device="cpu").predict(tracks)
    release.check("forecasts", columns_of(forecasts), METRES)


def test_the_leaderboard_lists_them(cli, release):
    entries = json.loads(cli("leaderboard", "--json").out)
    kept = ("model_type", "metric", "is_refit", *SCORES)
    release.check("runs", {entry["run"]: {key: entry[key] for key in kept if key in entry} for entry in entries})


@pytest.mark.parametrize("run", [*ON_TABLES, *ON_OTHER_FORMATS])
def test_resuming(cli, release, run):
    has_muon = run in ("scene", "scene_positions", "contest")  # which may orthogonalise in bfloat16
    assert_resumes(cli, release, run, run, share=0.1 if has_muon else 0.02)


TYPED = ["train_params.initial_lr=0.02", "augment_params.mirror=0.5", "model_params.num_modes=3"]


@pytest.mark.parametrize(
    "flags", [[], ["--data", "data/ethucy", *(f"--set={setting}" for setting in TYPED)]], ids=["bare", "as_begun"]
)
def test_resuming_what_was_begun_with_flags_on_a_bundled_base(cli, release, flags):
    assert_resumes(cli, release, "on_bundled_base", "on_bundled_base", *flags)


def test_resuming_with_the_data_moved(cli, release):
    shutil.copytree("data/tracks", "moved")
    assert_resumes(cli, release, "features", "features", "--data", "moved")


def test_resuming_folds(cli, release):
    finished = Path("checkpoints/stopped_folds/fold0/best.pt")
    content = finished.read_bytes()
    assert_resumes(cli, release, "stopped_folds/fold1", "stopped_folds", "--fold", "all")
    assert finished.read_bytes() == content
    release.check("scores", scores_in(read_json("oof/stopped_folds/metrics.json")), AFTER_TRAINING)


def test_seeds_and_their_refits_are_not_trained_again(cli, release):
    before = trained_weights()
    cli("train", "table", "--name", "first", "--seeds", 2, "--full", "--set", "train_params.nb_epochs=1")
    assert trained_weights() == before
    metrics = read_json("oof/first_blend/metrics.json")
    release.check("scores", scores_in(metrics) | {"seeds": metrics["seeds"]["scores"]}, METRES)


def test_a_seed_can_be_added(cli):
    before = trained_weights()
    cli("train", "table", "--name", "first", "--seeds", 3, "--set", "train_params.nb_epochs=1")
    assert before.items() <= trained_weights().items()
    assert list(read_json("oof/first_blend/metrics.json")["seeds"]["scores"]) == ["first", "first_seed1", "first_seed2"]


@pytest.mark.parametrize(
    ("refits", "origins", "metric"),
    [
        (["first_full", "second_full"], ["first", "second"], "min_fde"),
        (["first_full_blend", "second_full"], ["first_blend", "second"], "min_ade"),
    ],
    ids=["runs", "a_blend_and_a_run"],
)
def test_refits_take_the_weights_of_the_runs_that_they_came_from(refits, origins, metric):
    search = {"method": "hill_climb", "metric": metric}  # one on which equal weights are surely worse
    fitted = wayfan.ensemble(origins, name="scored", **search)
    assert fitted.weights[0] != pytest.approx(0.5)  # as it would be if nothing were fitted
    assert wayfan.ensemble(refits, name="final", **search).weights == pytest.approx(fitted.weights)


def test_refits_blend_anew(cli, release):
    cli("ensemble", "first_full", "second_full", "--method", "paired", "--weights", "2,1", "--name", "new")
    assert_same_forecasts(release, "submission", pd.read_csv("submissions/new.csv"))


@pytest.mark.parametrize("run", ["calibrated", "calibrated_blend"])
def test_a_calibration_still_applies(cli, release, run):
    submission = pd.read_csv(predict_test(cli, run))
    assert "radius" in submission
    assert_same_forecasts(release, "submission", submission)


def test_resuming_a_sweep(cli, release, unpacked):
    pytest.importorskip("optuna")
    Path("experiments").unlink()  # the sweep writes there
    shutil.copytree(unpacked / "experiments", "experiments")
    paths = [Path(f"sweeps/swept/trial00{number}.json") for number in (1, 2, 3)]
    finished, running = (read_json(path) for path in paths[:2])
    assert (finished["state"], running["state"]) == ("finished", "running")
    start = read_checkpoint("swept_trial002")
    cli("sweep", "swept")
    trials = [read_json(path) for path in paths]
    assert [trial["state"] for trial in trials] == ["finished"] * 3
    assert (trials[0]["score"], trials[1]["settings"]) == (finished["score"], running["settings"])
    assert_went_the_same_way(release, "weights", weights_of(start), weights_of(read_checkpoint("swept_trial002")), 0.02)
    assert Path("experiments/swept_best.yaml").exists()


def test_a_finished_search_keeps_its_trials_and_its_weights(cli):
    """Its policy is now tried against none, which may replace its run."""
    before, history = checkpoint_bytes(), read_json("searches/confirmed/history.json")
    cli("search", "searched", "--name", "confirmed")
    assert set(before.values()) <= set(checkpoint_bytes().values())
    assert read_json("searches/confirmed/history.json")["trials"] == history["trials"]


def test_resuming_a_search_inside_its_confirmation(cli):
    """It ends as the unbroken search of the same experiment did."""
    unbroken, begun = (read_json(f"searches/{name}/history.json") for name in ("confirmed", "confirming"))
    assert begun["verdict"] is None
    cli("search", "confirming")
    ended = read_json("searches/confirming/history.json")
    assert ended["trials"] == begun["trials"]
    assert ended["verdict"]["found"] == pytest.approx(unbroken["verdict"]["found"], abs=METRES)
    assert read_checkpoint("confirming")["is_finished"]


@pytest.mark.parametrize("method", ["finetune", "matching"])
def test_saved_episodes_are_used_again(cli, release, method):
    path, before = Path(f"oof/walkers/adapt/{method}-test-3-shots.json"), checkpoint_bytes()
    saved = read_json(path)
    saved["episodes"][0]["after"]["min_ade"] = 123.0  # which playing it again would lose
    path.write_text(json.dumps(saved))
    cli("adapt", "walkers", "--method", method)
    episodes = read_json(path)["episodes"]
    assert (episodes[0]["after"]["min_ade"], len(episodes)) == (123, 3)
    release.check("episodes", [[episode["strength"], episode["after"]["min_ade"]] for episode in episodes], METRES)
    assert checkpoint_bytes() == before
