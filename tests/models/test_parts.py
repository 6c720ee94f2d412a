import math

import numpy as np
import pytest
import timm
import torch
from helpers import samples_of, scene, track
from torch.distributions import Categorical, Independent, Laplace, MixtureSameFamily, Normal

import wayfan
from wayfan.data.augmentation import AugmentParams
from wayfan.data.inputs.agents import HEADING, POSITION, VALID, VELOCITY
from wayfan.data.layout import RasterParams
from wayfan.models.losses import LOSSES
from wayfan.models.parts.backbone import Backbone
from wayfan.models.parts.box_track import BoxTrack
from wayfan.models.parts.occupancy_paths import paths_from_occupancy
from wayfan.models.parts.pooling import Pooling
from wayfan.models.registry import MODEL_TYPES
from wayfan.runs.networks import new_network

RASTER_TYPES = [name for name in MODEL_TYPES if "model_architecture" in MODEL_TYPES[name].params_type.model_fields]


def model_and_batch(demo, size=(72, 44), **model_params):
    overrides = {"model_params": model_params, "raster_params.raster_size": size}
    experiment = wayfan.load_experiment("demo", demo, overrides)
    samples = wayfan.open_split(experiment, "train")
    batch = samples.training_batch(np.arange(2), 0, AugmentParams())
    arrays = {**batch.inputs, "target": batch.target, "target_valid": batch.target_valid}
    return new_network(experiment, samples.layout), {name: torch.from_numpy(array) for name, array in arrays.items()}


def assert_learns(model, batch):
    sum(model.loss(model(batch), batch).values()).backward()
    assert [name for name, weight in model.named_parameters() if weight.requires_grad and weight.grad is None] == []
    assert model.eval().predict(batch)["modes"].shape == (2, 3, 50, 2)


@pytest.mark.parametrize("architecture", ["resnet10t", "mobilenetv3_small_050", "convnext_atto"])
@pytest.mark.parametrize("model_type", RASTER_TYPES)
def test_raster_types_take_timm_backbones_and_odd_sizes(demo, model_type, architecture):
    model, batch = model_and_batch(demo, (75, 43), model_type=model_type, model_architecture=architecture)
    assert [part.architecture for part in model.modules() if isinstance(part, Backbone)] == [architecture]
    assert_learns(model, batch)


@pytest.mark.parametrize("architecture", ["test_vit", "swin_tiny_patch4_window7_224", "convit_tiny"])
def test_regression_takes_transformer_backbones(demo, architecture):
    assert_learns(*model_and_batch(demo, (64, 64), model_architecture=architecture))


def test_a_misspelt_backbone_gets_a_suggestion(demo):
    with pytest.raises(wayfan.WayfanError, match="Did you mean 'resnet18'"):
        model_and_batch(demo, model_architecture="resent18")


def test_pretrained_weights_are_spread_over_the_rasters_channels(demo):
    try:
        published = timm.create_model("resnet18.a1_in1k", pretrained=True)
    except Exception as error:  # timm's own failure, so no fault of ours can hide behind it
        pytest.skip(f"the model hub cannot be reached: {error}")
    model, _ = model_and_batch(demo, model_architecture="resnet18.a1_in1k", pretrained=True)
    model.load_pretrained()
    assert torch.equal(model.backbone.net.layer4[1].conv2.weight, published.layer4[1].conv2.weight)
    first = model.backbone.net.conv1.weight
    assert first.shape[1] == 11
    assert torch.equal(first[:, 0], first[:, 3])  # ImageNet's three channels, repeated


@pytest.mark.parametrize(
    ("kind", "expected"), [("mean", 17.5), ("learned", 17.5), ("inner", 17.5), ("agent", 6 * 3 + 1)]
)
def test_poolings(kind, expected):
    # The agent's pixel, at column 12 and row 28, is the middle of the cell in column 1 and row 3.
    raster = RasterParams(raster_size=48, ego_center=(11.5 / 48, 1 - 27.5 / 48))
    features = torch.arange(36.0).reshape(1, 1, 6, 6)
    if kind == "inner":
        features[..., 0, :] = features[..., -1] = 1e6
    assert Pooling(kind, (1, 6, 6), raster)(features).item() == pytest.approx(expected)


