"""Flags, and types of value, that several commands share."""

import argparse
from collections.abc import Callable
from pathlib import Path


def add_data(parser: argparse.ArgumentParser, purpose: str = "the data folder, in place of data_params.root") -> None:
    parser.add_argument("--data", type=Path, metavar="DIR", help=purpose)


def add_like(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--like", metavar="RUN", help="for a file of forecasts: a run on the same data")


def add_out(parser: argparse.ArgumentParser, purpose: str) -> None:
    parser.add_argument("--out", type=Path, metavar="FILE", help=purpose)


def add_json(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def number_or(*words: str) -> Callable[[str], int | str]:
    def parse(text: str) -> int | str:
        if text not in words and not text.isdecimal():
            raise argparse.ArgumentTypeError(f"'{text}' is not {' or '.join(['a whole number from 0', *words])}")
        return text if text in words else int(text)

    return parse


def count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number from 1")
    return int(text)


def seconds(text: str) -> float:
    return non_negative(text, "a number of seconds")


def non_negative(text: str, noun: str) -> float:
    try:
        if 0 <= float(text) < float("inf"):
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"'{text}' is not {noun}")


def add_format(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--format", help="as data_params.format (default: told from the files)")
