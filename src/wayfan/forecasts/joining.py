"""Match rows by their ids, never by their position."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from wayfan.core.errors import WayfanError, first_few
from wayfan.core.forecast import Rows
from wayfan.core.ids import as_text

_ROUNDED = " Its timestamps look rounded, as a spreadsheet or a float column leaves them. Use the original file."


def match_rows(given: Rows, wanted: Rows, given_name: str, wanted_name: str, may_have_more: bool = False) -> np.ndarray:
    """int [N] such that `given.take(result)` is in `wanted`'s order. Both must hold the same samples, once each."""
    keys = [_comparable(given.track_id, wanted.track_id)]
    if not any(rows.timestamp[:1].tolist() == [Rows.NO_TIME] for rows in (given, wanted)):
        keys.append(_comparable(given.timestamp, wanted.timestamp))
    if given.knows_places and wanted.knows_places:
        keys.append((without_part(given.scene_id), without_part(wanted.scene_id)))
    given_keys, wanted_keys = zip(*keys, strict=True)
    index = _unique(given_keys, given, given_name)
    is_in_order = all(map(np.array_equal, given_keys, wanted_keys))
    order = np.arange(len(given)) if is_in_order else index.get_indexer(_unique(wanted_keys, wanted, wanted_name))
    missing = np.flatnonzero(order < 0)
    extra = np.flatnonzero(np.bincount(order[order >= 0], minlength=len(given)) == 0)
    faults = []
    if len(missing):
        faults.append(
            f"lacks {len(missing):,} of the {len(wanted):,} rows of {wanted_name}: {name_rows(wanted, missing)}"
        )
    if len(extra) and not may_have_more:
        faults.append(f"has {len(extra):,} rows that are not in {wanted_name}: {name_rows(given, extra)}")
    if faults:
        looks_rounded = _look_rounded(given.timestamp[extra]) and not _look_rounded(wanted.timestamp)
        raise WayfanError(f"{given_name} {'; and it '.join(faults)}.{_ROUNDED if looks_rounded else ''}")
    if given.horizon is not None and wanted.horizon is not None:
        odd = np.flatnonzero(given.horizon[order] != wanted.horizon)
        if len(odd):
            raise WayfanError(
                f"{given_name} has {given.horizon[order[odd[0]]]} steps for {wanted.label(odd[0])}, but {wanted_name} "
                f"has {wanted.horizon[odd[0]]}."
            )
    return order


def name_rows(rows: Rows, chosen: np.ndarray) -> str:
    return first_few([rows.label(row) for row in chosen[:3]], total=len(chosen))


def name_of_part(scene_id: str, part: int) -> str:
    """Name a stretch of a long recording as a scene. Files hold the recording's name alone."""
    return f"{scene_id} [part {part}]"


def without_part(scene_id: np.ndarray) -> np.ndarray:
    number, names = pd.factorize(scene_id)
    return np.array([re.sub(r" \[part \d+\]$", "", name) for name in names], object)[number]


def _comparable(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Labels in one type, so that no digit is lost where the two sides' types differ."""
    if first.dtype.kind == second.dtype.kind:
        return first, second
    return as_text(first), as_text(second)


def _unique(columns: Sequence[np.ndarray], rows: Rows, name: str) -> pd.MultiIndex:
    keys = pd.MultiIndex.from_arrays(columns)
    if keys.has_duplicates:
        repeated = np.flatnonzero(keys.duplicated())
        raise WayfanError(f"{name} has duplicate rows: {name_rows(rows, repeated)}. Keep one row for each.")
    return keys


def _look_rounded(timestamps: np.ndarray) -> bool:
    if timestamps.dtype.kind not in "if" or not len(timestamps):
        return False
    in_spreadsheet_digits = np.all(timestamps % 10_000 == 0)
    in_float_digits = np.all(timestamps.astype(np.float64).astype(timestamps.dtype) == timestamps)
    return bool(timestamps.min() > 2**53 and (in_spreadsheet_digits or in_float_digits))
