"""List a run's held-out samples, so that a model made elsewhere can join its blends."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from wayfan.cli import flags
from wayfan.core.progress import say


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run or an ensemble")
    parser.add_argument(
        "--split", choices=("val", "train", "test"), default="val", help="to list (default: val, the held-out samples)"
    )
    flags.add_data(parser)
    flags.add_out(parser, "a .csv or .parquet file (default: oof/RUN/SPLIT_samples.csv)")


def run(args: Namespace) -> None:
    from wayfan.runs.run import Workspace
    from wayfan.workflows.folds import write_folds

    path, count = write_folds(args.run, Workspace(Path()), args.split, args.data, args.out)
    say(f"Wrote {count:,} samples to {path}.")
