"""Rows of a test split that have a track and a time but no position. They ask for a forecast."""

import numpy as np
import pandas as pd

from wayfan.core.errors import first_few
from wayfan.datasets.table.clocks import strides_of
from wayfan.datasets.table.params import TableParams
from wayfan.datasets.table.runs import numbered
from wayfan.datasets.table.workers import warn

_TRACK = ["scene", "track"]


def asked_by_blanks(rows: pd.DataFrame) -> pd.DataFrame:
    """Drop the blank rows that `read_rows` kept, and make targets of just the tracks that end in some.

    Each row gains `asked_rows`, the count of those, and `asked_time`, from its track's last position to the last one.
    """
    is_seen = rows["x"].notna()
    tracks = [rows[key] for key in _TRACK]
    last_seen = rows["time"].where(is_seen).groupby(tracks, observed=True).transform("max")
    count = (rows["time"] > last_seen).groupby(tracks, observed=True).transform("sum")
    span = rows["time"].groupby(tracks, observed=True).transform("max") - last_seen
    if len(unseen := rows.loc[last_seen.isna(), _TRACK].drop_duplicates()):
        names = [f"track {track} of scene {scene}" for scene, track in unseen.itertuples(index=False)]
        fault = "These have no position at all, and cannot be forecast"
        warn("no position", len(names), lambda count: f"{fault}: {first_few(names, total=count)}.")
    return rows.assign(is_target=count > 0, asked_rows=count, asked_time=span)[is_seen].reset_index(drop=True)


def asked_steps(rows: pd.DataFrame, params: TableParams) -> np.ndarray:
    """Count the steps [N] that reach each track's last blank row, for rows as `asked_by_blanks` gives them."""
    if params.step_by == "rows":
        return rows["asked_rows"].to_numpy(float)
    step = np.full(len(rows), (params.step or 1) / params.seconds_in_unit)
    if params.step_by == "stride":
        scene = numbered(rows["scene"].array.codes)
        stride = strides_of(scene, rows["track"].array.codes, rows["time"].to_numpy())[scene]
        step = np.where(np.isnan(stride), step, stride)
    return np.maximum(np.ceil(rows["asked_time"].to_numpy() / step - 0.1), rows["is_target"].to_numpy())
