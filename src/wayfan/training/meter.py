"""Means of the steps' statistics, which stay on the device until they are read."""

import time
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import torch

from wayfan.models.base import Tensors

Item = TypeVar("Item")


class Meter:
    def __init__(self, batch_size: float) -> None:
        self._batch_size = batch_size
        self.restart()

    def restart(self) -> None:
        self._steps: list[Tensors] = []
        self._since = time.perf_counter()
        self._waited = 0.0

    def __len__(self) -> int:
        return len(self._steps)

    def timing(self, batches: Iterable[Item]) -> Iterator[Item]:
        """Pass batches on, counting the time spent waiting for them."""
        asked = time.perf_counter()
        for batch in batches:
            self._waited += time.perf_counter() - asked
            yield batch
            asked = time.perf_counter()

    def add(self, statistics: Tensors) -> None:
        self._steps.append(statistics)

    def values(self, name: str) -> list[Any]:
        """One for each step since the last reading. The host waits for the device."""
        return torch.stack([step[name] for step in self._steps]).tolist()

    def read(self) -> dict[str, float]:
        """Means over the applied steps since the last reading. The host waits for the device."""
        names = list(self._steps[0])
        table = torch.stack([torch.stack([step[name] for step in self._steps]).float() for name in names]).cpu()
        is_applied = table[names.index("applied")] > 0
        seconds = time.perf_counter() - self._since
        means = dict(zip(names, table[:, is_applied].mean(1).tolist(), strict=True)) if is_applied.any() else {}
        means.pop("applied", None)
        reading = {
            **means,
            "skipped_steps": len(self) - int(is_applied.sum()),
            "samples_per_second": len(self) * self._batch_size / seconds,
            "data_wait_share": self._waited / seconds,
        }
        self.restart()
        return reading
