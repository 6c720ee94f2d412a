"""Check that the competition would accept a submission."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from wayfan.cli import flags
from wayfan.core.progress import say


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("submission", type=Path, metavar="SUBMISSION", help="the file to check")
    flags.add_data(parser, "the data folder, to check the rows against its test set")
    flags.add_format(parser)


def run(args: Namespace) -> None:
    from wayfan.workflows.submissions import check_submission

    say(f"{args.submission} is valid. {check_submission(args.submission, Path(), args.data, args.format)}")
