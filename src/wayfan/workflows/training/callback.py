"""What happens around the training loop of a run. Every rank validates; the first alone logs and saves."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch

from wayfan.data.samples import Samples
from wayfan.experiment.schema import Experiment
from wayfan.experiment.splits import fingerprints_of
from wayfan.metrics.scores import Scores
from wayfan.runs.checkpoint_manager import CheckpointManager
from wayfan.runs.leaks import trained_scenes
from wayfan.runs.manifest import Manifest, Memory, peak_memory
from wayfan.runs.resuming import TrainOptions
from wayfan.runs.run import Fold, Run
from wayfan.training.backend import Backend
from wayfan.training.checkpoints import Checkpoint
from wayfan.training.stopping import Stopper
from wayfan.training.trainer import Callback, Trainer
from wayfan.workflows.training.logs import RunLogs, log_epoch
from wayfan.workflows.training.validation import Validation


class RunCallback(Callback):
    def __init__(
        self,
        run: Run,
        fold: Fold,
        experiment: Experiment,
        train: Sequence[Samples],
        val: Samples | None,
        stopper: Stopper,
        options: TrainOptions,
        extras: Sequence[Samples] = (),
    ) -> None:
        self._origin: Checkpoint = {
            "experiment": experiment.as_dict(),
            "fold": fold,
            "step_seconds": train[0].layout.step_seconds,
            "channels": list(train[0].layout.channels),
            "fingerprints": fingerprints_of(experiment, train[0], val or train[-1]),
        }
        self._run = run
        self._fold = fold
        self._experiment = experiment
        self._train = [*train, *extras]
        self._options = options
        self._manager = CheckpointManager(run, fold, experiment, None if val is None else val.store)
        self._validation = None if val is None else Validation(experiment, val, stopper)  # a refit has none
        self._logs: RunLogs | None = None
        self._picture: np.ndarray | None = None
        self.best: Scores | None = None  # the best checkpoint's entry in the history

    def begin(self, trainer: Trainer, resumed: Checkpoint | None, inherited: Checkpoint | None) -> None:
        """Start the logs. `inherited` holds the first rank's weights: the resumed checkpoint, or `init_from`'s."""
        self._backend = trainer.backend
        self._origin["trained_scenes"] = torch.cat(
            [trained_scenes(samples, inherited) for samples in self._train]
        ).unique()
        if self._validation and resumed:
            self._validation.unfinished = resumed.get("unfinished_validation")
        self.best = trainer.ranks.on_first(lambda: self._open(resumed, trainer.is_finished))

    def close(self) -> None:
        if self._logs:
            self._logs.close()

    def log_steps(self, reading: Mapping[str, float], step: int) -> None:
        if self._logs:
            self._logs.steps(reading, step)

    def validate(self, backend: Backend, step: int) -> Scores | None:
        if self._validation is None:
            return {}
        scores = self._validation.scores(backend, step)
        if self._logs and scores is not None:
            self._picture = self._validation.picture(backend)
        return scores

    def save(self, state: Callable[[], Checkpoint], ends_epoch: bool) -> None:
        unfinished = self._validation and self._validation.unfinished
        checkpoint: Checkpoint = state() | self._origin | {"unfinished_validation": unfinished}
        ranks = self._backend.ranks
        memories = ranks.gather(peak_memory(self._backend.placement.device))
        self.best = ranks.on_first(lambda: self._write(checkpoint, ends_epoch, memories))
        if ends_epoch and self._options.on_epoch:
            self._options.on_epoch({"fold": self._fold, **checkpoint["history"][-1]})

    def _open(self, resumed: Checkpoint | None, is_finished: bool) -> Scores | None:
        self._run.settings.keep(self._experiment, self._options.origin)
        if resumed is not None:
            self._manager.take_over(resumed)
        if not is_finished:
            first_step = resumed["step"] + 1 if resumed else 0
            self._manifest = Manifest(
                self._manager.checkpoints.folder, self._experiment.folder, self._backend, max(first_step - 1, 0)
            )
            self._logs = RunLogs(self._run, self._fold, self._experiment, first_step, self._backend.ranks.size)
        return self._manager.best

    def _write(self, checkpoint: Checkpoint, ends_epoch: bool, memories: list[Memory]) -> Scores | None:
        self._manager.save(checkpoint, ends_epoch)
        if ends_epoch:
            entry = checkpoint["history"][-1]
            log_epoch(entry, checkpoint["seconds"], is_best=entry is self._manager.best)
        self._manifest.write(checkpoint, self._manager.best, memories)
        if self._logs and self._picture is not None:  # only once saved, or a crash would have it logged twice
            scores = {name: value for name, value in checkpoint["history"][-1].items() if name != "train_loss"}
            self._logs.validation(scores, self._picture, checkpoint["step"])
            self._picture = None
        return self._manager.best
