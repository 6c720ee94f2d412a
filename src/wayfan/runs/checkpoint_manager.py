"""The first rank's chores: a fold's checkpoints, and the metrics.json that follows its best one."""

import math
from itertools import filterfalse
from pathlib import Path

from wayfan.data.store import SceneStore
from wayfan.experiment.schema import Experiment
from wayfan.metrics.scores import Scores
from wayfan.runs.oof import Fold
from wayfan.runs.run import Run
from wayfan.tasks.report import Report
from wayfan.training.checkpoints import Checkpoint, write_checkpoint


class CheckpointManager:
    def __init__(self, run: Run, fold: Fold, experiment: Experiment, val_store: SceneStore | None) -> None:
        """A refit has no `val_store` and no scores. Its last epoch is its best."""
        self.checkpoints = run.checkpoints(fold)
        self.best: Scores | None = None  # the best checkpoint's entry in the history
        self._run = run
        self._fold = fold
        self._experiment = experiment
        self._store = val_store
        self._metric = experiment.task.metric

    def take_over(self, resumed: Checkpoint) -> None:
        """Mend what an earlier process may have left half done."""
        if not self.checkpoints.last_is(resumed):  # last.pt is written last, so other files may be missing too
            write_checkpoint(resumed, [*filterfalse(Path.exists, self._numbered(resumed)), self.checkpoints.last])
        if best := self.checkpoints.restore_best(resumed["history"], self._metric):
            self.best = best["history"][-1]
        self._update_metrics(resumed, is_new_best=False)

    def save(self, checkpoint: Checkpoint, ends_epoch: bool) -> None:
        if not ends_epoch:
            write_checkpoint(checkpoint, [self.checkpoints.last])
            return
        entry = checkpoint["history"][-1]
        is_best = checkpoint["is_finished"] if self._store is None else self._cost(entry) < self._cost(self.best or {})
        best = [self.checkpoints.best] if is_best else []
        write_checkpoint(checkpoint, [*best, *self._numbered(checkpoint), self.checkpoints.last])
        self.best = entry if is_best else self.best
        self._update_metrics(checkpoint, is_best)

    def _cost(self, entry: Scores) -> float:
        return self._metric.sign * entry[self._metric.name] if self._metric.name in entry else math.inf

    def _numbered(self, checkpoint: Checkpoint) -> list[Path]:
        """Name the numbered file that is due at the end of this checkpoint's epoch, if any."""
        is_due = checkpoint["epoch"] % self._experiment.train_params.save_period == 0 or checkpoint["is_finished"]
        return [self.checkpoints.numbered(checkpoint["epoch"])] if is_due else []

    def _update_metrics(self, latest: Checkpoint, is_new_best: bool) -> None:
        """Keep oof/ true to the best checkpoint. Scores that predict.py made for it, on all samples, are kept."""
        metrics = self._run.oof.read_metrics()
        epoch = metrics.get("epoch") if self._fold is None else metrics.get("fold_epochs", {}).get(str(self._fold))
        is_stale = is_new_best or (epoch is not None and epoch != (self.best or {}).get("epoch"))
        if is_stale:
            self._run.oof.retire(self._fold)
        if self.best is None or self._store is None or self._fold is not None:  # folds are scored on their OOF files
            return
        if is_stale or not metrics:
            store = self._store
            root = self._experiment.data_params.root
            scores = {name: value for name, value in self.best.items() if name not in ("train_loss", "step")}
            metrics = Report(scores, root=root, data=store.fingerprint, simulated=store.simulated).as_dict()
        self._run.oof.write_metrics(metrics | {"train_seconds": round(latest["seconds"], 1)})
