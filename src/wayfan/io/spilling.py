"""Keep and sort more rows than memory holds. DuckDB sorts them, and is imported only then."""

import mmap
import pickle
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from wayfan.core.cores import usable_cores
from wayfan.core.errors import WayfanError
from wayfan.core.files import explaining_write_errors, scratch_folder

Value = TypeVar("Value")

MEMORY_BYTES = 1 << 27  # that a spool holds before it writes to disk
CHUNK_ROWS = 1 << 18
WHOLE_ROWS = 1 << 20  # a group of up to so many is never cut
MAX_CHUNK_ROWS = 20_000_000
_SORT_THREADS = 4
_SORT_MEMORY = "384MB"
_POSITION = "position in input"
_ALIGNMENT = 64  # bytes, of an array on disk


class Spool:
    """Keeps values for later: in memory while they are few, and then in a nameless file that ends with the process.

    Arrays come back mapped from there, so only the rows that are used are read. With no `folder`, all stay in memory.
    Threads may share it.
    """

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        self._size = 0
        self._held: dict[int, Any] = {}  # by number
        self._written: list[list[slice]] = []  # those before: where each lies in the file, and then its arrays
        self._lock = threading.Lock()

    @property
    def has_spilled(self) -> bool:
        return self.folder is not None and self._size > MEMORY_BYTES

    def keep(self, value: Value, size: int) -> Callable[[], Value]:
        """Take a value of about `size` bytes, and return what gives it back."""
        with self._lock:
            number = len(self._written) + len(self._held)
            self._held[number] = value
            self._size += size
            if self.folder is not None and self.has_spilled:
                with explaining_write_errors(self.folder):
                    self._written += map(self._write, self._held.values())
                    self._file.flush()
                self._held.clear()
        return partial(self._load, number)

    def _write(self, value: Any) -> list[slice]:
        arrays: list[pickle.PickleBuffer] = []
        pickled = pickle.dumps(value, 5, buffer_callback=arrays.append)
        spans = []
        for content in (memoryview(pickled), *(array.raw() for array in arrays)):
            start = self._file.tell()
            spans.append(slice(start, start + self._file.write(content)))
            self._file.write(bytes(-self._file.tell() % _ALIGNMENT))
        return spans

    def _load(self, number: int) -> Any:
        with self._lock:
            if number in self._held:
                return self._held[number]
            spans = self._written[number]
        start = spans[0].start - spans[0].start % mmap.ALLOCATIONGRANULARITY
        mapped = mmap.mmap(self._file.fileno(), spans[-1].stop - start, access=mmap.ACCESS_COPY, offset=start)
        pickled, *arrays = (memoryview(mapped)[span.start - start : span.stop - start] for span in spans)
        return pickle.loads(pickled, buffers=arrays)

    @cached_property
    def _file(self) -> BinaryIO:
        assert self.folder is not None
        self.folder.mkdir(parents=True, exist_ok=True)
        file = tempfile.TemporaryFile(dir=self.folder)  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file


class Chunk(NamedTuple):
    rows: pa.Table
    goes_on: bool  # whether it is a part of one large group, which the next chunk continues


class LongRunError(WayfanError):
    """More rows than a chunk may hold share their first two keys. `row` is one of them."""

    def __init__(self, row: pa.Table) -> None:
        super().__init__(f"More than {MAX_CHUNK_ROWS:,} rows would have to be held at once.")
        self.row = row


def order_of(keys: Iterable[np.ndarray]) -> np.ndarray:
    """Find the order [N] that sorts by these whole numbers from 0. Rows that tie stay in their order."""
    first, *others = keys
    joined = first.astype(np.int64)
    for key in others:
        joined *= int(key.max(initial=0)) + 1
        joined += key
    return np.argsort(joined, kind="stable")


def sort_in_memory(table: pa.Table, keys: Sequence[str]) -> pa.Table:
    return table.take(order_of(np.asarray(table[key]) for key in keys))


