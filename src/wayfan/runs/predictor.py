"""The trained networks of a run, merged into one forecast: over folds, checkpoints and mirror images."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wayfan.core.errors import WayfanError
from wayfan.core.progress import Progress
from wayfan.data.samples import Samples
from wayfan.experiment.schema import Experiment
from wayfan.forecasts.joining import name_rows
from wayfan.forecasts.mixture import pool, reduce_forecast, reducer_for
from wayfan.runs.networks import trained_network
from wayfan.runs.run import Fold, Run
from wayfan.training.checkpoints import read_checkpoint
from wayfan.training.devices import Placement
from wayfan.training.distributed.ranks import SOLO, Ranks
from wayfan.training.inference import Prediction, predict_batches


@dataclass(frozen=True)
class CheckpointChoice:
    """Which checkpoints to predict with, and whether to add their forecasts of the mirrored scene."""

    epochs: tuple[int | str, ...] = ("best",)
    tta: bool = False

    @property
    def variant(self) -> str:
        """A name that keeps these outputs apart from the best checkpoint's own, for which it is empty."""
        epochs = [] if self.epochs == ("best",) else ["epoch-" + "+".join(map(str, self.epochs))]
        return "-".join(epochs + ["tta"] * self.tta)


class Predictor:
    def __init__(self, run: Run, experiment: Experiment, folds: Sequence[Fold], choice: CheckpointChoice) -> None:
        self._experiment = experiment
        self._choice = choice
        self.folds = folds
        self.paths: list[Path] = [run.checkpoints(fold).find(epoch) for fold in folds for epoch in choice.epochs]
        self.checkpoints = [read_checkpoint(path) for path in self.paths]

    @property
    def weights_fingerprint(self) -> str:
        digest = hashlib.sha256(self._choice.variant.encode())
        for path in self.paths:
            digest.update(path.read_bytes())
        return digest.hexdigest()[:16]

    def predict(self, samples: Samples, chosen: np.ndarray | None = None, ranks: Ranks = SOLO) -> Iterator[Prediction]:
        """The samples in order, a batch at a time. Several ranks share the work, and each is given the whole."""
        experiment = self._experiment
        params = self._experiment.train_params
        chosen = samples.evenly_spaced() if chosen is None else chosen
        placement = Placement.choose(params, ranks)
        models = [
            placement.place(trained_network(experiment, samples.layout, checkpoint, path))
            for checkpoint, path in zip(self.checkpoints, self.paths, strict=True)
        ]
        mirrors = (False, True) if self._choice.tta else (False,)
        streams = [
            predict_batches(model, placement, params, samples, chosen, mirror, ranks)
            for model in models
            for mirror in mirrors
        ]
        with Progress("Predicting", len(chosen), "samples") as bar:
            for parts in zip(*streams, strict=True):
                yield self.merge(parts)
                bar.advance(len(parts[0].truth))

    def merge(self, parts: Sequence[Prediction]) -> Prediction:
        for forecast in (part.forecast for part in parts):
            is_sound = np.isfinite(forecast.modes).all((1, 2, 3)) & np.isfinite(forecast.confidence).all(1)
            if not is_sound.all():
                rows = name_rows(forecast, np.flatnonzero(~is_sound))
                raise WayfanError(
                    f"{self.paths[0]} gives a forecast that is not finite for {rows}. Try another --epoch."
                )
        if len(parts) == 1:
            return parts[0]
        pooled = pool([part.forecast for part in parts])
        count = parts[0].forecast.modes.shape[1]
        return Prediction(reduce_forecast(pooled, count, reducer_for(self._experiment.format.metric)), parts[0].truth)
