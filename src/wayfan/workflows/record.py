"""What happens around the training loop of a run: validation, checkpoints, TensorBoard and metrics.json."""

import logging
import math
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any

import numpy as np

from wayfan.analysis.pictures import forecast_gallery
from wayfan.core.progress import Progress
from wayfan.data.samples import Samples
from wayfan.experiment.schema import Experiment
from wayfan.metrics.scores import MeanScores, Scores, describe
from wayfan.training.backend import Backend
from wayfan.training.board import Board
from wayfan.training.checkpoints import Checkpoint, write_checkpoint
from wayfan.training.inference import predict_batches
from wayfan.training.stopping import Stopper
from wayfan.training.trainer import Observer
from wayfan.workflows.runs import Fold, Run
from wayfan.workflows.splits import folds_fingerprint

log = logging.getLogger(__name__)

PICTURES = 4


class RunRecord(Observer):
    def __init__(
        self, run: Run, fold: Fold, experiment: Experiment, train: Samples, val: Samples, stopper: Stopper
    ) -> None:
        self.checkpoints = run.checkpoints(fold)
        folds = folds_fingerprint(experiment, train.store)
        self.fingerprints = {"train": train.store.fingerprint, "val": val.store.fingerprint, "folds": folds}
        self.best: dict[str, float] | None = None  # the best checkpoint's entry in the history
        self._run, self._fold, self._experiment, self._val, self._stopper = run, fold, experiment, val, stopper
        self._params, self._metric = experiment.train_params, experiment.format.metric
        self._board = Board(run.tensorboard(experiment, fold))

    def begin(self, resumed: Checkpoint | None, is_finished: bool) -> None:
        if resumed and (best := self.checkpoints.restore_best(resumed["history"], self._metric)):
            self.best = best["history"][-1]
            self._write_metrics(resumed)
        if resumed and is_finished and not self.checkpoints.last_is(resumed):
            write_checkpoint(resumed, [self.checkpoints.last])
        if not is_finished:
            self._board.start(resumed["step"] + 1 if resumed else 0)

    def log_steps(self, reading: Mapping[str, float], step: int) -> None:
        self._board.scalars({name if "/" in name else f"train/{name}": value for name, value in reading.items()}, step)

    def validate(self, backend: Backend, step: int) -> Scores | None:
        chosen, means = self._val.evenly_spaced(self._params.val_epoch_size), MeanScores(self._metric)
        with Progress("Validating", len(chosen), "samples") as bar, closing(self._predict(backend, chosen)) as batches:
            for batch in batches:
                if self._stopper.is_out_of_time:
                    return None
                means.add(batch.forecast, batch.truth)
                bar.advance(len(batch.truth))
        scores = means.result()
        self._board.scalars({f"val/{name}": value for name, value in scores.items() if isinstance(value, float)}, step)
        self._draw(backend, step)
        return scores

    def save(self, state: Callable[[], Checkpoint], ends_epoch: bool) -> None:
        origin = {"experiment": self._experiment.as_dict(), "fold": self._fold, "fingerprints": self.fingerprints}
        checkpoint: Checkpoint = state() | origin
        if not ends_epoch:
            write_checkpoint(checkpoint, [self.checkpoints.last])
            return
        entry, epoch = checkpoint["history"][-1], checkpoint["epoch"]
        is_best = entry.get(self._metric, math.inf) < (self.best[self._metric] if self.best else math.inf)
        is_numbered = epoch % self._params.save_period == 0 or epoch == self._params.nb_epochs
        # Resuming trusts the numbered file and last.pt, so best.pt must be on disk before them.
        paths = [self.checkpoints.best] * is_best + [self.checkpoints.numbered(epoch)] * is_numbered
        write_checkpoint(checkpoint, [*paths, self.checkpoints.last])
        self.best = entry if is_best else self.best
        self._write_metrics(checkpoint)
        log.info(self._summary(entry, is_best))

    def _predict(self, backend: Backend, chosen: np.ndarray) -> Any:
        return predict_batches(backend.model_to_validate, backend.placement, self._params, self._val, chosen)

    def _draw(self, backend: Backend, step: int) -> None:
        chosen = self._val.evenly_spaced(PICTURES)
        tiles = [
            forecast_gallery(
                self._val.batch([sample], ["image"]).image, self._val.layout.raster, batch.forecast, batch.truth
            )
            for sample in chosen
            for batch in self._predict(backend, np.array([sample]))
        ]
        self._board.picture("val/predictions", np.hstack(tiles), step)

    def _write_metrics(self, latest: Checkpoint) -> None:
        if self.best and self._fold is None:  # a run with folds is scored on its OOF files
            scores = {name: value for name, value in self.best.items() if name != "train_loss"}
            store = self._val.store
            facts = {
                "train_seconds": round(latest["seconds"], 1),
                "data": store.fingerprint,
                "simulated": store.simulated,
            }
            self._run.write_metrics(scores | facts)

    def _summary(self, entry: dict[str, float], is_best: bool) -> str:
        parts = [f"train loss {entry['train_loss']:.2f}"] if "train_loss" in entry else []
        if self._metric in entry:
            parts.append(f"validation {describe(entry, self._val.store.simulated)}{' (best)' * is_best}")
        return f"Epoch {entry['epoch']}: {'; '.join(parts)}"
