"""Go from a competition's files to a blended submission, in a given time."""

import time
from argparse import ArgumentParser, Namespace
from pathlib import Path

from wayfan.cli import flags
from wayfan.cli.overrides import add_set, overrides_of
from wayfan.core.progress import say


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="DATA", help="files, folders or globs")
    parser.add_argument("--minutes", type=float, default=10, metavar="N", help="for all calls together (default: 10)")
    parser.add_argument("--metric", help="the competition's, such as min_ade, ade, mse or nll (default: the format's)")
    parser.add_argument("--name", default="fit", metavar="RUN", help="the blend's name (default: fit)")
    add_set(parser, "data_params.units=degrees")
    flags.add_out(parser, "the submission (default: submissions/RUN)")


def run(args: Namespace) -> None:
    began = time.monotonic()  # the imports below count too

    from wayfan.cli.blend_report import fit_report
    from wayfan.runs.run import Run, Workspace
    from wayfan.workflows.fit.fit import fit

    overrides = overrides_of(args) | ({"data_params.metric": args.metric} if args.metric else {})
    result = fit(args.paths, Run(args.name, Workspace(Path())), args.minutes, overrides, args.out, began)
    say(*fit_report(result))
