"""Gather the rows of any number of tables by scene and track, in bounded memory."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from wayfan.core.errors import WayfanError
from wayfan.datasets.table.clocks import hourly_extremes, over_midnight
from wayfan.datasets.table.params import TableParams
from wayfan.io import spilling
from wayfan.io.cells import Table

_IDS = ("scene", "track")
_OPTIONAL = ("heading", "length", "width", "vx", "vy")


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
            self._parts.append((first_file, self._spool.keep(part, part.nbytes)))
        empty = [table for file, table in enumerate(tables.values(), first_file) if file not in filled]
        if not filled or (empty and self._by_file):
            raise WayfanError(f"{empty[0].path} has no rows with a position and a track id.")
        return columns

    def all_rows(self) -> pd.DataFrame:
        """Give them all at once, grouped as `chunks` does."""
        return self.as_frame(spilling.sort_in_memory(pa.concat_tables(self._unsorted()), _IDS), _OPTIONAL)

    def _unsorted(self) -> Iterator[pa.Table]:
        """Yield the rows as they were read. `scene` and `track` are numbers, in the order that their names sort in."""
        mend = over_midnight(self._hours, self._params) if self._hours else None
        for first_file, load in self._parts:
            part = load()
            changed = {key: self._sorted_names[key][1][part[key].to_numpy()] for key in _IDS}
            if mend:
                changed["time"] = mend(self._clock_of(part, first_file), part["time"].to_numpy())
            yield _with_columns(part, changed)

    def chunks(self) -> Iterator[spilling.Chunk]:
        """Yield whole scenes, or whole tracks of a large one. A track's rows stay in the order of the files."""
        try:
            yield from spilling.sorted_chunks(self._unsorted(), _IDS, self._spool)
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
            codes, used = pd.factorize(columns[key], sort=True)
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
