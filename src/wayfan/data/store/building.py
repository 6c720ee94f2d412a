"""Fill a table from a source. Large data is read on every core where it allows that, and its cost is said first."""

import logging
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from wayfan.core.prefetch import forkable_cores, forked
from wayfan.core.progress import Progress
from wayfan.core.terminal import duration
from wayfan.data.store.columns import ColumnWriter, Draft, FolderWriter, Schema
from wayfan.datasets.base import IndexedSource, Source

log = logging.getLogger(__name__)

LARGE_BYTES = 1 << 26  # of raw files; less is read in a few seconds
TRIALS = 8  # items that are timed for an estimate
SECONDS_TO_ESTIMATE = 2.0  # likewise, for data that can only be read in order
_ITEMS_IN_JOB = 16  # neighbours often share a chunk of a file


@dataclass(frozen=True)
class Table:
    """The scenes of a source, or its maps."""

    unit: str
    schema: Schema
    count: int
    items_from: Callable[[int], Iterator[Any]]
    item_at: Callable[[int], Any] | None
    write: Callable[[Any, ColumnWriter], None]  # what those give: an item, or a batch of them

    def draft(self, numbers: Iterable[int]) -> Draft:
        assert self.item_at is not None
        out = Draft(self.schema)
        for number in numbers:
            self.write(self.item_at(number), out)
        return out


def fill(source: Source, table: Table, out: ColumnWriter, next_table: Table | None = None) -> None:
    """With the items that `out` does not hold yet. The bytes are the same on any number of cores."""
    left = range(out.items, table.count)
    cores = 1
    if table.item_at and len(left) > TRIALS and isinstance(out, FolderWriter) and _is_large(source):
        cores = min(forkable_cores(), -(-len(left) // _ITEMS_IN_JOB))
        work = [(table, left)]
        if next_table and next_table.count > TRIALS:
            work.append((next_table, range(next_table.count)))
        costs = [_cost(*part) for part in work]  # this also loads what the processes then share
        what = " and ".join(f"{len(numbers):,} {part.unit}" for part, numbers in work)
        size, seconds = map(sum, zip(*costs, strict=True))
        _say(f"Storing {what} of {source.path} on {cores} of the cores", size, seconds / cores, out)
    with Progress(f"Reading {source.path.name}", table.count, table.unit, out.items) as bar:
        if cores == 1:
            for item in _estimating(source, table.items_from(out.items), out):
                table.write(item, out)
                bar.advance(out.items - bar.done)
            return
        assert isinstance(out, FolderWriter)
        jobs = (left[start : start + _ITEMS_IN_JOB] for start in range(0, len(left), _ITEMS_IN_JOB))
        with closing(forked(table.draft, jobs, cores)) as drafts:
            for draft in drafts:
                out.extend(draft)
                bar.advance(draft.items)


def _estimating(source: Source, items: Iterator[Any], out: ColumnWriter) -> Iterator[Any]:
    """Yield the items of data that is read in order, and log the cost of the rest once the first ones show it."""
    if isinstance(out, FolderWriter) and not isinstance(source, IndexedSource) and _is_large(source):
        start = None
        for item in items:
            yield item
            share = source.share_read
            start = start or (time.monotonic(), share)
            if (seconds := time.monotonic() - start[0]) >= SECONDS_TO_ESTIMATE and start[1] < share < 1:
                size = out.size * (1 - share) / share
                _say(f"Storing the rest of {source.path}", size, seconds * (1 - share) / (share - start[1]), out)
                break
    yield from items


def _is_large(source: Source) -> bool:
    sizes = (path.stat().st_size for path in (*source.scene_files, *source.map_files))
    return any(total >= LARGE_BYTES for total in accumulate(sizes))


def _cost(table: Table, numbers: range) -> tuple[float, float]:
    """Bytes, and seconds on one core, by a few items from all over."""
    table.draft(numbers[:1])  # the first also pays for loading kernels and indexes
    start = time.monotonic()
    trial = table.draft(numbers[len(numbers) * (step + 1) // TRIALS - 1] for step in range(TRIALS))
    return trial.size * len(numbers) / TRIALS, (time.monotonic() - start) * len(numbers) / TRIALS


def _say(work: str, size: float, seconds: float, out: FolderWriter) -> None:
    from rich.filesize import decimal  # late, so that a bundle does not need it

    cost = f"{decimal(round(size))} of disk and {duration(max(seconds, 1))}"
    log.info(f"{work} will take about {cost}. If it is stopped, it carries on.")
    if size > (free := shutil.disk_usage(out.folder).free):
        log.warning(f"Only {decimal(free)} is free at {out.folder}. Set WAYFAN_CACHE to a folder on a larger disk.")
