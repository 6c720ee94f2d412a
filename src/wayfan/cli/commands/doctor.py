"""Print what a bug report needs, and what is wrong with this machine or installation."""

import json
from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from typing import TYPE_CHECKING

from wayfan.cli import flags
from wayfan.core.progress import say
from wayfan.core.terminal import table

if TYPE_CHECKING:
    from wayfan.workflows.doctor import Diagnosis


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--run", action="store_true", help="also train, stop, resume, predict and blend small models")
    flags.add_json(parser)


def run(args: Namespace) -> int:
    from wayfan.workflows.doctor import diagnose

    found = diagnose()
    if not args.json:
        say(_report(found))
    checks = []
    if args.run and found.device is not None:
        from wayfan.workflows.doctor_run import run_checks

        if not args.json:
            say("\nTrying the main job on simulated data:")
        for check in run_checks(found.device):
            checks.append(check)
            if not args.json:
                title = f"{check.device:6} {check.precision} {check.model:6} {check.part:7}"
                say(f"{'pass' if check.passed else 'FAIL'}  {title}  {check.detail}")
    passed = sum(check.passed for check in checks)
    if args.json:
        print(json.dumps(asdict(found) | {"checks": [asdict(check) for check in checks]}))
    elif args.run:
        say(f"{passed} of {len(checks)} parts passed." if checks else "Nothing was run, as no device can be used.")
    return 1 if found.problems or passed < len(checks) else 0


def _report(found: "Diagnosis") -> str:
    rows = [*found.versions.items(), *found.devices.items()]
    if found.device is not None:
        rows.append(("training uses", f"{found.device} in {found.precision}"))
        rows.append(("threads", f"{found.threads}; usable cores: {found.cores}"))
    rows += found.variables.items()
    rows += [("free disk", f"{free:,} GB in {folder}") for folder, free in found.free_gb.items()]
    rows.append(("missing extras", ", ".join(found.missing_extras) or "none"))
    problems = "\n".join(f"problem: {problem}" for problem in found.problems)
    return f"{table(rows, text_columns=2)}\n\n{problems or 'No problem was found.'}"
