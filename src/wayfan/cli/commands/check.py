"""Check that the competition would accept a submission."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from wayfan.cli import flags


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("submission", type=Path, metavar="SUBMISSION")
    flags.add_data(parser, "the data folder, to check the rows against its test set")
    flags.add_format(parser)


def run(args: Namespace) -> None:
    from wayfan.workflows.submissions import check_submission

    rows = len(check_submission(args.submission, Path(), args.data, args.format))
    ids = (
        f"exactly the test set of {args.data}" if args.data else "not compared with a test set, as --data was not given"
    )
    print(f"{args.submission} is valid. Its {rows:,} rows are {ids}.")
