"""Parquet files, with errors that name the file and the column."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from wayfan.core.errors import WayfanError, first_few
from wayfan.core.files import atomic_write
from wayfan.io.sizes import refuse_too_many_rows

MAX_ROWS_AT_ONCE = 100_000_000


def is_parquet(path: Path) -> bool:
    """By its content, or by its name if the content is damaged."""
    if path.suffix.lower() in (".parquet", ".pq"):
        return True
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


@contextmanager
def open_parquet(path: Path) -> Iterator[pq.ParquetFile]:
    if not path.is_file():
        raise WayfanError(f"There is no file {path}.")
    try:
        with pq.ParquetFile(path) as file:
            refuse_too_many_rows(path, file.metadata.num_rows)
            yield file
    except (OSError, pa.ArrowException) as error:
        raise WayfanError(f"{path} is damaged, or not a Parquet file: {str(error)[:200]}") from error


def column_names(path: Path) -> list[str]:
    with open_parquet(path) as file:
        return file.schema_arrow.names


def read_columns(path: Path, types: Mapping[str, pa.DataType]) -> pa.Table:
    """These columns, in these types, with at least one row and no empty cell."""
    with open_parquet(path) as file:
        if missing := [name for name in types if name not in file.schema_arrow.names]:
            noun = "columns" if len(missing) > 1 else "column"
            raise WayfanError(f"{path} lacks the {noun} {first_few(missing)}.")
        refuse_too_many_rows(path, file.metadata.num_rows, MAX_ROWS_AT_ONCE)
        table = file.read(list(types), use_threads=False)
    if not len(table):
        raise WayfanError(f"{path} has no rows.")
    return pa.table({name: _cast(path, table[name], name, to) for name, to in types.items()})


def write_tables(path: Path, tables: Iterable[pa.Table], rows_in_group: int = 1 << 16, **options: object) -> None:
    """Stream tables of one schema into a file, atomically. The first one's metadata is kept."""
    groups = _row_groups(tables, rows_in_group)
    first = next(groups)
    with atomic_write(path) as file, pq.ParquetWriter(file, first.schema, **options) as writer:
        writer.write_table(first)
        for group in groups:
            writer.write_table(group)


def _row_groups(tables: Iterable[pa.Table], size: int) -> Iterator[pa.Table]:
    pending = []
    rows = 0
    for table in tables:
        pending.append(table)
        if (rows := rows + len(table)) >= size:
            yield pa.concat_tables(pending)
            pending = []
            rows = 0
    if pending:
        yield pa.concat_tables(pending)


def _cast(path: Path, column: pa.ChunkedArray, name: str, to: pa.DataType) -> pa.ChunkedArray:
    if column.null_count:
        row = pc.index(column.is_null(), True).as_py()
        raise WayfanError(f"{path}, row {row + 1}, column {name}: the cell is empty or not a number.")
    try:
        return column.cast(to)
    except pa.ArrowException as error:
        raise WayfanError(f"{path}: the column {name} holds {column.type}, which cannot be read as {to}.") from error
