"""Train runs, or carry them on: their folds in turn, or side by side as jobs. Every rank runs this."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from multiprocessing import current_process
from pathlib import Path
from typing import Any

from wayfan.core.errors import WayfanError
from wayfan.core.staleness import Fingerprints
from wayfan.experiment.changes import changes_to_result
from wayfan.experiment.schema import Experiment, validate_experiment
from wayfan.experiment.splits import fingerprints_of, open_extra, open_training, warn_of_filter_mismatch
from wayfan.metrics.wording import Gauge, describe
from wayfan.runs.networks import with_settled_scales
from wayfan.runs.resuming import TrainOptions, is_same_run, prepare_run_folder, with_folds
from wayfan.runs.run import Fold, Run, folds_of
from wayfan.runs.trained_run import TrainedRun
from wayfan.training.distributed.ranks import SOLO, Ranks
from wayfan.training.stopping import Stopper
from wayfan.training.threads import using_threads
from wayfan.workflows.jobs import Job, places_for, places_for_small, run_jobs, start_method
from wayfan.workflows.training.sizing import is_small, threads_for
from wayfan.workflows.training.train_fold import title_of, train_fold
from wayfan.workflows.training.warming import warm_up

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    """A run, and what this call asks of it."""

    run: Run
    experiment: Experiment  # with its folds and scales settled
    options: TrainOptions

    @classmethod
    def settled(cls, run: Run, experiment: Experiment, options: TrainOptions, ranks: Ranks) -> "Plan":
        experiment = with_folds(experiment, options)
        first = cls(run, experiment, options).folds[0]
        return cls(run, ranks.first_then_rest(partial(with_settled_scales, experiment, first)), options)

    @property
    def folds(self) -> list[Fold]:
        folds = folds_of(self.experiment)
        fold = self.options.fold
        if not isinstance(fold, int):
            return folds
        if fold not in folds:
            raise WayfanError(f"There is no fold {fold}: data_params.folds gives folds 0 to {folds[-1]}.")
        return [fold]


def train_run(run: Run, experiment: Experiment, options: TrainOptions, stopper: Stopper, ranks: Ranks = SOLO) -> bool:
    """Train in turn every fold asked for, until each is finished or the stopper ends the call. Returns which."""
    return train_runs([Plan.settled(run, experiment, options, ranks)], stopper, ranks, jobs=1) is None


def train_runs(plans: Sequence[Plan], stopper: Stopper, ranks: Ranks, jobs: int | None) -> Run | None:
    """Train runs of one model, so many folds at once or as suits the machine. Return the first that is unfinished."""
    warn_of_filter_mismatch(plans[0].experiment)
    with ExitStack() as claims:
        for plan in plans:
            claims.enter_context(_claimed(plan, ranks))
        threads = threads_for(plans[0].experiment, ranks)
        places = _places(plans, stopper, ranks, jobs, threads)
        with using_threads(threads):
            if len(places) > 1:
                unfinished = _side_by_side(plans, places, threads, stopper)
            else:
                unfinished = _in_turn(plans, stopper, ranks)
    if unfinished is None:
        stopper.lease.note_complete()
    return unfinished


@contextmanager
def _claimed(plan: Plan, ranks: Ranks) -> Iterator[None]:
    """Build a run's stores, lock its folds and prepare its folder."""
    run, experiment, folds = plan.run, plan.experiment, plan.folds
    fingerprints = _agreed_fingerprints(experiment, folds, ranks)

    def claim() -> None:
        locks.enter_context(run.claimed(folds if is_same_run(run, experiment, fingerprints) else None))
        prepare_run_folder(run, experiment, fingerprints, plan.options, folds)

    with ExitStack() as locks:
        ranks.on_first(claim)
        yield


def _agreed_fingerprints(experiment: Experiment, folds: list[Fold], ranks: Ranks) -> Fingerprints:
    """Build the stores on the first rank, and check that every rank has the same settings and data."""

    def fingerprint() -> Fingerprints:
        parts, held_out = open_training(experiment, folds[0])
        open_extra(experiment, parts)  # a leak is refused before the run is touched
        return fingerprints_of(experiment, parts[0], held_out or parts[-1])

    fingerprints = ranks.on_first(fingerprint)
    settings, first_folds = ranks.broadcast((experiment.as_dict(), folds))
    changes = []
    if not ranks.is_first:
        first = validate_experiment(settings, experiment.folder)
        changes = changes_to_result(first, experiment) or changes_to_result(experiment, first)
        if folds != first_folds:
            changes.append("--fold")
        if fingerprint() != fingerprints:
            changes.append("the data")
    for rank, differences in enumerate(ranks.gather(changes)):
        if differences:
            raise WayfanError(f"Rank {rank} differs from rank 0 in {'; '.join(differences)}. Give all one command.")
    return fingerprints


