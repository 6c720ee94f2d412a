"""From a split's files to chunks of clean rows, which are kept so that other splits need not read them again."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from wayfan.core.progress import Progress
from wayfan.datasets.table import labels
from wayfan.datasets.table.blanks import asked_by_blanks, asked_steps
from wayfan.datasets.table.grouping import GatheredRows
from wayfan.datasets.table.jumps import without_jumps
from wayfan.datasets.table.padding import without_padding
from wayfan.datasets.table.params import TableParams
from wayfan.datasets.table.recordings import KeptRows, Recordings, is_heavy
from wayfan.datasets.table.rows import in_time_order, read_parts
from wayfan.datasets.table.workers import each
from wayfan.io import spilling
from wayfan.io.cells import Table

FILES_AT_ONCE = 200  # of those that each hold whole scenes
BYTES_AT_ONCE = 1 << 25  # likewise

Opened = tuple[Mapping[str, Table], Mapping[str, Table]]  # some files' tracks and their labels, by stem


class Portion(NamedTuple):
    """The rows of one `Recordings`."""

    chunks: list[KeptRows]
    tables: Sequence[Table]
    share: float  # of the split, up to their end

    @property
    def is_heavy(self) -> bool:
        return len(self.chunks) > 1 or is_heavy(self.chunks[0].count)

    def only(self, is_chosen: Callable[[np.ndarray], np.ndarray]) -> "Portion | None":
        """Keep the scenes whose names are chosen, or give None if there are none."""
        rows = self.chunks[0].load()
        scenes = rows["scene"].array
        kept = np.flatnonzero(is_chosen(scenes.categories.to_numpy(object))[scenes.codes])
        if len(kept) == len(rows):
            return self
        return self._replace(chunks=[KeptRows(partial(rows.take, kept), len(kept))]) if len(kept) else None

    def recordings(self, params: TableParams) -> Recordings:
        return Recordings(self.chunks, params, self.tables)


@dataclass(frozen=True)
class Purpose:
    is_test: bool
    has_blanks: bool  # whether blank rows say what is asked
    is_file_by_file: bool  # whether no scene is in several files


class Reading:
    """Reads the files, by stem, when their rows are first wanted: all together, or else a few at a time."""

    def __init__(
        self,
        files: Mapping[str, Path],
        open_files: Callable[[Sequence[str]], Opened],
        params: TableParams,
        purpose: Purpose,
        folder: Path,
    ) -> None:
        self.ends: pd.DataFrame | None = None  # of its tracks, once a source has worked them out
        self._turns = _in_turns(files) if purpose.is_file_by_file else [list(files)]
        self._open = open_files
        self._params = params
        self._purpose = purpose
        self._spool = spilling.Spool(folder)
        self._portions: list[list[Portion]] = []  # of each turn so far
        self._scenes: dict[str, None] = {}

    def __iter__(self) -> Iterator[Portion]:
        for turn in range(len(self._turns)):
            if turn == len(self._portions):
                self._portions.append(self._read(turn))
            yield from self._portions[turn]

    def scene_names(self) -> list[str]:
        for _ in self:
            pass
        return list(self._scenes)

    def _read(self, turn: int) -> list[Portion]:
        params = self._params
        tracks, futures = self._open(self._turns[turn])
        gathered = GatheredRows(params, self._spool.folder, self._purpose.is_file_by_file)
        name = next(iter(tracks.values())).path.name
        with Progress(f"Reading {name}", 0, "rows") as bar:
            gathered.add(tracks, _counted(read_parts(tracks, params, self._purpose.has_blanks), bar))
            label_columns = []
            if futures:
                parts = read_parts(futures, labels.label_params(params), first_file=len(tracks))
                label_columns = gathered.add(futures, _counted(parts, bar))

        def clean(chunk: spilling.Chunk) -> tuple[KeptRows, list[str], bool]:
            rows = gathered.as_frame(chunk.rows)
            names = rows["scene"].cat.categories.tolist()
            rows = self._cleaned(rows, gathered.tables, label_columns)
            return KeptRows(self._spool.keep(rows, chunk.rows.nbytes), len(rows)), names, chunk.goes_on

        groups: list[list[KeptRows]] = [[]]
        with Progress(f"Sorting {name}", bar.done, "rows") as bar:
            for kept, names, goes_on in each(clean, gathered.chunks(), lambda chunk: is_heavy(len(chunk.rows))):
                self._scenes |= dict.fromkeys(names)
                groups[-1] += [kept] * (kept.count > 0)
                groups += [] if goes_on else [[]]
                bar.advance(kept.count)
        groups = list(filter(None, groups))
        done = np.cumsum([sum(chunk.count for chunk in chunks) for chunks in groups])
        shares = (turn + done / max(bar.done, 1)) / len(self._turns)
        return [Portion(chunks, gathered.tables, share) for chunks, share in zip(groups, shares, strict=True)]

    def _cleaned(self, rows: pd.DataFrame, tables: Sequence[Table], label_columns: list[str]) -> pd.DataFrame:
        """Sort whole tracks by time, leave out what was not observed, and join their labels."""
        params = self._params
        if label_columns:
            is_label = rows["file"] >= len(tables) // 2
            inputs = in_time_order(rows[~is_label], params, tables)
            futures = in_time_order(rows.loc[is_label, label_columns], params, tables)
            return without_jumps(labels.with_labels(inputs, futures, params, tables), params, tables)
        rows = in_time_order(rows, params, tables)
        if self._purpose.has_blanks:
            rows = asked_by_blanks(rows)
        if self._purpose.is_test:
            rows = without_padding(rows, tables)
        rows = without_jumps(rows, params, tables)
        return rows.assign(horizon=asked_steps(rows, params)) if self._purpose.has_blanks else rows


def _counted(parts: Iterable[pa.Table], bar: Progress) -> Iterator[pa.Table]:
    for part in parts:
        bar.advance(len(part))
        yield part


def _in_turns(files: Mapping[str, Path]) -> list[list[str]]:
    turns: list[list[str]] = []
    size = 0
    for name, path in files.items():
        size += path.stat().st_size
        if not turns or size > BYTES_AT_ONCE or len(turns[-1]) == FILES_AT_ONCE:
            turns.append([])
            size = path.stat().st_size
        turns[-1].append(name)
    return turns
