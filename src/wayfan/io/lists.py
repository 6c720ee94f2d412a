"""A table that keeps a whole track in one row, as lists in its cells."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wayfan.io.cells import Block, Table

ROW = "list_row"
STEP = "list_step"
_START = r"^(\[|\(|LINESTRING)"
_BRACKETED = r"[\[(][^\[\]()]*[^\[\]()\s][^\[\]()]*[\])]"  # an innermost list, with something in it
_ITEM = r"""[^\[\]()\s,;"']"""
_POINTS_IN_BLOCK = 1 << 18


class ListTable(Table):
    """A row for each point. `lists` gives the names of a point's values, for each column of lists.

    The other cells are repeated. `list_step` counts each list's points from 0, and `list_row` is the line it is in.
    """

    def __init__(self, table: Table, lists: Mapping[str, Sequence[str]]) -> None:
        table.require(list(lists))
        self._table = table
        self._lists = lists
        added = [ROW, STEP, *(name for names in lists.values() for name in names)]
        self._shared = [name for name in table.columns if name not in lists and name not in added]
        self.columns = [*self._shared, *added]
        self.path = table.path
        self.line_word = table.line_word

    def blocks(self) -> Iterator[Block]:
        for block in self._table.blocks():
            values: dict[str, pa.Array] = {}
            counts = None
            for column, names in self._lists.items():
                found, lengths = _points(block, column, len(names))
                counts = lengths if counts is None else counts
                block.refuse_any(lengths != counts, column, "is not as long as the other lists of its row")
                values |= dict(zip(names, found, strict=True))
            assert counts is not None
            row = np.repeat(np.arange(len(counts)), counts)
            step = np.arange(len(row)) - (np.cumsum(counts) - counts)[row]
            for start in range(0, len(row), _POINTS_IN_BLOCK):
                part = slice(start, start + _POINTS_IN_BLOCK)
                cells = {name: block.cells[name].take(row[part]) for name in self._shared}
                cells |= {ROW: block.lines[row[part]], STEP: step[part]}
                cells |= {name: column[part] for name, column in values.items()}
                yield replace(block, cells=pa.record_batch(cells), lines=block.lines[row[part]], decimal_mark=".")


def has_lists(table: Table) -> bool:
    """Tell by its first rows whether any column holds lists."""
    return any(point_names(block, name) for block in islice(table.blocks(), 1) for name in table.columns)


def point_names(block: Block, column: str) -> list[str]:
    """Name the values of the first point in a column of lists, by their keys or with "". Other columns give none."""
    if _is_list(block.cells[column].type):
        points = block.cells[column].flatten().drop_null()
        if pa.types.is_struct(points.type):
            return [field.name for field in points.type]
        return [""] * (len(points[0]) if _is_list(points.type) and len(points) else 1)
    if pa.types.is_nested(block.cells[column].type):
        return []
    cells = block.text(column)
    cells = cells.filter(pc.match_substring_regex(cells, rf"{_START}.*\d"))[:1]
    if not len(cells):
        return []
    if cells[0].as_py().startswith("L"):  # WKT
        return [""] * len(cells[0].as_py().partition("(")[2].partition(",")[0].split())
    lists = pc.count_substring_regex(cells, _BRACKETED)[0].as_py()
    is_nested = pc.match_substring_regex(cells, r"^.\s*[\[(]")[0].as_py()
    return [""] * (len(_items(cells).flatten()) // lists if is_nested and lists else 1)


def _points(block: Block, column: str, width: int) -> tuple[list[pa.Array], np.ndarray]:
    """Give each of the `width` values of all the points [P], and the number of points in each cell [N]."""
    cells = block.cells[column]
    fault = f"is not a list whose points each have {width} {'values' if width > 1 else 'value'}"
    if _is_list(cells.type):
        counts = _lengths(cells)
        items = cells.flatten()
        if pa.types.is_struct(items.type):
            block.refuse_any(np.full(len(counts), items.type.num_fields != width), column, fault)
            return items.flatten(), counts
        is_odd = _lengths(items) != width if _is_list(items.type) else np.full(len(items), width != 1)
        is_faulty = np.bincount(np.repeat(np.arange(len(counts)), counts)[is_odd], minlength=len(counts)) > 0
        items = items.flatten() if _is_list(items.type) else items
    else:
        text = block.text(column)
        lists = _items(text)
        counts, spare = np.divmod(_lengths(lists), width)
        point = rf"""[\[(][\s"']*{_ITEM}+([\s,;"']+{_ITEM}+){{{width - 1}}}[\s,"']*[\])]"""
        is_nested = np.asarray(pc.match_substring_regex(text, r"^.\s*[\[(]"))
        is_faulty = (spare > 0) | (is_nested & (np.asarray(pc.count_substring_regex(text, point)) != counts))
        is_faulty |= block.is_filled(column) & ~np.asarray(pc.match_substring_regex(text, rf"(?s){_START}.*[\])]$"))
        counts *= (is_filled := block.is_filled(column))
        is_faulty &= is_filled
        items = lists.filter(is_filled).flatten()
    if is_faulty.any():
        row = is_faulty.argmax()
        shown = pa.array([str(cells[row].as_py())])
        Block(block.path, pa.record_batch({column: shown}), block.lines[[row]], block.line_word).refuse(
            0, column, fault
        )
    return [items[value::width] for value in range(width)], counts


def _items(text: pa.Array) -> pa.Array:
    """Split each cell into its values, whatever its brackets."""
    spaced = pc.utf8_trim_whitespace(pc.replace_substring_regex(text, r"""^LINESTRING( Z)?|[\[\](),;"']+""", " "))
    return pc.utf8_split_whitespace(pc.if_else(pc.equal(spaced, ""), None, spaced))


def _lengths(lists: pa.Array) -> np.ndarray:
    return np.array(pc.list_value_length(lists).fill_null(0), np.int64)


def _is_list(kind: pa.DataType) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind))
