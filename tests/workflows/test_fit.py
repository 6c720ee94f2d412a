"""`wayfan fit`, on simulated walkers. Its recipes are tiny, and end by their passes long before the time does."""

import json
import signal
import sys
import time
from itertools import islice
from pathlib import Path
from subprocess import DEVNULL, Popen

import numpy as np
import pandas as pd
import pytest
import yaml
from helpers import checkpoint, files_in, metrics

import wayfan
from wayfan.onboarding.survey import RECIPES
from wayfan.runs.run import Run, Workspace
from wayfan.workflows.fit import member, recipes, schedule
from wayfan.workflows.fit.record import Member, Record

TINY = {"model_params.width": 8, "model_params.head_width": 8, "train_params.batch_size": 16}
LIST = [
    {"name": "first", "passes": 0.5, "stopgap": True, "keys": TINY},
    {"name": "broken", "keys": {"train_params.optimizer": "no_such"}},
    {"name": "wide", "passes": 3, "modes": 2, "keys": TINY},
]
# The command, with that list of recipes and at most so many members
SCRIPT = """
import sys
from itertools import islice
from pathlib import Path
from wayfan.cli import main
from wayfan.workflows.fit import recipes, schedule
recipes.RECIPES, schedule.MAX_MEMBERS = Path.cwd(), 4
sys.exit(main(["fit", "data"]))
"""


def walkers(scenes, steps, seed):
    rng = np.random.default_rng(seed)
    scene, track, step = np.indices((scenes, 3, steps))
    angle = rng.uniform(-3, 3, (scenes, 3, 1)) + 0.05 * step
    x, y = (rng.uniform(0, 20, (scenes, 3, 1)) + np.cumsum(0.5 * part(angle), 2) for part in (np.cos, np.sin))
    columns = {"scene": scene + 100 * seed, "track": track, "time_s": 0.4 * step, "x": x, "y": y}
    return pd.DataFrame({name: values.ravel() for name, values in columns.items()})


@pytest.fixture
def competition(monkeypatch):
    Path("data").mkdir()
    walkers(30, 24, 0).to_csv("data/train.csv", index=False)
    (test := walkers(4, 6, 1)).to_csv("data/test.csv", index=False)
    asked = test[["scene", "track"]].drop_duplicates().merge(pd.DataFrame({"mode": [0, 1]}), "cross")
    asked.merge(pd.DataFrame({"step": [1, 2, 3, 4]}), "cross").assign(x=0.0, y=0.0).to_csv(
        "data/sample_submission.csv", index=False
    )
    Path("fit.yaml").write_text(yaml.safe_dump({"recipes": LIST}))
    monkeypatch.setattr(recipes, "RECIPES", Path.cwd())
    monkeypatch.setattr(schedule, "MAX_MEMBERS", 3)
    monkeypatch.setattr(member, "_PROBING", 0)
    return test


def states():
    path = Path("checkpoints/.fits/fit.json")
    return {entry["name"]: entry["state"] for entry in json.loads(path.read_text())["members"]} if path.exists() else {}


def test_from_the_files_to_a_checked_blend_and_on_to_more_members(cli, competition, monkeypatch):
    outcome = cli("fit", "data", "--metric", "min_fde")
    assert "fit_2_broken failed, and is left out: Unknown train_params.optimizer" in outcome.err
    assert "Wrote a first submission" in outcome.err
    rows = {line.split()[0]: line.split() for line in outcome.out.splitlines() if line}
    assert rows["fit_2_broken"][1:] == ["left", "out"]
    assert float(rows["fit"][2]) == pytest.approx(metrics("fit")["min_fde"], abs=1e-3)
    assert float(rows["fit_3_wide"][1]) == pytest.approx(metrics("fit_3_wide")["min_fde"], abs=1e-3)
    assert metrics("fit")["min_fde"] < metrics("fit")["baseline"]["min_fde"]
    assert metrics("fit")["ensemble"]["members"] == [pytest.approx(metrics("fit_3_wide")["min_fde"])]  # no stopgap
    assert checkpoint("fit_3_wide")["experiment"]["model_params"]["num_modes"] == 4
    assert len(checkpoint("fit_3_wide")["history"]) == 1  # no score chose its weights
    cli("check", "submissions/fit.csv", "--data", "data")
    assert Path("reports/fit.html").exists()

    before = files_in("checkpoints/fit") | files_in("submissions")
    assert cli("fit", "data", "--metric", "min_fde").out.splitlines()[:5] == outcome.out.splitlines()[:5]
    assert files_in("checkpoints/fit") | files_in("submissions") == before
    assert "other data_params.metric" in cli.fails("fit", "data")

    monkeypatch.setattr(schedule, "MAX_MEMBERS", 4)
    result = wayfan.fit("data", minutes=20, metric="min_fde")
    assert result.leaderboard["run"].tolist()[-2:] == ["fit_4_wide", "fit"]
    assert result.leaderboard["weight"].sum() == pytest.approx(1)
    submitted = pd.read_csv(result.submission)
    np.testing.assert_allclose(np.sort(result.predict(competition)["x"]), np.sort(submitted["x"]), atol=1e-3)

    cli("train", "fit_3_wide", "--name", "again")  # a member is an ordinary experiment
    assert checkpoint("again")["history"][-1]["min_fde"] == pytest.approx(
        checkpoint("fit_3_wide")["history"][-1]["min_fde"]
    )

    walkers(30, 24, 2).to_csv("data/train.csv", index=False)
    assert "The data has changed" in cli.fails("fit", "data", "--metric", "min_fde")


