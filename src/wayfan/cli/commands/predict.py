"""Score a run on validation, or write its submission for the test."""

from argparse import ArgumentParser, Namespace

from wayfan.cli import flags
from wayfan.cli.launch_flags import add_launch_flags, launch_of
from wayfan.core.progress import say


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run, an ensemble or a submission file")
    parser.add_argument(
        "--split", choices=("val", "test"), default="val", help="score val, or submit test (default: val)"
    )
    parser.add_argument(
        "--epoch",
        type=lambda text: [flags.number_or("best", "last")(part) for part in text.split(",")],
        action="extend",
        metavar="N|best|last",
        help="the checkpoint (default: best); several, as in 8,9,10, are merged",
    )
    flags.add_data(parser)
    flags.add_like(parser)
    flags.add_out(parser, "the submission (default for test: submissions/RUN.csv)")
    parser.add_argument("--tta", action="store_true", help="merge in the forecasts of mirrored scenes")
    add_launch_flags(parser)


def run(args: Namespace) -> None:
    from wayfan.metrics.wording import describe, describe_others
    from wayfan.workflows.predict import predict

    launch = launch_of(args)
    given = {key: getattr(args, key) for key in ("split", "tta", "data", "like", "out")}
    result = predict(args.run, **given, epoch=args.epoch or "best", launch=launch)
    if not launch.ranks().is_first:
        return
    if result.metrics:
        where = ", on the test split" if args.split == "test" else ""
        say(f"{result.name}{where}: {describe(result.metrics, result.metrics['simulated'], result.unit)}.")
        for line in describe_others(result.metrics, result.unit):
            say(line)
        if "covered" in result.metrics:
            say(f"The radii cover {result.metrics['covered']:.1%} of its steps.")
    written = [f"{result.oof}/" if args.split == "val" else None, result.submission]
    say(f"Wrote {' and '.join(map(str, filter(None, written)))}.")
