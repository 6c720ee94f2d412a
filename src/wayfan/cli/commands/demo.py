"""Write a simulated competition, in the default format's own files."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from wayfan.cli import flags


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="a new or empty folder")
    parser.add_argument("--scenes", type=flags.number_or(), metavar="N", help="scenes in all three splits together")
    parser.add_argument("--seed", type=flags.number_or(), default=0, metavar="N")


def run(args: Namespace) -> None:
    from wayfan.datasets import write_demo

    write_demo(args.folder, args.scenes, args.seed)
    print(f"Wrote a simulated competition to {args.folder}. The labels of its test split are in gt.csv.")
