"""Blend runs or submission files, report the gain, and write the submission."""

from argparse import ArgumentParser, Namespace

from wayfan.cli import flags
from wayfan.core.progress import say


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("members", nargs="+", metavar="RUN", help="runs, or files of forecasts, also as HELD_OUT+TEST")
    parser.add_argument(
        "--method",
        help="mean, hill_climb, reduce, paired, gmm, kmeans, set_transformer, stack or file.py:Class "
        "(default: by the metric; reduce with --modes or one member)",
    )
    parser.add_argument("--modes", type=int, metavar="K", help="submit K modes, chosen for the metric")
    parser.add_argument("--metric", help="as data_params.metric (default: the first run's)")
    parser.add_argument("--name", metavar="RUN", help="the new run's name (default: METHOD-FIRST+SECOND)")
    flags.add_data(parser)
    flags.add_out(parser, "the submission (default: submissions/RUN.csv)")
    parser.add_argument(
        "--weights", type=_weights, metavar="W,W,...", help="one for each member, in place of fitted ones"
    )
    parser.add_argument("--no-labels", action="store_true", help="train set_transformer on the members' modes alone")


def run(args: Namespace) -> None:
    from wayfan.cli.blend_report import blend_report
    from wayfan.workflows.ensemble import ensemble

    given = {
        key: getattr(args, key) for key in ("method", "name", "data", "out", "weights", "no_labels", "modes", "metric")
    }
    result = ensemble(args.members, **given)
    say(*blend_report(result))
    say(f"Saved as the run '{result.name}'." + (f" Wrote {result.submission}." if result.submission else ""))


def _weights(text: str) -> list[float]:
    return [flags.non_negative(part, "a weight of 0 or more") for part in text.split(",")]
