"""Write a run's validation forecasts into oof/, or its test submission."""

from argparse import ArgumentParser, Namespace

from wayfan.cli import flags
from wayfan.cli.launch_flags import add_launch_flags, launch_of


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN")
    parser.add_argument("--split", choices=("val", "test"), default="val", help="(default: val)")
    parser.add_argument(
        "--epoch",
        type=lambda text: [flags.number_or("best", "last")(part) for part in text.split(",")],
        action="extend",
        metavar="N|best|last",
        help="the checkpoint (default: best); several, as in 8,9,10, are merged",
    )
    flags.add_data(parser)
    flags.add_out(parser, "the submission (default for test: submissions/RUN.csv)")
    parser.add_argument("--tta", action="store_true", help="merge in the forecasts of mirrored scenes")
    add_launch_flags(parser)


def run(args: Namespace) -> None:
    from wayfan.metrics.scores import describe
    from wayfan.runs.predictor import CheckpointChoice
    from wayfan.runs.run import Run
    from wayfan.training.distributed.launch import joined
    from wayfan.workflows import predict

    run = Run.existing(args.run)
    choice = CheckpointChoice(tuple(dict.fromkeys(args.epoch or ["best"])), args.tta)
    with joined(launch_of(args)) as ranks:
        if args.split == "test":
            path, scores = predict.submit(run, args.data, choice, args.out, ranks)
            report = f"{run.name}, on the test split: {describe(scores, scores['simulated'])}.\n" if scores else ""
            report += f"Wrote {path}."
        else:
            metrics = predict.validate(run, args.data, choice, args.out, ranks)
            written = f"{run.oof / choice.variant}/{f' and {args.out}' if args.out else ''}"
            report = f"{run.name}: {describe(metrics, metrics['simulated'])}.\nWrote {written}."
    if ranks.is_first:
        print(report)
