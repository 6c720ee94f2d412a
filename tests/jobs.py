"""Real processes that start quickly, as they are forked from one that has done the imports; and jobs made of them."""

import multiprocessing
import os
import resource
import socket
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import torch
from helpers import Outcome, sets

from wayfan.cli import main

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["preload"])

# No batch norm and no dropout. SGD, as Adam magnifies the rounding of a gradient that is nearly 0.
PLAIN_MODEL = sets(
    model={"model_type": "vector_transformer", "dropout": 0},
    train={"optimizer": "sgd", "initial_lr": 0.02, "weight_decay": 0.01, "batch_size": 7, "epoch_size": 42},
)


class Process:
    def __init__(self, function, *arguments, environment=None):
        descriptor, self._output = tempfile.mkstemp(dir=Path.cwd(), suffix=".log")
        os.close(descriptor)
        setting = (self._output, Path.cwd(), {**os.environ, **(environment or {})})
        self._process = _FORKS.Process(target=_run, args=(*setting, function, arguments), daemon=True)
        with patch.dict(os.environ, PYTHONPATH=os.pathsep.join(sys.path)):  # the server is not told of sys.path
            self._process.start()

    def send_signal(self, number):
        os.kill(self._process.pid, number)

    def wait_for(self, condition):
        while not condition():
            assert self._process.is_alive(), self.finish().err
            time.sleep(0.01)

    def finish(self):
        """Standard output and standard error are both in `err`."""
        self._process.join(300)
        self._process.kill()
        return Outcome(self._process.exitcode, "", Path(self._output).read_text())


def _run(output, folder, environment, function, arguments):
    os.chdir(folder)
    os.environ.update(environment)
    with Path(output).open("a") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    sys.exit(function(*arguments))


def start_command(*command, max_file_bytes=None):
    return Process(_command, [str(argument) for argument in command], max_file_bytes)


def _command(arguments, max_file_bytes):
    if max_file_bytes:
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))
    return main(arguments)


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


class Job:
    def __init__(self, size):
        self.size, self.port, self.ranks = size, free_port(), []

    def flags(self, rank):
        place = ["--master_addr", "127.0.0.1", "--master_port", self.port, "--world_size", self.size, "--rank", rank]
        return [*(place if self.size > 1 else []), "--local_rank", rank]

    def add(self, *command, environment=None, program=main):
        """Starts the next rank, with the explicit flags."""
        arguments = [str(argument) for argument in (*command, *self.flags(len(self.ranks)))]
        self.ranks.append(Process(program, arguments, environment=environment))

    def finish(self):
        return [rank.finish() for rank in self.ranks]


def start_job(size, *command, environment=None):
    job = Job(size)
    for _ in range(size):
        job.add(*command, environment=environment)
    return job


def run_job(size, *command):
    """A command line on `size` ranks, which must succeed. Returns what the first one printed."""
    return _first_output(start_job(size, *command))


def call_on_ranks(size, function, *arguments):
    """`function(*arguments)` in each of `size` processes, with torchrun's environment. None may fail."""
    job = Job(size)
    for rank in range(size):
        place = {
            "MASTER_ADDR": "127.0.0.1",
            "MASTER_PORT": job.port,
            "WORLD_SIZE": size,
            "RANK": rank,
            "LOCAL_RANK": rank,
        }
        environment = {name: str(value) for name, value in place.items()}
        job.ranks.append(Process(function, *arguments, environment=environment))
    return _first_output(job)


def _first_output(job):
    outcomes = job.finish()
    assert [outcome.code for outcome in outcomes] == [0] * job.size, "\n".join(outcome.err for outcome in outcomes)
    return outcomes[0].err


def assert_close_training(first, second):
    for key in ("model_state_dict", "ema_state_dict"):
        torch.testing.assert_close(first[key], second[key], rtol=0, atol=1e-5)
    assert first["step"] == second["step"]
