"""Blend runs and submission files into a new run, report the gain, and write its submission."""

from argparse import ArgumentParser, Namespace

from wayfan.cli import flags, tables

METHODS = ("paired", "gmm", "kmeans", "set_transformer", "stack")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("members", nargs="+", metavar="RUN", help="runs, or submission files")
    parser.add_argument("--method", choices=METHODS, help="(default: the one that suits the data set's metric)")
    parser.add_argument("--name", metavar="RUN", help="the new run's name (default: METHOD-FIRST+SECOND)")
    flags.add_data(parser)
    flags.add_out(parser, "the submission (default: submissions/RUN.csv)")
    parser.add_argument(
        "--weights", type=_weights, metavar="W,W,...", help="one for each member, in place of fitted ones"
    )
    parser.add_argument("--no-labels", action="store_true", help="train set_transformer on the members' modes alone")


def run(args: Namespace) -> None:
    from wayfan.workflows.ensemble import BlendRequest, ensemble

    result = ensemble(
        BlendRequest(args.members, args.method, args.name, args.data, args.out, args.weights, args.no_labels)
    )
    print(tables.blend_report(result))
    print(f"Saved as the run '{result.run.name}'." + (f" Wrote {result.submission}." if result.submission else ""))


def _weights(text: str) -> list[float]:
    return [flags.non_negative(part, "a weight of 0 or more") for part in text.split(",")]
