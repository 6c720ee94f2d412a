"""The --set flag."""

from argparse import ArgumentParser, Namespace
from typing import Any

from wayfan.core.errors import WayfanError


def add_set(parser: ArgumentParser, example: str) -> None:
    parser.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help=f"override a key, as in {example}"
    )


def overrides_of(args: Namespace) -> dict[str, Any]:
    from wayfan.experiment.yaml_files import parse_yaml

    overrides = {}
    for assignment in args.set:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise WayfanError(f"--set {assignment} has no value. Write it as KEY=VALUE.")
        overrides[key.strip()] = parse_yaml(value, f"--set {key}")
    return overrides
