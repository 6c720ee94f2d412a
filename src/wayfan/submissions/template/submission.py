"""Write a forecast as a template asks for it, and read such a file back."""

import logging
from collections.abc import Iterable, Sequence
from itertools import compress, starmap
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from wayfan.core.channels import decoded, encoded, number_names
from wayfan.core.errors import WayfanError, first_few
from wayfan.core.forecast import Forecast, Truth, anchor, log_of
from wayfan.core.units import decimals_for, from_metres, to_metres
from wayfan.forecasts.checks import LEAST_CONFIDENCE, require_finite, require_unit_sums
from wayfan.forecasts.joining import name_rows, without_part
from wayfan.forecasts.mixture import reduce_forecast
from wayfan.io.typed_tables import guess_encoding_of_table
from wayfan.submissions.coded import Coded, Labels, group_numbers, places_in_groups, texts_of
from wayfan.submissions.template.cells import Part, Sheet, read_sheet
from wayfan.submissions.template.layout import Template
from wayfan.submissions.template.patterns import fields_of
from wayfan.submissions.template.times import at_asked_times, at_leads, forecast_steps, is_on_leads, steps_asked
from wayfan.submissions.writing import in_chunks, write_table

log = logging.getLogger(__name__)


def write_filled(path: Path, template: Template, forecasts: Iterable[Forecast], leads: np.ndarray | None) -> None:
    """Write Parquet or CSV, by the name's ending, with the organiser's ids just as they are.

    `leads` [T] say how many frames ahead each step of the forecasts is. None stands for `read_filled`'s steps.
    """
    template.require_all_forecast()
    if path.exists() and path.samefile(template.path):
        raise WayfanError(f"{path} is the template itself. Choose another --out.")
    grid = _filled_grid(template, forecasts, leads)

    def filled(rows: slice, part: Part) -> pa.Table:
        cells = {name: grid[template.place[rows, column]] for column, name in enumerate(template.values)}
        cells |= {name: part.cells(name) for name in template.copied}
        return pa.table({spelling: cells[name] for name, spelling in template.header.items()})

    write_table(path, starmap(filled, template.sheet.spans()), template.sheet.table.encoding)


def read_filled(path: Path, template: Template, leads: np.ndarray | None, exact: bool = False) -> Forecast:
    """Read a submission at the steps `leads`; or with None, at the asked ones.

    Its rows and columns may be in any order, unless it must be `exact`.
    """
    grid = _read_grid(path, template, exact=exact)
    confidence = np.fmax.reduce(grid[..., -1], 2)
    if not template.is_asked[..., -1].any():
        confidence[:] = 1 / confidence.shape[1]
    if (confidence < 0).any() or (grid[..., -1] < confidence[..., None]).any():
        raise WayfanError(f"{path}: a confidence is negative, or differs between the steps of its mode.")
    modes, fields = _paths(grid, template, leads)
    forecast = Forecast(**fields, modes=modes, log_confidence=log_of(np.maximum(confidence, LEAST_CONFIDENCE)))
    require_unit_sums(path, forecast)
    return forecast


def read_solution(path: Path, template: Template, leads: np.ndarray | None) -> Truth:
    """Read labels in the template's own layout, at the steps that `read_filled` gives. An empty cell is not known."""
    grid = _read_grid(path, template, is_solution=True)[:, :1]
    if leads is not None and not is_on_leads(template.leads, leads):
        log.warning(f"{path} has times between the model's steps, so it is scored at the nearest steps, interpolated.")
    target, fields = _paths(grid, template, leads)
    fields["channels"] = None if fields["channels"] is None else fields["channels"][:, 0]
    valid = steps_asked(np.isfinite(grid[:, 0, :, :2]).all(-1), template.leads, leads)
    return Truth(**fields, target=target[:, 0], valid=valid)


def _filled_grid(template: Template, forecasts: Iterable[Forecast], leads: np.ndarray | None) -> np.ndarray:
    """Gather the values [N, K, A, Q] that are asked for, a chunk of the forecasts at a time."""
    samples = _keys(*(template.ends[name] for name in ("@scene", "@track", "@label")))
    steps = forecast_steps(template.leads, leads)
    has_confidence = template.is_asked[..., -1].any()
    grid = np.empty((*template.is_asked.shape[:3], len(template.quantities) - (not has_confidence)))
    times_given = np.zeros(len(samples), int)
    for forecast in in_chunks(forecasts):
        rows = samples.get_indexer(_keys(forecast.scene_id, forecast.track_id, forecast.timestamp))
        if len(extra := np.flatnonzero(rows < 0)):
            raise WayfanError(f"The forecast has rows that are not in {template.path}: {name_rows(forecast, extra)}.")
        np.add.at(times_given, rows, 1)
        grid[rows] = _values(template, forecast, leads, steps[rows], template.leads[rows])[..., : grid.shape[-1]]
    for fault, is_faulty in (("lacks", times_given == 0), ("repeats", times_given > 1)):
        if len(odd := np.flatnonzero(is_faulty)):
            raise WayfanError(
                f"The forecast {fault} {len(odd):,} of the {len(samples):,} rows of {template.path}: "
                f"{name_rows(template.samples, odd)}."
            )
    return grid


def _keys(scene: Labels, track: Labels, time: Labels) -> pd.Index:
    """Join the texts that name each sample."""
    keys = pc.binary_join_element_wise(texts_of(without_part(scene)), texts_of(track), texts_of(time), "\0")
    return pd.Index(keys.to_numpy(zero_copy_only=False), dtype=object)


