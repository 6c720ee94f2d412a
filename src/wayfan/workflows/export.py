"""Export the best checkpoints of a run, or of an ensemble's members, to ONNX."""

from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from wayfan import __version__
from wayfan.core.errors import WayfanError
from wayfan.core.files import write_bytes
from wayfan.core.migrations import stamped
from wayfan.data.inputs import with_features
from wayfan.data.layout import Layout
from wayfan.data.samples import Samples
from wayfan.experiment.splits import open_held_out, open_split
from wayfan.models.exporting import Blend, Graph, NotExportableError, Renamed, Stacked, Tempered, to_onnx
from wayfan.runs.ensemble import Ensemble, join
from wayfan.runs.forecaster import Forecaster
from wayfan.runs.opening import open_forecaster
from wayfan.runs.run import Workspace, folds_of
from wayfan.runs.submitting import refuse_to_overwrite
from wayfan.runs.trained_run import TrainedRun
from wayfan.training.inference import Prediction

CHECKED_SAMPLES = 64
_AS_IN_THE_GRAPH = {"train_params.device": "cpu", "train_params.precision": "fp32", "train_params.num_workers": 0}


def export(
    name: str, workspace: Workspace, fold: int | None, data: Path | None, out: Path | None
) -> tuple[Path, Graph]:
    """Write the graph if onnxruntime gives what `predict` gives on held-out samples, and refuse it otherwise."""
    run = open_forecaster(name, workspace, data=data, overrides=_AS_IN_THE_GRAPH)
    path = out or workspace.folder / "exports" / f"{run.stem}{'' if fold is None else f'-fold{fold}'}.onnx"
    if path.is_dir() or path.suffix == ".pt":
        raise WayfanError(f"{path} names a folder or a checkpoint. Give --out a file's name, as in {run.stem}.onnx.")
    refuse_to_overwrite(path, [run], workspace)
    if fold is not None:
        if not isinstance(run, TrainedRun):
            raise WayfanError(f"'{run.name}' has no folds of its own: --fold does not apply.")
        if fold not in folds_of(run.experiment):
            count = run.experiment.data_params.folds
            raise WayfanError(
                f"There is no fold {fold}: '{run.name}' has {f'folds 0 to {count - 1}' if count else 'none'}."
            )
        calibration = run.calibration  # which was fitted on each fold's own forecasts
        run = TrainedRun(run.run, run.experiment, folds=[fold])
        run.calibration = calibration
    try:
        graph = _checked_graph(run)
    except NotExportableError as error:
        raise WayfanError(f"Cannot export '{run.name}'. {error} {_alternatives(run)}") from None
    write_bytes(path, graph.content)
    return path, graph


def _checked_graph(run: Forecaster) -> Graph:
    builder = _GraphBuilder()
    network, prediction = builder.add(run)
    wanted = run.finished(prediction.forecast)
    if wanted.modes.shape[1] < prediction.forecast.modes.shape[1]:  # to as many as a submission holds
        network = Blend([network], is_mean=wanted.modes.shape[1] == 1)
    elif not np.array_equal(wanted.modes, prediction.forecast.modes):
        raise NotExportableError("Its format ranks the modes for a submission, which a graph cannot do.")
    facts: dict[str, Any] = stamped("export", {"wayfan_version": __version__})
    if run.calibration:
        network = Tempered(network, run.calibration.temperature)
        facts["calibration"] = run.calibration.model_dump()
    channels = [] if wanted.channels is None else [wanted.channels]
    facts |= {"channels": wanted.channel_names} if channels else {}
    facts |= builder.runs.get(run.name, {"members": builder.runs})
    return to_onnx([network], builder.inputs, facts, [wanted.modes, wanted.log_confidence, *channels])


def _alternatives(run: Forecaster) -> str:
    """Say what to do in place of an export that is refused."""
    bundle = "`wayfan bundle` and `load_predictor` give predict's forecasts for any run."
    if run.members():
        return f"A graph can blend only by a weighted mean or a stack, so export the members one by one. {bundle}"
    if isinstance(run, TrainedRun) and len(run.folds) > 1:
        return f"A graph can merge folds only into one mode, so export each with --fold N. {bundle}"
    return bundle


