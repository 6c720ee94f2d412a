"""Which point of which track's forecast each cell of a template asks for."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from wayfan.core.channels import Channel
from wayfan.core.errors import WayfanError, first_few
from wayfan.core.forecast import Rows
from wayfan.core.ids import narrowest_type, typed
from wayfan.io.cells import Block, plain_name
from wayfan.io.times import read_times
from wayfan.submissions.template.cells import Sheet, read_sheet
from wayfan.submissions.template.inference import guess_layout, guess_offset
from wayfan.submissions.template.numbered import numbered_column, tracks_of_rows
from wayfan.submissions.template.params import TemplateParams
from wayfan.submissions.template.patterns import CLOCKS, COUNTERS, fields_of, find_tracks, parse
from wayfan.submissions.template.values import asked_among, header_of

MAX_STEP = 1000
SAME_STEP = 0.03  # a time this near to a step is that step, written with few digits
MAX_POINTS = 200_000_000  # samples x modes x steps


@dataclass(frozen=True)
class Template:
    sheet: Sheet
    params: TemplateParams  # with every `template_` key settled
    ends: pd.DataFrame  # of the tracks that it asks for, as `read_template` takes them
    header: dict[str, str]  # the columns of a submission, from the plain name to the organiser's spelling
    values: list[str]  # those of them that hold the forecast; the others are copied
    quantities: list[str]  # Q: x, y, any that are asked for beside them, and last the confidence
    unforecast: list[str]  # what it asks for, but the experiment does not forecast
    leads: np.ndarray  # float [N, A]: how many frames ahead each track is asked for, rising, and then NaN
    place: np.ndarray  # int [rows, values], into a flat array of [N, K, A, Q]
    is_asked: np.ndarray  # bool [N, K, A, Q]

    @property
    def channels(self) -> list[Channel]:
        """Those of the experiment that it asks for."""
        return [channel for channel in self.params.channels if channel.name in self.quantities]

    def require_all_forecast(self) -> None:
        if self.unforecast:
            name = self.unforecast[0]
            raise WayfanError(
                f"{self.path} asks for {first_few(self.unforecast)}, which the experiment does not forecast. Train "
                "with the tracks' column in data_params.z or outputs, and name it in template_values if the "
                f"names differ. If {name} only describes a row, set data_params.template_copied=[{name}]."
            )

    @property
    def path(self) -> Path:
        return self.sheet.table.path

    @property
    def copied(self) -> list[str]:
        return [name for name in self.header if name not in self.values]

    @property
    def samples(self) -> Rows:
        scene, track, time = (self.ends[name].to_numpy(object) for name in ("@scene", "@track", "@label"))
        labels = {"track_id": typed(track, narrowest_type(track)), "timestamp": typed(time, narrowest_type(time))}
        return Rows(scene_id=scene, **labels, origin=np.zeros((len(scene), 2)), yaw=np.zeros(len(scene)))


def read_template(path: Path, params: TemplateParams, ends: pd.DataFrame) -> Template:
    """Read a template, and guess the keys that are not set. `ends` is the test split's, as `ends_of` gives it."""
    sheet = read_sheet(path, params.encoding, params.compose_accents)
    params = guess_layout(sheet, params, ends)
    header = header_of(sheet, params)
    columns = _value_columns(path, list(header), params)
    others = [name for name in header if name not in columns.index and name not in params.template_ids]
    unforecast = asked_among(others, sheet, columns.index[0], params)
    track, rows = _tracks(sheet, params, ends)
    sample, asked = pd.factorize(track)
    ends = ends.iloc[asked].reset_index(drop=True)
    counters = _counters(rows, columns, params)
    if "value" in params.template_values and "axis" not in counters:
        raise WayfanError(f"{path}: which rows are x, and which y? Put {{axis}} in data_params.template_ids.")
    what = columns["what"].to_numpy(object)[None]
    if "axis" in counters:
        what = np.where(what == "value", _quantities_of(counters["axis"], params), what)
    named = list(pd.unique(what.ravel()))
    unforecast += [name for name in named if name not in (*params.forecast_columns, "confidence")]
    quantities = [*dict.fromkeys(["x", "y", *(name for name in named if name != "confidence")]), "confidence"]
    quantity = pd.Index(quantities).get_indexer(what.ravel()).reshape(what.shape)
    mode = _ranks(counters["mode"]) if "mode" in counters else np.zeros((1, 1), int)
    clock = next((name for name in CLOCKS if name in counters), "step")
    if clock in counters:
        numbers = _numbers(sheet, counters[clock], params.time_unit == "datetime" and clock == "time", params)
    else:  # a track's rows are its steps, in order
        same = rows.assign(sample=sample)
        numbers = same.groupby(list(same)).cumcount().to_numpy(float)[:, None]
    if clock == "step" and params.template_offset is None:
        params = replace(params, template_offset=guess_offset(path, numbers, ends))
    if params.template_start is None:
        params = replace(params, template_start="scene" if (ends["@steps_left"] == 0).mean() > 0.5 else "track")
    leads, point = _leads_by_track(_steps(sheet, clock, numbers, sample, ends, params), sample)
    shape = (len(ends), int(mode.max()) + 1, leads.shape[1], len(quantities))
    if np.prod(shape[:3]) > MAX_POINTS:
        raise WayfanError(f"{path} asks for {shape[1]:,} modes of {shape[2]} steps: too many. Check template_ids.")
    place = np.ravel_multi_index((sample[:, None], mode, point, quantity), shape)
    is_asked = _asked_once(sheet, place, shape, quantities)
    return Template(sheet, params, ends, header, list(columns.index), quantities, unforecast, leads, place, is_asked)


