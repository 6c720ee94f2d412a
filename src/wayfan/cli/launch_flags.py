"""The flags that give a process its place in a job, for launchers other than torchrun."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from wayfan.cli.flags import number_or

if TYPE_CHECKING:
    from wayfan.training.distributed.launch import Launch

_NUMBERS = {
    "master_port": "the port that rank 0 listens on",
    "world_size": "the number of processes",
    "rank": "this process's number, from 0",
    "local_rank": "the number of its GPU",
}


def spellings(name: str) -> list[str]:
    """Launchers write underscores, and the other flags have hyphens."""
    return list(dict.fromkeys([f"--{name}", f"--{name.replace('_', '-')}"]))


def add_launch_flags(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("several processes (torchrun needs none of these)")
    group.add_argument(*spellings("master_addr"), metavar="HOST", help="the host of rank 0")
    for name, purpose in _NUMBERS.items():
        group.add_argument(*spellings(name), type=number_or(), metavar="N", help=purpose)


def launch_of(args: Namespace) -> "Launch":
    from wayfan.training.distributed.launch import Launch

    return Launch(args.master_addr, args.master_port, args.world_size, args.rank, args.local_rank)
