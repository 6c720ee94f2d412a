"""Forecasts as a long table, one row for each mode and step, in the data's own coordinates and ids."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from wayfan.core.channels import Channel, decoded, encoded, number_names
from wayfan.core.errors import WayfanError
from wayfan.core.forecast import Forecast, Rows, Truth, anchor, log_of
from wayfan.core.ids import narrowest_type, typed
from wayfan.core.units import Units, decimals_for, from_metres, metres_in, to_metres
from wayfan.forecasts.checks import LEAST_CONFIDENCE, require_finite, require_unit_sums
from wayfan.forecasts.extending import extended
from wayfan.forecasts.joining import without_part
from wayfan.io.cells import Block, Table, composed, plain_name
from wayfan.io.times import read_times
from wayfan.io.typed_tables import guess_encoding_of_table, open_table
from wayfan.submissions.base import Submission
from wayfan.submissions.coded import texts_of
from wayfan.submissions.writing import FORMULA, in_chunks, names_parquet, write_table

KEYS = ("scene_id", "track_id", "timestamp")
COLUMNS = (*KEYS, "mode", "confidence", "step", "x", "y")
MAX_POINTS = 200_000_000  # samples x modes x steps, when reading


@dataclass
class LongTable(Submission):
    """Modes count from 0, likeliest first. `step` says how many frames ahead a row is. Each channel has a column."""

    units: Units
    channels: tuple[Channel, ...] = ()
    leads: np.ndarray | None = None  # int [T], the `step` of each of a forecast's steps; 1, 2, 3... if not given
    encoding: Callable[[], str | None] = lambda: None  # gives the data's, which may mean opening its files
    max_modes: int | None = None
    steps: int | None = None
    step_size = None

    def write(self, path: Path, forecasts: Iterable[Forecast]) -> None:
        tables = (self.as_table(forecast, ids_as_text=not names_parquet(path)) for forecast in in_chunks(forecasts))
        write_table(path, tables, self.encoding() or "utf-8", guarded=KEYS)

    def as_table(self, forecast: Forecast, ids_as_text: bool = False) -> pa.Table:
        sample, columns = self._columns(forecast)
        ids = (without_part(forecast.scene_id), forecast.track_id, forecast.timestamp)
        cells = ((texts_of if ids_as_text else pa.array)(labels).take(sample) for labels in ids)
        return pa.table(dict(zip(KEYS, cells, strict=True)) | columns)

    def as_frame(self, forecast: Forecast, ids: Mapping[str, Any]) -> pd.DataFrame:
        """Give the table under these `KEYS`, each an array with a row for each sample."""
        sample, columns = self._columns(forecast)
        return pd.DataFrame({key: ids[key].take(sample) for key in KEYS} | columns, copy=False)

    def read(self, path: Path) -> Forecast:
        table = self.open(path)
        if "mode" not in table.columns and "confidence" not in table.columns:
            raise WayfanError(
                f"{path} has no mode or confidence column, so it is no forecast. The submission comes first."
            )
        integers = ["mode", "step", *{"horizon"}.intersection(table.columns)]
        ids, rows = _read(table, integers, ("confidence", "x", "y", *self._channel_columns))
        rows["mode"] = rows.groupby("sample")["mode"].rank(method="dense").astype(int) - 1
        points, channels, is_given = self._grid(path, ids, rows)
        is_mode = np.zeros(is_given.shape[:2], bool)
        is_mode[rows["sample"], rows["mode"]] = True
        is_wanted = is_mode[..., None]
        if "horizon" in rows:
            horizon = rows.groupby("sample")["horizon"].max().to_numpy()
            ids = replace(ids, horizon=horizon)
            if horizon.max() > is_given.shape[2]:
                raise WayfanError(f"{path} lacks step {horizon.max()} for {ids.label(horizon.argmax())}.")
            is_wanted = is_wanted & (np.arange(is_given.shape[2]) < horizon[:, None, None])
        if len(missing := np.argwhere(is_wanted & ~is_given)):
            sample, mode, step = missing[0]
            lead = step + 1 if self._some_steps is None else self._some_steps[step]
            raise WayfanError(f"{path} lacks step {lead} of mode {mode} for {ids.label(sample)}.")
        confidence = np.zeros(is_mode.shape)
        confidence[rows["sample"], rows["mode"]] = rows["confidence"]
        is_odd = (rows["confidence"] < 0) | (rows["confidence"] != confidence[rows["sample"], rows["mode"]])
        if is_odd.any():
            line = rows["line"][is_odd].iloc[0]
            raise WayfanError(
                f"{path}, line {line}: the confidence is negative, or differs between the steps of its mode."
            )
        frames, modes = anchor(points)
        forecast = Forecast(
            **(ids.identity() | frames),
            modes=modes,
            log_confidence=log_of(np.where(is_mode, np.maximum(confidence, LEAST_CONFIDENCE), 0)),
            channels=channels,
            channel_names=number_names(self.channels),
        )
        require_unit_sums(path, forecast)
        return forecast

    def read_truth(self, path: Path) -> Truth:
        """Read the table without modes and confidences. A missing step or an empty channel is not known."""
        ids, rows = _read(self.open(path), ("step",), ("x", "y"), self._channel_columns)
        points, channels, is_given = self._grid(path, ids, rows.assign(mode=0))
        frames, target = anchor(points[:, 0])
        return Truth(
            **(ids.identity() | frames),
            target=target,
            valid=is_given[:, 0],
            channels=None if channels is None else np.where(is_given[..., None], channels, np.nan)[:, 0],
            channel_names=number_names(self.channels),
        )

    def steps_in(self, path: Path) -> np.ndarray:
        """List the steps that any row of a file has."""
        table = self.open(path)
        table.require(["step"])
        return np.array(
            sorted({step for block in table.blocks() for step in block.distinct(["step"])[0].integers("step")})
        )

    def open(self, path: Path) -> Table:
        return open_table(path, KEYS, encoding=guess_encoding_of_table(path, self.encoding()))

    @property
    def _some_steps(self) -> np.ndarray | None:
        """The `leads`, unless they are 1, 2, 3..., in which case a file may have any number of steps."""
        return None if self.leads is None or self.leads[-1] == len(self.leads) else self.leads

    @property
    def _channel_columns(self) -> list[str]:
        return [plain_name(channel.name) for channel in self.channels]

    def _columns(self, forecast: Forecast) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Give each row's sample, and the columns from `mode` on. A sample with a `horizon` ends there."""
        require_finite(forecast)
        forecast = extended(forecast)
        confidence = forecast.confidence / forecast.confidence.sum(1, keepdims=True)
        order = np.argsort(-confidence, axis=1, kind="stable")
        sample, rank = np.nonzero(np.take_along_axis(forecast.log_confidence, order, 1) > -np.inf)
        mode = order[sample, rank]
        steps = forecast.modes.shape[2]
        units = self.units
        decimals = decimals_for(units)
        x, y = from_metres(forecast.in_world(forecast.modes)[sample, mode], units).round(decimals).reshape(-1, 2).T
        columns = {
            "mode": rank.repeat(steps),
            "confidence": confidence[sample, mode].repeat(steps),
            "step": np.tile(np.arange(1, steps + 1) if self._some_steps is None else self._some_steps, len(sample)),
            "x": x.copy(),
            "y": y.copy(),
        }
        for channel, values in decoded(self.channels, forecast.channels):
            columns[channel.name] = values[sample, mode].ravel()
        if forecast.radius is not None:
            columns["radius"] = (forecast.radius[sample] / metres_in(units)).round(decimals).ravel()
        sample = sample.repeat(steps)
        if forecast.horizon is None:
            return sample, columns
        columns["horizon"] = forecast.horizon[sample]
        is_within = columns["step"] <= columns["horizon"]
        return sample[is_within], {name: column[is_within] for name, column in columns.items()}

    def _grid(self, path: Path, ids: Rows, rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
        """Give points [N, K, T, 2] in metres, channels [N, K, T, C], and whether each is in the file [N, K, T].

        One that is not is a copy of its sample's first row. Rows at steps that are not asked for are left out.
        """
        step, leads = rows["step"].to_numpy(), self._some_steps
        if len(lines := rows["line"][step < 1]):
            raise WayfanError(f"{path}, line {lines.iloc[0]}: steps count from 1.")
        shape = (len(ids), int(rows["mode"].max()) + 1, int(step.max()) if leads is None else len(leads))
        if math.prod(shape) > min(MAX_POINTS, 1000 * len(rows)):
            raise WayfanError(f"{path} has {shape[1]:,} modes of {shape[2]:,} steps: too many, or mostly missing.")
        step = step - 1 if leads is None else pd.Index(leads).get_indexer(step)
        asked = np.flatnonzero(step >= 0)
        sample = rows["sample"].to_numpy()
        place = np.ravel_multi_index((sample[asked], rows["mode"].to_numpy()[asked], step[asked]), shape)
        counts = np.bincount(place, minlength=math.prod(shape))
        if counts.max() > 1:
            repeated = asked[place == place[np.argmax(counts[place] > 1)]]
            first, second = rows["line"].to_numpy()[repeated[:2]]
            raise WayfanError(
                f"{path} has duplicate rows for {ids.label(sample[repeated[0]])}: lines {first} and {second}."
            )
        row_at = np.flatnonzero(~rows["sample"].duplicated()).repeat(shape[1] * shape[2])
        row_at[place] = asked
        row_at = row_at.reshape(shape)
        points = _in_metres(rows, self.units)[row_at]
        channels = encoded(self.channels, lambda channel: rows[plain_name(channel.name)].to_numpy()[row_at])
        return points, channels, counts.reshape(shape) > 0


def _read(
    table: Table, integers: Sequence[str], numbers: Sequence[str], optional: Sequence[str] = ()
) -> tuple[Rows, pd.DataFrame]:
    """Read the samples' ids, and the rows with their `sample` and `line`. `optional` numbers may be empty."""
    table.require([*integers, *numbers, *optional])
    parts = [
        pa.table(
            {
                **{key: _parsed_once(block, key, _ids) for key in KEYS},
                **{name: _parsed_once(block, name, Block.integers) for name in integers},
                **{name: block.numbers(name, name in optional) for name in (*numbers, *optional)},
                "line": block.lines,
            }
        )
        for block in table.blocks()
    ]
    if not parts:
        raise WayfanError(f"{table.path} has a header but no rows.")
    rows = pa.concat_tables(parts).to_pandas()
    rows["sample"] = rows.groupby(list(KEYS), sort=False, observed=True).ngroup()
    first = rows.drop_duplicates("sample")
    scene, track, time = (first[key].to_numpy(object) for key in KEYS)
    labels = {"track_id": typed(track, narrowest_type(track)), "timestamp": typed(time, narrowest_type(time))}
    return Rows(scene_id=scene, **labels, origin=np.zeros((len(scene), 2)), yaw=np.zeros(len(scene))), rows


def _in_metres(rows: pd.DataFrame, units: Units) -> np.ndarray:
    """Convert x and y. Degrees are projected near each scene's own longitude, as a file may span the globe."""
    points = rows[["x", "y"]].to_numpy(copy=True)
    if units != "degrees":
        return to_metres(points, units)
    meridian = rows.groupby("scene_id", observed=True)["x"].transform("first").round()
    for near in rows.groupby(meridian).indices.values():
        points[near] = to_metres(points[near], units)
    return points


def _parsed_once(block: Block, column: str, parse: Callable[[Block, str], Any]) -> Any:
    """Parse just the distinct cells of a column, and give each row's."""
    distinct, codes = block.distinct([column])
    return parse(distinct, column).take(codes)


def _ids(block: Block, key: str) -> pa.DictionaryArray:
    if key == "timestamp" and block.is_numeric(key):
        labels = read_times(block, key, is_datetime=False, time_format=None)[1].dictionary_decode()
    else:
        labels = pc.replace_substring_regex(composed(block.labels(key)), f"^'({FORMULA})", r"\1")
    return labels.dictionary_encode()
