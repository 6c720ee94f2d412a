"""Reasons to stop early and cleanly: a limit on this call, or a signal."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager


class Stopper:
    """Shared by all the folds that one command trains."""

    def __init__(self, max_steps: int | None = None, max_duration: float | None = None) -> None:
        self._steps_left = float("inf") if max_steps is None else max_steps
        self._deadline = time.monotonic() + (float("inf") if max_duration is None else max_duration)
        self.signal: int | None = None

    def count_step(self) -> None:
        self._steps_left -= 1

    @property
    def is_out_of_time(self) -> bool:
        """Ends a validation too. A limit on steps does not: an epoch that is reached is completed."""
        return self.signal is not None or time.monotonic() >= self._deadline

    @property
    def forbids_step(self) -> bool:
        return self._steps_left <= 0 or self.is_out_of_time

    @contextmanager
    def catching_signals(self) -> Iterator[None]:
        """Ctrl-C or SIGTERM asks for a stop. A second Ctrl-C interrupts at once."""
        signals = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
        previous = {number: signal.signal(number, self._on_signal) for number in signals}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)

    def _on_signal(self, number: int, _frame: object) -> None:
        if self.signal == number == signal.SIGINT:
            raise KeyboardInterrupt
        self.signal = number
