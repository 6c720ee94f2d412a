"""A run that diverges says so, however short its epochs are."""

from pathlib import Path

import pytest
from helpers import sets
from on_ranks import fitted
from planted import plant

from wayfan.training.distributed.ranks import SOLO
from wayfan.training.trainer import DivergedError


@pytest.mark.parametrize(
    ("model", "train"),
    [
        ({}, {}),
        ({}, {"nb_epochs": 1}),
        ({}, {"nb_epochs": 8, "epoch_size": 16}),
        ({}, {"precision": "fp16"}),
        ({"model_type": "vector_transformer"}, {"optimizer": "sgd"}),
        ({"model_type": "social_mlp", "loss": "wta"}, {}),  # its loss stays finite
    ],
    ids=str,
)
def test_it_stops_and_says_what_to_lower(cli, tiny, emulated_half_precision, model, train):
    message = cli.fails("train", tiny, *sets(model=model, train={"initial_lr": 1000, **train}))
    assert "Training diverged" in message
    assert "lower train_params.initial_lr" in message


def test_it_is_noticed_across_a_stop():
    begun = fitted(SOLO, 11, initial_lr=1000)
    with pytest.raises(DivergedError):
        fitted(SOLO, state=begun, initial_lr=1000)


def test_finding_the_loss_scale_is_not_divergence(emulated_half_precision, caplog):
    state = fitted(SOLO, precision="fp16", total_steps=2)
    assert state["applied_steps"] == 0
    assert state["is_finished"]
    assert "non-finite" not in caplog.text
    fitted(SOLO, precision="fp16", total_steps=6, poisoned=(7,))
    assert "Skipped 1 of 6 steps" in caplog.text


def test_a_few_bad_samples_are_not_divergence():
    assert fitted(SOLO, poisoned=(0, 7, 14, 70, 77))["applied_steps"] == 7


def test_adapting_and_searching_name_their_own_keys(cli):
    sites = {name: {"count": 8} for name in ("train/a", "train/b", "val/c", "test/d")}
    experiment = plant(Path.cwd(), sites, "search_params: {trials: 1, trial_steps: 8, trial_rate: 1000000}")
    cli("train", experiment)
    assert "Lower adapt_params.lr" in cli.fails("adapt", "planted", "--shots", 2, *sets(adapt={"lr": 1e6}))
    assert "Lower search_params.trial_rate" in cli.fails("search", experiment)
