"""Train an experiment, or carry on its run from the latest checkpoint."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from wayfan.cli import flags
from wayfan.cli.launch_flags import add_launch_flags, launch_of, spellings
from wayfan.cli.overrides import add_set, overrides_of
from wayfan.core.errors import WayfanError

if TYPE_CHECKING:
    from wayfan.experiment.schema import Experiment


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("experiment", metavar="EXP", help="a name in experiments/, a path, or an existing run")
    flags.add_data(parser)
    parser.add_argument("--name", metavar="RUN", help="the run's name (default: the experiment's)")
    add_set(parser, "train_params.nb_epochs=3")
    parser.add_argument(
        "--fold", type=flags.number_or("all"), metavar="N|all", help="train one fold, from 0, or all of them"
    )
    start = parser.add_mutually_exclusive_group()
    start.add_argument(
        "--continue-epoch", type=flags.number_or(), metavar="N", help="go on from NNN.pt; later ones are set aside"
    )
    start.add_argument("--fresh", action="store_true", help="set the old run aside and start again")
    parser.add_argument("--max-steps", type=flags.number_or(), metavar="N", help="save and exit after this many steps")
    parser.add_argument("--max-duration", type=flags.seconds, metavar="SECONDS", help="save and exit after this long")
    add_launch_flags(parser)
    gavel = parser.add_argument_group("the Gavel scheduler")
    gavel.add_argument(*spellings("enable_gavel_iterator"), action="store_true", help="take leases from Gavel")
    gavel.add_argument(
        *spellings("checkpoint_dir"), type=Path, metavar="DIR", help="keep the run under DIR, not the current folder"
    )
    gavel.add_argument(
        *spellings("total_steps"), type=flags.number_or(), metavar="N", help="the run's steps, summed over its ranks"
    )


def run(args: Namespace) -> int:
    from wayfan.training.stopping import Stopper

    stopper = Stopper(args.max_steps, args.max_duration)  # its clock includes the imports below

    from wayfan.runs.resuming import TrainOptions
    from wayfan.runs.run import Run
    from wayfan.training.distributed.launch import joined
    from wayfan.workflows.training.scheduled import gavel_lease, is_granted_to_all
    from wayfan.workflows.training.train import train

    launch = launch_of(args)
    options = TrainOptions(args.fold, args.continue_epoch, args.fresh)
    experiment = _experiment(args, launch.ranks().size)
    run = Run(args.name or Run.named_after(args.experiment).name, args.checkpoint_dir or Path())
    lease = None
    if args.enable_gavel_iterator:
        if args.checkpoint_dir is None or args.total_steps is None:
            raise WayfanError("--enable_gavel_iterator needs --checkpoint_dir and --total_steps, which Gavel adds.")
        stopper.lease = lease = gavel_lease(args.checkpoint_dir, experiment, options)
    with joined(launch) as ranks:
        if lease is None or is_granted_to_all(lease, ranks):
            train(run, experiment, options, stopper, ranks)
    return stopper.exit_code


def _experiment(args: Namespace, rank_count: int) -> "Experiment":
    from wayfan.experiment.loading import load_experiment
    from wayfan.runs.resuming import find_experiment_or_run

    overrides = overrides_of(args)
    if args.total_steps is not None:
        overrides["train_params.total_steps"] = -(-args.total_steps // rank_count)
    return load_experiment(find_experiment_or_run(args.experiment), args.data, overrides)
