"""Train one trial, or carry it on, and record what became of it."""

import math
from contextlib import suppress

from wayfan.core.errors import WayfanError
from wayfan.experiment.schema import Experiment
from wayfan.experiment.splits import open_fold
from wayfan.metrics.scores import Scores
from wayfan.runs.resuming import TrainOptions
from wayfan.runs.run import folds_of
from wayfan.training.devices import Placement
from wayfan.training.stopping import Stopper
from wayfan.training.threads import thread_share, using_threads
from wayfan.workflows.sweep.failures import MachineError, machine_failure, message_of
from wayfan.workflows.sweep.record import SweepRecord, Trial
from wayfan.workflows.sweep.study import Study
from wayfan.workflows.training.train_run import train_run

MAX_STARTS = 3  # with no epoch between them. A trial that kills its process must not be tried for ever.
_FEW_CHECKPOINTS = {"train_params.save_period": 100_000}


class _PrunedError(Exception):
    pass


def run_trial(record: SweepRecord, study: Study, trial: Trial, jobs: int, stopper: Stopper) -> Trial:
    """Train a trial, beside others of so many jobs.

    It is still `running` if the stopper ended the call, or if this raises `MachineError` or `DeviceError`.
    """
    trial.starts += 1
    record.save(trial)
    try:
        if trial.starts > MAX_STARTS:
            raise WayfanError(f"Its process died {MAX_STARTS} times within one epoch. It may need too much memory.")
        with using_threads(thread_share(jobs)):
            _train(record, study, trial, record.experiment(_FEW_CHECKPOINTS | trial.settings), stopper)
    except _PrunedError:
        trial.state = "pruned"
    except Exception as error:  # a trial's settings may break a model in any way
        if failure := machine_failure(error) or _unusable_start(record):
            trial.starts = 0
            with suppress(WayfanError):  # the disk may be full
                record.save(trial)
            raise failure from None
        trial.state = "failed"
        trial.score = None
        trial.error = message_of(error)
    trial.starts = 0
    record.save(trial)
    return trial


def _unusable_start(record: SweepRecord) -> MachineError | None:
    """Check that the data and the device, which no trial's settings change, are still there."""
    try:
        start = record.experiment({})
        open_fold(start, folds_of(start)[0])
        Placement.choose(start.train_params)
    except (WayfanError, OSError) as error:
        return MachineError(message_of(error))
    return None


def _train(record: SweepRecord, study: Study, trial: Trial, experiment: Experiment, stopper: Stopper) -> None:
    metric = experiment.task.metric
    run = record.run(trial.number)

    def on_epoch(scores: Scores) -> None:
        trial.starts = 0
        percent = _percent_done(experiment, scores)
        is_scored = math.isfinite(scores.get(metric.name, math.nan))
        if is_scored:
            trial.curve[percent] = scores[metric.name]
        record.save(trial)
        may_prune = experiment.sweep_params.prune and is_scored and percent < 100 and trial.settings
        if may_prune and study.is_hopeless(trial, record.trials()):
            trial.score = scores[metric.name]
            raise _PrunedError

    if train_run(run, experiment, TrainOptions(on_epoch=on_epoch), stopper):
        trial.score = run.oof.read_metrics()[metric.name]
        trial.state = "finished"


def _percent_done(experiment: Experiment, scores: Scores) -> int:
    """Say how far a trial is, so that trials of different lengths are compared at the same point of their schedules."""
    params = experiment.train_params
    share = scores["step"] / params.total_steps if params.total_steps else scores["epoch"] / params.nb_epochs
    return math.floor(100 * ((scores["fold"] or 0) + share) / len(folds_of(experiment)))
