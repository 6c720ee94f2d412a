"""What is done to a table's cells before they are read as tracks."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from wayfan.datasets.table.params import TableParams
from wayfan.io.cells import Block

Rules = dict[str, tuple[str, ...]]  # as `leave_out`


def prepared(block: Block, params: TableParams) -> Block:
    if params.compose_accents:
        block = block.composed()
    block = without_matches(block, params.leave_out, (params.x, params.y))
    if params.date is not None:
        joined = pc.binary_join_element_wise(block.text(params.date), block.text(params.time), " ")
        block = block.with_columns({params.time: joined})
    return block


def without_matches(block: Block, rules: Rules, position: tuple[str, str]) -> Block:
    """Drop the rows that any rule matches."""
    matches = list(matches_of(block, rules, position).values())
    return block.take(~np.any(matches, 0)) if matches else block


def matches_of(block: Block, rules: Rules, position: tuple[str, str]) -> dict[tuple[str, ...], np.ndarray]:
    """Mark the rows [N] that each rule matches, by its columns. Rules for both x and y make one, for a point."""
    is_point = set(position) <= set(rules)
    matches: dict[tuple[str, ...], np.ndarray] = {
        (column,): _has_value(block, column, values)
        for column, values in rules.items()
        if column in block.cells.schema.names and not (is_point and column in position)
    }
    if is_point:
        matches[position] = np.all([_has_number(block, column, rules[column]) for column in position], 0)
    return matches


def _has_number(block: Block, column: str, values: tuple[str, ...]) -> np.ndarray:
    numbers = pd.to_numeric(pd.Series(values), errors="coerce").to_numpy(float)
    is_close = np.isclose(block.numbers(column, may_be_empty=True)[:, None], numbers, rtol=1e-12, atol=0)
    return is_close.any(1)


def _has_value(block: Block, column: str, values: tuple[str, ...]) -> np.ndarray:
    """Mark the cells [N] with one of the values, in any letter case. A whole number may end in `.0`."""

    def plain(text: pa.Array) -> pa.Array:
        return pc.replace_substring_regex(pc.utf8_lower(text), r"^(-?\d+)[.,]0*$", r"\1")

    block, like = block.distinct([column])
    return pc.is_in(plain(block.text(column)), plain(pa.array(values))).to_numpy(zero_copy_only=False)[like]


def point_of_box(block: Block, corner: np.ndarray, params: TableParams) -> np.ndarray:
    """Move each box's least corner [N, 2] to its centre or its feet, which are at the greatest y."""
    columns = params.box_size or params.box_end
    if columns is None:
        return corner
    size = np.stack([block.numbers(name, may_be_empty=True) for name in columns], 1)
    if params.box_end:
        size -= corner
    for name, lengths in zip(columns, size.T, strict=True):
        block.refuse_any(lengths < 0, name, "gives its box a negative size. Check data_params.box_size and box_end")
    return corner + size * (0.5, 1 if params.box_point == "feet" else 0.5)
