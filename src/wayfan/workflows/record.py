"""What happens around the training loop of a run: validation, checkpoints, TensorBoard and metrics.json."""

import logging
import math
from collections.abc import Callable, Mapping
from contextlib import closing
from itertools import filterfalse
from pathlib import Path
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
from wayfan.workflows.leaks import trained_scenes
from wayfan.workflows.runs import Fold, Run
from wayfan.workflows.splits import fingerprints_of

log = logging.getLogger(__name__)

PICTURES = 4


class RunRecord(Observer):
    def __init__(
        self, run: Run, fold: Fold, experiment: Experiment, train: Samples, val: Samples, stopper: Stopper
    ) -> None:
        self.checkpoints = run.checkpoints(fold)
        self._origin: Checkpoint = {
            "experiment": experiment.as_dict(),
            "fold": fold,
            "fingerprints": fingerprints_of(experiment, train, val),
        }
        self._train = train
        self.best: Scores | None = None  # the best checkpoint's entry in the history
        self._run, self._fold, self._experiment, self._val, self._stopper = run, fold, experiment, val, stopper
        self._params, self._metric = experiment.train_params, experiment.format.metric
        self._board = Board(run.tensorboard(experiment, fold))

    def begin(self, resumed: Checkpoint | None, is_finished: bool, inherited: Checkpoint | None) -> None:
        """`inherited` is where the weights come from: the resumed checkpoint, or that of `init_from`."""
        self._origin["trained_scenes"] = trained_scenes(self._train, inherited)
        if resumed is not None:
            if not self.checkpoints.last_is(resumed):  # last.pt is written last, so other files may be missing too
                write_checkpoint(resumed, [*filterfalse(Path.exists, self._numbered(resumed)), self.checkpoints.last])
            if best := self.checkpoints.restore_best(resumed["history"], self._metric):
                self.best = best["history"][-1]
            self._update_metrics(resumed, is_new_best=False)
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
                means.add(self._experiment.format.as_submitted(batch.forecast), batch.truth)
                bar.advance(len(batch.truth))
        scores = means.result()
        self._board.scalars({f"val/{name}": value for name, value in scores.items() if isinstance(value, float)}, step)
        self._draw(backend, step)
        return scores

    def save(self, state: Callable[[], Checkpoint], ends_epoch: bool) -> None:
        checkpoint = state() | self._origin
        if not ends_epoch:
            write_checkpoint(checkpoint, [self.checkpoints.last])
            return
        entry = checkpoint["history"][-1]
        is_best = entry.get(self._metric, math.inf) < (self.best[self._metric] if self.best else math.inf)
        best = [self.checkpoints.best] if is_best else []
        write_checkpoint(checkpoint, [*best, *self._numbered(checkpoint), self.checkpoints.last])
        self.best = entry if is_best else self.best
        self._update_metrics(checkpoint, is_best)
        log.info(self._summary(entry, is_best))

    def _numbered(self, checkpoint: Checkpoint) -> list[Path]:
        """The numbered file that is due at the end of this checkpoint's epoch, if any."""
        is_due = checkpoint["epoch"] % self._params.save_period == 0 or checkpoint["is_finished"]
        return [self.checkpoints.numbered(checkpoint["epoch"])] if is_due else []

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

    def _update_metrics(self, latest: Checkpoint, is_new_best: bool) -> None:
        """Keep oof/ true to the best checkpoint. Scores that predict.py made for it, on all samples, are kept."""
        metrics = self._run.read_metrics()
        epoch = metrics.get("epoch") if self._fold is None else metrics.get("fold_epochs", {}).get(str(self._fold))
        is_stale = is_new_best or (epoch is not None and epoch != (self.best or {}).get("epoch"))
        if is_stale:
            self._run.retire_forecasts(self._fold)
        if self.best is None or self._fold is not None:  # a run with folds is scored on its OOF files
            return
        if is_stale or not metrics:
            store, root = self._val.store, self._experiment.data_params.root
            scores = {name: value for name, value in self.best.items() if name != "train_loss"}
            metrics = {**scores, "root": root, "data": store.fingerprint, "simulated": store.simulated}
        self._run.write_metrics(metrics | {"train_seconds": round(latest["seconds"], 1)})

    def _summary(self, entry: Scores, is_best: bool) -> str:
        parts = [f"train loss {entry['train_loss']:.2f}"] if "train_loss" in entry else []
        if self._metric in entry:
            parts.append(f"validation {describe(entry, self._val.store.simulated)}{' (best)' * is_best}")
        return f"Epoch {entry['epoch']}: {'; '.join(parts)}"