def _value_columns(path: Path, names: list[str], params: TemplateParams) -> pd.DataFrame:
    """Give a row for each column that holds the forecast: `what` it holds, and the counters in its name."""
    parts = []
    for what, pattern in params.template_values.items():
        found = parse(pattern.lower(), pd.Series(names, names, object)).dropna().drop(columns="who")
        if not len(found.index):
            raise WayfanError(f"{path} has no column like '{pattern}'. Check data_params.template_values.")
        parts.append(found.assign(what=what))
    return pd.concat(parts)


def _tracks(sheet: Sheet, params: TemplateParams, ends: pd.DataFrame) -> tuple[np.ndarray, pd.DataFrame]:
    sheet.table.require(list(params.template_ids))
    numbered = numbered_column(params.template_ids, params)
    patterns = {column: pattern for column, pattern in params.template_ids.items() if column != numbered}
    fields = [name for pattern in patterns.values() for name in fields_of(pattern)]
    known = [*params.scene, *params.track, *COUNTERS]
    if not set(fields) <= set(known) or any(fields.count(name) > 1 for name in COUNTERS):
        raise WayfanError(f"The fields of data_params.template_ids may be these, once each: {', '.join(known)}.")
    cells = sheet.labels(list(patterns))
    track, counters = find_tracks(patterns, cells, ends)
    if numbered:
        return tracks_of_rows(sheet, numbered, ends), counters
    for code, fault in ((-1, "no track"), (-2, "several tracks")):
        if len(odd := np.flatnonzero(track == code)):
            raise WayfanError(
                f"{sheet.place(odd[0])}: {first_few(cells.iloc[odd[0]].tolist())} fits {fault} of the test split, when "
                f"read as {', '.join(patterns.values())} ({len(odd):,} of {len(track):,} rows are so). "
                "Check data_params.template_ids, and data_params.test."
            )
    return track, counters


def _counters(rows: pd.DataFrame, columns: pd.DataFrame, params: TemplateParams) -> dict[str, np.ndarray]:
    """Give each counter as text [rows, 1] or [1, values]. A column without one, as a confidence, takes another's."""
    in_names = {name: columns[name].bfill().ffill().to_numpy(object)[None] for name in COUNTERS if name in columns}
    counters = in_names | {name: rows[[name]].to_numpy(object) for name in rows}
    if "interleaved" in counters:
        axes = np.array(list(params.forecast_columns.values()))
        step, axis = np.divmod(_ranks(counters["interleaved"]), len(axes))
        counters |= {"step": (step + 1).astype(str), "axis": axes[axis]}
    return counters


def _quantities_of(axes: np.ndarray, params: TemplateParams) -> np.ndarray:
    """Name the quantity that each axis stands for. An axis may be called as its column is in the tracks."""
    codes, labels = pd.factorize(axes.ravel())
    names = list(map(plain_name, labels))
    by_column = {column: what for what, column in params.forecast_columns.items()}
    renamed = by_column if {params.x, params.y} <= set(names) else by_column | {"x": "x", "y": "y"}
    return np.array([renamed.get(name, name) for name in names], object)[codes].reshape(axes.shape)


