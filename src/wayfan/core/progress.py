"""Progress on standard error: a bar on a terminal, and an occasional plain line anywhere else."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Self

from tqdm import tqdm

log = logging.getLogger(__name__)

SECONDS_BETWEEN_LINES = 15


class _Lines(logging.Handler):
    """Log lines on standard error, above any progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(("warning: " if record.levelno >= logging.WARNING else "") + record.getMessage(), sys.stderr)


class _Relay(logging.Handler):
    def __init__(self, send: Callable[[tuple[int, str]], object]) -> None:
        super().__init__()
        self._send = send

    def emit(self, record: logging.LogRecord) -> None:
        self._send((record.levelno, record.getMessage()))


def reporting(verbose: bool = True) -> AbstractContextManager[None]:
    """Show notes, warnings and progress meanwhile, or none of them."""
    return _logging_to(_relay() or _Lines(), logging.INFO if verbose else logging.ERROR)


def relaying(send: Callable[[tuple[int, str]], object], level: int) -> AbstractContextManager[None]:
    """Meanwhile send each line's level and text to the process that has the terminal, and draw no bars."""
    return _logging_to(_Relay(send), level)


def _relay() -> _Relay | None:
    return next((handler for handler in logging.getLogger("wayfan").handlers if isinstance(handler, _Relay)), None)


@contextmanager
def _logging_to(handler: logging.Handler, new_level: int) -> Iterator[None]:
    logger = logging.getLogger("wayfan")
    handlers = logger.handlers
    propagate = logger.propagate
    level = logger.level
    logger.handlers = [handler]
    logger.propagate = False
    logger.setLevel(new_level)
    try:
        yield
    finally:
        logger.handlers = handlers
        logger.propagate = propagate
        logger.setLevel(level)


class Progress:
    def __init__(self, title: str, total: int, unit: str, done: int = 0) -> None:
        self.title = title
        self.total = total
        self.unit = unit
        self.done = done
        self._status = ""
        self._last_line = time.monotonic()
        self._bar = None
        if sys.stderr.isatty() and log.isEnabledFor(logging.WARNING) and not _relay():  # other ranks are quiet
            self._bar = tqdm(desc=title, total=total, initial=done, unit=f" {unit}", leave=False, dynamic_ncols=True)

    def advance(self, count: int = 1) -> None:
        self.done += count
        if self._bar is not None:
            self._bar.update(count)
        elif time.monotonic() - self._last_line >= SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            total = f"/{self.total:,}" if self.done <= self.total else ""  # a file may hold many scenes
            log.info(f"{self.title}: {self.done:,}{total} {self.unit} {self._status}".rstrip())

    def show(self, status: str) -> None:
        self._status = status
        if self._bar is not None:
            self._bar.set_postfix_str(status, refresh=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()
