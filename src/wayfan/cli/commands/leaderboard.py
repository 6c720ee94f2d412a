"""List the runs in this folder by their validation scores, and say which gaps are beyond noise."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from wayfan.cli import flags


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("files", nargs="*", metavar="FILE", help="files of held-out forecasts to rank among the runs")
    parser.add_argument(
        "--public",
        nargs=2,
        action="append",
        default=[],
        metavar=("SUBMISSION", "SCORE"),
        help="note the organiser's score of a file in submissions/, or of a run",
    )
    flags.add_like(parser)
    flags.add_json(parser)


def run(args: Namespace) -> None:
    from wayfan.cli.leaderboard_report import leaderboard_report
    from wayfan.runs.run import Workspace
    from wayfan.workflows.leaderboard.public import note_public_score
    from wayfan.workflows.leaderboard.ranking import leaderboard

    workspace = Workspace(Path())
    for submission, score in args.public:
        note_public_score(workspace, submission, score)
    entries = leaderboard(workspace, args.files, args.like)
    print(json.dumps(entries) if args.json else leaderboard_report(entries))
