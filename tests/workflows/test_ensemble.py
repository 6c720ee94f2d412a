import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import files_in, metrics, random_forecast, sets

import wayfan
from wayfan.datasets.lyft.demo import write_competition
from wayfan.datasets.lyft.kaggle_csv import KaggleCsv
from wayfan.forecasts.joining import match_rows
from wayfan.metrics.scores import figure
from wayfan.research.blenders.learned import BlendNetwork


@pytest.fixture
def members(copy_run):
    """Two unlike runs, with 3 and 5 modes."""
    copy_run("a")
    copy_run("b", *sets(model={"model_type": "vector_transformer", "num_modes": 5}))
    return "a", "b"


@pytest.fixture(autouse=True)
def _short_fits(monkeypatch):
    monkeypatch.setattr("wayfan.runs.blending.MAX_ROWS_TO_STACK", 320)
    for network in BlendNetwork.__subclasses__():
        plan = network.training_plan.model_copy(update={"epoch_size": 320, "batch_size": 32})
        monkeypatch.setattr(network, "training_plan", plan)


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--method=kmeans"],
        ["--method=gmm"],
        ["--method=set_transformer"],
        ["--method=set_transformer", "--no-labels"],
        ["--method=stack"],
    ],
)
def test_an_ensemble_is_a_run(cli, members, demo, flags):
    report = cli("ensemble", *members, "--name", "both", "--out", "first.csv", *flags).out
    gain = metrics("both")["ensemble"]
    assert gain["members"][0] == pytest.approx(metrics("a")["nll"])
    assert gain["gain"] == pytest.approx(min(gain["members"]) - metrics("both")["nll"], abs=1e-4)
    for text in (
        "(best)",
        "simulated scenes that the blend was not fitted on",
        figure(gain["blend"], "nll"),
        "too few scenes to tell from noise",
    ):
        assert text in report
    cli("check", "first.csv", "--data", demo)
    cli("predict", "both", "--split", "test")
    assert Path("submissions/both.csv").read_bytes() == Path("first.csv").read_bytes()
    assert f"NLL {figure(gain['blend'], 'nll')}" in cli("predict", "both").out
    cli("ensemble", "both", "a", "--name", "again")
    cli("check", "submissions/again.csv", "--data", demo)


def test_the_default_for_nll_pairs_runs_and_pools_files(cli, members):
    assert "run 'paired-a+b'" in cli("ensemble", *members, "--out", "blend.csv").out
    assert "run 'gmm-a+blend'" in cli("ensemble", "a", "blend.csv").out


def test_a_blend_that_is_no_better_is_warned_of(cli, tiny):
    cli("train", tiny, "--name", "poor")
    cli("train", tiny, "--name", "good", *sets(model={"model_type": "vector_transformer"}))
    assert "no better than its best member, 'good'" in cli("ensemble", "poor", "good", "--weights", "1,0").err


def test_files_are_joined_by_id_and_mode_order_does_not_matter(cli):
    forecast = random_forecast(50)
    shuffled = forecast.take(np.random.default_rng(0).permutation(50))
    shuffled.modes[:], shuffled.log_confidence[:] = shuffled.modes[:, [2, 0, 1]], shuffled.log_confidence[:, [2, 0, 1]]
    KaggleCsv().write(Path("mine.csv"), [forecast])
    KaggleCsv().write(Path("theirs.csv"), [shuffled])
    assert "The gain cannot be measured" in cli("ensemble", "mine.csv", "theirs.csv", "--out", "blend.csv").err
    blend, order = KaggleCsv().read(Path("blend.csv")), np.argsort(-forecast.confidence, 1)
    np.testing.assert_allclose(blend.modes, np.take_along_axis(forecast.modes, order[..., None, None], 1), atol=1e-4)
    np.testing.assert_allclose(blend.confidence, np.take_along_axis(forecast.confidence, order, 1))


