"""Write an HTML page with runs' forecasts, scores, learning curves and worst cases."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from wayfan.cli import flags
from wayfan.core.progress import say


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", metavar="RUN", help="runs, ensembles, or files of held-out forecasts")
    flags.add_data(parser)
    flags.add_out(parser, "the page (default: reports/RUN.html)")


def run(args: Namespace) -> None:
    from wayfan.runs.run import Workspace
    from wayfan.workflows.report import write_report

    path = write_report(args.runs, Workspace(Path()), args.data, args.out)
    say(f"Wrote {path} ({path.stat().st_size / 1e6:.1f} MB).")
