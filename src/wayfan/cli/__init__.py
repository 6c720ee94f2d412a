"""The command line: parsing and printing only."""

import atexit
import gc
import sys
from collections.abc import Sequence

from wayfan.cli.parser import build_parser
from wayfan.core.errors import WayfanError
from wayfan.core.progress import reporting, say

_OUT_OF_MEMORY = "Out of memory. Raise train_params.accumulation_steps, or lower batch_size."
# Failures that settings cause, and that can be told only by their text
_TORCH_FAILURES = {
    "MemoryError": _OUT_OF_MEMORY,
    "allocate memory": _OUT_OF_MEMORY,
    "more than 1 value per channel": "Batch norm needs two samples in each pass. Raise train_params.batch_size.",
}


def main(arguments: Sequence[str] | None = None) -> int:
    args = build_parser().parse_args(arguments)
    gc.set_threshold(20_000)  # by default the collector walks PyTorch's objects again and again as they are imported
    atexit.register(gc.freeze)  # collecting PyTorch's objects on the way out takes a second
    try:
        with reporting(details=args.verbose):
            return args.run_command(args) or 0
    except (WayfanError, OSError) as error:
        say(f"error: {error}", file=sys.stderr)
    except (MemoryError, RuntimeError, ValueError) as error:
        advice = [advice for sign, advice in _TORCH_FAILURES.items() if sign in repr(error)]
        if not advice:
            raise
        say(f"error: {advice[0]}", file=sys.stderr)
    except KeyboardInterrupt:
        say("Interrupted.", file=sys.stderr)
        return 130
    return 1
