"""The commands and their flags. Nothing heavy is imported here, so that --help is instant."""

import argparse
from collections.abc import Callable
from pathlib import Path

from wayfan import __version__

METHODS = ("gmm", "kmeans", "set_transformer", "stack")


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("wayfan", description="Train, predict, blend and score trajectory forecasts.")
    parser.add_argument("--version", action="version", version=f"wayfan {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for add_arguments in (_train, _predict, _ensemble, _score, _check, _leaderboard, _demo):
        summary = add_arguments.__doc__
        add_arguments(commands.add_parser(add_arguments.__name__[1:], help=summary, description=summary))
    return parser


def _train(parser: argparse.ArgumentParser) -> None:
    """Train an experiment, or carry on its run from the latest checkpoint."""
    parser.add_argument("experiment", metavar="EXP", help="a name in experiments/, a path, or an existing run")
    _add_data(parser)
    parser.add_argument("--name", metavar="RUN", help="the run's name (default: the experiment's)")
    parser.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="override a key, as in train_params.nb_epochs=3"
    )
    parser.add_argument(
        "--fold", type=_number_or("all"), metavar="N|all", help="train one fold, from 0, or all of them"
    )
    start = parser.add_mutually_exclusive_group()
    start.add_argument(
        "--continue-epoch", type=_number_or(), metavar="N", help="go on from NNN.pt; later ones are set aside"
    )
    start.add_argument("--fresh", action="store_true", help="set the old run aside and start again")
    parser.add_argument("--max-steps", type=_number_or(), metavar="N", help="save and exit after this many steps")
    parser.add_argument("--max-duration", type=_seconds, metavar="SECONDS", help="save and exit after this long")


def _predict(parser: argparse.ArgumentParser) -> None:
    """Write a run's validation forecasts into oof/, or its test submission."""
    parser.add_argument("run", metavar="RUN")
    parser.add_argument("--split", choices=("val", "test"), default="val", help="(default: val)")
    parser.add_argument(
        "--epoch",
        type=lambda text: [_number_or("best", "last")(part) for part in text.split(",")],
        action="extend",
        metavar="N|best|last",
        help="the checkpoint (default: best); several, as in 8,9,10, are merged",
    )
    _add_data(parser)
    _add_out(parser, "the submission (default for test: submissions/RUN.csv)")
    parser.add_argument("--tta", action="store_true", help="merge in the forecasts of mirrored scenes")


def _ensemble(parser: argparse.ArgumentParser) -> None:
    """Blend runs and submission files into a new run, report the gain, and write its submission."""
    parser.add_argument("members", nargs="+", metavar="RUN", help="runs, or submission files")
    parser.add_argument("--method", choices=METHODS, help="(default: the one that suits the data set's metric)")
    parser.add_argument("--name", metavar="RUN", help="the new run's name (default: METHOD-FIRST+SECOND)")
    _add_data(parser)
    _add_out(parser, "the submission (default: submissions/RUN.csv)")
    parser.add_argument(
        "--weights", type=_weights, metavar="W,W,...", help="one for each member, in place of fitted ones"
    )
    parser.add_argument("--no-labels", action="store_true", help="train set_transformer on the members' modes alone")


def _score(parser: argparse.ArgumentParser) -> None:
    """Score a submission against ground truth."""
    parser.add_argument("submission", type=Path, metavar="SUBMISSION")
    parser.add_argument("truth", type=Path, metavar="TRUTH", help="a gt.csv, or an OOF file")
    _add_json(parser)


def _check(parser: argparse.ArgumentParser) -> None:
    """Check that the competition would accept a submission."""
    parser.add_argument("submission", type=Path, metavar="SUBMISSION")
    _add_data(parser, "the data folder, to check the rows against its test set")


def _leaderboard(parser: argparse.ArgumentParser) -> None:
    """List the runs in this folder by their validation scores."""
    _add_json(parser)


def _demo(parser: argparse.ArgumentParser) -> None:
    """Write a simulated competition, in the file formats of Kaggle's Lyft data."""
    parser.add_argument("folder", type=Path, metavar="DIR", help="a new or empty folder")
    parser.add_argument("--scenes", type=_number_or(), metavar="N", help="scenes in all three splits together")
    parser.add_argument("--seed", type=_number_or(), default=0, metavar="N")


def _add_data(parser: argparse.ArgumentParser, purpose: str = "the data folder, in place of data_params.root") -> None:
    parser.add_argument("--data", type=Path, metavar="DIR", help=purpose)


def _add_out(parser: argparse.ArgumentParser, purpose: str) -> None:
    parser.add_argument("--out", type=Path, metavar="FILE", help=purpose)


def _add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def _number_or(*words: str) -> Callable[[str], int | str]:
    def parse(text: str) -> int | str:
        if text not in words and not text.isdecimal():
            raise argparse.ArgumentTypeError(f"'{text}' is not {' or '.join(['a whole number from 0', *words])}")
        return text if text in words else int(text)

    return parse


def _seconds(text: str) -> float:
    return _non_negative(text, "a number of seconds")


def _weights(text: str) -> list[float]:
    return [_non_negative(part, "a weight of 0 or more") for part in text.split(",")]


def _non_negative(text: str, noun: str) -> float:
    try:
        if 0 <= float(text) < float("inf"):
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"'{text}' is not {noun}")
