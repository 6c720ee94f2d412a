"""Train an experiment, or carry on its run."""

import logging
import signal
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from wayfan.core.errors import WayfanError
from wayfan.core.progress import reporting
from wayfan.experiment.loading import load_experiment
from wayfan.metrics.scores import Scores
from wayfan.runs.resuming import TrainOptions, find_experiment_or_run, remembered_overrides
from wayfan.runs.run import Run, Workspace
from wayfan.training.distributed.launch import Launch, joined
from wayfan.training.stopping import Stopper
from wayfan.workflows.training.scheduled import gavel_lease, is_granted_to_all
from wayfan.workflows.training.train import train_run

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainResult:
    name: str
    metrics: Scores  # as in metrics.json; empty until a validation, or a fold, has finished
    is_finished: bool
    folder: Path  # of its checkpoints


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
    fresh: bool = False,
    continue_epoch: int | None = None,
    max_steps: int | None = None,
    max_duration: float | None = None,
    folder: str | Path = ".",
    on_epoch: Callable[[Scores], object] | None = None,
    verbose: bool = True,
    process: Process | None = None,
) -> TrainResult:
    """As `train.py`, in the workspace `folder`. `on_epoch` is given each epoch's scores, once it is saved."""
    if not (fold in (None, "all") or isinstance(fold, int)) or (fresh and continue_epoch is not None):
        raise WayfanError("fold is a number or 'all', and fresh does not go with continue_epoch.")
    job = process or Process(Stopper(max_steps, max_duration))
    workspace = Workspace(Path(folder))
    run = Run(name or workspace.run(experiment).name, Workspace(job.output_folder or workspace.folder))
    with reporting(verbose):
        given = dict(overrides or {})
        remembered = remembered_overrides(run, TrainOptions(fold, continue_epoch, fresh))
        if left_out := {key: value for key, value in remembered.items() if key not in given}:
            log.info(f"'{run.name}' goes on with its own {', '.join(left_out)}.")
        given = left_out | given  # later keys win
        options = TrainOptions(fold, continue_epoch, fresh, list(given), on_epoch)
        if job.total_steps is not None:
            given["train_params.total_steps"] = -(-job.total_steps // job.launch.ranks().size)
        settings = load_experiment(find_experiment_or_run(experiment, workspace), data, given, workspace.folder)
        lease = None
        if job.uses_gavel:
            if job.output_folder is None or job.total_steps is None:
                raise WayfanError("--enable_gavel_iterator needs --checkpoint_dir and --total_steps, which Gavel adds.")
            lease = gavel_lease(job.output_folder, settings, options)
            job.stopper.lease = lease
        with joined(job.launch) as ranks:
            may_train = lease is None or is_granted_to_all(lease, ranks)
            is_finished = may_train and train_run(run, settings, options, job.stopper, ranks)
    if process is None and job.stopper.signal is not None:  # it is saved, and the caller must stop too
        signal.raise_signal(job.stopper.signal)
    return TrainResult(run.name, run.oof.read_metrics(), is_finished, run.folder)
