"""Networks as one ONNX graph with a free batch size, checked against PyTorch."""

import io
import json
import logging
import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from wayfan.core.errors import WayfanError
from wayfan.core.extras import import_extra
from wayfan.models.base import Model

OUTPUTS = ("modes", "log_confidence")
OPSET = 20
MAX_METRES = 1e-3  # the most by which onnxruntime may differ from PyTorch
MAX_CONFIDENCE = 1e-4
MAX_BYTES = 2_000_000_000  # protobuf's limit for one file
_TRACED_BATCH = 2  # the tracer takes a size of 1 to be fixed

Arrays = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Graph:
    content: bytes
    signature: list[tuple[str, str, str, str]]  # input or output, name, type, shape
    error: float  # the largest difference from PyTorch, in metres


class _Pooled(nn.Module):
    """All the modes of equally trusted networks, from inputs given in order."""

    def __init__(self, models: Sequence[Model], names: Sequence[str]) -> None:
        super().__init__()
        self.models = nn.ModuleList(models)
        self.names = names

    def forward(self, inputs: list[Tensor]) -> tuple[Tensor, Tensor]:
        batch = dict(zip(self.names, inputs, strict=True))
        outputs = [model.predict(batch) for model in self.models]  # type: ignore[operator]
        modes, log_confidence = (torch.cat([output[name] for output in outputs], 1) for name in OUTPUTS)
        return modes, log_confidence - math.log(len(outputs))


def to_onnx(models: Sequence[Model], inputs: Arrays, facts: dict[str, Any]) -> Graph:
    """`inputs` is a batch to trace and check with. `facts` go into the file's metadata, as JSON under `wayfan`."""
    import_extra("onnxscript", "export", "Exporting")
    runtime = import_extra("onnxruntime", "export", "Exporting")
    name = models[0].params.model_type
    network = _Pooled(models, list(inputs)).eval()
    _require_exportable(network, models[0], inputs)
    try:
        proto = _trace(network, inputs)
        proto.metadata_props.add(key="wayfan", value=json.dumps(facts))
        content = proto.SerializeToString()
        options = runtime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        options.log_severity_level = 4
        session = runtime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
        metres, confidence = np.max([_differences(network, session, _rows(inputs, size)) for size in (1, 3, 16)], 0)
    except Exception as error:  # the exporter and the runtime have many error types of their own
        raise WayfanError(f"{name} cannot be exported to ONNX with a free batch size: {_cause(error)}") from error
    if not (metres <= MAX_METRES and confidence <= MAX_CONFIDENCE):
        raise WayfanError(
            f"In onnxruntime, {name} differs from PyTorch by {metres:.2g} m and by {confidence:.2g} in confidence; the "
            f"limits are {MAX_METRES:g} and {MAX_CONFIDENCE:g}. Nothing was written."
        )
    return Graph(content, _signature(session), float(metres))


def _require_exportable(network: _Pooled, model: Model, inputs: Arrays) -> None:
    name = model.params.model_type
    with torch.no_grad():
        if "modes" not in model(dict(zip(inputs, _tensors(inputs), strict=True))):
            raise WayfanError(
                f"The network of {name} has no trajectory outputs: its paths are decoded afterwards. Use "
                "wayfan.load_predictor, or a type with a trajectory head, such as segmentation_and_regression."
            )
    if (size := sum(tensor.nbytes for tensor in network.state_dict().values())) > MAX_BYTES:
        raise WayfanError(f"The weights take {size / 1e9:.1f} GB, and one ONNX file holds {MAX_BYTES / 1e9:g} GB.")


def _trace(network: _Pooled, inputs: Arrays) -> Any:
    batch = torch.export.Dim("batch")
    with _quietly(), torch.no_grad():
        program = torch.onnx.export(
            network,
            (_tensors(_rows(inputs, _TRACED_BATCH)),),
            input_names=list(inputs),
            output_names=OUTPUTS,
            dynamic_shapes=([{0: batch} for _ in inputs],),
            opset_version=OPSET,
            dynamo=True,
            optimize=False,  # it takes x + 1e-9 for x, and so divides by zero. Runtimes optimise for themselves.
            verbose=False,
        )
    assert program is not None
    proto = program.model_proto
    for node in proto.graph.node:  # stack traces, with the paths of this machine
        node.ClearField("metadata_props")
    return proto


def _differences(network: _Pooled, session: Any, inputs: Arrays) -> tuple[float, float]:
    with torch.no_grad():
        modes, log_confidence = (output.numpy() for output in network(_tensors(inputs)))
    theirs = session.run(OUTPUTS, {entry.name: inputs[entry.name] for entry in session.get_inputs()})
    if theirs[0].shape != modes.shape:
        raise ValueError(f"a batch of {len(modes)} gave modes of shape {theirs[0].shape}")
    return np.abs(theirs[0] - modes).max(), np.abs(np.exp(theirs[1]) - np.exp(log_confidence)).max()


def _signature(session: Any) -> list[tuple[str, str, str, str]]:
    types = {
        "tensor(float)": "float32",
        "tensor(double)": "float64",
        "tensor(uint8)": "uint8",
        "tensor(int64)": "int64",
    }
    return [
        (role, entry.name, types.get(entry.type, entry.type), f"[{', '.join(map(str, entry.shape))}]")
        for role, entries in (("input", session.get_inputs()), ("output", session.get_outputs()))
        for entry in entries
    ]


def _rows(inputs: Arrays, count: int) -> Arrays:
    return {name: array.take(range(count), 0, mode="wrap") for name, array in inputs.items()}


def _tensors(inputs: Arrays) -> list[Tensor]:
    return [torch.from_numpy(array) for array in inputs.values()]


def _cause(error: BaseException) -> str:
    while error.__cause__ is not None:
        error = error.__cause__
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter prints, logs and warns at length, also when it succeeds."""
    before = logging.root.manager.disable
    logging.disable()
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(before)
