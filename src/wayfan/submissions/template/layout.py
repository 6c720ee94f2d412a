"""Which point of which track's forecast each cell of a template asks for."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import NoReturn
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
import pyarrow as pa

from wayfan.core.channels import Channel
from wayfan.core.errors import WayfanError, first_few
from wayfan.core.forecast import Rows
from wayfan.core.ids import narrowest_type, typed
from wayfan.io.cells import plain_name
from wayfan.io.times import read_times
from wayfan.submissions.coded import Coded, first_rows, group_numbers, narrowed, places_in_groups, texts_of
from wayfan.submissions.template.cells import Sheet, read_sheet
from wayfan.submissions.template.inference import guess_layout, guess_offset
from wayfan.submissions.template.numbered import numbered_column, tracks_of_rows
from wayfan.submissions.template.params import TemplateParams
from wayfan.submissions.template.patterns import CLOCKS, COUNTERS, fields_of, find_tracks, parse_names
from wayfan.submissions.template.values import asked_among, header_of

MAX_STEP = 1000
SAME_STEP = 0.03  # a time this near to a step is that step, written with few digits
MAX_POINTS = 200_000_000  # samples x modes x steps


Grid = np.ndarray  # int [rows, 1] if it follows from a cell's row, [1, values] if from its column, or [rows, values]


@dataclass(frozen=True)
class Places:
    """Where each cell that holds the forecast lies in an array [N, K, A, Q]. `places[rows, column]` indexes one."""

    sample: Grid
    mode: Grid
    point: Grid
    quantity: Grid

    def __len__(self) -> int:
        return len(self.sample)

    def __getitem__(self, cells: tuple[np.ndarray | slice, int]) -> tuple[np.ndarray, ...]:
        return tuple(axis[cells] for axis in np.broadcast_arrays(self.sample, self.mode, self.point, self.quantity))


@dataclass(frozen=True, eq=False)
class Template:
    sheet: Sheet
    params: TemplateParams  # with every `template_` key settled
    ends: pd.DataFrame  # of the tracks that it asks for, as `read_template` takes them
    header: dict[str, str]  # the columns of a submission, from the plain name to the organiser's spelling
    values: list[str]  # those of them that hold the forecast; the others are copied
    quantities: list[str]  # Q: x, y, any that are asked for beside them, and last the confidence
    unforecast: list[str]  # what it asks for, but the experiment does not forecast
    leads: np.ndarray  # float [N, A]: how many frames ahead each track is asked for, rising, and then NaN
    place: Places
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


_in_use: WeakKeyDictionary[Template, tuple[tuple, pd.DataFrame]] = WeakKeyDictionary()  # and what each came from


def read_template(path: Path, params: TemplateParams, ends: pd.DataFrame) -> Template:
    """Read a template, and guess the keys that are not set. `ends` is the test split's, as `ends_of` gives it.

    One that is still in use is shared, as building the test's store and writing the submission both need it.
    """
    stat = path.stat()
    state = (path, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, params)
    for template, (known_state, known_ends) in list(_in_use.items()):
        if known_state == state and known_ends.equals(ends):
            return template
    _in_use[template := _read(path, params, ends)] = state, ends
    return template


def _read(path: Path, params: TemplateParams, ends: pd.DataFrame) -> Template:
    sheet = read_sheet(path, params.encoding, params.compose_accents)
    params = guess_layout(sheet, params, ends)
    header = header_of(sheet, params)
    columns = _value_columns(path, list(header), params)
    others = [name for name in header if name not in columns.index and name not in params.template_ids]
    unforecast = asked_among(others, sheet, columns.index[0], params)
    sample, ends, in_rows = _samples(sheet, params, ends)
    counters = _counters(in_rows, columns, params)
    if "value" in params.template_values and "axis" not in counters:
        raise WayfanError(f"{path}: which rows are x, and which y? Put {{axis}} in data_params.template_ids.")
    quantities, quantity = _quantities(columns["what"].to_numpy(object), counters.get("axis"), params)
    unforecast += [name for name in quantities if name not in (*params.forecast_columns, "confidence")]
    mode = _ranks(counters["mode"]) if "mode" in counters else np.zeros((1, 1), np.uint8)
    clock = next((name for name in CLOCKS if name in counters), "step")
    if clock in counters:
        numbers, code = _clock_values(sheet, counters[clock], clock, params)
    else:  # a track's rows are its steps, in order
        same = group_numbers([sample[:, 0], *(counter.codes for counter in in_rows.values())], len(sheet))
        code = narrowed(places_in_groups(same))[:, None]
        numbers = np.arange(code.max() + 1.0)
    if clock == "step" and params.template_offset is None:
        params = replace(params, template_offset=guess_offset(path, numbers, ends))
    if params.template_start is None:
        params = replace(params, template_start="scene" if (ends["@steps_left"] == 0).mean() > 0.5 else "track")
    leads, point = _leads(sheet, clock, numbers, code, sample, ends, params)
    shape = (len(ends), int(mode.max()) + 1, leads.shape[1], len(quantities))
    _refuse_too_many_points(path, *shape[:3])
    place = Places(sample, mode, point, quantity)
    is_asked = _asked_once(sheet, place, shape, quantities)
    return Template(sheet, params, ends, header, list(columns.index), quantities, unforecast, leads, place, is_asked)


def _value_columns(path: Path, names: list[str], params: TemplateParams) -> pd.DataFrame:
    """Give a row for each column that holds the forecast: `what` it holds, and the counters in its name."""
    parts = []
    for what, pattern in params.template_values.items():
        found = parse_names(pattern, names)
        if not len(found.index):
            raise WayfanError(f"{path} has no column like '{pattern}'. Check data_params.template_values.")
        parts.append(found.assign(what=what))
    return pd.concat(parts)


def _samples(sheet: Sheet, params: TemplateParams, ends: pd.DataFrame) -> tuple[Grid, pd.DataFrame, dict[str, Coded]]:
    """Give each row's sample [R, 1], the samples' rows of `ends`, and the counters in the rows' ids."""
    sheet.table.require(list(params.template_ids))
    numbered = numbered_column(params.template_ids, params)
    patterns = {column: pattern for column, pattern in params.template_ids.items() if column != numbered}
    fields = [name for pattern in patterns.values() for name in fields_of(pattern)]
    known = [*params.scene, *params.track, *COUNTERS]
    if not set(fields) <= set(known) or any(fields.count(name) > 1 for name in COUNTERS):
        raise WayfanError(f"The fields of data_params.template_ids may be these, once each: {', '.join(known)}.")
    track, counters = find_tracks(patterns, sheet, ends)
    if numbered:
        track = np.where(track == -1, -1, tracks_of_rows(sheet, numbered, ends))
    for code, fault in ((-1, "no track"), (-2, "several tracks")):
        if len(odd := np.flatnonzero(track == code)):
            raise WayfanError(
                f"{sheet.place(odd[0])}: {first_few(sheet.labels_in_row(odd[0], list(patterns)))} fits {fault} of the "
                f"test split, when read as {', '.join(patterns.values())} ({len(odd):,} of {len(track):,} rows are "
                "so). Check data_params.template_ids, and data_params.test."
            )
    samples = Coded.of(pa.array(track))
    return samples.codes[:, None], ends.iloc[samples.values.to_numpy()].reset_index(drop=True), counters


