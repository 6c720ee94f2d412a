"""The training loop. Batches, dropout and rates are functions of the step, so resuming is exact."""

import logging
import math
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import asdict, dataclass, field, fields
from typing import Any

import numpy as np
import torch

from wayfan.core.errors import WayfanError
from wayfan.core.prefetch import prefetch
from wayfan.core.progress import Progress
from wayfan.core.seeding import keyed_seed
from wayfan.data.padding import Padding
from wayfan.metrics.scores import Scores
from wayfan.models.base import Tensors, Trainable
from wayfan.training.backend import Backend
from wayfan.training.distributed.ranks import SOLO, Ranks
from wayfan.training.distributed.zero import ZeroBackend
from wayfan.training.meter import Meter
from wayfan.training.params import TrainParams
from wayfan.training.stopping import Stopper

log = logging.getLogger(__name__)

PROBES = 16  # batches that show which sizes are usual
MAX_SKIPS_IN_A_ROW = 100
MAX_BAD_STEPS = 10  # in a row at an epoch's end, or half of a shorter run
MAX_LOSS_GROWTH = 10_000  # since the first step


class DivergedError(WayfanError):
    pass


@dataclass
class Position:
    """How far a run has come."""

    epoch: int = 0  # completed
    step: int = 0
    seconds: float = 0.0  # spent in the loop, over all calls
    loss_sum: float = 0.0  # over this epoch's applied steps
    loss_count: int = 0
    history: list[Scores] = field(default_factory=list)  # for each epoch: `epoch`, `step`, `train_loss`, any scores
    first_loss: float | None = None  # the first that was finite
    bad_steps: int = 0  # in a row, up to now: see `Trainer._count_bad_steps`

    @property
    def epoch_start(self) -> int:
        return self.history[-1]["step"] if self.history else 0


class Callback:
    """What happens around the loop. This one does nothing, which suits small fits that live in memory.

    Every rank calls every method. If one rank calls `state`, all must.
    """

    def log_steps(self, reading: Mapping[str, float], step: int) -> None: ...

    def validate(self, backend: Backend, step: int) -> Scores | None:
        """None when it was stopped part of the way through."""
        return {}

    def save(self, state: Callable[[], dict[str, Any]], ends_epoch: bool) -> None: ...


