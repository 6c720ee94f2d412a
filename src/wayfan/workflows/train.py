"""Train an experiment, or carry on its run."""

import signal
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from wayfan.core.errors import WayfanError
from wayfan.core.progress import reporting
from wayfan.experiment.kept import KeptSettings, Origin
from wayfan.experiment.schema import validate_experiment
from wayfan.metrics.scores import Scores
from wayfan.runs.refits import is_stale_refit, refit_of
from wayfan.runs.resuming import TrainOptions, find_experiment_or_run
from wayfan.runs.run import Run, Workspace
from wayfan.training.device_names import on_device
from wayfan.training.distributed.launch import Launch, joined
from wayfan.training.distributed.ranks import Ranks
from wayfan.training.stopping import Stopper
from wayfan.workflows.training.scheduled import gavel_lease, is_granted_to_all
from wayfan.workflows.training.seeds import blend_seeds
from wayfan.workflows.training.train_run import Plan, train_runs

MAX_SEEDS = 100


@dataclass(frozen=True)
class TrainResult:
    """What `wayfan.train` returns. With `seeds` or `full`, it is about the last of `runs`.

    Attributes:
        name: The run's name.
        metrics: The scores in its `metrics.json`. It is empty until a validation or a fold ends, and for a refit.
        is_finished: False if the call stopped before the run's end.
        folder: The folder of its checkpoints.
        runs: The names of all that the call trained or blended, in order.
    """

    name: str
    metrics: Scores
    is_finished: bool
    folder: Path
    runs: tuple[str, ...] = ()


@dataclass(frozen=True)
class Process:
    """What the command line, a launcher or a scheduler adds to a call."""

    stopper: Stopper
    launch: Launch = field(default_factory=Launch)
    output_folder: Path | None = None  # for the run, in place of the workspace
    total_steps: int | None = None  # summed over the ranks
    uses_gavel: bool = False


