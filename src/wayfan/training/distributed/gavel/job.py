"""What Gavel's worker tells a process in its environment, and the log through which the process answers."""

import os
import re
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from wayfan.core.errors import WayfanError
from wayfan.core.files import explaining_write_errors, read_bytes


@dataclass(frozen=True)
class Job:
    job_id: int
    worker_id: int
    scheduler_address: str
    log_path: Path
    round_id: int = 0

    @classmethod
    def from_environment(cls, checkpoint_dir: Path) -> Self:
        job, worker, round_id, port = map(_whole_number, ("JOB_ID", "WORKER_ID", "ROUND_ID", "SCHED_PORT"))
        log_path = checkpoint_dir / ".gavel" / f"round={round_id}" / f"worker={worker}.log"
        return cls(job, worker, f"{_variable('SCHED_ADDR')}:{port}", log_path, round_id)

    def note(self, event: str, status: str, message: str = "") -> None:
        self._append([(event, status, message)])

    def report(self, steps: int, seconds: float) -> None:
        """The worker reads the last such pair once the process has ended."""
        self._append([("PROGRESS", "STEPS", str(steps)), ("PROGRESS", "DURATION", f"{seconds:.6f}")])

    def earlier_reports(self) -> list[int]:
        """The steps that a rank reported in each earlier launch, oldest first; 0 if Gavel counted a failure."""
        reports: dict[int, int] = {}
        for path in self.log_path.parent.parent.glob("round=*/worker=*.log"):
            if (round_id := int(path.parent.name.removeprefix("round="))) < self.round_id:
                steps = int([0, *re.findall(rb"\[PROGRESS\] \[STEPS\] (\d+)", read_bytes(path))][-1])
                reports[round_id] = min(steps, reports.get(round_id, steps))
        return [reports[round_id] for round_id in sorted(reports)]

    def _append(self, entries: list[tuple[str, str, str]]) -> None:
        stamp = time.strftime("%Y-%m-%d %H:%M:%S")
        no_brackets = str.maketrans("[]", "()")  # they would mislead the worker's greedy pattern
        text = "".join(
            f"[{stamp}] [{event}] [{status}] {said.translate(no_brackets)}\n" for event, status, said in entries
        )
        with explaining_write_errors(self.log_path):
            self.log_path.parent.mkdir(parents=True, exist_ok=True)
            with self.log_path.open("a") as file:  # the worker has it open too
                file.write(text)


def _variable(name: str) -> str:
    if not (text := os.environ.get(f"GAVEL_{name}")):
        raise WayfanError(f"--enable_gavel_iterator needs GAVEL_{name} in the environment, which Gavel's worker sets.")
    return text


def _whole_number(name: str) -> int:
    if not (text := _variable(name)).isdecimal() or int(text) >= 1 << 64:
        raise WayfanError(f"The environment variable GAVEL_{name} is '{text}', which is not a whole number from 0.")
    return int(text)