class _InWholeMoments(Samples):
    """Samples that are chosen as a scene model's are, so that all members of an ensemble forecast the same ones."""

    def to_score(self, limit: int | None = None, joint: bool = False) -> np.ndarray:
        return super().to_score(limit, joint=True)


class _GraphBuilder:
    """Turns forecasters into networks, and gathers their inputs. Runs that build an input alike share it."""

    def __init__(self) -> None:
        self.inputs: dict[str, np.ndarray] = {}
        self.runs: dict[str, dict[str, Any]] = {}  # what each run's inputs are built from
        self._names: dict[str, str] = {}  # by recipe

    def add(self, forecaster: Forecaster) -> tuple[Blend, Prediction]:
        """Return the nearest network to the forecaster, and what the forecaster itself predicts for the inputs."""
        if isinstance(forecaster, TrainedRun):
            return self._add_run(forecaster)
        if not isinstance(forecaster, Ensemble):
            raise WayfanError(f"'{forecaster.name}' is a file of forecasts, with no network to export.")
        members = forecaster.members()
        blender = forecaster.blender
        weights = getattr(blender, "weights", [1] * len(members))
        used = [member for member, weight in zip(members, weights, strict=True) if weight > 0]
        networks, predictions = zip(*map(self.add, used), strict=True)
        # A member of no weight is left out of the graph, so another's forecast fills its place in the blend.
        batches = {member: [predictions[used.index(member) if member in used else 0]] for member in members}
        forecasts, _ = join(members, batches.__getitem__, used[0], forecaster.experiment.task.metric)
        blend = Prediction(blender.blend(forecasts), predictions[0].truth)
        if blender.needs_embedding and (head := getattr(blender, "network", None)):
            return Stacked(networks, head), blend
        return Blend(networks, [weight for weight in weights if weight > 0], blend.forecast.modes.shape[1] == 1), blend

    def _add_run(self, run: TrainedRun) -> tuple[Blend, Prediction]:
        is_refit = run.experiment.train_params.refit_on
        split = open_split(run.experiment, "train") if is_refit else open_held_out(run.experiment, run.folds[0])
        samples = _InWholeMoments(**vars(split))
        models = run.networks(samples.layout)
        prediction = Prediction.concatenate(list(run.forecast(samples, limit=CHECKED_SAMPLES)))
        specs = with_features(samples.inputs, samples.layout)
        names = dict(self._add_input(run.name, samples, spec) for spec in specs)
        settings = run.experiment.model_dump(mode="json", include={"model_params", "raster_params", "vector_params"})
        self.runs[run.name] = {"step_seconds": samples.layout.step_seconds, **settings, "inputs": names}
        is_mean = len(models) > 1 and prediction.forecast.modes.shape[1] == 1
        return Renamed([Blend(models, is_mean=is_mean)], names), prediction

    def _add_input(self, run: str, samples: Samples, spec: str) -> tuple[str, str]:
        """Add an input, and give its name in the run and its name in the graph."""
        layout = _WatchedLayout(samples.layout)
        batch = replace(samples, layout=cast(Layout, layout)).batch(samples.to_score(CHECKED_SAMPLES), [spec])
        input_name, array = next(iter(batch.inputs.items()))
        recipe = repr((spec, samples.store.fingerprint, samples.store.context_fingerprint, layout.used))
        name = self._names.setdefault(recipe, f"{run}/{input_name}" if input_name in self.inputs else input_name)
        self.inputs.setdefault(name, array)
        return input_name, name


class _WatchedLayout:
    """Notes which settings an input is built from. Two inputs of one shape may still differ, as in pixel size."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self.used: dict[str, object] = {}

    def __getattr__(self, name: str) -> object:
        self.used[name] = getattr(self._layout, name)
        return self.used[name]