def _values(
    template: Template, forecast: Forecast, leads: np.ndarray | None, steps: np.ndarray, asked: np.ndarray
) -> np.ndarray:
    """Give some samples' values, likeliest mode first. If modes are too few, the likeliest is repeated at 0."""
    modes = template.is_asked.shape[1]
    names = number_names(template.channels)
    if missing := [name for name in names if name not in forecast.channel_names]:
        raise WayfanError(f"{template.path} asks for {first_few(missing)}, which the forecast lacks.")
    require_finite(forecast)
    if forecast.modes.shape[1] > modes:
        forecast = reduce_forecast(forecast, modes, "kmeans")
    forecast = at_asked_times(forecast, leads, steps, asked)
    order = np.argsort(-forecast.log_confidence, axis=1, kind="stable")
    is_real = np.arange(modes) < (forecast.log_confidence > -np.inf).sum(1, keepdims=True)
    forecast = forecast.picked(np.take_along_axis(order, np.arange(modes) * is_real, 1))
    confidence = forecast.confidence * is_real
    units = template.params.units
    grid = np.empty((len(forecast), *template.is_asked.shape[1:]))
    grid[..., :2] = from_metres(forecast.in_world(forecast.modes), units).round(decimals_for(units))
    if forecast.channels is not None:
        numbers = forecast.channels[..., [forecast.channel_names.index(name) for name in names]]
        for channel, values in decoded(template.channels, numbers):
            grid[..., template.quantities.index(channel.name)] = values
    grid[..., -1] = (confidence / confidence.sum(1, keepdims=True))[..., None]
    return grid


def _read_grid(path: Path, template: Template, is_solution: bool = False, exact: bool = False) -> np.ndarray:
    """Read the values [N, K, A, Q] in the data's units, with NaN where nothing is given."""
    template.require_all_forecast()
    sheet = read_sheet(
        path, guess_encoding_of_table(path, template.sheet.table.encoding), template.sheet.compose_accents
    )
    if exact and sheet.table.spelled != list(template.header.values()):
        raise WayfanError(
            f"{path} has the columns {first_few(sheet.table.spelled, limit=12)}, but {template.path} asks for "
            f"{first_few(list(template.header.values()), limit=12)}, in that order and spelling."
        )
    absent, rows = _left_out_of_labels(template, sheet.table.columns) if is_solution else (set(), slice(None))
    sheet.table.require([name for name in template.header if name not in absent])
    order = _order(sheet, template, [name for name in template.copied if name not in absent], rows)
    if exact and (is_moved := order != np.arange(len(order))).any():
        raise WayfanError(f"{sheet.place(is_moved.argmax())}: the rows are not in the order of {template.path}.")
    grid = np.full(template.is_asked.shape, np.nan)
    for column, name in enumerate(template.values):
        if name not in absent:
            grid[template.place[rows, column]] = sheet.numbers(name, is_solution)[order]
    return grid


def _left_out_of_labels(template: Template, columns: Sequence[str]) -> tuple[set[str], np.ndarray | slice]:
    """Name the columns of the mode and its confidence that labels lack, and the template's rows that they hold."""
    is_confidence = (template.place.quantity == len(template.quantities) - 1).all(0)
    modes = {name for name, pattern in template.params.template_ids.items() if fields_of(pattern) == ["mode"]}
    absent = (modes | set(compress(template.values, is_confidence))) - set(columns)
    return absent, np.flatnonzero(template.place.mode[:, 0] == 0) if modes & absent else slice(None)


def _order(sheet: Sheet, template: Template, columns: list[str], rows: np.ndarray | slice) -> np.ndarray:
    """Find where each of these rows of the template is in the sheet. Rows with equal ids go by their order."""
    wanted = np.arange(len(template.sheet))[rows]
    if len(wanted) == len(template.sheet) == len(sheet) and all(sheet.agrees(template.sheet, name) for name in columns):
        return wanted
    both = (
        Coded.concatenate([sheet.coded_labels(name), template.sheet.coded_labels(name).take(rows)]) for name in columns
    )
    groups = np.split(group_numbers((ids.codes for ids in both), len(sheet) + len(wanted)), [len(sheet)])
    given_keys, wanted_keys = (group * (len(sheet) + len(wanted)) + places_in_groups(group) for group in groups)
    order = pd.Index(given_keys).get_indexer(wanted_keys)
    if len(missing := wanted[order < 0]):
        raise WayfanError(
            f"{sheet.table.path} lacks {len(missing):,} of the {len(order):,} rows of {template.path}, the first being "
            f"{first_few(template.sheet.labels_in_row(missing[0], columns))}."
        )
    if len(extra := np.flatnonzero(np.bincount(order, minlength=len(sheet)) == 0)):
        raise WayfanError(
            f"{sheet.place(extra[0])}: this row is repeated, or is not in {template.path} ({len(extra):,} are so)."
        )
    return order


def _paths(grid: np.ndarray, template: Template, leads: np.ndarray | None) -> tuple[np.ndarray, dict[str, Any]]:
    """Turn values [N, K, A, Q] into paths [N, K, T, 2] in metres, and their rows' ids, frames and channels."""
    points = grid[..., :2]
    if np.isnan(points).any():
        by_step = np.moveaxis(points, 2, 0)
        known = pd.DataFrame(by_step.reshape(len(by_step), -1)).ffill().bfill().fillna(0).to_numpy()
        points = np.moveaxis(known.reshape(by_step.shape), 0, 2)
    frames, paths = anchor(at_leads(to_metres(points, template.params.units), template.leads, leads))
    numbers = encoded(template.channels, lambda channel: grid[..., template.quantities.index(channel.name)])
    channels = None if numbers is None else at_leads(numbers, template.leads, leads)
    names = number_names(template.channels)
    return paths, template.samples.identity() | frames | {"channels": channels, "channel_names": names}
