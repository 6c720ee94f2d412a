"""Every model type with trajectory outputs, as an ONNX graph."""

import numpy as np
import onnxruntime
import pytest
import torch

import wayfan
from wayfan.core.errors import WayfanError
from wayfan.models import exporting
from wayfan.models.exporting import to_onnx
from wayfan.models.registry import MODEL_TYPES
from wayfan.models.types.constant_velocity import ConstantVelocity
from wayfan.runs.networks import new_network

SMALL = {
    "raster_params": {"raster_size": [32, 16], "pixel_size": 2},
    "vector_params": {"max_agents": 4, "max_map_pieces": 6},
    "model_params": {"width": 16, "decoder_layers": 1, "future_num_frames": 20},
}


def open_case(demo, name, **settings):
    overrides = {f"model_params.{key}": value for key, value in {"model_type": name, **settings}.items()}
    experiment = wayfan.load_experiment("demo", demo, {**SMALL, **overrides})
    samples = wayfan.open_split(experiment, "train")
    return new_network(experiment, samples.layout).eval(), samples


@pytest.mark.parametrize("name", [name for name in MODEL_TYPES if name != "segmentation"])
def test_the_graph_agrees_with_pytorch_on_other_samples_and_another_batch_size(demo, name):
    # Tracing takes seconds, so the parts that all raster types share are switched on in one of them.
    model, samples = open_case(demo, name, add_agent_state=False, add_box_track=name == "regression_multi_mode")
    graph = to_onnx([model], samples.batch([0, 1]).inputs, {})
    inputs = samples.batch(samples.evenly_spaced(7)).inputs
    modes, log_confidence = onnxruntime.InferenceSession(graph.content).run(None, dict(inputs))
    with torch.no_grad():
        wanted = model({key: torch.from_numpy(array) for key, array in inputs.items()})
    np.testing.assert_allclose(modes, wanted["modes"], atol=1e-4)
    np.testing.assert_allclose(log_confidence, wanted["log_confidence"], atol=1e-5)
    assert b"wayfan/models" not in graph.content  # no stack traces


class TiedToItsBatchSize(ConstantVelocity):
    def forward(self, batch):
        return {**super().forward(batch), "log_confidence": torch.zeros(len(batch["agent_state"]), 1)}


class DifferentWhenTraced(ConstantVelocity):
    def forward(self, batch):
        output = super().forward(batch)
        return {**output, "modes": output["modes"] + 2 * exporting.MAX_METRES * torch.compiler.is_exporting()}


@pytest.mark.parametrize(
    ("model_type", "message"), [(TiedToItsBatchSize, "free batch size"), (DifferentWhenTraced, "differs from PyTorch")]
)
def test_a_graph_that_is_not_the_model_is_refused(demo, model_type, message):
    model, samples = open_case(demo, "constant_velocity")
    with pytest.raises(WayfanError, match=message):
        to_onnx([model_type(model.params, model.layout)], samples.batch([0, 1]).inputs, {})
