"""Track ids and timestamps. Those that come as text are given back as numbers if all in the store are numbers."""

import numpy as np

from wayfan.core.ids import narrowest_type, typed
from wayfan.data.store.columns import Columns, ColumnWriter


def append_labels(out: ColumnWriter, name: str, labels: np.ndarray) -> None:
    """Labels are int64 in every scene of a store, or text in every one."""
    if labels.dtype.kind in "OU":
        out.append_text(name, labels)
        out.facts[f"{name}_type"] = narrowest_type(labels, out.facts.get(f"{name}_type", "int"))
    else:
        out.append(**{name: labels})


def read_labels(columns: Columns, name: str, rows: np.ndarray) -> np.ndarray:
    label_type = columns.facts.get(f"{name}_type")
    return columns[name][rows] if label_type is None else typed(columns.text(name, rows), label_type)
