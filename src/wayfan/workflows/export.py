"""Export a run's best checkpoints to ONNX."""

import logging
from pathlib import Path

from wayfan import __version__
from wayfan.core.errors import WayfanError
from wayfan.core.files import write_bytes
from wayfan.experiment.schema import Experiment
from wayfan.experiment.splits import open_held_out
from wayfan.models.exporting import Graph, to_onnx
from wayfan.runs.networks import trained_network
from wayfan.runs.oof import trained_folds
from wayfan.runs.run import Fold, Run, folds_of
from wayfan.training.checkpoints import read_checkpoint

log = logging.getLogger(__name__)

EXPORTS = Path("exports")
FORMAT_VERSION = 1
CHECKED_SAMPLES = 16


def export(run: Run, fold: int | None, data: Path | None, out: Path | None) -> tuple[Path, Graph]:
    """Nothing is written unless onnxruntime agrees with PyTorch on held-out samples."""
    if run.blend_path.exists():
        members = ", ".join(name for name, _ in read_checkpoint(run.blend_path)["members"])
        raise WayfanError(f"'{run.name}' is an ensemble. Export its members ({members}), or use wayfan.load_predictor.")
    path = out or EXPORTS / f"{run.name}{'' if fold is None else f'-fold{fold}'}.onnx"
    if path.is_dir() or path.suffix == ".pt":
        raise WayfanError(f"{path} names a folder or a checkpoint. Give --out a file's name, as in {run.name}.onnx.")
    experiment = run.experiment(data)
    folds = _chosen_folds(run, experiment, fold)
    samples = open_held_out(experiment, folds[0])
    files = [run.checkpoints(each).find("best") for each in folds]
    models = [trained_network(experiment, samples.layout, read_checkpoint(file), file) for file in files]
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


def _chosen_folds(run: Run, experiment: Experiment, fold: int | None) -> list[Fold]:
    if fold is None:
        return trained_folds(run, experiment)
    if fold not in folds_of(experiment):
        count = experiment.data_params.folds
        raise WayfanError(
            f"There is no fold {fold}: '{run.name}' has {f'folds 0 to {count - 1}' if count else 'none'}."
        )
    return [fold]
