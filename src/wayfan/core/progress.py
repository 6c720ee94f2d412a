"""Write results, log lines and progress. Progress is a bar on a terminal, and an occasional line anywhere else."""

import logging
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Self, TextIO

from wayfan.core.terminal import duration, fitted, harmless, width

if TYPE_CHECKING:
    from rich.live import Live

log = logging.getLogger(__name__)

SECONDS_BETWEEN_LINES = 30
SECONDS_BETWEEN_DRAWINGS = 0.2


def say(*lines: str, file: TextIO | None = None) -> None:
    """Write lines above any bars, fitted to the terminal. Results go to standard output, which is the default."""
    _BARS.erase()
    print(fitted("\n".join(lines)), file=file, flush=True)
    _BARS.draw(at_once=True)


class _Lines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(("warning: " if record.levelno >= logging.WARNING else "") + record.getMessage(), file=sys.stderr)


class _Relay(logging.Handler):
    def __init__(self, send: Callable[[tuple[int, str]], object]) -> None:
        super().__init__()
        self._send = send

    def emit(self, record: logging.LogRecord) -> None:
        self._send((record.levelno, record.getMessage()))


def reporting(verbose: bool = True, details: bool = False) -> AbstractContextManager[None]:
    """Show notes, warnings and progress meanwhile, or none of them. Details, once asked for, stay on."""
    level = logging.DEBUG if details or shows_details() else logging.INFO
    return _logging_to(_relay() or _Lines(), level if verbose else logging.ERROR)


def shows_details() -> bool:
    """Say whether `--verbose` was given, or the logger "wayfan" was itself set to DEBUG."""
    return logging.getLogger("wayfan").level == logging.DEBUG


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


class _Bars:
    """The open bars, which rich draws as one display. No thread redraws them, as processes are forked meanwhile."""

    def __init__(self) -> None:
        self._open: list[Progress] = []
        self._live: Live | None = None
        self._drawn = 0.0
        self._is_forked = False

    def leave_to_parent(self) -> None:
        self._open, self._live, self._is_forked = [], None, True

    def add(self, bar: "Progress") -> bool:
        """Say whether it is drawn. Other ranks and jobs are quiet."""
        if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
            return False
        if self._is_forked or _relay() or not log.isEnabledFor(logging.WARNING):
            return False
        self._open.append(bar)
        self.draw(at_once=True)
        return True

    def remove(self, bar: "Progress") -> None:
        if bar in self._open:
            self._open.remove(bar)
            self.erase()
            self.draw(at_once=True)

    def erase(self) -> None:
        live, self._live = self._live, None
        if live:
            live.stop()

    def draw(self, at_once: bool = False) -> None:
        if not self._open or not (at_once or time.monotonic() - self._drawn >= SECONDS_BETWEEN_DRAWINGS):
            return
        from rich.console import Console  # late, so that a bundle does not need it
        from rich.live import Live
        from rich.progress_bar import ProgressBar
        from rich.table import Column, Table
        from rich.text import Text

        self._drawn = time.monotonic()
        grid = Table.grid(*(Column(no_wrap=True) for _ in range(3)), padding=(0, 2))
        for title, bar in {bar.title: bar for bar in self._open}.items():  # of two alike, the inner one says more
            filling = ProgressBar(bar.total if bar.knows_total else None, bar.done, width=20)
            grid.add_row(Text(harmless(title)), filling, Text(bar.state()))
        if (live := self._live) is None:
            console = Console(stderr=True, force_jupyter=False)
            console.width = min(console.width, width())
            live = self._live = Live(
                console=console, auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False
            )
            live.start()
            console.show_cursor()  # or a kill would leave it hidden
        live.update(grid, refresh=True)


_BARS = _Bars()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_BARS.leave_to_parent)


def redraw() -> None:
    """Keep the bars' times true, for code that waits."""
    _BARS.draw()


class Progress:
    """Count work inside a `with`. `total` is only a guess, as a file may hold many scenes."""

    def __init__(self, title: str, total: int, unit: str, done: int = 0) -> None:
        self.title = title
        self.total = total
        self.unit = unit
        self.done = done
        self._status = ""
        self._done_before = done
        self._began = self._last_line = time.monotonic()
        self._is_drawn = False

    @property
    def knows_total(self) -> bool:
        return max(self.done, 1) <= self.total

    def advance(self, count: int = 1) -> None:
        self.done += count
        if self._is_drawn:
            redraw()
        elif time.monotonic() - self._last_line >= SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            log.info(f"{self.title}: {self.state()}")

    def show(self, status: str) -> None:
        self._status = status

    def state(self) -> str:
        total = f"/{self.total:,}" if self.knows_total else ""
        parts = [f"{self.done:,}{total} {self.unit}", self._status]
        if self._done_before < self.done < self.total:
            each = (time.monotonic() - self._began) / (self.done - self._done_before)
            parts.append(f"{duration(each * (self.total - self.done))} left")
        return ", ".join(filter(None, parts))

    def __enter__(self) -> Self:
        self._is_drawn = _BARS.add(self)
        return self

    def __exit__(self, *_: object) -> None:
        _BARS.remove(self)


class Countdown(Progress):
    """A bar that fills as time passes. Off a terminal it says nothing."""

    def __init__(self, title: str, seconds: float, spent: float) -> None:
        super().__init__(title, round(seconds), "s", min(round(spent), round(seconds)))

    def state(self) -> str:
        self.done = min(self._done_before + round(time.monotonic() - self._began), self.total)
        return f"{duration(self.total - self.done)} left" if self.done < self.total else "finishing"
