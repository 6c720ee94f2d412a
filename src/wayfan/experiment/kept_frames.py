"""Keep a user's data frames as files in the workspace. After that all data is a path, which any process can read."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from wayfan.core.errors import WayfanError
from wayfan.core.files import write_bytes
from wayfan.io.typed_tables import FrameTable

FOLDER = ".data_frames"  # hidden, so that a search for tables never takes them for more tracks
TEMPLATE = "template"

Data = Any  # a path, or a data frame: pandas, Polars, or any with Arrow's stream interface


def as_path(data: Data, workspace: Path, role: str = "tracks") -> Path:
    """Give a path as it is, and store a data frame under the hash of its content.

    `role` is a split, `tracks` or `TEMPLATE`. It names the file, and so any scene that is the whole frame.
    """
    if isinstance(data, str) or hasattr(data, "__fspath__"):
        return Path(data)
    table = _as_table(data, role)
    if role == TEMPLATE:  # a submission is written in its template's format, and organisers take CSV
        content: bytes | memoryview = table.to_pandas(integer_object_nulls=True).to_csv(index=False).encode()
    else:
        try:
            pq.write_table(table, stream := pa.BufferOutputStream(), row_group_size=1 << 18)
        except pa.ArrowNotImplementedError as error:
            raise _odd_column(role, error) from None
        content = memoryview(stream.getvalue())
    name = f"{role}.csv" if role == TEMPLATE else f"{role}.parquet"
    path = workspace.resolve() / FOLDER / hashlib.sha256(content).hexdigest()[:16] / name
    if not path.exists():  # a new date would have its scene store built again
        write_bytes(path, content)
    return path


@contextmanager
def naming_frames(workspace: Path) -> Iterator[None]:
    """Make errors speak of the data frames, with rows counted from 0 as by `iloc`, and not of their files."""

    def reworded(found: re.Match[str]) -> str:
        role, rows = found.groups("")
        first = 2 if "line" in rows else 1
        return _called(role) + re.sub(r"\d+", lambda row: str(int(row[0]) - first), rows.replace("line", "row"))

    try:
        yield
    except WayfanError as error:
        file = re.escape(str(workspace.resolve() / FOLDER)) + r"\W\w+\W(\w+)\.(?:parquet|csv)"
        rows = r"(, (?:row|line)s? \d+(?: and (?:row |line )?\d+)?)?"
        error.args = (re.sub(file + rows, reworded, str(error)),)
        raise


def _called(role: str) -> str:
    return "the data frame" if role == "tracks" else f"the {role} data frame"


def _odd_column(role: str, error: Exception) -> WayfanError:
    return WayfanError(f"A column of {_called(role)} cannot be stored. Drop it, or make it numbers or text: {error}")


def _as_table(frame: Data, role: str) -> pa.Table:
    if not isinstance(frame, pd.DataFrame) and hasattr(frame, "collect"):  # it is lazy
        frame = frame.collect()
    try:
        frame = _from_pandas(frame) if isinstance(frame, pd.DataFrame) else frame
        table = pa.RecordBatchReader.from_stream(frame).read_all()
    except (TypeError, pa.ArrowInvalid) as error:
        if hasattr(frame, "columns"):
            raise _odd_column(role, error) from None
        raise WayfanError(f"Data is a path, or a pandas or Polars data frame; not a {type(frame).__name__}.") from None
    if not table.num_rows:
        raise WayfanError(f"{_called(role).capitalize()} has no rows.")
    return pa.table([_plain(column.combine_chunks()) for column in table.columns], table.column_names)


def _from_pandas(frame: pd.DataFrame) -> pa.Table:
    """Make columns of the named levels of its index, and give a column of several levels one name, as `ball_x`."""
    names = [name if isinstance(name, tuple) else (name,) for name in frame.columns]
    frame = frame.set_axis(["_".join(str(level) for level in name if level != "") for name in names], axis=1)
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(levels) if levels else frame
    for number, kind in enumerate(frame.dtypes):
        if isinstance(kind, pd.PeriodDtype):  # Arrow would give its ordinals
            frame.isetitem(number, frame.iloc[:, number].dt.to_timestamp())
    blocks = [block.cells.rename_columns(list(map(str, frame.columns))) for block in FrameTable(frame).blocks()]
    return pa.Table.from_batches(blocks) if blocks else pa.table({})


def _plain(column: pa.Array) -> pa.Array:
    """Give categories their values, and all text one type."""
    if pa.types.is_dictionary(column.type):
        return _plain(column.dictionary).take(column.indices)
    return column.cast(pa.large_string()) if column.type in (pa.string(), pa.string_view()) else column
