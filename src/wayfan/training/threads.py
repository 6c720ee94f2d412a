"""PyTorch's CPU threads: no more than there are cores, and no spinning while other jobs need those cores.

Between operations OpenMP's threads spin. That is fastest on an idle machine, and ten times slower on a busy one, where
they spin in the time that the awaited thread needs. The spin count is fixed when PyTorch loads, but GNU OpenMP cuts it
from 300,000 to 100 whenever it has more threads than CPUs. So while the cores are busy, it is given a team that sleeps.
Using fewer threads would serve too, but results would then depend on the machine's load.
"""

import ctypes
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from threading import Thread

import torch

from wayfan.core.cores import usable_cores

COUNT_VARIABLES = frozenset({"OMP_NUM_THREADS", "MKL_NUM_THREADS"})
WAIT_VARIABLES = frozenset({"OMP_WAIT_POLICY", "GOMP_SPINCOUNT"})
_WATCH_SECONDS = 0.25
_SLACK_CORES = 0.25  # what other processes may take before the machine counts as busy
_IDLE_COLUMNS = (4, 5, 8)  # of /proc/stat: idle, iowait, and steal, which sleeping would not win back


@cache
def share_cores() -> None:
    """Acts once in a process. The user's own variables win."""
    if COUNT_VARIABLES.isdisjoint(os.environ) and torch.get_num_threads() > usable_cores():
        torch.set_num_threads(usable_cores())
    threads = torch.get_num_threads()
    has_openmp = sys.platform == "linux" and hasattr(ctypes.CDLL(None), "GOMP_parallel")
    if threads > 1 and has_openmp and WAIT_VARIABLES.isdisjoint(os.environ):
        Thread(target=_watch, args=[threads], name="core watcher", daemon=True).start()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=share_cores.cache_clear)  # a child has none of its parent's threads


def thread_share(jobs: int = 1) -> int:
    """Count the threads that each of so many jobs gets. The user's own variables win."""
    threads = torch.get_num_threads()
    return max(min(usable_cores() // jobs, threads), 1) if COUNT_VARIABLES.isdisjoint(os.environ) else threads


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    share_cores()
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _watch(threads: int) -> None:
    while True:
        if _is_busy(threads):
            owner = Thread(target=_own_sleeping_team, args=[threads], daemon=True)
            owner.start()
            owner.join()


def _own_sleeping_team(threads: int) -> None:
    """A team lasts as long as the thread that started it. Its one task is a harmless call."""
    openmp = ctypes.CDLL(None)
    openmp.GOMP_parallel(openmp.omp_get_thread_num, None, len(os.sched_getaffinity(0)) + 1, 0)
    while _is_busy(threads):
        pass


def _is_busy(threads: int) -> bool:
    """Watches for a moment: do other processes leave fewer cores than there are threads?"""
    began = time.monotonic()
    before = _seconds_left_by_others()
    time.sleep(_WATCH_SECONDS)
    return (_seconds_left_by_others() - before) / (time.monotonic() - began) < threads - _SLACK_CORES


def _seconds_left_by_others() -> float:
    """A running total: this process's CPU time, and the idle time of the cores that it is allowed on."""
    cores = {f"cpu{core}" for core in os.sched_getaffinity(0)}
    rows = map(str.split, Path("/proc/stat").read_text().splitlines())
    idle_ticks = sum(int(row[column]) for row in rows if row[0] in cores for column in _IDLE_COLUMNS)
    return time.process_time() + idle_ticks / os.sysconf("SC_CLK_TCK")
