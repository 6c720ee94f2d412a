"""What a GPU needs to replay a step as a graph: few operations, few shapes, and no break before the loss."""

from functools import partial

import numpy as np
import pytest
import torch

import wayfan
from wayfan.data.padding import Padding
from wayfan.models.losses import LOSSES
from wayfan.onboarding.survey import RECIPES
from wayfan.runs.networks import new_network
from wayfan.training.devices import Placement
from wayfan.training.objective import Objective
from wayfan.training.trainer import Trainer
from wayfan.workflows.training.feeding import feed_of


def model_and_feed(demo, **model):
    """With init's recipe, on the demo's simulated traffic."""
    keys = {"loss": "wta", "future_num_frames": 12, "length_scale": 2} | model
    experiment = wayfan.load_experiment(RECIPES / "table.yaml", demo, {"model_params": keys})
    samples = wayfan.open_split(experiment, "train")
    return new_network(experiment, samples.layout), feed_of(experiment, samples)


def test_a_step_of_inits_recipe_has_few_operations_and_an_epoch_few_shapes(stand_in, demo):
    model, feed = model_and_feed(demo)
    trainer = Trainer(model, feed.params, 0, feed.batch_at, feed.sample_count)
    batches = [trainer._load(step) for step in range(trainer.steps_per_epoch)]
    size = feed.params.batch_size
    assert len({len(feed.batch_at(step * size + np.arange(size))["token"]) for step in range(20)}) > 4
    assert len({tuple(tensor.shape for tensor in batch.values()) for (batch,) in batches}) <= 4
    trainer._step(batches[0])
    before = stand_in.operations
    with stand_in.hurried():
        trainer._step(batches[1])
    assert stand_in.operations - before <= 600


@pytest.mark.parametrize(
    "keys",
    [
        *({"loss": loss} for loss in LOSSES),
        {"joint": True},
        {"joint": True, "loss": "nll"},
        {"encoder_layers": 1, "refine": True, "motion": "positions"},
    ],
    ids=str,
)
def test_padding_changes_neither_the_loss_nor_its_gradient(demo, keys):
    model, feed = model_and_feed(demo, width=16, head_width=16, **keys)
    batch = feed.batch_at(np.arange(3))
    padded = Padding([feed.batch_at(np.arange(8))])(batch)
    assert len(padded["token"]) > len(batch["token"])
    assert len(padded["scene_state"]) > len(batch["scene_state"])
    placement = Placement(torch.device("cpu"), "fp32")
    objective = Objective(model, placement, feed.params)
    losses = [objective(placement.stage(arrays))["total"] for arrays in (batch, padded)]
    torch.testing.assert_close(*losses)
    gradients = [torch.autograd.grad(loss, list(model.parameters()), materialize_grads=True) for loss in losses]
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-4)


def test_the_model_and_its_loss_are_one_graph(demo, monkeypatch, caplog):
    model, feed = model_and_feed(demo)
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="eager", fullgraph=True))
    placement = Placement(torch.device("cpu"), "fp32")
    batch = placement.stage(feed.batch_at(np.arange(3)))
    compiled, plain = (
        Objective(model, placement, feed.params.model_copy(update={"compile": flag})) for flag in (True, False)
    )
    torch.testing.assert_close(compiled(batch), plain(batch))
    assert "cannot be compiled" not in caplog.text
