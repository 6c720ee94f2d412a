"""From the features of rows, as they were read, to `Observations.side`."""

import numpy as np
import pandas as pd

from wayfan.core.scene import side_records
from wayfan.core.units import Units, axis_scales, meridians_of, projected
from wayfan.datasets.features import feature_key
from wayfan.datasets.table.params import TableParams
from wayfan.datasets.table.rows import CHANNEL_PREFIX, in_radians


def feature_fields(rows: pd.DataFrame, params: TableParams, position: np.ndarray) -> dict[str, np.ndarray]:
    """Make `features` [N, measured columns], in metres and radians, and `categories`. `position` is in metres."""
    features = params.features
    fields = {}
    if any(features.counts):
        values = np.array([rows[feature_key(name)].to_numpy(float) for name in features.measured])
        ends = np.cumsum([len(features.numbers), len(features.angles), 2 * len(features.vectors)])
        numbers, angles, vectors, points = np.split(values.reshape(-1, len(rows)).T, ends, 1)
        angles = in_radians(angles, params.heading_unit)
        vectors = vectors * np.tile(axis_scales(params.units), len(features.vectors))
        if features.pitch:
            edges = _in_metres(_nearer_edges(rows, features.pitch), params.units, position)
            vectors = np.hstack([vectors, edges - np.tile(position, 2)])
        fields["features"] = np.hstack([numbers, angles, vectors, _in_metres(points, params.units, position)])
    if features.categories:
        fields["categories"] = np.column_stack([rows[feature_key(name)].to_numpy() for name in features.categories])
    return fields


def side_of(rows: pd.DataFrame, params: TableParams, position: np.ndarray) -> np.ndarray:
    fields = feature_fields(rows, params, position)
    if params.channel_columns:
        fields["channels"] = np.column_stack([rows[name] for name in rows.columns if name.startswith(CHANNEL_PREFIX)])
    if params.site:
        fields["site"] = rows["site"].to_numpy()
    if "horizon" in rows:
        fields["horizon"] = np.nan_to_num(rows["horizon"].to_numpy()).astype(np.int32)
    if params.labels:
        fields["shift"] = np.zeros(len(rows), np.int32)
    return side_records(len(rows), **fields)


def _nearer_edges(rows: pd.DataFrame, pitch: tuple[tuple[float, float], ...]) -> np.ndarray:
    """Find the points [N, 4] that each row would reach on the nearer edge along x, and on the one along y."""
    x = rows["x"].to_numpy()
    y = rows["y"].to_numpy()
    edge_x = np.where(x < np.mean(pitch[0]), min(pitch[0]), max(pitch[0]))
    edge_y = np.where(y < np.mean(pitch[1]), min(pitch[1]), max(pitch[1]))
    return np.column_stack([edge_x, y, x, edge_y])


def _in_metres(points: np.ndarray, units: Units, position: np.ndarray) -> np.ndarray:
    """Convert points [N, 2 x count]. Degrees go onto the grid that the positions are on."""
    if units != "degrees":
        return points * np.tile(axis_scales(units), points.shape[1] // 2)
    pairs = points.reshape(len(points), -1, 2)
    metres = np.full(pairs.shape, np.nan)
    row, column = np.nonzero(np.isfinite(pairs).all(2))
    metres[row, column] = projected(pairs[row, column], meridians_of(position[row]))
    return metres.reshape(points.shape)
