"""Train an experiment, or carry on its run from the latest checkpoint."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from wayfan.cli import flags
from wayfan.cli.launch_flags import add_launch_flags, launch_of, spellings
from wayfan.cli.overrides import add_set, overrides_of


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("experiment", metavar="EXP", help="a name in experiments/, a path, or an existing run")
    flags.add_data(parser)
    parser.add_argument("--name", metavar="RUN", help="the run's name (default: the experiment's)")
    add_set(parser, "train_params.nb_epochs=3")
    parser.add_argument(
        "--fold", type=flags.number_or("all"), metavar="N|all", help="train one fold, from 0, or all of them"
    )
    parser.add_argument("--seeds", type=flags.count, default=1, metavar="N", help="train N runs, and blend them")
    parser.add_argument(
        "--jobs", type=flags.count, metavar="N", help="folds or seeds at once (default: as suits model and machine)"
    )
    parser.add_argument("--full", action="store_true", help="then refit as RUN_full, with nothing held out")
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

    from wayfan.workflows.train import Process, train

    process = Process(stopper, launch_of(args), args.checkpoint_dir, args.total_steps, args.enable_gavel_iterator)
    given = {key: getattr(args, key) for key in ("name", "data", "fold", "seeds", "full", "fresh", "continue_epoch")}
    train(args.experiment, **given, jobs=args.jobs, overrides=overrides_of(args), process=process)
    return stopper.exit_code