@pytest.mark.skipif(sys.platform != "linux", reason="it sends SIGKILL")
def test_a_kill_loses_no_finished_member(cli, competition, monkeypatch):
    kept = {}
    for has_come in (
        Path("experiments/fit_1_first.yaml").exists,
        lambda: list(states().values()).count("finished") > 1,
    ):
        with Popen([sys.executable, "-c", SCRIPT], stdout=DEVNULL, stderr=DEVNULL) as process:
            while not has_come():
                assert process.poll() is None
                time.sleep(0.02)
            process.send_signal(signal.SIGKILL)
        assert process.returncode == -signal.SIGKILL
        kept |= {name: files_in(f"checkpoints/{name}") for name, state in states().items() if state == "finished"}
    assert len(kept) > 1
    cli("check", "submissions/fit.csv", "--data", "data")
    monkeypatch.setattr(schedule, "MAX_MEMBERS", 4)
    cli("fit", "data")
    assert list(states().values()) == ["finished", "failed", "finished", "finished"]
    assert {name: files_in(f"checkpoints/{name}") for name in kept} == kept
    assert len(metrics("fit")["ensemble"]["members"]) == 2


def test_what_cannot_work_is_said_before_any_training(cli, competition):
    assert "minutes are too short" in cli.fails("fit", "data", "--minutes", 0.01)
    assert "above 0" in cli.fails("fit", "data", "--minutes", "nan")
    assert "fit sets train_params.nb_epochs itself" in cli.fails("fit", "data", "--set", "train_params.nb_epochs=3")
    assert "part of the data" in cli.fails("fit", "data", "--out", "data/test.csv")
    assert "Cannot write a.xlsx" in cli.fails("fit", "data", "--out", "a.xlsx", "--metric", "min_fde")
    Path("experiments/mine_1_best.yaml").write_text("seed: 1\n")
    assert "mine_1_best.yaml exists already" in cli.fails("fit", "data", "--name", "mine")
    assert not list(Path("checkpoints").glob("*/*.pt"))


def test_members_share_out_the_time_and_leave_some_to_blend(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(schedule.time, "monotonic", lambda: clock[0])
    listed = [recipes.Recipe(name="short", share=0.1, stopgap=True), recipes.Recipe(name="long", share=0.4)]
    record = Record({}, first_blend_seconds=10)
    run = Run("fit", Workspace(Path()))
    jobs = schedule.Schedule(run, wayfan.load_experiment("demo"), listed, {}, record, schedule.Budget(1000, 0), 1, 1)
    lengths = []
    for job in jobs:
        lengths.append(job.work.args[0].seconds)
        clock[0] += lengths[-1]
        record.members[-1].state = "finished"
    assert record.members == [
        Member(name, name[6:], "finished") for name in ("fit_1_short", "fit_2_long", "fit_3_long")
    ]
    assert lengths[:2] == [100, 400]
    assert 930 < clock[0] < 970


def test_a_recipe_that_lags_comes_less_often():
    costs = {"good": -100, "near": -98, "poor": -90}
    listed = [recipes.Recipe(name=name, share=0.01) for name in costs]
    record, budget = Record({}), schedule.Budget(1000, time.monotonic())
    jobs = schedule.Schedule(
        Run("fit", Workspace(Path())), wayfan.load_experiment("demo"), listed, {}, record, budget, 1, 1
    )
    for _ in islice(jobs, 10):
        record.members[-1].cost = costs[record.members[-1].recipe]
    assert "".join(member.recipe[0] for member in record.members) == "gnpgngngnp"


def test_windows_that_overlap_much_get_few_passes():
    """A track's 120 windows of 60 steps cover 2 stretches, so a pass looks at each 60 times."""
    walkers(10, 181, 0).to_csv("tracks.csv", index=False)
    keys = {"model_params.future_num_frames": 60, "data_params.min_future": 60, "data_params.min_history": 1}
    keys |= {"data_params.split_by": "scene"}
    wayfan.init("tracks.csv", name="own", overrides=keys)
    listed = recipes.recipes_for(
        wayfan.load_experiment("own"), wayfan.open_split(wayfan.load_experiment("own"), "train")
    )
    assert {recipe.name: recipe.passes for recipe in listed} == {"quick": 3, "long": 5, "refined": 5, "mlp": 5}


def test_every_bundled_recipe_is_a_valid_experiment():
    entries = yaml.safe_load((RECIPES / "fit.yaml").read_text())["recipes"]
    assert len({entry["name"] for entry in entries}) == len(entries)
    for entry in entries:
        recipe = recipes.Recipe(**entry)
        experiment = wayfan.load_experiment(RECIPES / "table.yaml", overrides=recipe.keys)
        assert not (set(recipe.keys) & set(member.SIZED_KEYS))
        assert experiment.model_type
