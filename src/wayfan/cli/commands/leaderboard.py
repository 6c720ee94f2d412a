"""Rank this folder's runs by validation score, and say which gaps are beyond noise."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from wayfan.cli import flags, typesetting
from wayfan.core.progress import say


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
    form = parser.add_mutually_exclusive_group()
    flags.add_json(form)
    form.add_argument("--markdown", action="store_true", help="print the table as Markdown")
    form.add_argument("--latex", action="store_true", help="print the table as LaTeX, for the package booktabs")


def run(args: Namespace) -> None:
    from wayfan.cli.leaderboard_report import leaderboard_report, typeset_leaderboard, with_sweeps_folded
    from wayfan.runs.run import Workspace
    from wayfan.workflows.leaderboard.public import note_public_score
    from wayfan.workflows.leaderboard.ranking import leaderboard
    from wayfan.workflows.sweep.record import sweeps_by_trial

    workspace = Workspace(Path())
    for submission, score in args.public:
        note_public_score(workspace, submission, score)
    entries = leaderboard(workspace, args.files, args.like)
    if args.json:
        print(json.dumps(entries))
        return
    if not args.verbose:
        entries = with_sweeps_folded(entries, sweeps_by_trial(workspace))
    if args.markdown or args.latex:
        print(typeset_leaderboard(entries, typesetting.latex if args.latex else typesetting.markdown))
    else:
        say(leaderboard_report(entries, args.verbose))
