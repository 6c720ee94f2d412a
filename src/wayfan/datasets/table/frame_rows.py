"""Rows that have been put on frames, to be sorted by frame: in memory, or packed for a sort on disk."""

import json
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from wayfan.core.scene import side_records
from wayfan.io.spilling import order_of

FRAME_ORDER = ("scene", "frame", "is_bridge")  # what the rows are sorted by, to make scenes


@dataclass(frozen=True)
class FrameRows:
    columns: dict[str, np.ndarray]  # [N, ...]: those of `FRAME_ORDER`, `row` in the `texts`, and what is observed
    texts: pa.Table  # as in `TrackRows`

    def sorted(self) -> "FrameRows":
        order = order_of(self.columns[name] for name in FRAME_ORDER)
        return replace(self, columns={name: values.take(order, 0) for name, values in self.columns.items()})

    def packed(self) -> pa.Table:
        """Give the columns of `FRAME_ORDER`, `track`, `label`, and `numbers`: all the rest, so that it sorts fast."""
        rest = dict(self.columns)
        keys = {name: rest.pop(name) for name in FRAME_ORDER}
        texts = self.texts.take(rest.pop("row"))
        numbers = side_records(len(texts), **rest)
        content = pa.py_buffer(numbers.view(np.uint8))
        columns = {
            "track": texts["track"].cast(pa.string()),
            "label": texts["label"],
            "numbers": pa.Array.from_buffers(pa.binary(numbers.itemsize), len(numbers), [None, content]),
        }
        return pa.table(keys | columns, metadata={"fields": json.dumps(numbers.dtype.descr)})

    @classmethod
    def unpacked(cls, rows: pa.Table) -> "FrameRows":
        rows = rows.combine_chunks()
        dtype = np.dtype(list(map(tuple, json.loads(rows.schema.metadata[b"fields"]))))
        packed = rows["numbers"].chunk(0)
        numbers = np.frombuffer(packed.buffers()[1], dtype, len(packed), packed.offset * dtype.itemsize)
        columns = {name: rows[name].to_numpy() for name in FRAME_ORDER} | {"row": np.arange(len(rows))}
        columns |= {name: np.ascontiguousarray(numbers[name]) for name in dtype.names or ()}
        return cls(columns, pa.table({"track": rows["track"].dictionary_encode(), "label": rows["label"]}))
