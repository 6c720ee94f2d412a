"""Look at a data set, say what it holds, and write an experiment that trains on it."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from wayfan.cli.overrides import add_set, overrides_of
from wayfan.core.progress import say


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="files, folders or globs")
    parser.add_argument("--name", required=True, metavar="EXP", help="the experiment goes to experiments/EXP.yaml")
    add_set(parser, "data_params.x=east")


def run(args: Namespace) -> None:
    from wayfan.runs.run import Workspace
    from wayfan.workflows.init import init

    path, found = init(args.paths, args.name, Workspace(Path()), overrides_of(args))
    say(found.summary(path), f"Wrote {path}. Next: wayfan train {path.stem}")
