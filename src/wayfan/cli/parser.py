"""The parser, with one subcommand for each module of `commands`."""

import argparse
import sys
import textwrap
from functools import partial
from importlib import import_module
from typing import NoReturn

from wayfan import __version__
from wayfan.core.terminal import fitted, width

GROUPS = {
    "Train and submit": ("fit", "train", "predict", "ensemble"),
    "Prepare data": ("init", "inspect", "demo"),
    "Judge results": ("leaderboard", "report", "score", "check"),
    "Improve a model": ("sweep", "search", "pretrain", "adapt", "calibrate"),
    "Use it elsewhere": ("export", "bundle", "folds"),
    "Find a fault": ("doctor",),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """With no command, list them all."""
        sys.stderr.write(self.format_help() if message.endswith("required: COMMAND") else self.format_usage())
        self.exit(2, fitted(f"error: {message}") + "\n")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        "wayfan",
        usage="wayfan COMMAND ...",
        epilog="Start with `wayfan fit DATA`. `wayfan COMMAND --help` lists a command's flags.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"wayfan {__version__}")
    commands = parser.add_subparsers(
        prog="wayfan", dest="command", required=True, metavar="COMMAND", help=argparse.SUPPRESS
    )
    formatter = partial(argparse.HelpFormatter, width=width())
    lines = ["Train, predict, blend and score trajectory forecasts."]
    for title, names in GROUPS.items():  # argparse cannot group commands itself
        lines += ["", f"{title}:"]
        for name in names:
            module = import_module(f"wayfan.cli.commands.{name}")
            command = commands.add_parser(name, description=module.__doc__, formatter_class=formatter)
            command.set_defaults(run_command=module.run)
            module.add_arguments(command)
            command.add_argument("--verbose", action="store_true", help="also show the details that are left out")
            lines += textwrap.wrap(f"  {name:13}{module.__doc__}", width(), subsequent_indent=" " * 15)
    parser.description = "\n".join(lines)
    return parser
