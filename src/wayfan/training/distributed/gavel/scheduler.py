"""The two gRPC calls that a job makes to Gavel's scheduler."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wayfan.core.errors import WayfanError
from wayfan.core.extras import import_extra
from wayfan.io.protos import message_types

RENEWAL_TIMEOUT_SECONDS = 10


class SchedulerError(WayfanError):
    pass


@dataclass(frozen=True)
class Grant:
    """Limits on one process's own counts of steps and seconds."""

    max_steps: int = 0
    max_duration: float = 0.0
    extra_time: float = 0.0  # what is left of the round before, for a job that was launched early


class Scheduler:
    def __init__(self, address: str, job_id: int, worker_id: int) -> None:
        self._grpc = import_extra("grpc", "gavel", "--enable_gavel_iterator")
        self._address = address
        self._job_id = job_id
        self._worker_id = worker_id
        self._types = message_types(Path(__file__).with_name("scheduler.binpb"))

    def init_job(self) -> Grant:
        """Has no deadline: the scheduler answers only once the job's previous process has ended."""
        return self._call("InitJob", self._types["InitJobRequest"](job_id=self._job_id), timeout=None)

    def update_lease(self, steps: int, duration: float, held: Grant) -> Grant:
        request = self._types["UpdateLeaseRequest"](
            job_id=self._job_id,
            worker_id=self._worker_id,
            steps=steps,
            duration=duration,
            max_steps=held.max_steps,
            max_duration=held.max_duration,
        )
        reply = self._call("UpdateLease", request, RENEWAL_TIMEOUT_SECONDS)
        return Grant(reply.max_steps, reply.max_duration)

    def _call(self, method: str, request: Any, timeout: float | None) -> Grant:
        with self._grpc.insecure_channel(self._address, [("grpc.enable_http_proxy", 0)]) as channel:
            call = channel.unary_unary(
                f"/IteratorToScheduler/{method}",
                type(request).SerializeToString,
                self._types["UpdateLeaseResponse"].FromString,
            )
            try:
                reply = call(request, timeout=timeout)
            except self._grpc.RpcError as error:
                message = f"The Gavel scheduler at {self._address} did not answer {method} ({error.code().name})."
                raise SchedulerError(message) from error
        return Grant(reply.max_steps, reply.max_duration, reply.extra_time)