@pytest.mark.parametrize("order", [1, -1])
def test_a_run_blends_with_a_file_in_the_files_frame(cli, tiny, copy_run, order):
    copy_run(tiny)
    cli("predict", tiny, "--split", "test", "--out", "own.csv")
    pd.read_csv("own.csv", dtype=str)[::-1].to_csv("teammate.csv", index=False)
    cli("ensemble", *[tiny, "teammate.csv"][::order], "--out", "blend.csv")
    own, blend = (KaggleCsv().read(Path(name)) for name in ("own.csv", "blend.csv"))
    blend = blend.take(match_rows(blend, own, "blend", "own"))
    np.testing.assert_allclose(np.sort(blend.modes, 1), np.sort(own.modes, 1), atol=1e-4)


def test_unlike_members_are_refused_saying_how(cli, tiny):
    write_competition(Path("elsewhere"), scenes=3, seed=1)
    baseline = sets(model={"model_type": "constant_velocity"}, train={"batch_size": 512})
    cli("train", tiny, *baseline)
    cases = {
        "rows of 'tiny': track": sets(data={"min_future": 50}),
        "different data (fingerprints": ["--data", "elsewhere"],
        "2 folds": sets(data={"folds": 2}),
        "has 20 steps": sets(model={"future_num_frames": 20}),
    }
    for number, (message, flags) in enumerate(cases.items()):
        cli("train", tiny, "--name", f"odd{number}", *baseline, *flags)
        assert message in cli.fails("ensemble", tiny, f"odd{number}", "--name", "both")
    assert not Path("checkpoints/both").exists()


def test_an_ensemble_replaces_no_trained_run_and_notices_changed_members(cli, members):
    before = files_in("checkpoints/a")
    assert "'a' is a trained run" in cli.fails("ensemble", *members, "--name", "a")
    assert files_in("checkpoints/a") == before
    cli("ensemble", *members, "--name", "both")
    assert "cannot be a member of itself" in cli.fails("ensemble", "both", "a", "--name", "both")
    assert "is an ensemble" in cli.fails("train", "tiny", "--name", "both")
    cli("train", "tiny", "--name", "a", "--fresh", "--set", "seed=1")
    assert "'a' has changed since" in cli.fails("predict", "both", "--split", "test")


def test_the_leaderboard_lists_every_run_best_first(cli, members):
    cli("ensemble", *members, "--name", "both")
    cli("train", "tiny", "--max-steps", 1)
    *scored, unscored = json.loads(cli("leaderboard", "--json").out)
    assert [entry["run"] for entry in scored] == sorted(["a", "b", "both"], key=lambda run: metrics(run)["nll"])
    assert all(entry["ci95"] is None and entry["train_seconds"] >= 0 for entry in scored)
    assert unscored["run"] == "tiny"
    text = cli("leaderboard").out
    assert "simulated" in text
    assert "Not scored yet: tiny" in text
    assert figure(metrics("a")["nll"], "nll") in text


def test_a_member_file_is_never_overwritten(cli):
    for name in ("submissions/team.csv", "mine.csv"):
        KaggleCsv().write(Path(name), [random_forecast(5)])
    assert "would overwrite its member" in cli.fails("ensemble", "mine.csv", "submissions/team.csv", "--name", "team")


def test_an_ensemble_remembers_its_data(cli, members):
    write_competition(Path("other"), scenes=3, seed=1)
    cli("ensemble", *members, "--name", "both", "--data", "other")
    cli("predict", "both", "--split", "test")
    cli("check", "submissions/both.csv", "--data", "other")
    assert metrics("a")["root"] == str(Path("other").resolve())


