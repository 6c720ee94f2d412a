"""One function for each command. Each imports its own workflow, so that a light command stays light."""

import json
from argparse import Namespace

from wayfan.cli import tables
from wayfan.core.errors import WayfanError


def train(args: Namespace) -> int:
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


def predict(args: Namespace) -> None:
    from wayfan.metrics.scores import describe
    from wayfan.workflows import outputs
    from wayfan.workflows.predictor import Choice
    from wayfan.workflows.runs import Run

    run, choice = Run.existing(args.run), Choice(tuple(dict.fromkeys(args.epoch or ["best"])), args.tta)
    if args.split == "test":
        print(f"Wrote {outputs.submit(run, args.data, choice, args.out)}.")
        return
    metrics = outputs.validate(run, args.data, choice, args.out)
    print(f"{run.name}: {describe(metrics, metrics['simulated'])}.")
    print(f"Wrote {run.oof / choice.variant}/{f' and {args.out}' if args.out else ''}.")


def ensemble(args: Namespace) -> None:
    from wayfan.workflows.ensemble import BlendRequest, ensemble

    result = ensemble(
        BlendRequest(args.members, args.method, args.name, args.data, args.out, args.weights, args.no_labels)
    )
    print(tables.blend_report(result))
    print(f"Saved as the run '{result.run.name}'." + (f" Wrote {result.submission}." if result.submission else ""))


def leaderboard(args: Namespace) -> None:
    from wayfan.workflows.leaderboard import leaderboard

    entries = leaderboard()
    print(json.dumps(entries) if args.json else tables.leaderboard_report(entries))


def score(args: Namespace) -> None:
    from wayfan.metrics.scores import describe
    from wayfan.workflows.submissions import score_submission

    scores = score_submission(args.submission, args.truth)
    print(json.dumps(scores) if args.json else f"{args.submission}: {describe(scores, scores['simulated'])}.")


def check(args: Namespace) -> None:
    from wayfan.workflows.submissions import check_submission

    rows = len(check_submission(args.submission, args.data))
    ids = (
        f"exactly the test set of {args.data}" if args.data else "not compared with a test set, as --data was not given"
    )
    print(f"{args.submission} is valid. Its {rows:,} rows are {ids}.")


def demo(args: Namespace) -> None:
    from wayfan.simulation.competition import DEFAULT_SCENES, write_competition

    write_competition(args.folder, DEFAULT_SCENES if args.scenes is None else args.scenes, args.seed)
    print(f"Wrote a simulated competition to {args.folder}. The labels of its test split are in gt.csv.")
