"""Try many settings of an experiment, and write the best as experiments/RUN_best.yaml."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from wayfan.cli import flags
from wayfan.cli.overrides import add_set, overrides_of
from wayfan.core.progress import say
from wayfan.core.terminal import table

if TYPE_CHECKING:
    from wayfan.workflows.sweep.sweep import SweepResult

TRIALS_SHOWN = 20
_STATES = {"running": "unfinished", "finished": "finished", "failed": "failed"}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("experiment", metavar="EXP", help="a name in experiments/, a path, or an existing sweep")
    flags.add_data(parser)
    parser.add_argument("--name", metavar="RUN", help="the sweep's name (default: the experiment's)")
    parser.add_argument("--trials", type=flags.count, metavar="N", help="in all, with those done before (default: 20)")
    parser.add_argument(
        "--jobs", type=flags.count, metavar="N", help="trials at once (default: one for each GPU, or 1)"
    )
    add_set(parser, "train_params.nb_epochs=3")
    parser.add_argument("--fresh", action="store_true", help="set the old sweep and its trials aside, and start again")
    parser.add_argument("--max-duration", type=flags.seconds, metavar="SECONDS", help="save and exit after this long")


def run(args: Namespace) -> int:
    from wayfan.training.stopping import Stopper

    stopper = Stopper(max_duration=args.max_duration)  # its clock includes the imports below

    from wayfan.runs.run import Workspace
    from wayfan.workflows.sweep.sweep import sweep

    overrides = overrides_of(args)
    if args.data is not None:
        overrides["data_params.root"] = str(args.data.expanduser().absolute())
    if args.trials is not None:
        overrides["sweep_params.trials"] = args.trials
    workspace = Workspace(Path())
    result = sweep(
        args.experiment, workspace, stopper, name=args.name, overrides=overrides, jobs=args.jobs, fresh=args.fresh
    )
    if result.best_path is not None:
        say(_report(result))
    return stopper.exit_code


def _report(result: "SweepResult") -> str:
    from wayfan.experiment.yaml_files import flow_yaml

    keys = list(dict.fromkeys([*result.importances, *(key for trial in result.trials for key in trial.settings)]))
    rows = [["trial", "state", result.gauge.heading, *(key.split(".", 1)[-1] for key in keys)]]
    for place, trial in enumerate(result.trials):
        if place < TRIALS_SHOWN or not trial.settings:
            values = [trial.settings.get(key, "-") for key in keys]
            rows.append(
                [
                    str(trial.number) if trial.settings else f"{trial.number} (start)",
                    f"pruned at {max(trial.curve)}%" if trial.state == "pruned" else _STATES[trial.state],
                    "-" if trial.score is None else result.gauge.number(trial.score),
                    *(f"{value:.3g}" if isinstance(value, float) else flow_yaml(value).strip("'") for value in values),
                ]
            )
    lines = [table(rows, text_columns=2), ""]
    if result.importances:
        shares = ", ".join(f"{key} {share:.0%}" for key, share in result.importances.items())
        lines.append(f"What set the best trials apart, roughly: {shares}.")
    elif not result.has_enough_scenes:
        lines.append("Validation has too few scenes to tell these trials apart, or which keys mattered.")
    else:
        lines.append("There are too few trials to tell which keys mattered.")
    scenes = "simulated validation scenes" if result.is_simulated else "validation scenes"
    lines += [
        f"Wrote {result.best_path}, from trial {result.trials[0].number}.",
        f"The best of {len(result.trials)} trials is partly luck, with one seed on these {scenes}.",
        "Train it and the start again with another seed, and compare them with `wayfan leaderboard`.",
    ]
    return "\n".join(lines)