def test_files_in_degrees_are_blended_on_the_ground(cli):
    """The modes lie 7 m apart, which is a ten-thousandth of a degree: taken for metres, they would be one."""
    header = "scene_id,track_id,timestamp,mode,confidence,step,x,y\n"
    for name, ends in (("a.csv", (13.40010, 13.40020)), ("b.csv", (13.40012, 13.40022))):
        rows = (f"s,1,0,{mode},0.5,1,13.4,52.5\ns,1,0,{mode},0.5,2,{end},52.5\n" for mode, end in enumerate(ends))
        Path(name).write_text(header + "".join(rows))
    assert "seems to be in degrees" in cli("ensemble", "a.csv", "b.csv", "--name", "both").err
    cli("predict", "both", "--split", "test", "--out", "again.csv")
    for path in ("submissions/both.csv", "again.csv"):
        ends = pd.read_csv(path).query("step == 2").sort_values("x")
        np.testing.assert_allclose(ends[["x", "y"]], [(13.40011, 52.5), (13.40021, 52.5)], atol=1e-8, rtol=0)
    assert not Path("data").exists()


def test_an_ensemble_of_files_blends_with_a_run_and_gets_the_method_for_files(cli, tiny, copy_run):
    copy_run(tiny)
    cli("predict", tiny, "--split", "test", "--out", "own.csv")
    cli("ensemble", "own.csv", "own.csv", "--name", "files")
    cli("ensemble", tiny, "own.csv", "--name", "mixed")
    own = KaggleCsv().read(Path("own.csv"))
    for pair in (("files", tiny), (tiny, "mixed")):
        assert "run 'gmm-" in cli("ensemble", *pair, "--out", "blend.csv").out
        blend = KaggleCsv().read(Path("blend.csv"))
        blend = blend.take(match_rows(blend, own, "blend", "own"))
        np.testing.assert_allclose(np.sort(blend.modes, 1), np.sort(own.modes, 1), atol=1e-4)


def test_a_file_of_held_out_forecasts_works_where_a_run_does(cli, members, monkeypatch):
    cli("predict", "a", "--out", "theirs.csv")
    wanted = pytest.approx(metrics("a")["nll"], rel=1e-4)
    assert wayfan.predict("theirs.csv", like="b").metrics["nll"] == wanted
    assert wayfan.open_run("theirs.csv", like="b").score == wanted
    listed = {entry["run"]: entry["nll"] for entry in json.loads(cli("leaderboard", "theirs.csv", "--json").out)}
    assert listed["theirs.csv"] == wanted
    blend = wayfan.ensemble(["theirs.csv", "b"])
    assert blend.gain.members[0] == wanted
    assert blend.submission is None
    monkeypatch.setattr("wayfan.analysis.report.page.GALLERY_CASES", 1)
    cli("report", "theirs.csv", "b")
    assert "theirs.csv" in Path("reports/theirs+b.html").read_text()
    cli("predict", "a", "--split", "test")
    assert "scores a file of test forecasts" in cli.fails("report", "submissions/a.csv", "b")


def test_test_forecasts_do_not_pass_for_held_out_ones_that_share_their_ids(cli):
    rows = [(scene, 1, frame, frame, 0) for scene in (1, 2) for frame in range(8)]
    table = pd.DataFrame(rows, columns=["scene", "track_id", "timestamp", "x", "y"])
    table.assign(scene=table["scene"] + 2).to_csv("train.csv", index=False)
    table.to_csv("val.csv", index=False)
    table.query("timestamp < 4").assign(y=100).to_csv("test.csv", index=False)
    files = {split: f"{split}.csv" for split in ("train", "val", "test")}
    data = {"format": "table", "root": ".", **files, "scene": "scene", "step_seconds": 1, "val_frames": [3]}
    model = {"model_type": "constant_velocity", "future_num_frames": 4}
    Path("own.yaml").write_text(json.dumps({"data_params": data, "model_params": model}))
    wayfan.train("own")
    blend = wayfan.ensemble(["own", wayfan.predict("own", split="test").submission])
    assert blend.gain is None
    assert set(pd.read_csv(blend.submission)["y"]) == {100}
