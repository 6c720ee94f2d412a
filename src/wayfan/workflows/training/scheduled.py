"""Begin a training command that the Gavel scheduler launched."""

import logging
from pathlib import Path

from wayfan.core.errors import WayfanError
from wayfan.experiment.schema import Experiment
from wayfan.runs.resuming import TrainOptions
from wayfan.training.distributed.gavel.job import Job
from wayfan.training.distributed.gavel.lease import GavelLease
from wayfan.training.distributed.gavel.scheduler import Scheduler
from wayfan.training.distributed.ranks import Ranks

log = logging.getLogger(__name__)


def gavel_lease(checkpoint_dir: Path, experiment: Experiment, options: TrainOptions) -> GavelLease:
    """Asks for this process's first lease, and so waits until the job's previous process has ended."""
    if options.fresh or options.continue_epoch is not None:
        raise WayfanError("Gavel repeats the command, so --fresh or --continue-epoch would undo each lease's work.")
    if not isinstance(options.fold, int) and (options.fold or experiment.data_params.folds):
        raise WayfanError("A Gavel job trains one model. Submit a job for each fold, with --fold N.")
    job = Job.from_environment(checkpoint_dir)
    scheduler = Scheduler(job.scheduler_address, job.job_id, job.worker_id)
    lease = GavelLease(job, scheduler, experiment.train_params.total_steps or 0)
    lease.acquire()
    return lease


def is_granted_to_all(lease: GavelLease, ranks: Ranks) -> bool:
    for failure in filter(None, ranks.gather(lease.failure)):
        raise WayfanError(f"{failure} Nothing was trained, and saved checkpoints are intact.")
    if ranks.any(not lease.is_granted):
        log.info("Gavel granted no lease: it takes this job to be finished, or does not know it.")
        return False
    return True
