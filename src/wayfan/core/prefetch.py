"""Work ahead of the consumer. Threads are enough, as kernels and file readers release the GIL and share memory."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")


def prefetch(build: Callable[[Job], Result], jobs: Iterable[Job], workers: int) -> Generator[Result, None, None]:
    """`map(build, jobs)`, in order, at most `workers + 1` results ahead. With no workers it runs in the caller."""
    if workers == 0:
        yield from map(build, jobs)
        return
    jobs = iter(jobs)
    pool = ThreadPoolExecutor(workers, thread_name_prefix="batches")
    try:
        ahead = deque(pool.submit(build, job) for job in islice(jobs, workers + 1))
        while ahead:
            result = ahead.popleft().result()
            ahead.extend(pool.submit(build, job) for job in islice(jobs, 1))
            yield result
    finally:
        pool.shutdown(cancel_futures=True)
