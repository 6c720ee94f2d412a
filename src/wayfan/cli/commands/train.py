"""Train an experiment, or carry on its run from the latest checkpoint."""

from argparse import ArgumentParser, Namespace

from wayfan.cli import flags
from wayfan.core.errors import WayfanError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("experiment", metavar="EXP", help="a name in experiments/, a path, or an existing run")
    flags.add_data(parser)
    parser.add_argument("--name", metavar="RUN", help="the run's name (default: the experiment's)")
    parser.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="override a key, as in train_params.nb_epochs=3"
    )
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


def run(args: Namespace) -> int:
    from wayfan.training.stopping import Stopper

    stopper = Stopper(args.max_steps, args.max_duration)  # its clock includes the imports below

    from wayfan.experiment.loading import load_experiment
    from wayfan.experiment.yaml_files import parse_yaml
    from wayfan.workflows.resuming import Request, find_experiment_or_run
    from wayfan.workflows.runs import Run
    from wayfan.workflows.train import train

    overrides = {}
    for assignment in args.set:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise WayfanError(f"--set {assignment} has no value. Write it as KEY=VALUE.")
        overrides[key.strip()] = parse_yaml(value, f"--set {key}")
    experiment = load_experiment(find_experiment_or_run(args.experiment), args.data, overrides)
    run = Run(args.name) if args.name else Run.named_after(args.experiment)
    train(run, experiment, Request(args.fold, args.continue_epoch, args.fresh), stopper)
    return 0 if stopper.signal is None else 128 + stopper.signal