def train(
    experiment: str | Path,
    *,
    name: str | None = None,
    data: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    fold: int | Literal["all"] | None = None,
    seeds: int = 1,
    jobs: int | None = None,
    full: bool = False,
    fresh: bool = False,
    continue_epoch: int | None = None,
    max_steps: int | None = None,
    max_duration: float | None = None,
    folder: str | Path = ".",
    on_epoch: Callable[[Scores], object] | None = None,
    verbose: bool = True,
    process: Process | None = None,
) -> TrainResult:
    """Train an experiment, or carry on its run from the latest checkpoint, as `train.py` does.

    Args:
        experiment: A name in `experiments/`, a bundled experiment, a YAML file's path, or a run's name.
        name: The run's name. By default it is the experiment's.
        data: Replaces `data_params.root`: a path, or a data frame of tracks.
        overrides: Values by their dotted keys, such as `{"train_params.nb_epochs": 3}`.
        fold: With `data_params.folds`, the fold to train, from 0, or "all".
        seeds: How many runs to train, with successive seeds. Several are blended as the run NAME_blend.
        jobs: How many folds or seeds train at once. By default a small model uses all GPUs or cores, and a large one
            trains one at a time. The weights do not depend on it.
        full: Whether to train each run again with nothing held out, as NAME_full.
        fresh: Whether to set an existing run aside and start again.
        continue_epoch: Go on from this epoch's checkpoint, and set any later ones aside.
        max_steps: Save and return after so many steps of this call.
        max_duration: Save and return after so many seconds of this call.
        folder: The workspace, which holds `experiments/`, `checkpoints/`, `oof/` and the scene stores.
        on_epoch: Is called with each epoch's scores, once the epoch is saved. Raise from it to stop. Folds and
            seeds then train one at a time, as they do with `max_steps`.
        verbose: Whether to show progress and notices.
        process: What the command line, a launcher or a scheduler adds. Leave it out.

    Returns:
        The run's name, its best validation scores, and whether it is finished.

    Example:
        >>> wayfan.train("demo_vector", overrides={"train_params.nb_epochs": 1}).metrics["nll"]
    """
    if not (fold in (None, "all") or isinstance(fold, int)) or (fresh and continue_epoch is not None):
        raise WayfanError("fold is a number or 'all', and fresh does not go with continue_epoch.")
    if not isinstance(seeds, int) or not 1 <= seeds <= MAX_SEEDS:
        raise WayfanError(f"--seeds is a number of runs from 1 to {MAX_SEEDS}, not {seeds!r}.")
    if jobs is not None and (not isinstance(jobs, int) or jobs < 1):
        raise WayfanError(f"--jobs is a whole number from 1, not {jobs!r}.")
    job = process or Process(Stopper(max_steps, max_duration))
    if (seeds > 1 or full) and (isinstance(fold, int) or continue_epoch is not None or job.uses_gavel):
        raise WayfanError("--seeds and --full train whole runs: they go with no --fold N, --continue-epoch or Gavel.")
    workspace = Workspace(Path(folder))
    run = Run(name or workspace.run(experiment).name, Workspace(job.output_folder or workspace.folder))
    with reporting(verbose):
        given = dict(overrides or {})
        if job.total_steps is not None:
            given["train_params.total_steps"] = -(-job.total_steps // job.launch.ranks().size)
        options = TrainOptions(fold, continue_epoch, fresh, on_epoch=on_epoch)
        path = find_experiment_or_run(experiment, workspace)
        kept = KeptSettings(run.folder, workspace.folder)
        settings, origin = kept.settings_for(path, data, given, options.goes_on and run.has_checkpoints())
        options = replace(options, origin=origin)
        if (seeds > 1 or full) and settings.train_params.refit_on:
            raise WayfanError(f"'{run.name}' is itself a refit. Give --seeds and --full to the run that validates.")
        if full and settings.model_type.feed:
            raise WayfanError("--full does not go with a model that trains on episodes, which come from one split.")
        lease = None
        if job.uses_gavel:
            if job.output_folder is None or job.total_steps is None:
                raise WayfanError("--enable_gavel_iterator needs --checkpoint_dir and --total_steps, which Gavel adds.")
            lease = gavel_lease(job.output_folder, settings, options)
            job.stopper.lease = lease
        with on_device(settings.train_params.device):  # also for its refits and blends
            with joined(job.launch) as ranks:
                runs, is_finished = [run], False
                if lease is None or is_granted_to_all(lease, ranks):
                    plans = _with_seeds(Plan.settled(run, settings, options, ranks), seeds)
                    runs, is_finished = _train_and_refit(plans, full, job.stopper, ranks, jobs)
            if is_finished and seeds > 1 and ranks.is_first:
                runs += [blend_seeds(runs[start : start + seeds], verbose) for start in range(0, len(runs), seeds)]
    if process is None and job.stopper.signal is not None:  # it is saved, and the caller must stop too
        signal.raise_signal(job.stopper.signal)
    last = runs[-1]
    return TrainResult(last.name, last.oof.read_metrics(), is_finished, last.folder, tuple(run.name for run in runs))


def _with_seeds(first: Plan, seeds: int) -> list[Plan]:
    plans = [first]
    for seed in range(first.experiment.seed + 1, first.experiment.seed + seeds):
        settings = validate_experiment(first.experiment.completed().as_dict() | {"seed": seed}, first.experiment.folder)
        run = Run(f"{first.run.name}_seed{seed}", first.run.workspace)
        plans.append(Plan(run, settings, replace(first.options, origin=Origin())))
    return plans


def _train_and_refit(
    plans: list[Plan], full: bool, stopper: Stopper, ranks: Ranks, jobs: int | None
) -> tuple[list[Run], bool]:
    """Return the runs, up to the first that is unfinished, and whether all are finished."""
    unfinished = train_runs(plans, stopper, ranks, jobs)
    refits = [_refit(plan, ranks) for plan in plans] if full and unfinished is None else []
    if refits:
        unfinished = train_runs(refits, stopper, ranks, jobs)
    runs = [plan.run for plan in (*plans, *refits)]
    return (runs, True) if unfinished is None else (runs[: runs.index(unfinished) + 1], False)


def _refit(parent: Plan, ranks: Ranks) -> Plan:
    """Plan a finished run's refit. The first rank alone need have the run's folder."""
    run = Run(f"{parent.run.name}_full", parent.run.workspace)
    settings = validate_experiment(ranks.on_first(lambda: refit_of(parent.run).as_dict()), parent.experiment.folder)
    origin = Origin(made_from={parent.run.name: ranks.on_first(parent.run.fingerprint)})
    fresh = parent.options.fresh or ranks.on_first(partial(is_stale_refit, run))
    return Plan(run, settings, TrainOptions(None, None, fresh, origin, parent.options.on_epoch))
