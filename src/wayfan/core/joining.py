"""Match rows by their ids, never by their position."""

import numpy as np
import pandas as pd

from wayfan.core.errors import WayfanError, first_few
from wayfan.core.forecast import Rows


def match_rows(given: Rows, wanted: Rows, given_name: str, wanted_name: str) -> np.ndarray:
    """int [N] such that `given.take(result)` is in `wanted`'s order. Both must hold the same samples, once each."""
    by_scene = given.knows_places and wanted.knows_places
    order = _unique_keys(given, by_scene, given_name).get_indexer(_unique_keys(wanted, by_scene, wanted_name))
    missing = np.flatnonzero(order < 0)
    extra = np.setdiff1d(np.arange(len(given)), order)
    faults = []
    if len(missing):
        faults.append(
            f"lacks {len(missing):,} of the {len(wanted):,} rows of {wanted_name}: {name_rows(wanted, missing)}"
        )
    if len(extra):
        faults.append(f"has {len(extra):,} rows that are not in {wanted_name}: {name_rows(given, extra)}")
    if faults:
        raise WayfanError(f"{given_name} {'; and it '.join(faults)}.{_rounding_hint(given.timestamp[extra])}")
    return order


def name_rows(rows: Rows, chosen: np.ndarray) -> str:
    return first_few([rows.label(row) for row in chosen[:3]], total=len(chosen))


def _unique_keys(rows: Rows, by_scene: bool, name: str) -> pd.MultiIndex:
    keys = pd.MultiIndex.from_arrays([rows.timestamp, rows.track_id, *([rows.scene_id] if by_scene else [])])
    if keys.has_duplicates:
        repeated = np.flatnonzero(keys.duplicated())
        raise WayfanError(f"{name} has duplicate rows: {name_rows(rows, repeated)}. Keep one row for each.")
    return keys


def _rounding_hint(timestamps: np.ndarray) -> str:
    in_spreadsheet_digits = np.all(timestamps % 10_000 == 0)
    in_float_digits = np.all(timestamps.astype(np.float64).astype(np.int64) == timestamps)
    if len(timestamps) and timestamps.min() > 2**53 and (in_spreadsheet_digits or in_float_digits):
        return " Its timestamps look rounded, as a spreadsheet or a float column leaves them. Use the original file."
    return ""