def sorted_chunks(tables: Iterable[pa.Table], keys: Sequence[str], spool: Spool) -> Iterator[Chunk]:
    """Sort the `tables`, which come from the spool, as `sort_in_memory` would, and cut them as `in_chunks` does."""
    sizes = np.zeros(0, np.int64)  # of the groups; complete once the first sorted row is out

    def counted() -> Iterator[pa.Table]:
        nonlocal sizes
        for table in tables:
            counts = np.bincount(table[keys[0]], minlength=len(sizes))
            sizes = counts + np.pad(sizes, (0, len(counts) - len(sizes)))
            yield table

    if spool.has_spilled:
        assert spool.folder is not None
        parts = _sort_on_disk(counted(), keys, spool.folder)
    else:
        parts = iter([sort_in_memory(pa.concat_tables(counted()), keys)])
    parts = chain(iter([next(parts)]), parts)
    yield from in_chunks(parts, keys, sizes)


def in_chunks(parts: Iterator[pa.Table], keys: Sequence[str], sizes: np.ndarray) -> Iterator[Chunk]:
    """Cut sorted rows into chunks that hold whole groups of the first key, given the rows in each group.

    A large group comes alone, and is cut where the second key changes.
    """
    pending = next(parts)
    while len(pending):
        stop, goes_on = _first_cut(pending, keys, sizes)
        if stop > MAX_CHUNK_ROWS:
            raise LongRunError(pending.slice(MAX_CHUNK_ROWS, 1))
        if stop == len(pending) and (more := next(parts, None)) is not None:
            pending = pa.concat_tables([pending, more])
        else:
            yield Chunk(pending[:stop].combine_chunks(), goes_on)
            pending = pending[stop:]


def _first_cut(rows: pa.Table, keys: Sequence[str], sizes: np.ndarray) -> tuple[int, bool]:
    """Find where the first chunk of sorted rows ends, and whether its group goes on. Their end may be too soon."""
    group = np.asarray(rows[keys[0]])
    if sizes[group[0]] <= WHOLE_ROWS:
        stop = int(np.searchsorted(group, group[:CHUNK_ROWS][-1], "right"))
        is_large = sizes[group[stop - 1]] > WHOLE_ROWS
        return int(np.searchsorted(group, group[stop - 1])) if is_large else stop, False
    end = int(np.searchsorted(group, group[0], "right"))
    run = np.asarray(rows[keys[1]][:end])
    stop = int(np.searchsorted(run, run[:CHUNK_ROWS][-1], "right"))
    return stop, stop < end


def _sort_on_disk(tables: Iterator[pa.Table], keys: Sequence[str], folder: Path) -> Iterator[pa.Table]:
    import duckdb

    def numbered() -> Iterator[pa.RecordBatch]:
        count = 0
        try:
            for table in chain([first], tables):
                yield from table.append_column(_POSITION, [np.arange(count, count + len(table))]).to_batches()
                count += len(table)
        except (Exception, KeyboardInterrupt) as error:
            faults.append(error)  # DuckDB passes on only its text
            raise

    faults: list[BaseException] = []
    first = next(tables)
    schema = first.schema
    reader = pa.RecordBatchReader.from_batches(schema.append(pa.field(_POSITION, pa.int64())), numbered())
    with explaining_write_errors(folder), scratch_folder(folder) as scratch:
        settings: dict[str, Any] = {
            "temp_directory": str(scratch),
            "memory_limit": _SORT_MEMORY,
            "threads": min(usable_cores(), _SORT_THREADS),
        }
        offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
        try:
            with duckdb.connect(config=settings | offline) as database:
                database.execute("SET enable_progress_bar = false")
                database.register("unsorted", reader.__arrow_c_stream__())
                order = ", ".join(f'"{name}"' for name in (*keys, _POSITION))
                result = database.sql(f'SELECT * EXCLUDE ("{_POSITION}") FROM unsorted ORDER BY {order}')
                for batch in result.to_arrow_reader(CHUNK_ROWS):
                    yield pa.table(batch).cast(schema)
        except (duckdb.IOException, duckdb.OutOfMemoryException) as error:
            raise WayfanError(
                f"Cannot sort the rows in {folder}: {str(error).splitlines()[0]} Free some disk space, or set "
                "WAYFAN_CACHE to a folder on a larger disk."
            ) from error
        except (duckdb.Error, RuntimeError, OSError) as error:
            if faults or "interrupted" in str(error).lower():  # as DuckDB reports Ctrl-C
                raise next(iter(faults), KeyboardInterrupt()) from None
            raise
