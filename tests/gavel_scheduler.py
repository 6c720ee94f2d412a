"""A small Gavel scheduler and worker, written from the protocol. Its codec shares nothing with wayfan's."""

import math
import re
import struct
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
from jobs import Job

JOB_ID = 300  # more than one byte on the wire
LOG_LINE = re.compile(r"\[(.*)\] \[(.*)\] \[(.*)\] ?(.*)")


def decode(content):
    """{field number: value}, in which a field that is absent is 0."""
    fields, rest = defaultdict(int), iter(content)
    for tag in rest:
        if tag & 7 == 1:
            (fields[tag >> 3],) = struct.unpack("<d", bytes(next(rest) for _ in range(8)))
            continue
        assert tag & 7 == 0
        for place, byte in enumerate(rest):
            fields[tag >> 3] |= (byte & 127) << 7 * place
            if byte < 128:
                break
    return fields


def encode(reply):
    steps, *seconds = reply
    groups = [steps >> shift & 127 for shift in range(0, steps.bit_length(), 7)]
    content = bytes([8, *(group | 128 for group in groups[:-1]), groups[-1]]) if steps else b""
    return content + b"".join(
        struct.pack("<Bd", tag, value) for tag, value in zip((17, 25), seconds, strict=False) if value
    )


class Cluster:
    """One job. Each launch is given its replies: `first(steps that remain)` and `renewal(request's fields)`."""

    def __init__(self, command, total_steps, size):
        self.command, self.total_steps, self.size = command, total_steps, size
        self.done, self.rounds, self.renewals = 0, 0, []
        self.failures = 0  # in a row
        self.folder = Path(f"gavel/job_id={JOB_ID}").absolute()
        methods = {"InitJob": self._init_job, "UpdateLease": self._update_lease}
        handlers = {
            name: grpc.unary_unary_rpc_method_handler(method, decode, encode) for name, method in methods.items()
        }
        self.server = grpc.server(
            ThreadPoolExecutor(4), [grpc.method_handlers_generic_handler("IteratorToScheduler", handlers)]
        )
        self.port = self.server.add_insecure_port("127.0.0.1:0")
        self.server.start()

    def launch(self, first=None, renewal=None):
        """Returns the steps that each rank reported."""
        self.start(first, renewal)
        return self.finish()

    def start(self, first=None, renewal=None):
        self._first, self._renewal = (
            first or (lambda left: (left, 1000.0)),
            renewal or (lambda asked: (asked[5], asked[6])),
        )
        self.job, self.renewals = Job(self.size), []
        flags = ["--total_steps", self.total_steps, "--checkpoint_dir", self.folder, "--enable_gavel_iterator"]
        for worker, path in enumerate(self._logs()):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("[2026-01-01 00:00:00] [DISPATCHER] [LAUNCH] \n")
            told = {
                "JOB_ID": JOB_ID,
                "WORKER_ID": worker,
                "ROUND_ID": self.rounds,
                "SCHED_ADDR": "127.0.0.1",
                "SCHED_PORT": self.port,
            }
            self.job.add(
                *self.command, *flags, environment={f"GAVEL_{name}": str(value) for name, value in told.items()}
            )

    def finish(self):
        self.outcomes = self.job.finish()
        reports = [self.report(worker) for worker in range(self.size)]
        if all(steps > 0 and seconds > 0 for steps, seconds in reports):
            self.done += sum(steps for steps, _ in reports)
            self.failures = 0
        else:
            self.failures += 1
        assert self.failures < 5, "the job is dropped"
        self.rounds += 1
        return [steps for steps, _ in reports]

    def report(self, worker):
        lines = [LOG_LINE.fullmatch(line).groups() for line in self._logs()[worker].read_text().splitlines()]
        assert lines[0][1] == "DISPATCHER"
        last = {status: message for _, event, status, message in lines if event == "PROGRESS"}
        return int(last.get("STEPS", 0)), float(last.get("DURATION", 0))

    def _logs(self):
        return [self.folder / f".gavel/round={self.rounds}/worker={worker}.log" for worker in range(self.size)]

    def _init_job(self, request, _context):
        assert request == {1: JOB_ID}
        left = math.ceil((self.total_steps - self.done) / self.size)
        return self._first(left) if left > 0 else (0, 0.0)

    def _update_lease(self, request, context):
        self.renewals.append(request)
        return self._renewal(request) or context.abort(grpc.StatusCode.UNAVAILABLE, "gone")
