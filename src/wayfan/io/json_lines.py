"""JSON lines, read as a table with a row for each object."""

from bisect import bisect_left
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from wayfan.core.errors import WayfanError
from wayfan.io.cells import Block, Table, plain_name
from wayfan.io.delimited import NoHeaderError
from wayfan.io.text import read_head, read_pieces


class JsonLinesTable(Table):
    """The columns are the keys in the first few megabytes. `{"pose": {"x": 1}}` gives `pose_x`.

    Where each line wraps its record in one key, as `{"track": {...}}` does, the commonest `kind` is read, unwrapped.
    """

    line_word = "line"

    def __init__(self, path: Path, encoding: str | None = None) -> None:
        self.path = path
        self.encoding = read_head(path, encoding)[0]
        records = next(self._records(), (pa.table({}),))[0]
        counts = {name: len(records) - records[name].null_count for name in records.column_names}
        is_wrapped = all(map(pa.types.is_struct, records.schema.types)) and sum(counts.values()) == len(records)
        self.kinds = sorted(counts, key=lambda name: -counts[name]) if is_wrapped else []
        self.spelled = self._flattened(records).column_names
        self.columns = list(map(plain_name, self.spelled))
        if not self.columns:
            raise NoHeaderError(f"{path} has no records.")

    def blocks(self) -> Iterator[Block]:
        for records, lines in self._records():
            if self.kinds and self.kinds[0] not in records.column_names:
                continue
            is_kept = np.asarray(records[self.kinds[0]].is_valid()) if self.kinds else np.ones(len(lines), bool)
            found = self._flattened(records)
            cells = [
                found[name].combine_chunks() if name in found.column_names else pa.nulls(len(lines))
                for name in self.spelled
            ]
            yield Block(self.path, pa.record_batch(cells, self.columns), lines).take(is_kept)

    def _flattened(self, records: pa.Table) -> pa.Table:
        if self.kinds:
            wrapped = records[self.kinds[0]]
            records = pa.table(wrapped.flatten(), [field.name for field in wrapped.type])
        while any(map(pa.types.is_struct, records.schema.types)):
            records = records.flatten()
        return records

    def _records(self) -> Iterator[tuple[pa.Table, np.ndarray]]:
        """Yield some records at a time, with their lines [N]."""
        first = 1
        for text in read_pieces(self.path, self.encoding):
            filled = pc.utf8_length(pc.utf8_trim_whitespace(pc.split_pattern(pa.array([text]), "\n").flatten()))
            lines = first + np.flatnonzero(filled)
            first += len(filled) - 1
            if len(lines):
                yield self._parse(text, lines), lines

    def _parse(self, text: str, lines: np.ndarray) -> pa.Table:
        records = _parsed(text)
        if isinstance(records, pa.Table) and len(records) == len(lines):
            return records
        filled = [line for line in text.split("\n") if line.strip()]

        def fails_by(row: int) -> bool:
            found = _parsed("\n".join(filled[: row + 1]))
            return isinstance(found, str) or len(found) != row + 1

        line = lines[bisect_left(range(len(lines) - 1), True, key=fails_by)]  # Arrow does not always say
        fault = records if isinstance(records, str) and "changed" in records else "It is not one whole JSON object"
        raise WayfanError(f"{self.path}, line {line} cannot be read as JSON lines. {fault}.")


def _parsed(text: str) -> pa.Table | str:
    """Give the records, or what is wrong with them."""
    lenient = pc.replace_substring_regex(pa.array([text]), r"([:,\[] ?)NaN\b", r"\1null")  # as Python writes it
    content = lenient.buffers()[2][: pc.binary_length(lenient)[0].as_py()]
    options = pyarrow.json.ReadOptions(use_threads=False, block_size=len(content) + 1)
    try:
        records = pyarrow.json.read_json(pa.BufferReader(content), options)
        if (schema := pa.schema(map(_with_dates_as_text, records.schema))) == records.schema:
            return records
        return pyarrow.json.read_json(pa.BufferReader(content), options, pyarrow.json.ParseOptions(schema))
    except pa.ArrowException as error:
        return str(error).removeprefix("JSON parse error: ").partition(" in row ")[0]


def _with_dates_as_text(field: pa.Field) -> pa.Field:
    """Arrow takes text that looks like a date for one, which would respell an id and drop a time's offset."""
    if pa.types.is_struct(field.type):
        return field.with_type(pa.struct(map(_with_dates_as_text, field.type)))
    if pa.types.is_list(field.type):
        return field.with_type(pa.list_(_with_dates_as_text(field.type.value_field)))
    return field.with_type(pa.string()) if pa.types.is_timestamp(field.type) else field
