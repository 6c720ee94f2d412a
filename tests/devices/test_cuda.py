"""Every model type and optimiser on a real GPU, against the CPU."""

import numpy as np
import pytest
import torch
from helpers import checkpoint, sets
from on_ranks import fitted

import wayfan
from wayfan.models.registry import MODEL_TYPES
from wayfan.runs.networks import new_network
from wayfan.training.devices import Placement, native_precisions
from wayfan.training.distributed.ranks import SOLO
from wayfan.training.inference import predict_batches
from wayfan.training.trainer import Trainer
from wayfan.workflows.training.feeding import feed_of

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
SMALL = {
    "raster_params": {"raster_size": [32, 16], "pixel_size": 2},
    "vector_params": {"max_agents": 3, "max_map_pieces": 4},
    "model_params": {"width": 16, "add_agent_state": False, "add_box_track": True, "future_num_frames": 10},
    "train_params": {"total_steps": 30, "batch_size": 8, "device": "cuda"},
}
METRES_APART = {"fp32": 0.02, "fp16": 0.05, "bf16": 0.3}  # at the median; a GPU's fp32 convolutions round to TF32


@pytest.mark.parametrize("precision", METRES_APART)
@pytest.mark.parametrize("name", MODEL_TYPES)
def test_a_model_type_trains_and_forecasts_as_on_the_cpu(demo, name, precision):
    if precision not in native_precisions("cuda"):
        pytest.skip(f"this GPU has no {precision}")
    chosen = {"model_params.model_type": name, "train_params.precision": precision}
    experiment = wayfan.load_experiment("demo", demo, SMALL | chosen)
    samples = wayfan.open_split(experiment, "train")
    feed = feed_of(experiment, samples)
    model = new_network(experiment, samples.layout)
    trainer = Trainer(model, feed.params, 0, feed.batch_at, feed.sample_count)
    trainer.fit()
    skips_allowed = 16 if precision == "fp16" else 0  # while the loss scale halves from 2**16
    assert trainer.state_dict()["applied_steps"] >= trainer.steps - skips_allowed

    def modes_on(placement):
        batches = predict_batches(placement.place(model), placement, feed.params, samples, np.arange(16))
        return np.concatenate([batch.forecast.modes for batch in batches])

    on_gpu = modes_on(trainer.backend.placement)
    on_cpu = modes_on(Placement(torch.device("cpu"), "fp32"))
    assert np.median(np.linalg.norm(on_gpu - on_cpu, axis=-1)) < METRES_APART[precision]


@pytest.mark.parametrize("optimizer", ["adam", "adamw", "sgd", "adamp", "sgdp", "muon", "whitening", "rprop"])
def test_an_optimiser_steps_skips_and_resumes_as_on_the_cpu(optimizer, monkeypatch):
    monkeypatch.setattr("wayfan.training.optimisers.native_precisions", lambda device: ("fp32",))
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    keys = {"total_steps": 6, "accumulation_steps": 1, "initial_lr": 0.01, "poisoned": (0, 21), "optimizer": optimizer}
    keys["precision"] = "fp32"
    on_cpu = fitted(SOLO, **keys, device="cpu")
    begun_on_cpu = fitted(SOLO, 3, **keys, device="cpu")
    resumed = fitted(SOLO, state=begun_on_cpu, **keys, device="cuda")
    assert resumed["applied_steps"] == 4
    torch.testing.assert_close(
        resumed["model_state_dict"], on_cpu["model_state_dict"], rtol=1e-3, atol=1e-3, check_device=False
    )


def test_a_run_goes_from_a_gpu_to_a_cpu_and_back(cli, tiny):
    assert "on cuda" in cli("train", tiny, *sets(train={"device": "cuda"}), "--max-steps", 5).err
    assert "on cpu" in cli("train", tiny, *sets(train={"device": "cpu"}), "--max-steps", 5).err
    assert "resuming at step 10" in cli("train", tiny, *sets(train={"device": "cuda"})).err
    assert checkpoint(tiny)["step"] == 20
