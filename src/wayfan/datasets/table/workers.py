"""Work on a table's chunks in threads, and warn once of what many of them find."""

import logging
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextvars import ContextVar
from functools import partial
from itertools import chain, groupby, islice
from typing import TypeVar

from wayfan.core.cores import usable_cores
from wayfan.core.prefetch import prefetch

log = logging.getLogger(__name__)

Job = TypeVar("Job")
Result = TypeVar("Result")
Wording = Callable[[int], str]  # of a warning, given its count
Finding = tuple[Hashable, int, Wording]

MAX_WORKERS = 8  # each holds a chunk or two

_found: ContextVar[list[Finding]] = ContextVar("found")


def warn(topic: Hashable, count: int, wording: Wording) -> None:
    """Warn of `count` things. Within `each`, the counts of a topic are added up, and the first wording is used."""
    if (found := _found.get(None)) is None:
        log.warning(wording(count))
    else:
        found.append((topic, count, wording))


def with_findings(work: Callable[[Job], Result], job: Job) -> tuple[Result, list[Finding]]:
    """Do a job, and hold back its warnings."""
    token = _found.set([])
    try:
        return work(job), _found.get()
    finally:
        _found.reset(token)


def each(
    work: Callable[[Job], Result], jobs: Iterable[Job], is_heavy: Callable[[Job], bool] = lambda job: False
) -> Iterator[Result]:
    """Give `map(work, jobs)`, working ahead on every core. A heavy job runs alone, in the caller's thread."""
    totals: dict[Hashable, tuple[int, Wording]] = {}
    try:
        for are_heavy, alike in groupby(jobs, is_heavy):
            first = [] if are_heavy else list(islice(alike, 2))
            workers = min(usable_cores(), MAX_WORKERS) if len(first) == 2 else 0
            for result, found in prefetch(partial(with_findings, work), chain(iter(first), alike), workers):
                for topic, count, wording in found:
                    earlier, wording = totals.get(topic, (0, wording))
                    totals[topic] = earlier + count, wording
                yield result
    finally:
        for topic, total in totals.items():
            warn(topic, *total)
