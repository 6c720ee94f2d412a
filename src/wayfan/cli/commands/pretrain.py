"""Train one model on several data sets, for other runs to start from."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from wayfan.cli.overrides import add_set, overrides_of
from wayfan.core.progress import say


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "data", nargs="+", metavar="DATA", help="an experiment, or a data set's file or folder; the first validates"
    )
    parser.add_argument("--name", default="pretrained", metavar="RUN", help="of the run and of its experiment")
    parser.add_argument("--like", metavar="EXP", help="take its model and recipe (default: the first data set's)")
    add_set(parser, "train_params.nb_epochs=30")


def run(args: Namespace) -> None:
    from wayfan.runs.run import Workspace
    from wayfan.workflows.pretrain import write_pretraining
    from wayfan.workflows.train import train

    path = write_pretraining(args.data, args.name, args.like, Workspace(Path()))
    result = train(path, overrides=overrides_of(args))
    say(f"Wrote {path}. Next: wayfan train {args.like or 'EXP'} --set train_params.init_from={result.name}")
