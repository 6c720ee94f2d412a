"""A run as a function from a data frame of tracks to a data frame of forecasts."""

import threading
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from wayfan.core.errors import WayfanError
from wayfan.datasets import read_track_frame
from wayfan.ensembling.aligning import align
from wayfan.ensembling.blender import MemberForecasts
from wayfan.ensembling.methods import restore_blender
from wayfan.experiment.loading import load_experiment
from wayfan.forecasts.joining import match_rows
from wayfan.forecasts.long_table import as_table
from wayfan.models.base import Model
from wayfan.runs.frame_samples import FrameSamples, MapPaths, PredictorInput
from wayfan.runs.members import EnsembleMember
from wayfan.runs.networks import trained_network
from wayfan.runs.oof import BEST, trained_folds
from wayfan.runs.predictor import Predictor
from wayfan.runs.run import Run
from wayfan.training.checkpoints import read_checkpoint
from wayfan.training.devices import Placement
from wayfan.training.inference import Prediction, predict_batches


def load_predictor(run: str | Path, device: str = "auto") -> "TrackPredictor":
    """`run` is the name of a run or an ensemble of the current folder, or the path of its folder anywhere."""
    path = Path(run).absolute()
    if not (path / "experiment.yaml").is_file():
        if len(Path(run).parts) > 1:
            raise WayfanError(f"{run} is not a run's folder: it holds no experiment.yaml.")
        path = Run.existing(str(run)).folder.absolute()
    return TrackPredictor(_RunIn(path.name, parent=path.parent), device)


class TrackPredictor:
    """What `wayfan.load_predictor` returns. It writes nothing and downloads nothing. Threads may share one."""

    def __init__(self, run: "_RunIn", device: str) -> None:
        self._experiment = run.experiment()
        self._forecaster = _forecaster(run, device)
        self._lock = threading.Lock()

    def predict(
        self, tracks: pd.DataFrame, road_map: MapPaths | None = None, lights: pd.DataFrame | None = None
    ) -> pd.DataFrame:
        """Forecast each target track from its last row. docs/export.md describes the columns of all three frames."""
        data_format = self._experiment.format
        with self._lock:
            forecast = self._forecaster(PredictorInput(tracks, road_map, lights)).forecast
        table = as_table(data_format.as_submitted(forecast), data_format.units).to_pandas()
        table["step"] *= self._experiment.model_params.future_step_size
        return read_track_frame(tracks, self._experiment.data_params).with_own_types(table)


@dataclass(frozen=True, kw_only=True)
class _RunIn(Run):
    """A run whose folder need not lie in a checkpoints/ folder."""

    parent: Path

    @property
    def folder(self) -> Path:
        return self.parent / self.name


class _Networks:
    """A trained run: the best checkpoint of each fold."""

    def __init__(self, run: _RunIn, device: str) -> None:
        here = {"train_params.device": device, "train_params.num_workers": 0}
        self._experiment = experiment = load_experiment(run.experiment_path, None, here)
        self._predictor = Predictor(run, experiment, trained_folds(run, experiment), BEST)
        self._samples_of = FrameSamples(experiment)
        self._placement = Placement.choose(experiment.train_params)
        self._models: list[Model] = []
        self.fingerprint = self._predictor.weights_fingerprint

    def __call__(self, given: PredictorInput) -> Prediction:
        samples = self._samples_of(given)
        predictor = self._predictor
        if not self._models:
            with torch.random.fork_rng(devices=[]):  # making a network seeds the caller's generator
                self._models = [
                    self._placement.place(trained_network(self._experiment, samples.layout, checkpoint, path))
                    for checkpoint, path in zip(predictor.checkpoints, predictor.paths, strict=True)
                ]
        params = self._experiment.train_params
        every = samples.evenly_spaced()
        streams = [predict_batches(model, self._placement, params, samples, every) for model in self._models]
        return Prediction.concatenate([predictor.merge(parts) for parts in zip(*streams, strict=True)])


class _Blend:
    """An ensemble, whose members' folders lie beside its own."""

    def __init__(self, run: _RunIn, device: str) -> None:
        stored = read_checkpoint(run.blend_path)
        self._members = {name: _member(run, name, fingerprint, device) for name, fingerprint in stored["members"]}
        self._names = [name for name, _ in stored["members"]]
        self._blender = restore_blender(stored["method"], stored["blender"])
        self._is_stack = stored["method"] == "stack"
        self.fingerprint = EnsembleMember(run, None).fingerprint

    def __call__(self, given: PredictorInput) -> Prediction:
        parts = [self._members[name](given) for name in self._names]
        truth = parts[0].truth
        embedding = None
        if self._is_stack:
            orders = (match_rows(part.truth, truth, "A member", "the first") for part in parts)
            embedding = np.hstack([np.asarray(part.embedding)[rows] for part, rows in zip(parts, orders, strict=True)])
        member_forecasts = MemberForecasts(align([part.forecast for part in parts], self._names), embedding)
        return Prediction(self._blender.blend(member_forecasts), truth)


def _forecaster(run: _RunIn, device: str) -> _Networks | _Blend:
    return _Blend(run, device) if run.blend_path.exists() else _Networks(run, device)


def _member(ensemble: _RunIn, name: str, fingerprint: str, device: str) -> _Networks | _Blend:
    if Path(name).name != name or not (ensemble.parent / name / "experiment.yaml").is_file():
        raise WayfanError(
            f"The member '{name}' of the ensemble '{ensemble.name}' is not a run in {ensemble.parent}. "
            "Copy its folder there. A submission file cannot forecast new tracks."
        )
    member = _forecaster(_RunIn(name, parent=ensemble.parent), device)
    if member.fingerprint != fingerprint:
        raise WayfanError(
            f"'{name}' has changed since the ensemble '{ensemble.name}' was fitted. Run ensemble.py again."
        )
    return member