def _places(plans: Sequence[Plan], stopper: Stopper, ranks: Ranks, jobs: int | None, threads: int) -> list[str]:
    """Choose a device for each fold that trains at once. With fewer than two, this process trains them in turn."""
    experiment = plans[0].experiment
    count = sum(len(plan.folds) for plan in plans)
    if 1 in (count, jobs):
        return []
    obstacles = {
        "several ranks train each together": ranks.size > 1,
        "--max-steps counts their steps in order": stopper.limits_steps,
        "on_epoch is called in this process": plans[0].options.on_epoch,
        "only this process has the code in __main__": start_method() != "fork" and "__main__:" in repr(experiment),
        "a pool's worker may start no processes": current_process().daemon,
    }
    if reason := next((reason for reason, applies in obstacles.items() if applies), None):
        if jobs:
            log.info(f"Folds and seeds train one at a time, as {reason}.")
        return []
    device = experiment.train_params.device
    if jobs:
        return places_for(device, min(jobs, count))
    return places_for_small(device, count, threads) if is_small(experiment) else []


def _in_turn(plans: Sequence[Plan], stopper: Stopper, ranks: Ranks) -> Run | None:
    for plan in plans:
        for fold in plan.folds:
            if not train_fold(plan.run, plan.experiment, fold, plan.options, stopper, ranks):
                return plan.run
            _score_folds(plan, [fold], ranks)
    return None


def _side_by_side(plans: Sequence[Plan], places: list[str], threads: int, stopper: Stopper) -> Run | None:
    """Train each fold as a job, under this process's locks. If one fails, the others save and stop."""
    warm_up(plans[0].experiment)
    if stopper.is_out_of_time:  # no job would start, but a stopped run is always saved
        return _in_turn(plans, stopper, SOLO)
    jobs = [_job(plan, fold, threads) for plan in plans for fold in plan.folds]
    log.info(f"Training {len(jobs)} networks, {len(places)} at once, on {', '.join(dict.fromkeys(places))}.")
    finished = set()
    with closing(run_jobs(jobs, places, stopper)) as outcomes:
        for outcome in outcomes:
            name = outcome.job.name
            if outcome.result:
                finished.add(name)
            elif isinstance(outcome.error, WayfanError) and stopper.signal is None:
                raise WayfanError(f"{name}: {outcome.error}")
            elif outcome.error and stopper.signal is None:
                raise outcome.error
            elif not stopper.is_out_of_time:
                raise WayfanError(f"{name}: its process was told to stop. Run the command again to carry on.")
    unfinished = []
    for plan in plans:
        folds = [fold for fold in plan.folds if title_of(plan.run, fold) in finished]
        _score_folds(plan, folds, SOLO)
        if folds != plan.folds or (plan is plans[-1] and stopper.signal is not None):
            unfinished.append(plan.run)
    return next(iter(unfinished), None)


def _job(plan: Plan, fold: Fold, threads: int) -> Job:
    settings = plan.experiment.as_dict()  # an `Experiment` may hold a user's types, which cannot be pickled
    settings["train_params"]["device"] = "auto"
    work = partial(_train_as_job, plan.run, settings, plan.experiment.folder, fold, plan.options, threads)
    return Job(title_of(plan.run, fold), work)


def _train_as_job(
    run: Run, settings: dict[str, Any], folder: Path, fold: Fold, options: TrainOptions, threads: int, stopper: Stopper
) -> bool:
    with using_threads(threads):
        return train_fold(run, validate_experiment(settings, folder), fold, options, stopper, SOLO)


def _score_folds(plan: Plan, folds: list[Fold], ranks: Ranks) -> None:
    """Score the OOF files of these finished folds, with any that were finished before."""
    if folds and folds != [None]:
        trained = TrainedRun(plan.run, plan.experiment, folds=folds)
        scores = ranks.on_first(lambda: trained.score_oof(folds))
        described = describe(scores, scores["simulated"])
        which = f"fold{'s' * (len(scores['folds']) > 1)} {', '.join(map(str, scores['folds']))}"
        log.info(f"{trained.name}, held out in {which}: {described}.")
        if gap := scores.get("selection_gap"):
            flattery = Gauge.of(scores).amount(gap)
            log.info(f"  It may look better than it is by up to {flattery}, as each fold chose its own best epoch.")
