"""Search for the best augmentation policy, and train with it if it helps."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from wayfan.cli import flags
from wayfan.cli.launch_flags import add_launch_flags, launch_of
from wayfan.cli.overrides import add_set, overrides_of


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("experiment", metavar="EXP", help="a name in experiments/, a path, or an existing search")
    flags.add_data(parser)
    parser.add_argument("--name", metavar="RUN", help="of the search and its final run (default: EXP_search)")
    add_set(parser, "search_params.trials=200")
    parser.add_argument("--fresh", action="store_true", help="set the old search and its run aside, and start again")
    parser.add_argument("--max-steps", type=flags.number_or(), metavar="N", help="save and exit after this many steps")
    parser.add_argument("--max-duration", type=flags.seconds, metavar="SECONDS", help="save and exit after this long")
    add_launch_flags(parser)


def run(args: Namespace) -> int:
    from wayfan.training.stopping import Stopper

    stopper = Stopper(args.max_steps, args.max_duration)  # its clock includes the imports below

    from wayfan.research.search.record import default_run, find_experiment_or_search
    from wayfan.research.search.search import search
    from wayfan.runs.run import Run, Workspace
    from wayfan.training.distributed.launch import joined

    workspace = Workspace(Path())
    run = Run(args.name, workspace) if args.name else default_run(args.experiment, workspace)
    path = find_experiment_or_search(args.experiment, workspace)
    with joined(launch_of(args)) as ranks:
        search(run, path, args.data, overrides_of(args), args.fresh, stopper, ranks)
    return stopper.exit_code
