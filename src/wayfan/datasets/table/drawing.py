"""Draw a bounded sample of tables in one pass. Whatever the order of the rows, it holds whole scenes and tracks.

Rows are ranked by a hash of their scene, then by a hash of their track, then by time, and the first are kept.
A scene that is larger than its share keeps some of its tracks, and a track that is longer than its share its start.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.util import hash_array

from wayfan.core.errors import WayfanError
from wayfan.datasets.table.params import FILE
from wayfan.io.cells import Block, Table
from wayfan.io.reshaping import HeldTable
from wayfan.io.times import read_times

MAX_ROWS = 1_000_000
MAX_CELLS = 20_000_000
LEAST_SCENES = 40  # that are kept, where there are so many
LEAST_TRACKS = 5  # likewise, of a scene
_COUNTED_SCENES = 100_000  # more are estimated from these
_LEVELS = (("all", "scene"), ("scene", "track"), ("track", "time"))  # a group, and what ranks the rows in it


@dataclass(frozen=True)
class Ids:
    """The columns that rows are drawn by. With no `scene` but the file, `by_folder` keeps a folder's files together."""

    scene: Sequence[str]
    track: Sequence[str]
    time: str
    time_format: str | None = None
    by_folder: bool = False


@dataclass(frozen=True)
class Drawn:
    tables: dict[str, Table]  # in memory, by stem
    ids: Ids
    rows: int  # that were looked at
    kept: int
    scene_sizes: np.ndarray | None = None  # [S], the rows of all or very many scenes, if any row was dropped
    scene_share: float = 1  # of the scenes that were looked at, those with kept rows


def draw(tables: Iterable[tuple[str, Table]], ids: Ids) -> Drawn:
    """Read these tables, given with their stems. If they are small, every row is kept."""
    sample = _Sample(ids)
    opened = {}
    for stem, table in tables:
        opened[stem] = table
        table.require([name for name in (*ids.scene, *ids.track, ids.time) if name in table.columns])
        for block in table.blocks():
            sample.add(stem, block)
    blocks = sample.finish()
    held: dict[str, Table] = {
        stem: HeldTable(table, blocks[stem]) for stem, table in opened.items() if blocks[stem] or not sample.is_cut
    }
    kept = sum(len(block.lines) for parts in blocks.values() for block in parts)
    if not sample.is_cut:
        return Drawn(held, ids, sample.rows, kept)
    return Drawn(held, ids, sample.rows, kept, sample.sizes().to_numpy(), sample.kept_scenes / sample.scene_count())


def hashes(block: Block, stem: str, columns: Sequence[str]) -> np.ndarray:
    """Give each row a number [N] from 0 to 1 that follows from its text in those columns."""
    mixed = np.zeros(len(block.lines), np.uint64)
    for name in columns:
        if name == FILE or name not in block.cells.schema.names:
            mixed = hash_array(mixed ^ hash_array(np.array([stem if name == FILE else ""], object)))
            continue
        cells = block.cells[name]
        is_plain = not (pa.types.is_dictionary(cells.type) or pa.types.is_nested(cells.type) or cells.null_count)
        coded = (cells if is_plain else block.text(name)).dictionary_encode()
        distinct = replace(block, cells=pa.record_batch({name: coded.dictionary})).text(name)
        of_distinct = hash_array(distinct.to_numpy(zero_copy_only=False), categorize=False)
        mixed = hash_array(mixed ^ of_distinct[coded.indices.to_numpy()])
    return mixed / 2.0**64


def times(block: Block, ids: Ids) -> np.ndarray:
    """Read the times [N]. Where they cannot be read, the lines stand in."""
    with suppress(WayfanError, KeyError):
        first = replace(block, cells=block.cells[:100], lines=block.lines[:100])
        if first.is_numeric(ids.time):
            return block.numbers(ids.time)
        return read_times(block, ids.time, True, ids.time_format)[0]
    return block.lines.astype(float)


