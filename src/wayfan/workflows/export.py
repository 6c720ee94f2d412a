"""Export a run's best checkpoints to ONNX."""

import logging
from pathlib import Path

from wayfan import __version__
from wayfan.core.errors import WayfanError
from wayfan.core.files import write_bytes
from wayfan.experiment.splits import open_held_out
from wayfan.models.exporting import Graph, to_onnx
from wayfan.runs.opening import open_forecaster
from wayfan.runs.run import Workspace, folds_of
from wayfan.runs.trained_run import TrainedRun

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
CHECKED_SAMPLES = 16


def export(
    name: str, workspace: Workspace, fold: int | None, data: Path | None, out: Path | None
) -> tuple[Path, Graph]:
    """Nothing is written unless onnxruntime agrees with PyTorch on held-out samples."""
    run = open_forecaster(name, workspace, data=data)
    if not isinstance(run, TrainedRun):
        members = ", ".join(member.name for member in run.members())
        raise WayfanError(f"'{run.name}' is an ensemble. Export its members ({members}), or use wayfan.load_predictor.")
    path = out or workspace.folder / "exports" / f"{run.name}{'' if fold is None else f'-fold{fold}'}.onnx"
    if path.is_dir() or path.suffix == ".pt":
        raise WayfanError(f"{path} names a folder or a checkpoint. Give --out a file's name, as in {run.name}.onnx.")
    experiment = run.experiment
    if fold is not None:
        if fold not in folds_of(experiment):
            count = experiment.data_params.folds
            raise WayfanError(
                f"There is no fold {fold}: '{run.name}' has {f'folds 0 to {count - 1}' if count else 'none'}."
            )
        run = TrainedRun(workspace.run(name), experiment, folds=[fold])
    samples = open_held_out(experiment, run.folds[0])
    models = run.networks(samples.layout)
    if len(models) > 1:
        log.info(f"The modes of {len(models)} folds are pooled, not reduced as by predict.py. --fold N exports one.")
    sections = {"model_params", "raster_params", "vector_params"}
    facts = {
        "format_version": FORMAT_VERSION,
        "wayfan_version": __version__,
        "step_seconds": samples.layout.step_seconds,
        **experiment.model_dump(mode="json", include=sections),
    }
    graph = to_onnx(models, samples.batch(samples.evenly_spaced(CHECKED_SAMPLES)).inputs, facts)
    write_bytes(path, graph.content)
    return path, graph
