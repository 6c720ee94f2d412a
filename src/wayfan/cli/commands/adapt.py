"""Adapt a run to a few tracks of a new site, or measure what that would gain."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from wayfan.cli import flags
from wayfan.cli.launch_flags import add_launch_flags, launch_of
from wayfan.cli.overrides import add_set, overrides_of
from wayfan.core.errors import WayfanError, first_few
from wayfan.core.progress import say
from wayfan.core.terminal import table


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a trained run")
    parser.add_argument(
        "--method", choices=("finetune", "matching"), help="how to adapt (default: finetune, unless RUN can match)"
    )
    parser.add_argument("--fold", type=flags.number_or(), metavar="N", help="of a run with folds (default: 0)")
    flags.add_data(parser)
    add_set(parser, "adapt_params.parts=[head]")
    parser.add_argument("--fresh", action="store_true", help="start again; runs that it made before are set aside")
    parser.add_argument("--max-duration", type=flags.seconds, metavar="SECONDS", help="save and exit after this long")
    flags.add_json(parser)
    episodes = parser.add_argument_group("episodes on held-out data")
    episodes.add_argument("--shots", type=flags.number_or(), metavar="K", help="tracks to adapt on (default: 5)")
    episodes.add_argument("--episodes", type=flags.number_or(), metavar="N", help="how many (default: 40)")
    episodes.add_argument(
        "--split", choices=("val", "test"), help="to draw them from (default: the held-out site if any, or else val)"
    )
    tracks = parser.add_argument_group("your own tracks")
    tracks.add_argument("--tracks", metavar="PATH|EXP", help="labelled data in RUN's format, or an experiment's data")
    tracks.add_argument("--name", metavar="NEW", help="the adapted run's name (default: RUN_adapted)")
    add_launch_flags(parser)


def run(args: Namespace) -> int:
    from wayfan.training.stopping import Stopper

    stopper = Stopper(max_duration=args.max_duration)  # its clock includes the imports below

    from wayfan.research.adaptation.adaptable import open_adaptable
    from wayfan.research.adaptation.adapted_run import save_adapted
    from wayfan.research.adaptation.measuring import run_episodes
    from wayfan.runs.run import Run, Workspace
    from wayfan.training.distributed.launch import joined

    _refuse_idle_flags(args)
    run = Workspace(Path()).existing(args.run)
    given = {key: getattr(args, key) for key in ("method", "shots", "episodes")}
    overrides = overrides_of(args) | {f"adapt_params.{key}": value for key, value in given.items() if value is not None}
    experiment = run.experiment(args.data, overrides)
    with joined(launch_of(args)) as ranks:
        if (source := open_adaptable(run, experiment, args.fold, args.fresh, stopper, ranks)) is None:
            report = None
        elif args.tracks is None:
            report = run_episodes(source, args.split, args.fresh, stopper)
        else:
            report = save_adapted(
                source, args.tracks, Run(args.name or f"{run.name}_adapted", run.workspace), args.fresh, stopper
            )
    if ranks.is_first and args.json:
        print(json.dumps({"is_finished": report is not None, **(report or {})}, indent=2))
    elif ranks.is_first and report:
        say(_episodes_text(report) if args.tracks is None else _adapted_text(report))
    return stopper.exit_code


def _refuse_idle_flags(args: Namespace) -> None:
    if args.tracks is None and args.name:
        raise WayfanError("--name names the run that --tracks saves. Episodes save no run.")
    for flag in ("shots", "episodes", "split") if args.tracks is not None else ():
        if getattr(args, flag) is not None:
            raise WayfanError(f"--{flag} is for episodes. With --tracks, the run adapts once, on all of those tracks.")


def _episodes_text(report: dict[str, Any]) -> str:
    control = {f"{report['metric']}, from no support": report["over_no_support"]} if "over_no_support" in report else {}
    rows = [
        (name, *(f"{value:.4f}" for value in (scores["before"], scores["after"], gain["mean"])), _ends(gain["ci95"]))
        for name, scores in {report["metric"]: report, **control, **report["other_metrics"]}.items()
        for gain in [scores["gain"]]
    ]
    lines = [
        f"{report['run']}, {report['method']}, {report['shots']}-shot: {report['episodes']} episodes on "
        f"{'simulated ' if report['simulated'] else ''}{report['split']} data ({first_few(report['sites'])})",
        table([("", "before", "after", "gain", "95% interval"), *rows]),
    ]
    if chosen := [f"{_choice(float(strength))} in {count}" for strength, count in report["strengths"].items()]:
        lines.append(f"Of these episodes, cross-validation chose {', '.join(chosen)}.")
    return "\n".join([*lines, _verdict(report)])


def _verdict(report: dict[str, Any]) -> str:
    from wayfan.metrics.intervals import MIN_SCENES

    if report["gain"]["ci95"] is None:
        return (
            f"There is too little to tell whether adapting helps. That takes {MIN_SCENES} episodes, and tracks for as "
            f"many separate supports. The data has tracks for {report['separate_supports']:,}."
        )
    low, high = report["gain"]["ci95"]
    verdict = "Adapting helps" if low > 0 else "Adapting makes it worse" if high < 0 else "No gain is shown"
    return f"{verdict}, by {report['metric']}."


def _choice(strength: float) -> str:
    return f"strength {strength:g}" if strength else "no change"


def _ends(interval: tuple[float, float] | None) -> str:
    return f"{interval[0]:.4f} to {interval[1]:.4f}" if interval else "-"


def _adapted_text(report: dict[str, Any]) -> str:
    where = "their validation split" if report["scored_on"] == "val" else "those same tracks, which flatters it"
    lines = [
        f"Saved the run '{report['run']}': {report['adapted_from']}, adapted by {report['method']} to "
        f"{report['shots']:,} {'simulated ' if report['simulated'] else ''}tracks."
    ]
    if report["strength"] is not None:
        lines.append(f"Cross-validation on those tracks chose {_choice(report['strength'])}.")
    lines.append(f"{report['metric']} went from {report['before']:.4f} to {report['after']:.4f} on {where}.")
    if report["coverage"] is not None:
        lines.append(f"Its temperature, and radii for {report['coverage']:.0%}, were fitted again on validation.")
    return "\n".join(lines)