def _counters(in_rows: dict[str, Coded], columns: pd.DataFrame, params: TemplateParams) -> dict[str, Coded]:
    """Give each counter, with a `Grid` of codes. A column without one, as a confidence, takes another's."""
    in_names = {name: Coded.of(texts_of(columns[name].bfill().ffill())) for name in COUNTERS if name in columns}
    counters = {name: replace(found, codes=found.codes[None]) for name, found in in_names.items()}
    counters |= {name: replace(found, codes=found.codes[:, None]) for name, found in in_rows.items()}
    if "interleaved" in counters:
        axes = pa.array(params.forecast_columns.values())
        step, axis = np.divmod(_ranks(counters["interleaved"]).astype(np.int64), len(axes))
        counters |= {"step": Coded(step, texts_of(np.arange(step.max() + 1) + 1)), "axis": Coded(axis, axes)}
    return counters


def _quantities(what: np.ndarray, axis: Coded | None, params: TemplateParams) -> tuple[list[str], Grid]:
    """List the quantities, and give each cell's. `what` [values] is what each column holds: `value` if the axis says.

    An axis may be called as its column is in the tracks.
    """
    axis = axis or Coded(np.zeros((1, 1), np.uint8), pa.array(["value"]))
    names = list(map(plain_name, axis.values.to_pylist()))
    by_column = {column: what for what, column in params.forecast_columns.items()}
    renamed = by_column if {params.x, params.y} <= set(names) else by_column | {"x": "x", "y": "y"}
    by_axis = np.where(what == "value", np.array([[renamed.get(name, name)] for name in names], object), what)
    quantities = [*dict.fromkeys(["x", "y", *(name for name in by_axis.ravel() if name != "confidence")]), "confidence"]
    numbers = narrowed(pd.Index(quantities).get_indexer(by_axis.ravel())).reshape(by_axis.shape)
    return quantities, numbers[axis.codes, np.arange(len(what))]


