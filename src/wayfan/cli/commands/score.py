"""Score a submission against ground truth."""

import json
import math
from argparse import ArgumentParser, Namespace
from pathlib import Path

from wayfan.cli import flags
from wayfan.core.progress import say

UNITS = ("m", "cm", "mm", "km", "ft", "yd", "degrees", "px", "unknown")


def units(text: str) -> str | tuple[float, float]:
    if text in UNITS:
        return text
    x, y = map(float, text.split(","))
    if not (0 < x < math.inf and 0 < y < math.inf):
        raise ValueError(text)
    return x, y


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("submission", type=Path, metavar="SUBMISSION", help="a submission, a long table or an OOF file")
    parser.add_argument("truth", type=Path, metavar="TRUTH", help="a ground-truth or OOF file, or a benchmark's folder")
    parser.add_argument(
        "--units",
        type=units,
        default="m",
        help=f"of two long tables: {', '.join(UNITS)}, or the metres in one as X,Y (default: m)",
    )
    flags.add_format(parser)
    parser.add_argument("--metric", help="the headline score: a name, or file.py:Class (default: the format's)")
    flags.add_like(parser)
    flags.add_json(parser)


def run(args: Namespace) -> None:
    from wayfan.metrics.wording import describe, describe_others
    from wayfan.workflows.submissions import score_with_unit

    scores, unit = score_with_unit(args.submission, args.truth, args.units, args.format, args.metric, args.like, Path())
    if args.json:
        print(json.dumps(scores))
    else:
        say(f"{args.submission}: {describe(scores, scores['simulated'], unit)}.", *describe_others(scores, unit))
