"""Gather the rows of any number of tables by scene and track, in bounded memory."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from wayfan.core.errors import WayfanError
from wayfan.core.ids import renumbered
from wayfan.datasets.table.clocks import hourly_extremes, over_midnight
from wayfan.datasets.table.params import TableParams
from wayfan.datasets.table.runs import spread, starts_of
from wayfan.io import spilling
from wayfan.io.cells import Table

_IDS = ("scene", "track")
_OPTIONAL = ("heading", "length", "width", "vx", "vy")
# Past either of these averages, looking scenes up costs more than sorting all the rows.
_SHORTEST_STRETCH = 32  # rows of a scene that lie together
_MOST_PARTS = 32  # that one chunk's rows lie in


class GatheredRows:
    """Rows as `read_parts` gives them. Past what memory holds they go into `folder`, if there is one.

    Scenes and tracks are sorted by name, so that the order of the rows makes no difference. With `by_file`, each
    file has scenes of its own, which come before the next file's.
    """

    def __init__(self, params: TableParams, folder: Path | None, by_file: bool = False) -> None:
        self.tables: list[Table] = []  # which the column `file` counts
        self._params = params
        self._by_file = by_file
        self._spool = spilling.Spool(folder)
        self._parts: list[tuple[int, Callable[[], pa.Table]]] = []  # each with the first file that was added with it
        # [4, stretches] for each part: its number, and the scene, first row and length of each; None if they are short
        self._stretches: list[np.ndarray] | None = []
        self._codes: dict[str, dict[str, int]] = {key: {} for key in _IDS}
        self._file_of_scene: list[int] = []
        self._hours: list[np.ndarray] = []
        self._schema: pa.Schema | None = None

    def add(self, tables: Mapping[str, Table], parts: Iterable[pa.Table]) -> list[str]:
        """Add the rows of these tables, and name their columns. Any that only earlier tables have are filled with 0."""
        params = self._params
        first_file = len(self.tables)
        self.tables += tables.values()
        filled: set[int] = set()
        for part in filter(len, parts):
            columns = part.column_names
            filled |= set(part["file"].unique().to_pylist())
            part = self._coded(part)
            if params.wraps_at_midnight:
                self._hours.append(hourly_extremes(self._clock_of(part, first_file), part["time"].to_numpy(), params))
            self._note_stretches(part["scene"].to_numpy())
            self._parts.append((first_file, self._spool.keep(part, part.nbytes)))
        empty = [table for file, table in enumerate(tables.values(), first_file) if file not in filled]
        if not filled or (empty and self._by_file):
            raise WayfanError(f"{empty[0].path} has no rows with a position and a track id.")
        return columns

    def all_rows(self) -> pd.DataFrame:
        """Give them all at once, grouped as `chunks` does."""
        return self.as_frame(spilling.sort_in_memory(pa.concat_tables(self._unsorted()), _IDS), _OPTIONAL)

    def _note_stretches(self, scene: np.ndarray) -> None:
        """Note where each scene lies in the next part, as long as the scenes come in long stretches."""
        first = np.flatnonzero(starts_of(scene))
        if self._stretches is None or (len(first) - 2) * _SHORTEST_STRETCH > len(scene):
            self._stretches = None
        else:
            part = np.full(len(first), len(self._parts))
            self._stretches.append(np.array([part, scene[first], first, np.diff(first, append=len(scene))], np.int32))

    def _unsorted(self) -> Iterator[pa.Table]:
        return (self._rows_of(part) for part in range(len(self._parts)))

    def _rows_of(self, part: int, chosen: np.ndarray | None = None) -> pa.Table:
        """Load rows as they were read. `scene` and `track` are numbers, in the order that their names sort in."""
        first_file, load = self._parts[part]
        rows = load() if chosen is None else load().take(chosen)
        changed = {key: self._sorted_names[key][1].take(rows[key].to_numpy()) for key in _IDS}
        if self._hours:
            changed["time"] = self._over_midnight(self._clock_of(rows, first_file), rows["time"].to_numpy())
        return _with_columns(rows, changed)

    @cached_property
    def _over_midnight(self) -> Callable[..., np.ndarray]:
        return over_midnight(self._hours, self._params)

    def _sorted_chunks(self) -> Iterator[spilling.Chunk]:
        """Look small scenes up where the files keep their rows together. Only other rows need sorting as a whole."""
        if self._stretches is not None:
            part, scene, first, length = np.hstack(self._stretches)
            scene = self._sorted_names["scene"][1][scene]
            sizes = np.bincount(scene, length).astype(np.int64)
            turn = ((np.cumsum(sizes) - sizes) // spilling.CHUNK_ROWS)[scene]
            loads = len(pd.unique(turn * len(self._parts) + part))
            if sizes.max() <= spilling.WHOLE_ROWS and loads <= _MOST_PARTS * (turn.max() + 1):
                order = np.argsort(turn, kind="stable")
                turns = np.split(order, np.flatnonzero(np.diff(turn[order])) + 1)
                return spilling.in_chunks((self._looked_up(part[t], first[t], length[t]) for t in turns), _IDS, sizes)
        return spilling.sorted_chunks(self._unsorted(), _IDS, self._spool)

    def _looked_up(self, part: np.ndarray, first: np.ndarray, length: np.ndarray) -> pa.Table:
        """Load these stretches, which are in the order of the files, and sort their rows."""
        found = []
        for start, stop in pairwise([*np.flatnonzero(starts_of(part)), len(part)]):
            stretch, place = spread(length[start:stop])
            found.append(self._rows_of(part[start], first[start:stop][stretch] + place))
        return spilling.sort_in_memory(pa.concat_tables(found), _IDS)

    def chunks(self) -> Iterator[spilling.Chunk]:
        """Yield whole scenes, or whole tracks of a large one. A track's rows stay in the order of the files."""
        try:
            yield from self._sorted_chunks()
        except spilling.LongRunError as error:
            row = self.as_frame(error.row).iloc[0]
            raise WayfanError(
                f"{self.tables[row['file']].path}: track {row['track']} of scene {row['scene']} has more than "
                f"{spilling.MAX_CHUNK_ROWS:,} rows, the limit for one track. Add a column such as the day to "
                "data_params.scene."
            ) from None

    def as_frame(self, rows: pa.Table, filled: Iterable[str] = ()) -> pd.DataFrame:
        """Convert some sorted rows. The categories are just those that they use. `filled` columns default to NaN."""
        columns = {name: rows[name].to_numpy() for name in rows.column_names if name != "label"}
        columns["label"] = pd.arrays.ArrowExtensionArray(rows["label"])
        for key in _IDS:
            codes, used = renumbered(columns[key])
            names = pd.Index(self._sorted_names[key][0].take(used).to_numpy(zero_copy_only=False))
            columns[key] = pd.Categorical.from_codes(codes, names, validate=False)
        missing = np.broadcast_to(np.nan, len(rows))
        return pd.DataFrame(dict.fromkeys(filled, missing) | columns, copy=False)

    def _coded(self, part: pa.Table) -> pa.Table:
        """Number the ids in the order in which they are first met, and give the part the first one's columns."""
        coded = {}
        for key, known in self._codes.items():
            ids = part[key].chunk(0)
            codes = [known.setdefault(name, len(known)) for name in ids.dictionary.to_pylist()]
            coded[key] = np.array(codes, np.int32)[ids.indices.to_numpy()]
        if self._by_file:
            file_of_scene = np.zeros(len(self._codes["scene"]), np.int64)
            file_of_scene[coded["scene"]] = part["file"].to_numpy()
            self._file_of_scene += file_of_scene[len(self._file_of_scene) :].tolist()
        part = _with_columns(part, coded)
        self._schema = schema = self._schema or part.schema
        if part.schema == schema:
            return part
        lacking = (field for field in schema if field.name not in part.column_names)
        zeros = {field.name: np.zeros(len(part), field.type.to_pandas_dtype()) for field in lacking}
        return _with_columns(part, zeros).select(schema.names)

    @cached_property
    def _sorted_names(self) -> dict[str, tuple[pa.Array, np.ndarray]]:
        """For scenes and for tracks: their names in order, and the place among those of each code."""
        found = {}
        for key, known in self._codes.items():
            names = pa.array(list(known), pa.string())
            order = pc.sort_indices(names).to_numpy()
            if key == "scene" and self._by_file:
                order = order[np.argsort(np.array(self._file_of_scene)[order], kind="stable")]
            found[key] = names.take(order), np.argsort(order).astype(np.int32)
        return found

    @staticmethod
    def _clock_of(part: pa.Table, first_file: int) -> np.ndarray:
        """Number each row's clock: a scene has one in its tracks, and another in its labels."""
        return 2 * part["scene"].to_numpy().astype(np.int64) + (first_file > 0)


def _with_columns(table: pa.Table, columns: Mapping[str, np.ndarray]) -> pa.Table:
    return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | dict(columns))
