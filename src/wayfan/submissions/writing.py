"""Write Arrow tables as one CSV or Parquet file."""

import codecs
from collections.abc import Collection, Iterable, Iterator
from contextlib import nullcontext
from gzip import GzipFile
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from wayfan.core.errors import WayfanError
from wayfan.core.files import atomic_write
from wayfan.core.forecast import Forecast
from wayfan.io.parquet import write_tables
from wayfan.io.text import is_unicode

POINTS_IN_CHUNK = 1 << 18  # samples x modes x steps
FORMULA = r"'*[=+\-@\t\r]"  # a spreadsheet would run text that starts so, unless an apostrophe comes first
_NEGATIVE_NUMBER = r"^-[\d.]+(e[-+]\d+)?$"
_NEEDS_QUOTES = r'[",;\t\r\n]'


def names_parquet(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".pq")


def in_chunks(forecasts: Iterable[Forecast]) -> Iterator[Forecast]:
    """Join a model's small batches, as each costs milliseconds to write whatever its size. None is divided."""
    pending = []
    points = 0
    for forecast in forecasts:
        pending.append(forecast)
        if (points := points + forecast.modes.size // 2) >= POINTS_IN_CHUNK:
            yield Forecast.concatenate(pending)
            pending, points = [], 0
    if pending:
        yield Forecast.concatenate(pending)


def refuse_unwritable(path: Path) -> None:
    if path.is_dir() or path.suffix.lower() in (".tsv", ".xlsx", ".json", ".zip", ".bz2", ".zst", ".lz4"):
        raise WayfanError(f"Cannot write {path}: forecasts go to a .csv, .csv.gz or .parquet file.")


def write_table(path: Path, parts: Iterable[pa.Table], encoding: str = "utf-8", guarded: Collection[str] = ()) -> None:
    """Write Parquet or CSV atomically, by the name's ending. A CSV file whose name ends in .gz is compressed.

    A CSV file is in the data's `encoding` if that is a code page, so that ids keep their bytes, and else in UTF-8. In
    its `guarded` columns, text that a spreadsheet would run as a formula gets an apostrophe before it.
    """
    if names_parquet(path):
        first = next(parts := iter(parts))
        repeating = [field.name for field in first.schema if not pa.types.is_floating(field.type)]
        write_tables(path, chain([first], parts), use_dictionary=repeating)
        return
    refuse_unwritable(path)
    with atomic_write(path) as raw, GzipFile("", "wb", 1, raw) if path.suffix == ".gz" else nullcontext(raw) as file:
        try:
            _write_csv(file if is_unicode(encoding) else codecs.EncodedFile(file, "utf-8", encoding), parts, guarded)
        except UnicodeEncodeError as error:
            raise WayfanError(
                f"Cannot write {path}: the data is in {encoding}, which has no {error.object[error.start]!r}. "
                "Set data_params.encoding, or write a .parquet file."
            ) from None


def _write_csv(file: Any, parts: Iterable[pa.Table], guarded: Collection[str]) -> None:
    for number, part in enumerate(parts):
        if number == 0:
            texts = [field.name for field in part.schema if field.type in (pa.string(), pa.large_string())]
            _write_rows(file, pa.table({name: [name] for name in part.column_names}), part.column_names)
        for name in set(guarded).intersection(texts):
            part = part.set_column(part.schema.get_field_index(name), name, _without_formulas(part[name]))
        _write_rows(file, part, texts)


def _write_rows(file: Any, rows: pa.Table, texts: Iterable[str]) -> None:
    """Write rows. Arrow quotes all text or none, so it is told to only if a cell of the columns `texts` needs it."""
    is_quoted = any(pc.any(pc.match_substring_regex(rows[name], _NEEDS_QUOTES)).as_py() for name in texts)
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="needed" if is_quoted else "none")
    pyarrow.csv.write_csv(rows, file, options)


def _without_formulas(column: pa.ChunkedArray) -> pa.Array:
    cells = column.combine_chunks().dictionary_encode()
    texts = cells.dictionary
    defused = pc.replace_substring_regex(texts, f"^({FORMULA})", r"'\1", max_replacements=1)
    return pc.if_else(pc.match_substring_regex(texts, _NEGATIVE_NUMBER), texts, defused).take(cells.indices)