def _ranks(modes: Coded) -> Grid:
    """Number the modes from 0. They may count from 0 or from 1, or be words."""
    names = modes.values.to_pylist()
    in_order = sorted(names, key=lambda name: (len(name), name))
    return narrowed(pd.Index(in_order).get_indexer(names))[modes.codes]


def _clock_values(sheet: Sheet, counter: Coded, clock: str, params: TemplateParams) -> tuple[np.ndarray, Grid]:
    """Read a clock's distinct numbers, rising, and each cell's place among them."""
    lines = np.ones(len(counter.values), int)
    if counter.codes.shape == (len(sheet), 1) and len(firsts := first_rows(counter.codes[:, 0])) == len(lines):
        lines = sheet.lines[firsts]
    numbers, rank = np.unique(_times(sheet, counter.values, lines, clock, params), return_inverse=True)
    return numbers, narrowed(rank)[counter.codes]


def _times(sheet: Sheet, texts: pa.Array, lines: np.ndarray, clock: str, params: TemplateParams) -> np.ndarray:
    is_datetime = clock == "time" and params.time_unit == "datetime"
    column = next((name for name, pattern in params.template_ids.items() if clock in fields_of(pattern)), clock)
    return read_times(sheet.block_of({column: texts}, lines), column, is_datetime, params.time_format)[0]


def _leads(
    sheet: Sheet, clock: str, numbers: np.ndarray, code: Grid, sample: Grid, ends: pd.DataFrame, params: TemplateParams
) -> tuple[np.ndarray, Grid]:
    """Give `Template.leads`, and each cell's place among its track's. A time between two frames is a fraction."""
    is_by_rows = clock == "time" and params.step_by == "rows" and code.shape[1] == 1
    if is_by_rows:  # each of a scene's times is one step
        code = _distinct_by_group(sheet, Coded.of(texts_of(ends["@scene"])).codes[sample], numbers, code)[1]
        numbers = np.arange(code.max() + 1.0) + 1
    steps, point = _distinct_by_group(sheet, sample, numbers, code)
    left = ends["@steps_left"].to_numpy()[:, None]
    if clock == "time" and not is_by_rows:
        last = _times(sheet, texts_of(ends["@label"]), np.ones(len(ends), int), clock, params)
        steps = (steps - last[:, None]) / ends["@step"].to_numpy()[:, None]
    elif clock == "seconds":
        steps = steps / (params.step or 1)
    elif clock == "step":
        steps = steps + (params.template_offset or 0)
    if (is_by_rows or (clock != "time" and params.template_start == "scene")) and left.any():
        steps = steps + left
    steps = np.where(np.abs(steps - np.rint(steps)) < SAME_STEP, np.rint(steps), steps)
    leads = np.broadcast_to(steps, (len(ends), steps.shape[1]))
    if (is_odd := np.broadcast_to((steps <= 0) | (steps > MAX_STEP), leads.shape)).any():
        is_odd = is_odd[sample, point]
        raise WayfanError(
            f"{sheet.place(is_odd.any(1).argmax())} asks for step {leads[sample, point][is_odd][0]:,.6g} after its "
            f"track's last row, but steps lie above 0 and reach {MAX_STEP:,}. Check data_params.template_ids, "
            "template_offset, template_start and step_seconds."
        )
    if (is_repeated := np.diff(steps, prepend=0) == 0).any():  # two times that are near one step
        _refuse_repeated(sheet, np.broadcast_to(is_repeated, leads.shape)[sample, point].any(1).argmax())
    return leads, point


