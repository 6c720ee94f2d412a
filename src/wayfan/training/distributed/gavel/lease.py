"""One rank's lease from Gavel: when to renew it, when it ends, and how many steps to report."""

import logging
import math
import time
from collections.abc import Callable

from wayfan.training.distributed.gavel.job import Job
from wayfan.training.distributed.gavel.scheduler import Grant, Scheduler, SchedulerError
from wayfan.training.stopping import Lease

log = logging.getLogger(__name__)

RENEWAL_SHARE = 0.75
UNLIMITED_SECONDS = 1e9  # how the scheduler says that a lease is in steps alone
GRACE_SECONDS = 30  # half of the time from a round's end to SIGKILL
MAX_HELD_BACK = 100  # steps, each of which pays for a launch that only validates or writes OOF forecasts
_FEW_STEPS = 4
_FAILURES_RISKED = 4  # Gavel drops a job after five in a row
_INIT_TRIES = 30
_SECONDS_BETWEEN_TRIES = 0.1


class GavelLease(Lease):
    """Counts steps and seconds from this process's first batch, as the protocol does."""

    def __init__(
        self, job: Job, scheduler: Scheduler, steps_in_job: int, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._job = job
        self._scheduler = scheduler
        self._steps_in_job = steps_in_job
        self._clock = clock
        self.is_granted = False
        self.failure = ""
        self._held = Grant()
        self._steps = 0
        self._steps_owed = 0
        self._earlier_reports: list[int] = []
        self._started: float | None = None
        self._renewal_step = math.inf
        self._renewal_second = math.inf
        self._last_second = 0.0
        self._granted_at = 0.0
        self._has_expired = False

    def acquire(self) -> None:
        """Call it before touching the run, which an earlier process may still be saving."""
        self._job.note("INIT", "REQUESTING")
        try:
            grant = self._first_grant()
        except SchedulerError as error:
            self.failure = str(error)
            grant = Grant()
            self._job.note("INIT", "ERROR", str(error))
        self._granted_at = self._clock()
        self._steps_owed = min(grant.max_steps, self._steps_in_job)
        self._earlier_reports = self._job.earlier_reports()
        self._take(grant)
        self.is_granted = grant.max_steps > 0
        self._job.note("INIT", "COMPLETE" if self.is_granted else "FAILED", self._limits())
        self._job.report(0, 0)

    def count_step(self) -> None:
        self._steps += 1

    def forbids_step(self) -> bool:
        is_over = self._is_past_its_time() or self._steps >= self._held.max_steps
        return self._noting_expiry(is_over and self._steps > 0)  # a launch with no step would count as a failure

    def is_out_of_time(self) -> bool:
        return self._noting_expiry(self._is_past_its_time())

    def note_saved(self, steps_to_go: int) -> None:
        """Gavel knows only steps: a launch with none has failed, and a job with none left is complete.

        So the last steps are held back until all is done, and a launch with nothing to report spends one.
        """
        reserve = min(max(self._steps_in_job // 2, 1), MAX_HELD_BACK)
        if steps_to_go:  # some is set by early, as the launch that takes the last step may take few
            reserve = min(max(reserve // 2, _FEW_STEPS), reserve)
        kept = max(steps_to_go, reserve)
        left = self._unreported_steps
        has_plenty = left > max(steps_to_go // 2, _FEW_STEPS)
        is_at_risk = self._earlier_reports[-_FAILURES_RISKED:] == [0] * _FAILURES_RISKED
        self._report(max(left - kept, 1 if left > 1 and (has_plenty or is_at_risk) else 0))

    def note_complete(self) -> None:
        # A launch with no step goes by Gavel's own count, in case a report never reached it.
        self._report(max(self._unreported_steps, 1) if self._steps else self._steps_owed)
        self._job.note("LEASE", "COMPLETE")

    @property
    def _unreported_steps(self) -> int:
        return self._steps_in_job - sum(self._earlier_reports)

    def _report(self, steps: int) -> None:
        since = self._granted_at if self._started is None else self._started
        self._job.report(steps, max(self._clock() - since, 1e-6))  # no time at all would count as a failure

    def _first_grant(self) -> Grant:
        """At the turn of a round the scheduler can grant steps but no time. Asking again mends that."""
        for _ in range(_INIT_TRIES):
            grant = self._scheduler.init_job()
            if not grant.max_steps or grant.max_duration + grant.extra_time > 0:
                break
            time.sleep(_SECONDS_BETWEEN_TRIES)
        return grant

    def _is_past_its_time(self) -> bool:
        now = self._clock()
        if self._started is None:
            # The round ran on while the model and the data were loaded, so what is left of it is shorter.
            self._started = now
            delay = now - self._granted_at
            self._renewal_second = self._renewal_second - delay
            self._last_second = self._last_second - delay
        elif self._steps >= self._renewal_step or now - self._started >= self._renewal_second:
            self._renew(now - self._started)
        return now - self._started >= self._last_second

    def _renew(self, seconds: float) -> None:
        self._job.note("LEASE", "REQUESTING", f"{self._steps} steps, {seconds:.2f} seconds")
        try:
            # A launch that begins with a validation has no step yet, and 0 would be taken for a new process.
            self._take(self._scheduler.update_lease(max(self._steps, 1), seconds, self._held))
            self._job.note("LEASE", "UPDATED", self._limits())
        except SchedulerError as error:
            self._renewal_step = math.inf
            self._renewal_second = math.inf
            self._job.note("LEASE", "ERROR", str(error))
            log.warning(f"{error} Training goes on to the end of the present lease, and is saved.")

    def _take(self, grant: Grant) -> None:
        held = self._held
        more_steps = grant.max_steps - held.max_steps
        more_seconds = grant.max_duration - held.max_duration
        self._renewal_step = held.max_steps + RENEWAL_SHARE * more_steps if more_steps > 0 else math.inf
        self._renewal_second = (
            held.max_duration + RENEWAL_SHARE * more_seconds + grant.extra_time if more_seconds > 0 else math.inf
        )
        self._held = Grant(grant.max_steps, grant.max_duration + grant.extra_time)
        if self._held.max_duration < UNLIMITED_SECONDS or not held.max_duration:
            self._last_second = self._held.max_duration
        elif held.max_duration < UNLIMITED_SECONDS:
            self._last_second += GRACE_SECONDS  # the round still ends, and a validation takes time but no steps

    def _noting_expiry(self, is_over: bool) -> bool:
        if is_over and not self._has_expired:
            self._has_expired = True
            self._job.note("LEASE", "EXPIRED", f"{self._steps} steps, {self._limits()}")
        return is_over

    def _limits(self) -> str:
        return f"max_steps={self._held.max_steps}, max_duration={self._held.max_duration:.2f}"
