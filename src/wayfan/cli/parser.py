"""The parser, with one subcommand for each module of `commands`."""

import argparse

from wayfan import __version__
from wayfan.core.registry import find_module, module_names

_COMMANDS = "wayfan.cli.commands"


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("wayfan", description="Train, predict, blend and score trajectory forecasts.")
    parser.add_argument("--version", action="version", version=f"wayfan {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name in module_names(_COMMANDS):
        module = find_module(_COMMANDS, name, "command")
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        command.set_defaults(run_command=module.run)
        module.add_arguments(command)
    return parser