class Trainer:
    """`batch_at` turns global sample positions into arrays: the model's inputs and its labels.

    Each of several `ranks` is asked for its share of a batch's positions. All start from the first one's weights.
    """

    def __init__(
        self,
        model: Trainable,
        params: TrainParams,
        seed: int,
        batch_at: Callable[[np.ndarray], Mapping[str, np.ndarray]],
        sample_count: int,
        callback: Callback | None = None,
        stopper: Stopper | None = None,
        ranks: Ranks = SOLO,
        samples_a_position: float = 1,
    ) -> None:
        can_learn = params.train_only != () and any(weight.requires_grad for weight in model.parameters())
        self.steps_per_epoch = math.ceil((params.epoch_size or sample_count) / params.batch_size) if can_learn else 0
        self.steps = params.steps_in_run(self.steps_per_epoch) if can_learn else 0
        is_sharded = params.backend != "ddp" and ranks.size > 1
        self.ranks = ranks
        self.backend = (ZeroBackend if is_sharded else Backend)(model, params, self.steps_per_epoch, ranks)
        self.position = Position()
        self._params = params
        self._seed = seed
        self._batch_at = batch_at
        self._padding: Callable[[Mapping[str, np.ndarray]], Mapping[str, np.ndarray]] = dict
        if self.backend.takes_padding:
            places = self.backend.passes[-1]
            self._padding = Padding(batch_at(step * params.batch_size + places) for step in range(PROBES))
        self._callback = callback or Callback()
        self._stopper = stopper or Stopper()
        self._meter = Meter(params.batch_size * samples_a_position)
        self._skips_in_a_row = 0
        self._clock = time.monotonic()
        self._last_save = self._clock

    @property
    def is_finished(self) -> bool:
        return self.position.epoch >= self.epochs

    @property
    def epochs(self) -> int:
        """Counted on from the last one, which may have been short before the run was lengthened."""
        steps_left = self.steps - self.position.epoch_start
        return max(self.position.epoch + -(-steps_left // max(self.steps_per_epoch, 1)), 1)

    def fit(self) -> None:
        """Train until the run is finished, or the stopper says to save and return."""
        self._clock = time.monotonic()
        self._last_save = self._clock
        while not self.is_finished:
            if not (self._train_epoch() and self._end_epoch()):
                self._save(ends_epoch=False)
                return

    def time_steps(self, least_steps: int, seconds: float) -> float:
        """Take steps for about so long, with no logs or checkpoints, and give the seconds of one."""
        began = time.monotonic()
        first = self.position.step
        with closing(prefetch(self._load, range(first, sys.maxsize), self._params.num_workers)) as batches:
            while self.position.step < first + least_steps or time.monotonic() < began + seconds:
                self._step(next(batches))
        self._meter.read()  # which waits for the device
        return (time.monotonic() - began) / (self.position.step - first)

    def _train_epoch(self) -> bool:
        position = self.position
        params = self._params
        first = position.epoch_start
        title = f"Epoch {position.epoch + 1}/{self.epochs}"
        steps = range(position.step, min(first + self.steps_per_epoch, self.steps))
        self.backend.start_training()
        self._meter.restart()
        with (
            Progress(title, steps.stop - first, "steps", steps.start - first) as bar,
            closing(prefetch(self._load, steps, params.num_workers)) as batches,
        ):
            for batch in self._meter.timing(batches):
                must_stop, must_save = self.ranks.any_of(self._stopper.forbids_step, self._is_save_due())
                if must_stop:
                    break
                if must_save:
                    self._save(ends_epoch=False)
                self._step(batch)
                bar.advance()
                if position.step % params.log_period == 0:
                    bar.show(self._report())
        self._report()
        return position.step == steps.stop

    def _is_save_due(self) -> bool:
        return time.monotonic() - self._last_save >= self._params.save_seconds

    def _load(self, step: int) -> list[Tensors]:
        first = step * self._params.batch_size
        batches = (self._padding(self._batch_at(first + places)) for places in self.backend.passes)
        return list(map(self.backend.placement.stage, batches))

    def _step(self, batch: list[Tensors]) -> None:
        seed = keyed_seed(self._seed, "dropout", self.position.step * self.ranks.size + self.ranks.rank)
        torch.default_generator.manual_seed(seed)
        if self.backend.placement.device.type == "cuda":
            torch.cuda.manual_seed(seed)
        self._meter.add(self.backend.step(*batch))
        self.position.step += 1
        self._stopper.count_step()

    def _end_epoch(self) -> bool:
        position = self.position
        if position.bad_steps >= min(MAX_BAD_STEPS, max(self.steps // 2, 2)):
            symptom = f"were not finite, or had over {MAX_LOSS_GROWTH:,} times the first step's loss"
            raise self._diverged(f"the last {position.bad_steps} steps {symptom}")
        epoch = position.epoch + 1
        is_due = epoch % self._params.val_period == 0 or epoch == self.epochs
        self.backend.align_statistics()
        scores = self._callback.validate(self.backend, position.step) if is_due else {}
        if scores is None:
            return False
        numbers = [score for score in scores.values() if isinstance(score, float)]
        if position.bad_steps and not all(map(math.isfinite, numbers)):
            raise self._diverged("the validation scores are not finite")
        loss = {"train_loss": position.loss_sum / position.loss_count} if position.loss_count else {}
        position.history.append({"epoch": epoch, "step": position.step, **loss, **scores})
        position.epoch = epoch
        position.loss_sum = 0.0
        position.loss_count = 0
        self._save(ends_epoch=True)
        return True

    def _report(self) -> str:
        """Log the steps since the last report, and return a few words for the progress bar."""
        if not (steps := len(self._meter)):
            return ""
        faults = self._count_bad_steps()
        reading = self._meter.read()
        self._callback.log_steps(reading, self.position.step)
        if faults:
            log.warning(
                f"Skipped {faults} of {steps} steps up to step {self.position.step}: non-finite loss or gradient."
            )
        skipped = int(reading["skipped_steps"])
        self._skips_in_a_row = self._skips_in_a_row + steps if skipped == steps else 0
        if self._skips_in_a_row >= MAX_SKIPS_IN_A_ROW:
            raise self._diverged(f"the last {self._skips_in_a_row} steps were all non-finite")
        self.position.loss_sum += reading.get("loss/total", 0) * (steps - skipped)
        self.position.loss_count += steps - skipped
        return f"loss {reading.get('loss/total', math.nan):.2f}, {reading['samples_per_second']:,.0f} samples/s"

    def _count_bad_steps(self) -> int:
        """Update `bad_steps`, and return how many were skipped for a fault.

        In fp16 a skipped step with a sound loss is no fault: that is how the loss scale is found.
        """
        faults = 0
        position = self.position
        may_skip = self.backend.placement.precision == "fp16"
        for loss, is_applied in zip(self._meter.values("loss/total"), self._meter.values("applied"), strict=True):
            if position.first_loss is None and math.isfinite(loss):
                position.first_loss = loss
            is_sound = loss < MAX_LOSS_GROWTH * max(abs(position.first_loss or 0), 1) and (is_applied or may_skip)
            position.bad_steps = 0 if is_sound else position.bad_steps + 1
            faults += not (is_applied or is_sound)
        return faults

    def _save(self, ends_epoch: bool) -> None:
        self._report()
        self._callback.save(self.state_dict, ends_epoch)
        self._stopper.lease.note_saved(self.steps - self.position.step)
        self._last_save = time.monotonic()

    def _diverged(self, symptom: str) -> DivergedError:
        return DivergedError(
            f"Training diverged at step {self.position.step}: {symptom}. Saved checkpoints are intact. "
            "Start again with --fresh and a lower train_params.initial_lr, or in fp32."
        )

    def state_dict(self) -> dict[str, Any]:
        if not all(tensor.isfinite().all() for tensor in self.backend.model.state_dict().values()):
            raise self._diverged("the weights are no longer finite")
        now = time.monotonic()
        self.position.seconds = self.position.seconds + now - self._clock
        self._clock = now
        return {**asdict(self.position), "is_finished": self.is_finished, **self.backend.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.backend.load_state_dict(state)
        self.position = Position(**{entry.name: state[entry.name] for entry in fields(Position)})
