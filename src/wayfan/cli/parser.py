"""The parser, with one subcommand for each module of `commands`."""

import argparse
from importlib import import_module

from wayfan import __version__
from wayfan.core.registry import modules_in


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("wayfan", description="Train, predict, blend and score trajectory forecasts.")
    parser.add_argument("--version", action="version", version=f"wayfan {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, place in modules_in("wayfan.cli.commands").items():
        module = import_module(place)
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        command.set_defaults(run_command=module.run)
        module.add_arguments(command)
    return parser
