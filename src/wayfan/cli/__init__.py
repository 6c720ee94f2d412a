"""The command line: parsing and printing only."""

import logging
import sys
from collections.abc import Sequence

from wayfan.cli import commands
from wayfan.cli.parser import build_parser
from wayfan.core.errors import WayfanError


class _Lines(logging.Handler):
    """Log lines on standard error, above any progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        tqdm.write(("warning: " if record.levelno >= logging.WARNING else "") + record.getMessage(), sys.stderr)


def main(arguments: Sequence[str] | None = None) -> int:
    args = build_parser().parse_args(arguments)
    log = logging.getLogger("wayfan")
    log.handlers, log.propagate = [_Lines()], False
    log.setLevel(logging.INFO)
    try:
        return getattr(commands, args.command)(args) or 0
    except (WayfanError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
    except (MemoryError, RuntimeError) as error:
        if not isinstance(error, MemoryError) and not any(
            sign in str(error) for sign in ("of memory", "allocate memory")
        ):
            raise
        print("error: Out of memory. Raise train_params.accumulation_steps, or lower batch_size.", file=sys.stderr)
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    return 1