def _ranks(modes: np.ndarray) -> np.ndarray:
    """Number the modes from 0. They may count from 0 or from 1, or be words."""
    names = sorted(set(modes.ravel()), key=lambda name: (len(name), name))
    return pd.Index(names).get_indexer(modes.ravel()).reshape(modes.shape)


def _numbers(sheet: Sheet, texts: np.ndarray, is_datetime: bool, params: TemplateParams) -> np.ndarray:
    lines = sheet.block.lines if len(texts) == len(sheet.block.lines) == texts.size else np.ones(texts.size, int)
    cells = pa.record_batch({"step": pa.array(texts.ravel(), pa.string())})
    block = Block(sheet.table.path, cells, lines, sheet.block.line_word, sheet.block.decimal_mark)
    return read_times(block, "step", is_datetime, params.time_format)[0].reshape(texts.shape)


def _steps(
    sheet: Sheet, clock: str, numbers: np.ndarray, sample: np.ndarray, ends: pd.DataFrame, params: TemplateParams
) -> np.ndarray:
    """Count the steps [rows, 1 or values] after each track's last row. A time between two frames is a fraction."""
    left = ends["@steps_left"].to_numpy()[sample, None]
    if clock == "time" and params.step_by == "rows" and numbers.shape[1] == 1:
        scenes = ends["@scene"].to_numpy()[sample]
        steps = pd.Series(numbers[:, 0]).groupby(scenes).rank(method="dense").to_numpy()[:, None] + left
    elif clock == "time":
        last = _numbers(sheet, ends[["@label"]].to_numpy(object), params.time_unit == "datetime", params)
        steps = (numbers - last[sample]) / ends["@step"].to_numpy()[sample, None]
    else:
        steps = numbers / (params.step or 1) if clock == "seconds" else numbers + (params.template_offset or 0)
        steps = steps + left * (params.template_start == "scene")
    steps = np.where(np.abs(steps - np.rint(steps)) < SAME_STEP, np.rint(steps), steps)
    is_odd = (steps <= 0) | (steps > MAX_STEP)
    if is_odd.any():
        raise WayfanError(
            f"{sheet.place(is_odd.any(1).argmax())} asks for step {steps[is_odd][0]:,.6g} after its track's last row, "
            f"but steps lie above 0 and reach {MAX_STEP:,}. Check data_params.template_ids, template_offset, "
            "template_start and step_seconds."
        )
    return steps


def _leads_by_track(steps: np.ndarray, sample: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Gather each track's distinct steps, as `Template.leads`, and give each cell's place among them."""
    distinct, code = np.unique(steps, return_inverse=True)
    cell_keys = sample[:, None] * len(distinct) + code.reshape(steps.shape)
    keys = np.unique(cell_keys)
    track, code = np.divmod(keys, len(distinct))
    point = np.arange(len(keys)) - np.searchsorted(track, track)
    leads = np.full((track[-1] + 1, point.max() + 1), np.nan)
    leads[track, point] = distinct[code]
    return leads, point[np.searchsorted(keys, cell_keys)]


def _asked_once(sheet: Sheet, place: np.ndarray, shape: tuple[int, ...], quantities: list[str]) -> np.ndarray:
    counts = np.bincount(place.ravel(), minlength=np.prod(shape))
    is_point = place % len(quantities) < len(quantities) - 1
    if (is_repeated := ((counts[place] > 1) & is_point).any(1)).any():
        raise WayfanError(
            f"{sheet.place(is_repeated.argmax())} asks for a point that another cell asks for too. "
            "What tells them apart? Say so in data_params.template_ids or template_values, as {step} or {mode}."
        )
    is_asked = counts.reshape(shape) > 0
    points = is_asked[..., :-1]
    is_partial = (points.any((1, 3)) != points.all((1, 3))).any(1)
    if is_partial.any():
        row = is_partial[place[:, 0] // np.prod(shape[1:])].argmax()
        raise WayfanError(
            f"{sheet.place(row)}: this track lacks one of {', '.join(quantities[:-1])} in some mode or at some step. "
            "Check data_params.template_ids and template_values."
        )
    return is_asked
