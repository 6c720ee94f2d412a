"""Join the other processes of a job, whether torchrun started them or each was given its place by flags."""

import logging
import os
import re
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

import torch
from torch import distributed as dist

from wayfan.core.errors import WayfanError
from wayfan.training.distributed.ranks import Ranks

DEFAULT_TIMEOUT_SECONDS = 600
_THIS_MACHINE = ("127.0.0.1", "localhost")
_TRANSPORT_FAILURE = re.compile(r"gloo[/\\]transport|NCCL|Connection (closed|reset) by peer")


@dataclass(frozen=True)
class Launch:
    """What the flags say. torchrun's environment variables fill in the rest."""

    master_addr: str | None = None
    master_port: int | None = None
    world_size: int | None = None
    rank: int | None = None
    local_rank: int | None = None

    def ranks(self) -> Ranks:
        size = _number(self.world_size, "WORLD_SIZE")
        rank = _number(self.rank, "RANK")
        if rank is None and (size or 1) > 1:
            raise WayfanError(f"A world size of {size} needs --rank. Give each process its own, or use torchrun.")
        rank = rank or 0
        size = 1 if size is None else size
        if rank >= size:
            raise WayfanError(f"There is no rank {rank} in a job of {size}. Ranks count from 0; check --world_size.")
        return Ranks(rank, size, _number(self.local_rank, "LOCAL_RANK"))

    def address(self) -> tuple[str, int]:
        host = self.master_addr or os.environ.get("MASTER_ADDR")
        port = _number(self.master_port, "MASTER_PORT")
        if not host or not port or port > 65535:
            raise WayfanError("Several ranks need --master_addr and --master_port (1 to 65535): where rank 0 listens.")
        return host, port


@contextmanager
def joined(launch: Launch | None = None) -> Iterator[Ranks]:
    """This process's `Ranks`. Within, only the first rank logs, and losing a rank is a `WayfanError`."""
    launch = launch or Launch()
    ranks = launch.ranks()
    if ranks.size == 1:
        yield ranks
        return
    _connect(ranks, *launch.address())
    log = logging.getLogger("wayfan")
    level = log.level
    log.setLevel(level if ranks.is_first else logging.ERROR)
    has_failed = True
    try:
        yield ranks
        ranks.any(False)  # no rank leaves early: a launcher may end the others as soon as one has
        has_failed = False
    except RuntimeError as error:
        if not (isinstance(error, dist.DistError) or _TRANSPORT_FAILURE.search(str(error))):
            raise
        raise WayfanError(
            f"Rank {ranks.rank} lost contact with another rank, which died or stopped answering ({_gist(error)}). "
            "Saved checkpoints are intact. Start the job again to carry on."
        ) from error
    finally:
        log.setLevel(level)
        if not (has_failed and _uses_nccl()):  # which would wait for exchanges that a dead rank never completes
            dist.destroy_process_group()


def _uses_nccl() -> bool:
    return torch.cuda.is_available() and dist.is_nccl_available()


def _connect(ranks: Ranks, host: str, port: int) -> None:
    timeout = timedelta(seconds=_number(None, "WAYFAN_RANK_TIMEOUT") or DEFAULT_TIMEOUT_SECONDS)
    backend = "cpu:gloo,cuda:nccl" if _uses_nccl() else "gloo"
    try:
        if host in _THIS_MACHINE and sys.platform == "linux":
            os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
        store = _meeting_point(ranks, host, port, timeout)
        dist.init_process_group(backend, store=store, rank=ranks.rank, world_size=ranks.size, timeout=timeout)
    except (RuntimeError, OSError) as error:
        raise WayfanError(
            f"Rank {ranks.rank} could not join a job of {ranks.size} ranks at {host}:{port} ({_gist(error)}). "
            "Check that every rank was started, and that the port is free."
        ) from error


def _meeting_point(ranks: Ranks, host: str, port: int, timeout: timedelta) -> dist.Store | None:
    """For a job on one machine, a store that no other can reach: torch's own would listen on every interface."""
    if host not in _THIS_MACHINE or os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True":
        os.environ.update(MASTER_ADDR=host, MASTER_PORT=str(port))
        return None  # torch makes one, or finds the one that torchrun hosts
    listener = socket.create_server(("127.0.0.1", port)).detach() if ranks.is_first else None
    libuv = torch.__version__ >= "2.11"  # an older one may not take a listener
    return dist.TCPStore(
        "127.0.0.1", port, ranks.size, ranks.is_first, timeout, master_listen_fd=listener, use_libuv=libuv
    )


def _number(given: int | None, variable: str) -> int | None:
    if given is not None or not (text := os.environ.get(variable)):
        return given
    if not text.isdecimal():
        raise WayfanError(f"The environment variable {variable} is '{text}', which is not a whole number from 0.")
    return int(text)


def _gist(error: Exception) -> str:
    """The first sentence, without the C++ source line that torch puts before it."""
    return re.sub(r"^\[.*?\] ", "", str(error)).partition("\n")[0].partition(". ")[0][:200]
