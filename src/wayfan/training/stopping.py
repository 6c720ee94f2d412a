"""Reasons to stop early and cleanly: a limit on this call, a signal, a file, or a scheduler's lease."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGUSR1") if hasattr(signal, name)]


class Lease:
    """A scheduler's permission to train. This one never ends."""

    def count_step(self) -> None: ...

    def forbids_step(self) -> bool:
        return False

    def is_out_of_time(self) -> bool:
        return False

    def note_saved(self, steps_to_go: int) -> None:
        """All the work so far is on disk. With no steps to go, a validation or OOF forecasts may still remain."""

    def note_complete(self) -> None:
        """Nothing remains."""


class Stopper:
    """One process's own, shared by all the folds that it trains. A job stops when any of its ranks must."""

    def __init__(
        self, max_steps: int | None = None, max_duration: float | None = None, stop_file: Path | None = None
    ) -> None:
        self._steps_left = float("inf") if max_steps is None else max_steps
        self._deadline = time.monotonic() + (float("inf") if max_duration is None else max_duration)
        self.stop_file = stop_file  # its existence acts like the deadline
        self.lease = Lease()
        self.signal: int | None = None

    def count_step(self) -> None:
        self._steps_left -= 1
        self.lease.count_step()

    def stop(self) -> None:
        """Act as if the deadline had come."""
        self._deadline = float("-inf")

    def stop_after(self, seconds: float) -> None:
        self._deadline = min(self._deadline, time.monotonic() + seconds)

    @property
    def limits_steps(self) -> bool:
        return self._steps_left < float("inf")

    @property
    def is_out_of_time(self) -> bool:
        """Ends a validation or OOF forecasts too. A limit on steps does not: an epoch that is reached is completed."""
        return self.lease.is_out_of_time() or self._is_interrupted()

    @property
    def forbids_step(self) -> bool:
        return self.lease.forbids_step() or self._steps_left <= 0 or self._is_interrupted()

    @property
    def exit_code(self) -> int:
        return 0 if self.signal is None else 128 + self.signal

    @contextmanager
    def catching_signals(self) -> Iterator[None]:
        """Ctrl-C, SIGTERM or SIGUSR1 asks for a stop. A second Ctrl-C interrupts at once."""
        signals = _SIGNALS if threading.current_thread() is threading.main_thread() else []
        previous = {number: signal.signal(number, self._on_signal) for number in signals}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)

    def _is_interrupted(self) -> bool:
        is_told = self.signal is not None or (self.stop_file is not None and self.stop_file.exists())
        return is_told or time.monotonic() >= self._deadline

    def _on_signal(self, number: int, _frame: object) -> None:
        if self.signal == number == signal.SIGINT:
            raise KeyboardInterrupt
        self.signal = number
