"""Work out what a template's columns hold and how its ids are built, or ask."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice, product
from pathlib import Path

import numpy as np
import pandas as pd

from wayfan.core.errors import WayfanError, first_few
from wayfan.io.cells import plain_name
from wayfan.submissions.template.cells import Sheet
from wayfan.submissions.template.numbered import ROW, confirm_order, counts_rows, numbered_column
from wayfan.submissions.template.params import TemplateParams
from wayfan.submissions.template.patterns import (
    CLOCKS,
    COUNTERS,
    as_counters,
    columns_like,
    fields_of,
    find_tracks,
    has_word,
    parse_column,
    parse_names,
)
from wayfan.submissions.template.values import MODE_WORDS, STEP_WORDS, axis_labels, guess_values, header_of

ROWS_TO_TRY = 2000
IN_SECONDS = r"(^|_|\d)(s|sec|secs|seconds)(_ahead)?$"  # the name of a column that counts them
_MOST_READINGS = 200
_FIRST_ROWS = 8  # which show every axis, where each has a row
_STAND_INS = {"n0": "time", "n1": "seconds"}  # as `as_counters` names them
_LONE_COUNTERS = ("{n0}", "{mode}", "{axis}")
_TOKEN = r"\d+(?:\.\d+)?|[^\W\d_]+|."


def guess_layout(sheet: Sheet, params: TemplateParams, ends: pd.DataFrame) -> TemplateParams:
    """Settle `template_ids` and `template_values`, and `template_columns` if no column is for the forecast."""
    names = list(header_of(sheet, params))
    values = guess_values(names, params)
    if not values and len(names) > 2 and not params.template_columns and has_word(STEP_WORDS, names[-1]):
        values = params.forecast_columns
        names = [*(["id"] if "id" in names else names), *values.values()]
        spelled = dict(zip(sheet.table.columns, filter(plain_name, sheet.table.spelled), strict=True))
        params = replace(params, template_columns=tuple(spelled.get(name, name) for name in names))
    if not values and axis_labels(sheet):
        values = {"value": names[-1]}
    if not ({"x", "y"} <= values.keys() or "value" in values):
        raise WayfanError(
            f"{sheet.table.path}: which of its columns ({first_few(names, limit=12)}) hold the forecast? Say so, as in "
            '--set \'data_params.template_values={x: "east_{step}", y: "north_{step}"}\', or '
            "'{value: \"v{interleaved}\"}' if they go x, y, x, y."
        )
    filled = {name for pattern in values.values() for name in columns_like(pattern, names)}
    others = [name for name in sheet.table.columns if name not in filled and name not in params.template_copied]
    ids = dict(params.template_ids) or _guess_ids(sheet, others, params, ends)
    ids, values = _name_counters(sheet, ids, values, names)
    if not params.template_ids and not numbered_column(ids, params):
        ids = _with_clock(sheet, ids, params, ends)
    return replace(params, template_ids=ids, template_values=values)


def guess_offset(path: Path, numbers: np.ndarray, ends: pd.DataFrame) -> int:
    """Find what to add to the steps. They may count from 0 or 1, go on from the test's frames, or skip some."""
    steps = np.unique(numbers)
    first = int(steps[0])
    frames = ends["@frame"] + ends["@steps_left"] + 1
    if len(steps) == 1 and first == 0:
        raise WayfanError(
            f"{path} asks for one point of each track. How many steps after its last row does that lie? "
            "Say so, as in --set data_params.template_offset=30."
        )
    if first == 1 or (first > 1 and len(steps) > 1 and not (steps % first).any()):
        return 0
    if first == 0 or frames.isin([first, first - 1]).all():
        return 1 - first
    if len(steps) == 1 or ((np.diff(steps) > 1).any() and first < frames.min()):  # too early for the test's frames
        return 0
    raise WayfanError(
        f"{path}: its steps count from {first}. If that is the first step after the last row, give "
        f"--set data_params.template_offset={1 - first}. If it is {first} steps after it, give 0."
    )


