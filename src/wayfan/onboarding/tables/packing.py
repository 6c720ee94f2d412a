"""Tracks that are not a row for each point as shipped: lists in cells, and arrays."""

import re
from dataclasses import replace

import numpy as np

from wayfan.core.errors import first_few
from wayfan.datasets.table.choosing import track_files
from wayfan.datasets.table.params import FILE
from wayfan.io.array_tables import AXES, ArrayTable
from wayfan.io.cells import Block, Table, plain_name
from wayfan.io.containers import is_array
from wayfan.io.json_lines import JsonLinesTable
from wayfan.io.lists import ROW, STEP, ListTable, point_names
from wayfan.io.reshaping import HeldTable
from wayfan.onboarding.tables import names
from wayfan.onboarding.tables.guess import Guess

_ROWS_TO_TRY = 200
_GEOGRAPHIC = re.compile(r"polyline|linestring|geom|wkt|coordinates|gps|lon_?lat")
_LATITUDE_FIRST = re.compile(r"lat\w*?(lon|lng)")


def choose_lists(guess: Guess, table: Table) -> None:
    """Set `lists` if a table's positions are in lists: one of points, or one for each column."""
    if "lists" in guess.keys or (block := next(table.blocks(), None)) is None:
        return
    block = replace(block, cells=block.cells[:_ROWS_TO_TRY], lines=block.lines[:_ROWS_TO_TRY]).with_columns({})
    found = {name: values for name in table.columns if (values := point_names(block, name))}
    xs = [guess.setting("x")] if "x" in guess.keys else names.candidates("x", table.columns)
    points = [name for name, values in found.items() if len(values) > 1]
    if xs and xs[0] in found:
        lists = {xs[0]: [xs[0]]}
    elif points and not set(xs) & set(table.columns):
        lists = {points[0]: _value_names(guess, block, table, points[0], found[points[0]])}
    else:
        return
    size = _size(block, table, lists)
    lists |= {name: [name] for name in found if found[name] == [""] and _size(block, table, {name: [name]}) == size}
    guess.keys["lists"] = lists
    read = ", ".join(name for values in lists.values() for name in values)
    guess.notes.append(
        f"Each row holds a track in {first_few(list(lists))}, whose points are read as {read}: see lists."
    )
    if others := [name for name in points if name not in lists]:
        guess.notes.append(f"The points in {first_few(others)} are not read.")


def _value_names(guess: Guess, block: Block, table: Table, column: str, keys: list[str]) -> list[str]:
    """Name a point's values. They are degrees, in GeoJSON's order, if the column's name and their range agree."""
    if all(keys):
        return list(map(plain_name, keys))
    values = [guess.setting("x"), guess.setting("y"), *(f"{column}_{number}_unnamed" for number in range(2, len(keys)))]
    if {"x", "y", "units"} & guess.keys.keys() or not (_GEOGRAPHIC.search(column) or _LATITUDE_FIRST.search(column)):
        return values
    points = next(ListTable(HeldTable(table, [block]), {column: values}).blocks())
    pair = np.stack([points.numbers(name, may_be_empty=True) for name in values[:2]], 1)
    order = -1 if _LATITUDE_FIRST.search(column) else 1
    is_near = np.nanmedian(np.abs(np.diff(pair, axis=0))) < 0.01
    if is_near and not (np.abs(pair[:, ::order]) > [180, 90]).any():
        values[:2] = ["lon", "lat"][::order]
    return values


def _size(block: Block, table: Table, lists: dict[str, list[str]]) -> int:
    return sum(len(part.lines) for part in ListTable(HeldTable(table, [block]), lists).blocks())


def settle_packed(guess: Guess) -> None:
    """Settle the keys that follow from how the tracks are packed, and say what was assumed."""
    table = next(iter(guess.tables.values()))
    if isinstance(table, JsonLinesTable) and table.kinds[1:]:
        guess.notes.append(f"The {table.kinds[0]} records are read, and not those of {first_few(table.kinds[1:])}.")
    if isinstance(table, ArrayTable):
        _settle_array(guess, table)
    if lists := guess.setting("lists"):
        of_points = [name for values in lists.values() for name in values]
        guess.keys.setdefault("time", next(iter(names.candidates("time", of_points)), STEP))
        of_rows = [name for name in guess.columns if name not in of_points]
        track = guess.keys.setdefault("track", names.candidates("track", of_rows)[:1] or [ROW])
        if guess.keys["time"] == STEP and not names.usual("scene", of_rows):  # nothing says who was there together
            guess.keys.setdefault("scene", [FILE, ROW] if track == [ROW] else track)
    if guess.keys.get("time") in (STEP, AXES[2]) and (lists or isinstance(table, ArrayTable)):
        guess.keys.setdefault("time_unit", "frame")
        if step := guess.setting("step_seconds"):
            guess.keys.setdefault("frame_rate", 1 / step)


def _settle_array(guess: Guess, table: ArrayTable) -> None:
    params = guess.params
    scene, track, step = AXES
    guess.keys = {
        "scene": [FILE, scene] if guess.file_count > 1 else [scene],
        "track": [track],
        "time": step,
    } | guess.keys
    has_more = table.shape[3] > len(table.columns) - len(AXES)
    advice = " To read more values, name them, as in --set 'data_params.header=[x, y, vx, vy, heading]'."
    guess.notes.append(
        f"The array of {table.shape} is read as scene, agent, step and value, and its values as "
        f"{', '.join(table.columns[3:])}. Steps of zeros are padding.{advice * has_more}"
    )
    if "target" in guess.keys or not params.test or guess.template is None:
        return
    tests = [ArrayTable(path).shape for path in track_files(guess.root, params.test, params) if is_array(path)]
    if sum(scenes * (table.shape[2] - steps) for scenes, _, steps, _ in tests) == len(guess.template):
        guess.keys |= {"target": track, "target_values": ["0"]}
        guess.notes.append(
            "The sample submission has rows for one agent of each scene, taken for the first: see target."
        )