@pytest.mark.parametrize(("name", "family"), [("nll", Normal), ("gaussian", Normal), ("laplace", Laplace)])
def test_likelihoods_match_torch_distributions_on_available_steps(name, family):
    torch.manual_seed(0)
    scale = torch.ones(4, 3, 6, 2) if name == "nll" else torch.rand(4, 3, 6, 2) + 0.5
    output = {"modes": torch.randn(4, 3, 6, 2), "log_confidence": torch.randn(4, 3).log_softmax(1), "scale": scale}
    target, valid = torch.randn(4, 6, 2), (torch.arange(6) < 4).expand(4, 6)
    components = Independent(family(output["modes"][:, :, :4], scale[:, :, :4]), 2)
    expected = (
        -MixtureSameFamily(Categorical(logits=output["log_confidence"]), components).log_prob(target[:, :4]).mean()
    )
    (loss,) = LOSSES[name](output, target, valid).values()
    assert loss.item() == pytest.approx(expected.item() - (4 * math.log(2 * math.pi) if name == "nll" else 0), rel=1e-5)


def test_winner_takes_all_trains_the_nearest_mode_alone():
    modes = torch.tensor([[[[3.0, 4.0], [9, 9]], [[6, 8], [0, 0]]]], requires_grad=True)
    output = {"modes": modes, "log_confidence": torch.tensor([[0.25, 0.75]]).log()}
    terms = LOSSES["wta"](output, torch.zeros(1, 2, 2), torch.tensor([[True, False]]))
    assert {name: term.item() for name, term in terms.items()} == pytest.approx(
        {"wta_distance": 5, "wta_confidence": math.log(4)}
    )
    terms["wta_distance"].backward()
    torch.testing.assert_close(modes.grad.flatten(), torch.tensor([0.6, 0.8, 0, 0, 0, 0, 0, 0]))


def test_the_box_track_recovers_the_history_from_the_image():
    path = np.arange(8)[:, None] * (0.53, 0.07)
    samples = samples_of(scene(track(1, range(8), path, yaw=np.linspace(-0.1, 0, 8), velocity=(5.3, 0.7))))
    batch = samples.batch([7])
    state = BoxTrack(samples.layout)(torch.from_numpy(batch.image)).numpy()[0]
    for part, tolerance in ((POSITION, 0.01), (HEADING, 0.02), (VALID, 0)):
        np.testing.assert_allclose(state[:, part], batch.agent_state[0, :, part], atol=tolerance)
    np.testing.assert_allclose(state[0, VELOCITY], (5.3, 0.7), atol=0.05)


def test_occupancy_decodes_into_its_futures_with_their_shares():
    steps = np.arange(51)[:, None]
    futures = {0.5: steps * (0.4, 0.25), 1 / 3: steps * (0.2, -0.15), 1 / 6: steps * (0.0, 0.0)}
    samples = samples_of(*(scene(track(1, range(51), path), name=str(share)) for share, path in futures.items()))
    maps = samples.batch([0, 51, 102], ["occupancy"]).occupancy / 255
    mixed = torch.tensor(np.tensordot(list(futures), maps, 1)[None]).float()
    output = paths_from_occupancy(mixed, samples.layout, 3)
    np.testing.assert_allclose(output["log_confidence"][0].exp(), list(futures), atol=0.05)
    np.testing.assert_allclose(output["modes"][0], [path[1:] for path in futures.values()], atol=0.3)


def test_a_path_that_leaves_the_raster_keeps_its_velocity():
    samples = samples_of(scene(track(1, range(51), np.arange(51)[:, None] * (1.0, 0))))
    maps = torch.from_numpy(samples.batch([0], ["occupancy"]).occupancy) / 255
    assert not maps[0, 2:].any()
    output = paths_from_occupancy(maps, samples.layout, 1)
    np.testing.assert_allclose(output["modes"][0, 0, -1], (50, 0), atol=0.1)
