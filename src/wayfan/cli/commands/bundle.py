"""Pack a run or an ensemble, with wayfan itself, for a code competition."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from wayfan.core.progress import say


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run or an ensemble")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new folder, or an earlier bundle")


def run(args: Namespace) -> None:
    from wayfan.runs.run import Workspace
    from wayfan.workflows.bundle.bundle import bundle

    size = bundle(args.run, Workspace(Path()), args.out)
    say(f"Wrote {args.out} ({size / 1e6:.1f} MB). Upload it as a data set, and run its notebook.ipynb beside it.")
