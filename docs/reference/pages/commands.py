"""commands.md: every command and flag, from the parsers."""

import argparse
from collections.abc import Iterator

from pages.markdown import code, link, table
from wayfan.cli.parser import build_parser

INTRODUCTION = """\
`wayfan COMMAND --help` says the same as this page. In a checkout, `python train.py`, `python predict.py` and
`python ensemble.py` are `wayfan train`, `wayfan predict` and `wayfan ensemble`."""


def blocks() -> Iterator[str]:
    parsers = command_parsers()
    yield from ("# Commands", INTRODUCTION)
    rows = [[link(f"`{name}`", f"wayfan {name}"), _summary(parser)] for name, parser in parsers.items()]
    yield table(["Command", "What it does"], rows)
    for name, parser in parsers.items():
        actions = shown_actions(parser)
        usage = [_written(action) for action in actions if action.required or not action.option_strings]
        usage += ["[OPTIONS]"] if len(usage) < len(actions) else []
        yield from (f"## `wayfan {name}`", _summary(parser), code(" ".join(["wayfan", name, *usage]), "text"))
        yield table(["Argument", "Meaning"], [[f"`{_written(action)}`", _meaning(action)] for action in actions])


def command_parsers() -> dict[str, argparse.ArgumentParser]:
    # argparse has no public way to list what a parser takes.
    (commands,) = (action for action in build_parser()._actions if isinstance(action, argparse._SubParsersAction))
    return dict(commands.choices)


def shown_actions(parser: argparse.ArgumentParser) -> list[argparse.Action]:
    actions = [action for action in parser._actions if action.dest != "help" and action.help != argparse.SUPPRESS]
    return sorted(actions, key=lambda action: bool(action.option_strings))


def _summary(parser: argparse.ArgumentParser) -> str:
    return " ".join((parser.description or "").split())


def _written(action: argparse.Action) -> str:
    name = str(action.metavar or "|".join(map(str, action.choices or ())) or action.dest.upper())
    values = {0: "", "?": f"[{name}]", "*": f"[{name}...]", "+": f"{name}..."}
    value = values.get(action.nargs) if action.nargs in values else name
    if isinstance(action.metavar, tuple):
        value = " ".join(action.metavar)
    return f"{', '.join(action.option_strings)} {value}".strip()


def _meaning(action: argparse.Action) -> str:
    return (action.help or "") % vars(action)
