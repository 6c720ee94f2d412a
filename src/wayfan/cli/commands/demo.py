"""Write a small simulated competition to try the other commands on."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from wayfan.cli import flags
from wayfan.core.progress import say


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="a new or empty folder")
    parser.add_argument("--scenes", type=flags.number_or(), metavar="N", help="scenes in all three splits together")
    parser.add_argument("--seed", type=flags.number_or(), default=0, metavar="N", help="of the simulation (default: 0)")


def run(args: Namespace) -> None:
    from wayfan.datasets import write_demo

    write_demo(args.folder, args.scenes, args.seed)
    say(f"Wrote a simulated competition to {args.folder}. Its test's labels are in gt.csv.")
