"""List the runs in this folder by their validation scores."""

import json
from argparse import ArgumentParser, Namespace

from wayfan.cli import flags, tables


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_json(parser)


def run(args: Namespace) -> None:
    from wayfan.workflows.leaderboard import leaderboard

    entries = leaderboard()
    print(json.dumps(entries) if args.json else tables.leaderboard_report(entries))
