"""Sweep over an experiment's keys, or carry on its sweep, and write the best experiment."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from wayfan.core.errors import WayfanError, first_few
from wayfan.core.files import locked
from wayfan.experiment.loading import settle
from wayfan.experiment.schema import Experiment
from wayfan.experiment.splits import fingerprints_of, open_fold
from wayfan.experiment.yaml_files import read_yaml, write_yaml
from wayfan.metrics.intervals import MIN_SCENES, are_enough
from wayfan.metrics.wording import Gauge
from wayfan.runs.resuming import find_experiment_or_run
from wayfan.runs.run import SET_ASIDE, Run, Workspace, folds_of
from wayfan.training.checkpoints import set_aside
from wayfan.training.stopping import Stopper
from wayfan.workflows.jobs import Job, JobDiedError, places_for, run_jobs
from wayfan.workflows.sweep.failures import DeviceError, DeviceMemoryError
from wayfan.workflows.sweep.record import SweepRecord, Trial
from wayfan.workflows.sweep.space import checked_space, default_space
from wayfan.workflows.sweep.study import Study, load_optuna, ranking
from wayfan.workflows.sweep.trial import run_trial
from wayfan.workflows.training.warming import warm_up

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SweepResult:
    name: str
    gauge: Gauge  # of the metric
    is_simulated: bool
    trials: list[Trial]  # best first
    importances: dict[str, float]  # empty with too few trials or scenes
    best_path: Path | None  # None until a trial has finished
    has_enough_scenes: bool  # in validation, to tell one trial from another


def sweep(
    experiment: str,
    workspace: Workspace,
    stopper: Stopper,
    *,
    name: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    jobs: int | None = None,
    fresh: bool = False,
) -> SweepResult:
    load_optuna()  # before any data is read
    record = SweepRecord(Run(name or workspace.run(experiment).name, workspace).name, workspace)
    with locked(record.lock, f"Another process is already running the sweep '{record.name}'. For several, use --jobs."):
        path = _find(experiment, workspace)
        start, origin = record.settings.settings_for(path, None, overrides or {}, bool(record.trials()) and not fresh)

        def load(changes: Mapping[str, Any]) -> Experiment:
            return settle(start.as_dict(), path, None, changes, workspace.folder)

        if start.train_params.refit_on:
            raise WayfanError(f"'{experiment}' is a refit, with no validation score to compare trials by.")
        train, held_out = open_fold(start, folds_of(start)[0])
        metric = start.task.metric
        space = checked_space(start.sweep_params.space or default_space(start), load)
        if fresh:
            record.set_aside()
        record.begin(start, origin, fingerprints_of(start, train, held_out))
        gauge = Gauge.of_metric(metric)
        study = Study(space, metric.sign, start.seed)
        places = places_for(start.train_params.device, jobs)
        count = start.sweep_params.trials
        ended = sum(trial.state != "running" for trial in record.trials())
        log.info(f"{record.name}: {ended} of {count} trials are done; {len(places)} at once.")
        log.info(f"It varies {', '.join(space)}.")
        stopper.stop_file = record.stop_file
        warm_up(start)
        postponed = _run(record, study, count, places, stopper, gauge)
        trials = ranking(record.trials(), metric.sign)
        best_path = _write_best(record, trials[0]) if trials and trials[0].state == "finished" else None
        if stopper.is_out_of_time:
            log.info(f"The sweep is stopped, and saved in {record.folder}. Run it again to carry on.")
        elif postponed:
            _report_postponed(postponed, has_result=best_path is not None)
        elif best_path is None:
            raise WayfanError(f"No trial finished. Mend this, and use --fresh: {trials[0].error}")
    best = record.run(trials[0].number).oof.read_metrics() if best_path else {}
    has_enough_scenes = are_enough(best.get("effective_scenes", MIN_SCENES))
    importances = study.importances(trials) if has_enough_scenes else {}
    simulated = held_out.store.simulated
    return SweepResult(record.name, gauge, simulated, trials, importances, best_path, has_enough_scenes)


def _run(
    record: SweepRecord, study: Study, count: int, places: list[str], stopper: Stopper, gauge: Gauge
) -> dict[int, DeviceError]:
    """Run the trials that are left. Return those, by number, whose device failed in two processes."""
    waiting = _Waiting(record, study, count, len(places), {})
    retried: set[int] = set()
    postponed = {}
    with closing(run_jobs(waiting, places, stopper)) as outcomes:
        for outcome in outcomes:
            trial = outcome.result or waiting.busy[outcome.job.name]
            error = outcome.error
            if error is None or isinstance(error, JobDiedError):  # a trial counts its own deaths
                log.info(_describe(trial, count, gauge))
            elif not isinstance(error, DeviceError):
                raise error
            elif trial.number in retried:
                postponed[trial.number] = error
                continue  # it stays busy, so this call does not start it again
            else:
                retried.add(trial.number)
                log.warning(f"Trial {trial.number}/{count} is tried again in a new process, after this: {error}")
            del waiting.busy[outcome.job.name]
    return postponed


def _report_postponed(postponed: dict[int, DeviceError], has_result: bool) -> None:
    """Fail, unless others finished and these only ran out of memory, as a space may hold trials that are too large."""
    faults = [failure for failure in postponed.values() if not isinstance(failure, DeviceMemoryError)]
    message = (
        f"The device failed twice in these trials, so they have no result: {first_few(sorted(postponed))}. The next "
        f"run of the sweep tries them again. The error was: {(faults or [*postponed.values()])[0]}"
    )
    if faults or not has_result:
        raise WayfanError(message)
    log.warning(message)


@dataclass(frozen=True)
class _Waiting(Iterator[Job]):
    """Trials that were cut short, then new ones. Unlike a generator, it may have more after it has run out."""

    record: SweepRecord
    study: Study
    count: int
    at_once: int
    busy: dict[str, Trial]  # those that it has handed out, by their jobs' names, until they come back

    def __next__(self) -> Job:
        trials = {trial.number: trial for trial in self.record.trials()}
        ended = {number for number, trial in trials.items() if trial.state != "running"}
        busy = {trial.number for trial in self.busy.values()}
        number = min(set(range(1, self.count + 1)) - ended - busy, default=None)
        if number is None:
            raise StopIteration
        if number not in trials:
            settings = self.study.propose(list(trials.values()), number) if number > 1 else {}
            trials[number] = Trial(number=number, settings=settings)
            self.record.save(trials[number])
        name = self.record.run(number).name
        self.busy[name] = trials[number]
        return Job(name, partial(run_trial, self.record, self.study, trials[number], self.at_once))


def _find(experiment: str, workspace: Workspace) -> Path:
    """Find an experiment, a run, or a sweep that was given a name of its own."""
    try:
        return find_experiment_or_run(experiment, workspace)
    except WayfanError:
        if (kept := SweepRecord(Path(experiment).name, workspace).experiment_path).exists():
            return kept.absolute()
        raise


def _describe(trial: Trial, count: int, gauge: Gauge) -> str:
    title = f"Trial {trial.number}/{count}"
    if trial.state == "running":
        return f"{title} was cut short."
    if trial.score is None:
        return f"{title} failed: {trial.error}"
    return f"{title} {'finished' if trial.state == 'finished' else 'was pruned'}: {gauge.labelled(trial.score)}."


def _write_best(record: SweepRecord, best: Trial) -> Path:
    """Whole, so that it does not change with the experiment that the sweep began from."""
    path = record.workspace.folder / "experiments" / f"{record.name}_best.yaml"
    settings = record.experiment(best.settings).as_dict()
    with suppress(WayfanError):
        if read_yaml(path) == settings:
            return path
    if path.exists():  # the user may have edited it
        log.info(f"Moved the former {path} to {set_aside([path], record.folder / SET_ASIDE)}.")
    write_yaml(path, settings)
    return path
