"""Each model type keeps its class, its weights' names, shapes and order, its inputs, and what it computes from them."""

import zlib
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import torch

import wayfan
from wayfan.models import Layout, Model

CLASSES = {
    "attention": "Attention",
    "constant_velocity": "ConstantVelocity",
    "contrastive": "Contrastive",
    "regression_multi_mode": "RegressionMultiMode",
    "regression_multi_mode_aux_out": "RegressionWithAuxHead",
    "regression_multi_mode_emb": "RegressionWithPlace",
    "regression_multi_mode_i4x": "RegressionWithLights",
    "regression_multi_mode_with_masks": "RegressionWithMasks",
    "regression_multi_mode_with_other_agents_inputs": "RegressionWithOtherAgents",
    "segmentation": "Segmentation",
    "segmentation_and_regression": "SegmentationAndRegression",
    "social_mlp": "SocialMlp",
    "vector_transformer": "VectorTransformer",
}
VARIANTS = {
    "raster_contrastive": {"model_type": "contrastive", "encoder": "raster"},
    "timm_backbone": {"model_architecture": "resnet10t", "pooling": "mean"},
    "wide_with_state": {"model_architecture": "light_cnn_wide", "add_agent_state": True, "pooling": "flatten"},
    "box_track": {"add_box_track": True, "history_box_frames": [0, 2, 5], "pooling": "agent"},
    "gaussian": {"model_type": "social_mlp", "loss": "gaussian"},
    "laplace": {"model_type": "vector_transformer", "loss": "laplace", "history_step_size": 2, "future_step_size": 2},
}
INPUTS = ["image", "image_4x", "other_agents_masks", "corners", "agent_state", "all_agents_state", "map_pieces"]


def load(unpacked, model_params):
    Path("small.yaml").write_text("raster_params: {raster_size: [48, 32], pixel_size: 1.5}")
    return wayfan.load_experiment("small.yaml", unpacked / "data/lyft", {"model_params": model_params})


def batch_of(experiment, inputs=None):
    samples = wayfan.open_split(experiment, "val")
    return samples.batch([len(samples) // 3, 2 * len(samples) // 3], inputs=inputs)


def fill(model):
    """Weights that follow from their names alone. RandomState's numbers are the same in every version of NumPy."""
    for name, weight in model.named_parameters():
        values = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(weight.shape)
        is_vector = weight.ndim <= 1  # a bias, or a norm's scale, which lies near 1
        values = 0.1 * values + name.endswith("weight") if is_vector else values / np.sqrt(weight[0].numel())
        weight.copy_(torch.as_tensor(values))


@pytest.mark.parametrize("case", [*CLASSES, *VARIANTS])
@torch.no_grad()
def test_weights_and_forecasts(release, unpacked, case):
    experiment = load(unpacked, VARIANTS.get(case, {"model_type": case}))
    params = experiment.model_params
    model_class = getattr(import_module(f"wayfan.models.types.{params.model_type}"), CLASSES[params.model_type])
    model = model_class(params, Layout(params, experiment.raster_params, experiment.vector_params, 0.1))
    assert isinstance(model, Model)
    release.check("defaults", params.model_dump(mode="json"))
    release.check("state", [[name, list(weight.shape)] for name, weight in model.state_dict().items()])
    release.check("optimiser's order", [name for name, _ in model.named_parameters()])
    batch = batch_of(experiment)
    release.check("inputs", sorted(batch.inputs))
    fill(model)
    output = model.eval().predict({name: torch.from_numpy(array) for name, array in batch.inputs.items()})
    release.check("forecast", [output["modes"][:, :, [0, -1]], output["log_confidence"].exp()], 5e-3)


@pytest.mark.parametrize("name", CLASSES)
def test_a_type_may_be_named_by_its_class(unpacked, name):
    by_class = load(unpacked, {"model_type": f"wayfan.models.types.{name}:{CLASSES[name]}"})
    assert type(by_class.model_params) is type(load(unpacked, {"model_type": name}).model_params)


def test_the_alias(unpacked):
    by_alias = load(unpacked, {"model_type": "reg_other_inputs"})
    assert sorted(batch_of(by_alias).inputs) == ["all_agents_state", "image"]


def test_inputs(release, unpacked):
    batch = batch_of(load(unpacked, {}), INPUTS)
    for name in INPUTS:
        array = getattr(batch, name)
        release.check(f"{name}'s type", [str(array.dtype), array.shape])
        is_drawn = array.dtype == np.uint8
        means = array.mean((0, 2, 3)) if is_drawn else array.reshape(-1, array.shape[-1]).mean(0)
        release.check(f"{name}'s channels", means, 0.1 if is_drawn else 1e-4)
