"""A template whose rows name no track, and are only numbered, as in `index, x, y`.

Its rows go through the test's scenes by rising id, and through each scene's targets likewise. Each has equally many.
"""

import logging
from collections.abc import Mapping

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from wayfan.core.errors import WayfanError, first_few
from wayfan.submissions.coded import texts_of
from wayfan.submissions.template.cells import Sheet
from wayfan.submissions.template.params import TemplateParams

log = logging.getLogger(__name__)

ROW = "{row}"


def numbered_column(ids: Mapping[str, str], params: TemplateParams) -> str | None:
    """Name the column that these patterns read as the row's number. An id that is called `row` is not that."""
    is_an_id = "row" in (*params.scene, *params.track)
    return None if is_an_id else next((column for column, pattern in ids.items() if pattern == ROW), None)


def counts_rows(sheet: Sheet, column: str) -> bool:
    """Say whether a column goes 0, 1, 2... or 1, 2, 3..."""
    try:
        numbers = sheet.numbers(column)
    except WayfanError:
        return False
    return numbers[0] in (0, 1) and bool((np.diff(numbers) == 1).all())


def confirm_order(sheet: Sheet, column: str, params: TemplateParams, ends: pd.DataFrame) -> None:
    """Say how the rows will be read, or ask if the test leaves a doubt of who is meant, or in which order."""
    targets = ends.iloc[_targets_in_order(ends)]
    scenes = targets["@scene"].drop_duplicates()
    start = f"{sheet.table.path} only numbers its rows."
    say_so = f"--set 'data_params.template_ids={{{column}: \"{ROW}\"}}'"
    if params.target is None and len(scenes) < len(targets):
        raise WayfanError(
            f"{start} Which of a scene's tracks are they for? Say so, as in --set data_params.target="
            f"{params.track[-1]} --set 'data_params.target_values=[{targets[params.track[-1]].iloc[0]}]'. "
            f"If they are for every track, give {say_so}."
        )
    if (pd.to_numeric(scenes.str.extract(r"(\d+)\D*$")[0]).diff()[1:] != 1).any():
        raise WayfanError(
            f"{start} Do they go through the test's scenes by rising id ({first_few(scenes.tolist(), limit=3)})? "
            f"If so, give {say_so}. If not, add columns of the scene and the track to it."
        )
    log.info(f"{start} They are taken to go through the test's targets by rising id, each with all its steps.")


def tracks_of_rows(sheet: Sheet, column: str, ends: pd.DataFrame) -> np.ndarray:
    """Find each row's place [R] in `ends`."""
    targets = _targets_in_order(ends)
    rows = len(sheet)
    if not counts_rows(sheet, column):
        raise WayfanError(f"{sheet.table.path}: {column} is read as {ROW}, but does not count the rows from 0 or 1.")
    if not len(targets) or rows % len(targets):
        raise WayfanError(
            f"{sheet.table.path} only numbers its {rows:,} rows, and they cannot be shared equally among the test's "
            f"{len(targets):,} targets. Check data_params.test, target and target_values."
        )
    return targets.repeat(rows // len(targets))


def _targets_in_order(ends: pd.DataFrame) -> np.ndarray:
    """Sort the targets by scene and track. Numbers in ids are padded to one width, so that 2 comes before 10."""
    targets = np.flatnonzero(ends["@is_target"])
    keys = {}
    for name in ("@scene", "@track"):
        padded = pc.replace_substring_regex(texts_of(ends[name]).take(targets), r"\d+", "0" * 20 + r"\0")
        keys[name] = pc.replace_substring_regex(padded, r"0*(\d{20})", r"\1")
    return targets[pc.sort_indices(pa.table(keys), [(name, "ascending") for name in keys]).to_numpy()]
