"""Run jobs side by side, each in a process of its own. Threads would not do, as PyTorch's seed is global.

A job needs no main guard in the user's script, and ends with its parent. Its log lines come out whole, under its name.
"""

import logging
import math
import multiprocessing
import os
import pickle
import sys
import traceback
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from threading import Thread
from types import ModuleType
from typing import Any

import torch

from wayfan.core.cores import usable_cores, usable_memory
from wayfan.core.errors import WayfanError
from wayfan.core.progress import redraw, relaying
from wayfan.training.device_names import on_device
from wayfan.training.devices import usable_devices
from wayfan.training.stopping import Stopper

log = logging.getLogger(__name__)

BYTES_FOR_A_JOB = 2 << 30
THREADS_FOR_A_CORE = 4
_POLL_SECONDS = 0.2
_PRELOADED = ["wayfan.workflows.train", "torch._dynamo"]  # PyTorch's own optimisers import the second


@dataclass(frozen=True)
class Job:
    name: str
    # A module's function or a `partial` of one. It should save and return when its stopper says so. It and its
    # result must be picklable.
    work: Callable[[Stopper], Any]


@dataclass(frozen=True)
class Outcome:
    job: Job
    result: Any = None
    error: Exception | None = None  # what it raised, or `JobDiedError`


class JobDiedError(WayfanError):
    """A job's process crashed or was killed."""


def places_for(device: str, at_once: int | None = None) -> list[str]:
    """Give a device for each of so many jobs. By default there is one place for each GPU, or else one."""
    devices = usable_devices(device)
    return [devices[number % len(devices)] for number in range(at_once or len(devices))]


def places_for_small(device: str, count: int, threads: int) -> list[str]:
    """Choose places for `count` jobs of like length, which each use so many threads and little memory.

    A CPU gets more jobs than it has cores, in even rounds: five jobs on two cores then take the time of 2.5, not 3.
    """
    places = places_for(device)
    cores = usable_cores()
    if places == ["cpu"] and cores > 1 and sys.platform == "linux":  # elsewhere, waiting threads would spin
        places *= max(THREADS_FOR_A_CORE * cores // threads, 1)
    most = min(len(places), max(usable_memory() // BYTES_FOR_A_JOB, 1))
    return places[: math.ceil(count / math.ceil(count / most))]


def start_method() -> str:
    """Fork where no GPU can have been used. The child then has all that was imported, compiled or defined here."""
    if sys.platform != "linux":
        return "spawn"
    return "forkserver" if torch.cuda.device_count() else "fork"


def run_jobs(jobs: Iterable[Job], places: Sequence[str], stopper: Stopper) -> Generator[Outcome, None, None]:
    """Yield each job's outcome as it ends. Within a job, `device: auto` means its place.

    A job is drawn only when a place is free and the stopper has time left. An iterator that has run out is asked again
    after each outcome. Closing this generator has the running jobs save and stop; a second Ctrl-C kills them.
    """
    waiting = iter(jobs)
    free = list(places)
    running: list[_Child] = []
    with stopper.catching_signals():
        try:
            while True:
                while free and not stopper.is_out_of_time and (job := next(waiting, None)):
                    running.append(_Child(job, free.pop(0), stopper))
                if not running:
                    return
                ended = _next_to_end(running, lambda: stopper.is_out_of_time)
                free.append(ended.place)
                yield ended.outcome()
        except (Exception, GeneratorExit):
            while running:
                _next_to_end(running, lambda: True)
            raise
        finally:
            for child in running:
                child.process.kill()
                child.process.join()


def _next_to_end(running: list["_Child"], must_stop: Callable[[], bool]) -> "_Child":
    """Relay the children's lines until one has ended, and take it out of the list."""
    while True:
        for child in running if must_stop() else ():
            child.ask_to_stop()
        ready = wait([child.pipe for child in running], _POLL_SECONDS)
        redraw()
        for child in running:
            if child.pipe in ready and not child.receive():
                running.remove(child)
                return child


class _Child:
    """The parent's side of a job."""

    def __init__(self, job: Job, place: str, stopper: Stopper) -> None:
        self.place = place
        self._job = job
        self._ending: dict[str, Any] | None = None
        self._is_asked_to_stop = False
        context: Any = multiprocessing.get_context(start_method())
        self.pipe, far_end = context.Pipe()
        setting = (place, dict(os.environ), log.getEffectiveLevel())
        self.process = context.Process(target=_serve, args=(job, stopper, far_end, *setting))
        with far_end:
            _start(self.process, context)

    def ask_to_stop(self) -> None:
        if not self._is_asked_to_stop:
            self._is_asked_to_stop = True
            with suppress(OSError):  # it has just ended
                self.pipe.send_bytes(b"stop")

    def receive(self) -> bool:
        """Take one message, and say whether more may follow."""
        try:
            message = pickle.loads(self.pipe.recv_bytes())
        except (EOFError, OSError):
            self.process.join()
            self.pipe.close()
            return False
        if isinstance(message, dict):
            self._ending = message
        else:
            level, text = message
            for line in text.splitlines():
                log.log(level, line if line.startswith(self._job.name) else f"{self._job.name}: {line}")
        return True

    def outcome(self) -> Outcome:
        if self._ending is not None:
            return Outcome(self._job, **self._ending)
        code = self.process.exitcode
        fate = f"was killed by signal {-code}, perhaps for lack of memory" if code < 0 else f"ended with status {code}"
        return Outcome(self._job, error=JobDiedError(f"Its process {fate}."))


def _start(process: Any, context: Any) -> None:
    if context.get_start_method() == "fork":
        # OpenMP keeps a team for each thread. A child of a thread that has one would wait for ever for its members.
        (starter := Thread(target=process.start)).start()
        starter.join()
        if process.pid is None:
            raise WayfanError("Another process could not be started. Lower --jobs.")
        return
    if context.get_start_method() == "forkserver":
        context.set_forkserver_preload(_PRELOADED)
    main = sys.modules["__main__"]
    sys.modules["__main__"] = ModuleType("__main__")  # or the child would run the user's script again
    try:
        process.start()
    finally:
        sys.modules["__main__"] = main


def _serve(job: Job, stopper: Stopper, pipe: Connection, place: str, variables: dict[str, str], level: int) -> None:
    """Do the job, in the child."""

    def send(message: object) -> None:
        pipe.send_bytes(pickle.dumps(message))  # `pipe.send` would share a tensor's memory, which ends with us

    os.environ.update(variables)  # a fork server has those of its own start
    Thread(target=_obey_parent, args=(pipe, stopper), daemon=True).start()
    with suppress(KeyboardInterrupt), stopper.catching_signals(), relaying(send, level), on_device(place):
        try:
            send({"result": job.work(stopper)})
        except Exception as error:
            send({"error": _portable(error)})


def _obey_parent(pipe: Connection, stopper: Stopper) -> None:
    """Stop when asked. End at once if the parent is killed, so that nothing trains on or holds its locks."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    with suppress(EOFError, OSError):
        while parent.sentinel not in wait([pipe, parent.sentinel]):
            pipe.recv_bytes()
            stopper.stop()
    os._exit(1)


def _portable(error: Exception) -> Exception:
    """Copy an error for the parent, with its traceback as a note."""
    try:
        copy = pickle.loads(pickle.dumps(error))
    except Exception:  # a user's own type may not survive that
        copy = RuntimeError(f"{type(error).__name__}: {error}")
    if not isinstance(error, WayfanError):
        copy.add_note("".join(["In the job's process:\n", *traceback.format_exception(error)]))
    return copy
