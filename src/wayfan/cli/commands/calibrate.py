"""Calibrate a run's confidences, and give each forecast a radius for the truth."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from wayfan.cli import flags
from wayfan.core.progress import say


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run or an ensemble")
    parser.add_argument(
        "--coverage", type=float, default=0.9, help="how often the truth is to lie within the radius (default: 0.9)"
    )
    flags.add_data(parser)


def run(args: Namespace) -> None:
    from wayfan.metrics.wording import TOO_FEW_SCENES
    from wayfan.runs.run import Workspace
    from wayfan.workflows.calibrate import calibrate

    result = calibrate(args.run, Workspace(Path()), args.coverage, args.data)
    samples = f"{result.samples:,} {'simulated ' if result.simulated else ''}held-out samples"
    say(f"Temperature {result.calibration.temperature:.2f}, and radii for {100 * args.coverage:g}%, from {samples}.")
    if result.covered is not None:
        interval = "95% interval by scene {:.1%} to {:.1%}".format(*result.ci95) if result.ci95 else TOO_FEW_SCENES
        say(f"On scenes not used for the fit, they cover {result.covered:.1%} of steps, {interval}.")
    say(f"Wrote {result.path}. Forecasts now use it, and long tables have a column `radius`.")