class _Sample:
    """A row that is outranked once stays so, which makes the result the same in any order of the rows."""

    def __init__(self, ids: Ids) -> None:
        self._ids = ids
        self._limit = MAX_ROWS
        self._blocks: list[tuple[str, Block]] = []
        self._ranks: list[pd.DataFrame] = []  # one for each block
        self._last: dict[str, pd.Series] = {}  # by level: the rank at which each full group ends
        self._sizes = [pd.Series(dtype=float)]  # the rows of the scenes, by their ranks
        self._last_counted = 1.0
        self.rows = self.kept_scenes = 0
        self.is_cut = False

    def add(self, stem: str, block: Block) -> None:
        self.rows += len(block.lines)
        self._limit = min(self._limit, MAX_CELLS // block.cells.num_columns)
        if not self.is_cut:
            self._blocks.append((stem, block))
            if self.rows > self._limit:
                self.is_cut = True
                earlier, self._blocks = self._blocks, []
                for each in earlier:
                    self._rank(*each)
        else:
            self._rank(stem, block)
        if sum(map(len, self._ranks)) > 1.5 * self._limit:
            self._thin()

    def finish(self) -> dict[str, list[Block]]:
        """Give the blocks of each table."""
        if self.is_cut:
            self._thin(is_last=True)
        blocks: dict[str, list[Block]] = defaultdict(list)
        for (stem, _), run in groupby(self._blocks, lambda each: (each[0], each[1].cells.schema)):
            parts = [block for _, block in run]
            blocks[stem] += [_joined(parts)] if self.is_cut else parts
        return blocks

    def sizes(self) -> pd.Series:
        self._sizes = [pd.concat(self._sizes).groupby(level=0).sum().iloc[:_COUNTED_SCENES]]
        if len(self._sizes[0]) == _COUNTED_SCENES:
            self._last_counted = self._sizes[0].index[-1]
        return self._sizes[0]

    def scene_count(self) -> float:
        return len(self.sizes()) / self._last_counted

    def _rank(self, stem: str, block: Block) -> None:
        """Keep the rows that may still be among the first. Each rank is worked out only for those that are left."""
        ids = self._ids
        scene = hashes(block, stem, ids.scene)
        if ids.by_folder:
            scene = (np.floor(hashes(block, str(block.path.parent.name), [FILE]) * 2**20) + scene) / 2**20
        self._sizes.append(pd.Series(scene[scene <= self._last_counted]).value_counts(sort=False))
        if sum(map(len, self._sizes[1:])) > 3 * _COUNTED_SCENES:
            self.sizes()
        ranks = {"all": np.zeros(len(scene)), "scene": scene}
        for group, rank in _LEVELS:
            if rank == "track":
                ranks[rank] = (ranks["scene"] / 3 + hashes(block, stem, ids.track)) % 1  # 1 of 2 is not 2 of 1
            elif rank == "time":
                ranks[rank] = times(block, ids)
            if len(last := self._last.get(group, ())):
                is_kept = ranks[rank] <= np.append(last, np.inf)[last.index.get_indexer(ranks[group])]
                if not is_kept.any():
                    return
                block = block.take(is_kept)
                ranks = {name: values[is_kept] for name, values in ranks.items()}
        self._blocks.append((stem, block))
        self._ranks.append(pd.DataFrame(ranks))

    def _thin(self, is_last: bool = False) -> None:
        every = pd.concat(self._ranks, ignore_index=True)
        ranks = every.take(np.lexsort([every[name] for name in ("time", "track", "scene")]))
        in_scene = self._limit // min(len(self.sizes()), LEAST_SCENES)
        for (group, rank), most in zip(_LEVELS[::-1], (in_scene // LEAST_TRACKS, in_scene, self._limit), strict=True):
            place = ranks.groupby(group, sort=False).cumcount()
            self._last[group] = ranks[place == most - 1].set_index(group)[rank]
            ranks = ranks[place < most]
        if len(self.sizes()) <= LEAST_SCENES:  # these will make room for more
            del self._last["all"]
        elif is_last and len(ranks) == self._limit:
            ranks = ranks[ranks["scene"] < ranks["scene"].max()]  # which may be cut short
        self.kept_scenes = ranks["scene"].nunique()
        is_kept = np.zeros(len(every), bool)
        is_kept[ranks.index] = True
        masks = np.split(is_kept, np.cumsum(list(map(len, self._ranks)))[:-1])
        left = [each for each in zip(self._blocks, self._ranks, masks, strict=True) if each[2].any()]
        self._blocks = [(stem, block.take(mask)) for (stem, block), _, mask in left]
        self._ranks = [part[mask] for _, part, mask in left]


def _joined(blocks: list[Block]) -> Block:
    cells = pa.Table.from_batches([block.cells for block in blocks]).combine_chunks().to_batches()[0]
    return replace(blocks[0], cells=cells, lines=np.concatenate([block.lines for block in blocks]))
