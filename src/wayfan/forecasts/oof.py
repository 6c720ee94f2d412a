"""Out-of-fold files: Parquet, one row for each sample, with its forecast, its truth and its errors."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from wayfan.core.errors import WayfanError
from wayfan.core.forecast import Forecast, Truth, log_of
from wayfan.core.migrations import stamped, upgrade
from wayfan.core.staleness import Fingerprints
from wayfan.core.units import Units
from wayfan.io.parquet import column_names, is_parquet, open_parquet, write_tables

_ROWS_IN_GROUP = 8192
_METADATA_KEY = b"wayfan"
_FACT = "target_"  # before the name of each optional field of `Truth`
_FORECAST, _LABEL = "forecast_", "true_"  # before the name of each channel


@dataclass(frozen=True)
class Provenance:
    """What two OOF files must share to be compared, and which weights made this one."""

    data: str  # the fingerprint of the scene store's tracks
    context: str  # and that of all else that a model reads of it
    folds: str | None  # the fingerprint of the assignment of scenes to folds
    weights: str
    simulated: bool
    units: Units = "m"  # of the data's own coordinates; this file is always in metres

    @property
    def made_from(self) -> Fingerprints:
        return {"data": self.data, "context": self.context, "folds": self.folds, "weights": self.weights}


def write_oof(
    path: Path, batches: Iterable[tuple[Forecast, Truth, dict[str, np.ndarray]]], provenance: Provenance
) -> None:
    """Stream batches of a forecast, its truth in the same frame, and further columns [B] to disk."""
    metadata = {_METADATA_KEY: json.dumps(stamped("oof", asdict(provenance)))}
    tables = (_table(*batch).replace_schema_metadata(metadata) for batch in batches)
    write_tables(path, tables, _ROWS_IN_GROUP, use_dictionary=["scene_id"])


def join_oof(pieces: list[Path], path: Path) -> None:
    """Move the rows of these files, unchanged, into one."""

    def tables() -> Iterator[pa.Table]:
        for piece in pieces:
            with open_parquet(piece) as file:
                yield from map(file.read_row_group, range(file.num_row_groups))

    if len(pieces) == 1:
        pieces[0].replace(path)
        return
    write_tables(path, tables(), _ROWS_IN_GROUP, use_dictionary=["scene_id"])
    for piece in pieces:
        piece.unlink()


def is_oof(path: Path) -> bool:
    return is_parquet(path) and "target_valid" in column_names(path)


def read_provenance(path: Path) -> Provenance:
    try:
        facts = upgrade("oof", json.loads(pq.read_schema(path).metadata[_METADATA_KEY]), path)
        if isinstance(facts.get("units"), list):
            facts["units"] = tuple(facts["units"])
        return Provenance(**facts)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise _unreadable(path) from error


def read_oof(path: Path) -> Iterator[tuple[Forecast, Truth]]:
    """Read the file's rows, a few thousand at a time."""
    read_provenance(path)
    try:
        with pq.ParquetFile(path) as file:
            for group in range(file.num_row_groups):
                yield _rows(file.read_row_group(group))
    except (OSError, ValueError, KeyError) as error:
        raise _unreadable(path) from error


def read_whole_oof(paths: Iterable[Path]) -> tuple[Forecast, Truth]:
    forecasts, truths = zip(*(part for path in paths for part in read_oof(path)), strict=True)
    return Forecast.concatenate(forecasts), Truth.concatenate(truths)


def _unreadable(path: Path) -> WayfanError:
    return WayfanError(f"{path} is missing, damaged, or not an OOF file. Remove it, and run `wayfan predict`.")


def _table(forecast: Forecast, truth: Truth, extra: dict[str, np.ndarray]) -> pa.Table:
    def lists(array: np.ndarray) -> pa.Array:
        return pa.FixedSizeListArray.from_arrays(array.reshape(-1), array[0].size)

    facts = {name: fact for name, fact in truth.arrays().items() if name in Truth.FACTS}
    return pa.table(
        {
            "scene_id": forecast.scene_id,
            "track_id": forecast.track_id,
            "timestamp": forecast.timestamp,
            **({} if forecast.horizon is None else {"horizon": forecast.horizon}),
            **({} if forecast.world is None else {"world": forecast.world}),
            **extra,
            "origin": lists(forecast.origin),
            "yaw": forecast.yaw,
            "confidence": lists(forecast.confidence),
            "modes": lists(forecast.modes.astype(np.float32)),
            "target": lists(truth.target),
            "target_valid": lists(truth.valid),
            **{_FORECAST + name: lists(values) for name, values in _by_name(forecast)},
            **{_LABEL + name: lists(values) for name, values in _by_name(truth)},
            **{_FACT + name: lists(fact) if fact.ndim > 1 else fact for name, fact in facts.items()},
        }
    )


def _by_name(rows: Forecast | Truth) -> Iterable[tuple[str, np.ndarray]]:
    channels = () if rows.channels is None else np.moveaxis(rows.channels.astype(np.float32), -1, 0)
    return zip(rows.channel_names, channels, strict=True)


def _rows(table: pa.Table) -> tuple[Forecast, Truth]:
    def array(name: str, *shape: int) -> np.ndarray:
        return table[name].combine_chunks().flatten().to_numpy(zero_copy_only=False).reshape(len(table), *shape)

    ids = {"scene_id", "track_id", "timestamp", "yaw"} | ({"horizon"} & set(table.column_names))
    identity = {name: table[name].to_numpy() for name in ids}
    identity["origin"] = array("origin", 2)
    confidence = array("confidence", -1)
    modes = array("modes", confidence.shape[1], -1, 2)
    world = table["world"].to_numpy() if "world" in table.column_names else None
    facts: dict[str, Any] = {
        name: array(column, -1) if pa.types.is_fixed_size_list(table[column].type) else table[column].to_numpy()
        for name in Truth.FACTS
        if (column := _FACT + name) in table.column_names
    }
    forecast = Forecast(**identity, modes=modes, log_confidence=log_of(confidence), world=world)
    truth = Truth(**identity, target=array("target", -1, 2), valid=array("target_valid", -1), **facts)
    labelled = [name.removeprefix(_LABEL) for name in table.column_names if name.startswith(_LABEL)]
    if names := tuple(name for name in labelled if _FORECAST + name in table.column_names):
        channels = np.stack([array(_FORECAST + name, *modes.shape[1:3]) for name in names], -1)
        labels = np.stack([array(_LABEL + name, -1) for name in names], -1)
        forecast = replace(forecast, channels=channels, channel_names=names)
        truth = replace(truth, channels=labels, channel_names=names)
    return forecast, truth
