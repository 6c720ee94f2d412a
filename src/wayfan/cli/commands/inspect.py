"""Compare an experiment's splits before training: counts, gaps, jumps and speeds."""

import logging
from argparse import ArgumentParser, Namespace
from pathlib import Path

from wayfan.cli import flags
from wayfan.cli.overrides import add_set, overrides_of
from wayfan.core.progress import say
from wayfan.core.terminal import table

log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("experiment", metavar="EXP", help="a name in experiments/, a path, or an existing run")
    flags.add_data(parser)
    flags.add_out(parser, "the page (default: reports/EXP_data.html)")
    add_set(parser, "data_params.folds=5")


def run(args: Namespace) -> None:
    from wayfan.analysis.report.tables import table_of
    from wayfan.runs.run import Workspace
    from wayfan.workflows.inspect import inspect_data

    found = inspect_data(args.experiment, args.data, overrides_of(args), args.out, Workspace(Path()))
    summary = table_of(found.summary)
    say(table([summary.header, *summary.rows]), *found.notes, f"Wrote {found.page}.")
    for warning in found.warnings:
        log.warning(warning)