def _distinct_by_group(sheet: Sheet, group: Grid, numbers: np.ndarray, code: Grid) -> tuple[np.ndarray, Grid]:
    """Gather each group's numbers [G, A], rising and then NaN, and give each cell's place among its group's.

    The cells hold `numbers[code]`, and `numbers` rise. If every group has them all, they are given once, as [1, A].
    """
    if len(code) == 1:
        return numbers[None], code
    groups = int(group.max()) + 1
    cell_keys = group.astype(np.min_scalar_type(groups * len(numbers))) * len(numbers) + code
    keys = np.sort(cell_keys, None)
    keys = keys[np.r_[True, keys[1:] != keys[:-1]]]
    if len(keys) == groups * len(numbers):
        return numbers[None], code
    starts = np.searchsorted(keys, np.arange(groups + 1, dtype=keys.dtype) * len(numbers))
    counts = np.diff(starts)
    _refuse_too_many_points(sheet.table.path, groups, 1, int(counts.max()))
    gathered = np.full((groups, counts.max()), np.nan)
    gathered[np.arange(counts.max()) < counts[:, None]] = numbers[keys % len(numbers)]
    return gathered, narrowed(np.searchsorted(keys, cell_keys) - starts[group])


def _refuse_too_many_points(path: Path, samples: int, modes: int, steps: int) -> None:
    if samples * modes * steps > MAX_POINTS:
        raise WayfanError(f"{path} asks for {modes:,} modes of {steps:,} steps: too many. Check template_ids.")


def _asked_once(sheet: Sheet, place: Places, shape: tuple[int, ...], quantities: list[str]) -> np.ndarray:
    """Mark what is asked for, and refuse a point that is asked for twice or only in part."""
    is_asked = np.zeros(shape, bool)
    is_asked[place.sample, place.mode, place.point, place.quantity] = True
    points = is_asked[..., :-1]
    is_point = np.broadcast_to(place.quantity < len(quantities) - 1, (len(place), place.quantity.shape[1]))
    if np.count_nonzero(points) < np.count_nonzero(is_point):
        flat = np.ravel_multi_index((place.sample, place.mode, place.point, place.quantity), shape)
        _refuse_repeated(sheet, ((np.bincount(flat.ravel())[flat] > 1) & is_point).any(1).argmax())
    if (is_partial := (points != points[:, :1, :, :1]).any((1, 2, 3))).any():
        raise WayfanError(
            f"{sheet.place(is_partial[place.sample].argmax())}: this track lacks one of {', '.join(quantities[:-1])} "
            "in some mode or at some step. Check data_params.template_ids and template_values."
        )
    return is_asked


def _refuse_repeated(sheet: Sheet, row: int | np.intp) -> NoReturn:
    raise WayfanError(
        f"{sheet.place(row)} asks for a point that another cell asks for too. "
        "What tells them apart? Say so in data_params.template_ids or template_values, as {step} or {mode}."
    )