def _guess_ids(sheet: Sheet, columns: list[str], params: TemplateParams, ends: pd.DataFrame) -> dict[str, str]:
    """Choose the reading that names the most of a track's ids, and fits the most rows. Ties go to the usual order."""
    every = np.arange(0, len(sheet), max(len(sheet) // ROWS_TO_TRY, 1) | 1)
    tried = sheet.take(np.union1d(every, np.arange(min(_FIRST_ROWS, len(sheet)))), columns)
    cells = tried.labels(columns)
    known = {name: set(ends[name].unique()) for name in dict.fromkeys([*params.scene, *params.track])}
    options = [_readings_of_column(name, cells[name], known, params) for name in columns]
    best = None
    best_rank = (0, 0.5)
    for choice in islice(product(*options), _MOST_READINGS):
        ids = {name: pattern for name, pattern in zip(columns, choice, strict=True) if pattern}
        named = [name for pattern in ids.values() for name in fields_of(pattern) if name in known]
        if len(set(named)) < len(named):
            continue
        who = {name: as_counters(pattern) for name, pattern in ids.items() if known.keys() & fields_of(pattern)}
        share = _share_found(who, tried, ends)
        if share > 0.5 and (len(named), share) > best_rank:
            best = ids
            best_rank = (len(named), share)
    if best is None:
        counters = {name: first for name, (first, *_) in zip(columns, options, strict=True) if first in _LONE_COUNTERS}
        rest = [name for name in columns if name not in counters]
        if len(rest) == 1 and rest[0] not in known and counts_rows(sheet, rest[0]):
            confirm_order(sheet, rest[0], params, ends)
            return {rest[0]: ROW} | counters
        example = "_".join(f"{{{name}}}" for name in [*known, "step"])
        first = ", ".join(f"{name} = {cells[name][0]}" for name in columns[:6])
        track = ", ".join(f"{name} = {ends[name].iloc[0]}" for name in known)
        raise WayfanError(
            f"{sheet.table.path}: how are its ids built? Its first row has {first}, and the test's first track has "
            f"{track}. Say so, as in --set 'data_params.template_ids={{{next(iter(columns), 'id')}: \"{example}\"}}'."
        )
    return best


def _share_found(who: Mapping[str, str], sheet: Sheet, ends: pd.DataFrame) -> float:
    counters = [name for pattern in who.values() for name in fields_of(pattern) if name in COUNTERS]
    if not who or len(set(counters)) < len(counters):
        return 0
    return float((find_tracks(who, sheet, ends)[0] >= 0).mean())


def _readings_of_column(
    name: str, cells: pd.Series, known: Mapping[str, set], params: TemplateParams
) -> list[str | None]:
    """List the patterns that a column may follow, likeliest first. None stands for no pattern."""
    if name in known:
        return [f"{{{name}}}"]
    if {"x", "y"} <= set(cells.str.lower()):
        return ["{axis}"]
    if re.fullmatch(rf"({MODE_WORDS})(_?(id|idx|index|no|number))?", name) and cells.nunique() <= 100:
        return ["{mode}", *_readings(re.findall(_TOKEN, cells[0]), known, 0)]
    if name == params.time or has_word(STEP_WORDS, name) or (name == "h" and cells.nunique() > 1):
        return ["{n0}"]
    readings = (
        pattern
        for cell in (*cells[:: max(len(cells) // 3, 1)], *cells[:_FIRST_ROWS])
        for pattern in islice(_readings(re.findall(_TOKEN, cell), known, 0), _MOST_READINGS)
    )
    return [*(pattern for pattern in dict.fromkeys(readings) if known.keys() & fields_of(pattern)), None]


def _readings(tokens: list[str], known: Mapping[str, set], numbers: int) -> Iterator[str]:
    """Yield each way to read the tokens as ids that are `known`, up to two other numbers, an axis and fixed text."""
    if not tokens:
        yield ""
        return
    for name, values in known.items():
        for count in range(len(tokens), 0, -1):
            if "".join(tokens[:count]) in values:
                others = {other: ids for other, ids in known.items() if other != name}
                yield from (f"{{{name}}}{rest}" for rest in _readings(tokens[count:], others, numbers))
    if not tokens[0][0].isdigit():
        text = "{axis}" if tokens[0] in "xyXY" else tokens[0]
        yield from (text + rest for rest in _readings(tokens[1:], known, numbers))
    elif numbers < 2:
        yield from (f"{{n{numbers}}}{rest}" for rest in _readings(tokens[1:], known, numbers + 1))


def _name_counters(
    sheet: Sheet, ids: dict[str, str], values: dict[str, str], names: list[str]
) -> tuple[dict[str, str], dict[str, str]]:
    """Name the numbers that have no name yet: the one with the most values is the step, and the next is the mode."""
    patterns = ids | {"": values.get("x") or values["value"]}
    unnamed = {column: set(fields_of(pattern)) & _STAND_INS.keys() for column, pattern in patterns.items()}
    has_choice = sum(map(len, unnamed.values())) > 1
    counts = {}
    for column, pattern in patterns.items():
        found = _count_values(as_counters(pattern), sheet, column, names) if unnamed[column] and has_choice else {}
        for field in sorted(unnamed[column]):
            is_mode = re.search(rf"(?<![a-z])({MODE_WORDS})_?\{{{field}\}}", pattern)
            count = found.get(_STAND_INS[field], 0)
            counts[column, field] = (not is_mode, count > 1, has_word(f"{STEP_WORDS}|h", column), count, field)
    taken = {name for pattern in patterns.values() for name in fields_of(pattern)}
    free = [name for name, ways in (("step", [*CLOCKS, "interleaved"]), ("mode", ["mode"])) if taken.isdisjoint(ways)]
    ranked = sorted(counts, key=counts.__getitem__, reverse=True)
    if "{mode}" in values.get("confidence", "") and free[-1:] == ["mode"] and ranked == [("", "n0")]:
        fused = {what: pattern.replace("{n0}", "{mode}{step}") for what, pattern in values.items()}
        return ids, fused
    if len(ranked) > 1 and counts[ranked[1]][2] and ranked[1][0]:  # a second clock, such as the time of the last row
        ids = {column: pattern for column, pattern in ids.items() if column != ranked[1][0]}
        del ranked[1]
    if len(ranked) > len(free):
        raise WayfanError(
            f"{sheet.table.path}: which of the numbers in its ids and column names are the step and the mode? "
            "Say so in data_params.template_ids and template_values, as {step} and {mode}."
        )
    for (column, field), name in zip(ranked, free, strict=False):
        if column:
            ids[column] = ids[column].replace(f"{{{field}}}", f"{{{name}}}")
        else:
            values = {what: pattern.replace(f"{{{field}}}", f"{{{name}}}") for what, pattern in values.items()}
    return ids, {what: pattern.replace("{step}s", "{seconds}s") for what, pattern in values.items()}


def _count_values(pattern: str, sheet: Sheet, column: str, names: list[str]) -> dict[str, int]:
    """Count the distinct values of each counter in a column; or with no column, in the columns' names."""
    if not column:
        return parse_names(pattern, names).nunique().to_dict()
    return {name: len(found.values.drop_null()) for name, found in parse_column(pattern, sheet, column).items()}


def _with_clock(sheet: Sheet, ids: dict[str, str], params: TemplateParams, ends: pd.DataFrame) -> dict[str, str]:
    """Rename the step where it turns out to be the data's own time, or seconds ahead."""
    column = next((column for column, pattern in ids.items() if "{step}" in pattern), None)
    if column is None:
        return ids
    timed = ids | {column: ids[column].replace("{step}", "{time}")}
    track, counters = find_tracks(timed, sheet, ends)
    times = counters["time"].take(track >= 0)
    distinct = pd.to_numeric(times.values.to_pandas().str.replace(",", "."), errors="coerce").astype(float)
    numbers = distinct.iloc[pd.unique(times.codes)]
    firsts = pd.Series(distinct.to_numpy()[times.codes]).groupby(track[track >= 0]).min()
    asked = ends.iloc[firsts.index]
    first_steps = (firsts - pd.to_numeric(asked["@label"], errors="coerce").to_numpy()) / asked["@step"].to_numpy()
    goes_on = (first_steps > 0).all() and (column == params.time or first_steps.median() < 1.5)
    if numbers.isna().all() or goes_on:
        return timed
    if (numbers % 1).any() or re.search(IN_SECONDS, column):
        return ids | {column: ids[column].replace("{step}", "{seconds}")}
    return ids
