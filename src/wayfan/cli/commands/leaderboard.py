"""List the runs in this folder by their validation scores."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from wayfan.cli import flags, tables


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("files", nargs="*", metavar="FILE", help="files of held-out forecasts to rank among the runs")
    flags.add_like(parser)
    flags.add_json(parser)


def run(args: Namespace) -> None:
    from wayfan.runs.run import Workspace
    from wayfan.workflows.leaderboard import leaderboard

    entries = leaderboard(Workspace(Path()), args.files, args.like)
    print(json.dumps(entries) if args.json else tables.leaderboard_report(entries))
