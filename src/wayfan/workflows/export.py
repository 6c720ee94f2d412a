"""Export the best checkpoints of a run, or of an ensemble's members, to ONNX."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from wayfan import __version__
from wayfan.core.errors import WayfanError
from wayfan.core.files import write_bytes
from wayfan.data.inputs import with_features
from wayfan.data.layout import Layout
from wayfan.data.samples import Samples
from wayfan.ensembling.set_transformer import SetTransformerBlender
from wayfan.ensembling.stack import StackBlender
from wayfan.ensembling.weighted import WeightedBlender
from wayfan.experiment.splits import open_held_out, open_split
from wayfan.models.exporting import Blend, Graph, Renamed, Stacked, to_onnx
from wayfan.runs.ensemble import Ensemble
from wayfan.runs.forecaster import Forecaster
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
    path = out or workspace.folder / "exports" / f"{run.stem}{'' if fold is None else f'-fold{fold}'}.onnx"
    if path.is_dir() or path.suffix == ".pt":
        raise WayfanError(f"{path} names a folder or a checkpoint. Give --out a file's name, as in {run.stem}.onnx.")
    if fold is not None:
        if not isinstance(run, TrainedRun):
            raise WayfanError(f"'{run.name}' has no folds of its own: --fold does not apply.")
        if fold not in folds_of(run.experiment):
            count = run.experiment.data_params.folds
            raise WayfanError(
                f"There is no fold {fold}: '{run.name}' has {f'folds 0 to {count - 1}' if count else 'none'}."
            )
        run = TrainedRun(workspace.run(name), run.experiment, folds=[fold])
    builder = _GraphBuilder()
    network = builder.add(run)
    facts = {"format_version": FORMAT_VERSION, "wayfan_version": __version__}
    graph = to_onnx([network], builder.inputs, facts | builder.runs.get(run.name, {"members": builder.runs}))
    write_bytes(path, graph.content)
    return path, graph


class _GraphBuilder:
    """Turns forecasters into networks, and gathers their inputs. Runs that build an input alike share it."""

    def __init__(self) -> None:
        self.inputs: dict[str, np.ndarray] = {}
        self.runs: dict[str, dict[str, Any]] = {}  # what each run's inputs are built from
        self._names: dict[str, str] = {}  # by recipe

    def add(self, forecaster: Forecaster) -> Blend:
        if isinstance(forecaster, TrainedRun):
            return self._add_run(forecaster)
        if not isinstance(forecaster, Ensemble):
            raise WayfanError(f"'{forecaster.name}' is a file of forecasts, with no network to export.")
        members = forecaster.members()
        blender = forecaster.blender
        if isinstance(blender, StackBlender):
            return Stacked(list(map(self.add, members)), blender.network)
        is_mean = isinstance(blender, WeightedBlender) and blender.modes == 1
        if isinstance(blender, SetTransformerBlender):
            blender = WeightedBlender(**blender.network.settings["start"])
        weights = getattr(blender, "weights", [1] * len(members))
        used = {member: weight for member, weight in zip(members, weights, strict=True) if weight > 0}
        if not is_mean:
            shares = ", ".join(f"{member.name} {weight / sum(weights):.3g}" for member, weight in used.items())
            log.info(f"The modes of '{forecaster.name}' are pooled ({shares}), not blended as by predict.py.")
        return Blend(list(map(self.add, used)), list(used.values()), is_mean)

    def _add_run(self, run: TrainedRun) -> Blend:
        is_refit = run.experiment.train_params.refit_on
        samples = open_split(run.experiment, "train") if is_refit else open_held_out(run.experiment, run.folds[0])
        models = run.networks(samples.layout)
        if len(models) > 1:
            log.info(
                f"The modes of the {len(models)} networks of '{run.name}' are pooled, not reduced as by predict.py. "
                "--fold N exports one fold."
            )
        if models[0].decodes:
            log.info(f"The paths that '{run.name}' decodes are all returned, not reduced as by predict.py.")
        specs = with_features(samples.inputs, samples.layout)
        names = dict(self._add_input(run.name, samples, spec) for spec in specs)
        settings = run.experiment.model_dump(mode="json", include={"model_params", "raster_params", "vector_params"})
        self.runs[run.name] = {"step_seconds": samples.layout.step_seconds, **settings, "inputs": names}
        return Renamed(models, names)

    def _add_input(self, run: str, samples: Samples, spec: str) -> tuple[str, str]:
        """Its name for the run, and its name in the graph."""
        layout = _WatchedLayout(samples.layout)
        batch = replace(samples, layout=cast(Layout, layout)).batch(samples.evenly_spaced(CHECKED_SAMPLES), [spec])
        own, array = next(iter(batch.inputs.items()))
        recipe = repr((spec, samples.store.fingerprint, layout.used))
        name = self._names.setdefault(recipe, f"{run}/{own}" if own in self.inputs else own)
        self.inputs.setdefault(name, array)
        return own, name


class _WatchedLayout:
    """Notes which settings an input is built from. Two inputs of one shape may still differ, as in pixel size."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self.used: dict[str, object] = {}

    def __getattr__(self, name: str) -> object:
        self.used[name] = getattr(self._layout, name)
        return self.used[name]
