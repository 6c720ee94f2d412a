import json
from pathlib import Path

import pytest
import torch
from helpers import checkpoint, metrics, sets
from jobs import run_job
from planted import plant

import wayfan
from wayfan.data.inputs.targets import future_positions
from wayfan.data.policy import read_policy
from wayfan.workflows.search import search

# People turn left at one site and right at the other, so mirror images of either teach the other's habit.
SITES = {"train/left": {"turn": 0.6}, "train/right": {"turn": -0.6}, "val/straight": {"turn": 0}}
SEARCH = """
search_params:
  magnitudes: {mirror: [0.5], drop_map: [1], rotate: [], scale: [], shift: [], position_noise: [], drop_history: [],
               drop_neighbours: [], cutout: []}
  trials: 4
  trial_steps: 4
"""


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    return plant(tmp_path_factory.mktemp("planted"), SITES, SEARCH)


def history(name="planted_search"):
    return json.loads(Path(f"searches/{name}/history.json").read_text())["trials"]


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_the_search_drops_what_corrupts_and_takes_up_what_helps(cli, planted, seed, monkeypatch):
    def corrupted(store, views, leads):
        """There is no map to drop. In its stead, that operation doubles the labels."""
        target, valid = future_positions(store, views, leads)
        target[views["drop_map"] > 0] *= 2
        return target, valid

    monkeypatch.setattr("wayfan.data.samples.future_positions", corrupted)
    cli("search", planted, f"--set=seed={seed}", *sets(search={"trials": 30, "trial_steps": 8, "trial_rate": 2}))
    policy = read_policy(Path("searches/planted_search/policy.json"))
    shares = dict(zip(map(str, policy.operations), policy.shares, strict=True))
    assert shares["drop_map 1"] < 0.2  # all three start at a third
    assert shares["mirror 0.5"] > 0.4


def test_the_final_run_is_a_plain_training_that_names_the_policy(cli, planted):
    cli("search", planted)
    cli("train", planted)
    cli("train", planted, "--name", "named", *sets(augment={"policy": "searches/planted_search/policy.json"}))
    assert metrics("planted")["min_ade"] != metrics("planted_search")["min_ade"] == metrics("named")["min_ade"]


def test_stopping_at_every_stage_changes_nothing(cli, planted):
    cli("search", planted, "--name", "whole")
    for steps, stage in [(7, "search stopped"), (18, "search stopped"), (20, "stopped at step")]:
        assert stage in cli("search", planted, "--name", "broken", "--max-steps", steps).err
    cli("search", "broken")
    assert history("broken") == history("whole")
    torch.testing.assert_close(*(checkpoint(run)["model_state_dict"] for run in ("whole", "broken")), rtol=0, atol=0)
    assert list(Path("tensorboard/search").glob("whole*/events.*"))


def test_a_stop_file_or_a_time_limit_ends_it_with_a_usable_policy(cli, planted, monkeypatch):
    assert "search stopped" in cli("search", planted, "--max-duration", 0).err
    stop_file, learn = Path("searches/planted_search/STOP"), search._learn
    with monkeypatch.context() as patch:
        patch.setattr(search, "_learn", lambda *arguments: (learn(*arguments), stop_file.touch()))
        assert "search stopped" in cli("search", planted).err
    assert len(history()) == 1
    assert wayfan.load_experiment(planted, overrides={"augment_params.policy": stop_file.with_name("policy.json")})
    assert not Path("checkpoints/planted_search").exists()
    assert "is finished" in cli("search", planted).err


def test_only_the_number_of_trials_may_change(cli, planted):
    cli("search", planted)
    assert "search_params.trial_steps (was 4, now 8)" in cli.fails("search", planted, *sets(search={"trial_steps": 8}))
    assert "initial_lr" in cli.fails("search", planted, *sets(train={"initial_lr": 1}))
    cli("search", planted, *sets(search={"trials": 6}))
    kept = wayfan.load_experiment("checkpoints/planted_search/experiment.yaml")
    assert kept.augment_params.policy == read_policy(Path("searches/planted_search/policy.json"))
    assert len(history()) == 6
    assert list(Path("checkpoints/set-aside").glob("*/planted_search/best.pt"))


def test_each_rank_runs_its_own_trial_from_the_median_model(planted):
    run_job(3, "search", planted)
    shared = torch.load("searches/planted_search/shared.pt", weights_only=True)
    assert len(set(shared["errors"])) == 3
    assert shared["errors"][shared["rank"]] == sorted(shared["errors"])[1]
    own = torch.load(f"searches/planted_search/shared-rank{shared['rank']}.pt", weights_only=True)
    torch.testing.assert_close(shared["model_state_dict"], own["model_state_dict"])
    assert [len(set(trial["rewards"])) for trial in history()] == [3] * 4
    assert checkpoint("planted_search")["is_finished"]


def test_a_raster_model_on_lyft_data(cli, tiny):
    cli("search", tiny, *sets(search={"trials": 3, "trial_steps": 4, "reward_samples": 16}, train={"nb_epochs": 1}))
    assert len(history("tiny_search")[-1]["shares"]) == 17
    assert metrics("tiny_search")["nll"] > 0


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (sets(data={"folds": 2}), "none is left to reward"),
        (sets(model={"model_type": "constant_velocity"}), "learns nothing"),
        (sets(search={"magnitudes": {"miror": [1]}}), "Did you mean 'mirror'"),
        (sets(search={"magnitudes": {"rotate": [200]}}), "at most 180"),
    ],
)
def test_refusals(cli, planted, flags, message):
    assert message in cli.fails("search", planted, *flags)


def test_another_run_of_the_same_name_is_left_alone(cli, planted):
    cli("train", planted, "--max-steps", 1)
    assert "not from this search" in cli.fails("search", planted, "--name", "planted")
