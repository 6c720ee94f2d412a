"""What is done to a table's cells before they are read as tracks."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wayfan.datasets.table.params import TableParams
from wayfan.io.cells import Block


def prepared(block: Block, params: TableParams) -> Block:
    if params.compose_accents:
        block = block.composed()
    for column, values in params.leave_out.items():
        block = block.take(~has_value(block, column, values))
    if params.date is not None:
        joined = pc.binary_join_element_wise(block.text(params.date), block.text(params.time), " ")
        block = block.with_columns({params.time: joined})
    return block


def has_value(block: Block, column: str, values: tuple[str, ...]) -> np.ndarray:
    """bool [N], in any letter case, and with any zeros after a whole number's decimal mark."""

    def plain(text: pa.Array) -> pa.Array:
        return pc.replace_substring_regex(pc.utf8_lower(text), r"^(-?\d+)[.,]0*$", r"\1")

    cells = block.text(column).dictionary_encode()
    is_named = pc.is_in(plain(cells.dictionary), plain(pa.array(values)))
    return is_named.to_numpy(zero_copy_only=False)[cells.indices.to_numpy()]


def point_of_box(block: Block, corner: np.ndarray, params: TableParams) -> np.ndarray:
    """[N, 2], from the corner with the least x and y. The feet are at the greatest y, as in a picture."""
    columns = params.box_size or params.box_end
    if columns is None:
        return corner
    size = np.stack([block.numbers(name, may_be_empty=True) for name in columns], 1)
    if params.box_end:
        size -= corner
    for name, lengths in zip(columns, size.T, strict=True):
        block.refuse_any(lengths < 0, name, "gives its box a negative size. Check data_params.box_size and box_end")
    return corner + size * (0.5, 1 if params.box_point == "feet" else 0.5)
