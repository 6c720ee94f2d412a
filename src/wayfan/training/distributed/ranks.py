"""The processes of one job, and what they say to each other. Every rank must make the same calls in the same order."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch import distributed as dist

from wayfan.core.errors import WayfanError

Value = TypeVar("Value")
Result = TypeVar("Result")

SECONDS_BETWEEN_HEARTBEATS = 2.0


@dataclass(frozen=True)
class Ranks:
    """This process's place in a job. With one rank, every method is free and needs no process group."""

    rank: int = 0
    size: int = 1
    local_rank: int | None = None  # the GPU that the launcher gave this process

    @property
    def is_first(self) -> bool:
        return self.rank == 0

    @property
    def alone(self) -> "Ranks":
        """For work that this rank does by itself, on its own device."""
        return Ranks(local_rank=self.local_rank)

    def share(self, count: int) -> slice:
        """This rank's part of `count` items. The parts differ by at most one item, and none is padded."""
        return slice(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def gather(self, value: Value) -> list[Value]:
        """Every rank's value, in the order of the ranks."""
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value)
        return values

    def broadcast(self, value: Value) -> Value:
        """The first rank's value."""
        box = [value]
        if self.size > 1:
            dist.broadcast_object_list(box)
        return box[0]

    def sum(self, tensor: Tensor) -> Tensor:
        """Element by element, with no gradient."""
        if self.size == 1:
            return tensor.detach()
        dist.all_reduce(total := tensor.detach().clone(memory_format=torch.contiguous_format))
        return total

    def any(self, flag: bool) -> bool:
        return self.any_of(flag)[0]

    def any_of(self, *flags: bool) -> tuple[bool, ...]:
        """For each flag, whether any rank raises it. Decided between the hosts, so that none waits for its GPU."""
        return flags if self.size == 1 else tuple(self.sum(torch.tensor(flags, dtype=torch.int32)).bool().tolist())

    def concatenate(self, rows: Tensor) -> tuple[Tensor, int]:
        """All ranks' rows [n, ...], and the index of this rank's first. Gradients flow back to the rank of each row."""
        if self.size == 1:
            return rows, 0
        counts = self.sum(torch.eye(self.size, dtype=torch.int64)[self.rank] * len(rows)).tolist()
        before = sum(counts[: self.rank])
        after = sum(counts[self.rank + 1 :])
        padded = torch.cat([rows.new_zeros(before, *rows.shape[1:]), rows, rows.new_zeros(after, *rows.shape[1:])])
        return _Sum.apply(padded, self), before

    def copy_from_first(self, tensors: Iterable[Tensor]) -> None:
        """Overwrite these tensors with the first rank's."""
        for tensor in tensors if self.size > 1 else ():
            dist.broadcast(packed := tensor.detach().contiguous(), 0)
            tensor.detach().copy_(packed)

    def on_first(self, work: Callable[[], Value]) -> Value:
        """Only the first rank does the work. The rest wait however long it takes, and get its result or its error."""
        if self.size == 1:
            return work()
        outcome: Any = None
        if self.is_first:
            with self._heartbeats():
                try:
                    outcome = (work(), None)
                except WayfanError as error:
                    outcome = (None, error)
        while (received := self.broadcast(outcome)) is None:
            pass
        if received[1] is not None:
            raise received[1]
        return received[0]

    def first_then_rest(self, work: Callable[[], Value]) -> Value:
        """Every rank does the work, but the first does it first, and so builds whatever it caches."""
        results: list[Value] = []
        self.on_first(lambda: results.append(work()))
        return results[0] if results else work()

    def consume_on_first(self, stream: Iterable[Value], consume: Callable[[Iterable[Value]], Result]) -> Result | None:
        """For a stream that takes every rank to produce. The first rank must read it to its end."""
        if self.is_first:
            return consume(stream)
        deque(stream, maxlen=0)
        return None

    @contextmanager
    def _heartbeats(self) -> Iterator[None]:
        """Keep the waiting ranks from taking a busy rank for a dead one."""

        def beat() -> None:
            with suppress(RuntimeError):  # a lost rank is reported by the main thread's next call
                while not is_done.wait(SECONDS_BETWEEN_HEARTBEATS):
                    self.broadcast(None)

        is_done = threading.Event()
        (thread := threading.Thread(target=beat, daemon=True)).start()
        try:
            yield
        finally:
            is_done.set()
            thread.join()


SOLO = Ranks()


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, tensor: Tensor, ranks: Ranks) -> Tensor:
        context.ranks = ranks
        return ranks.sum(tensor)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return context.ranks.sum(gradient), None
