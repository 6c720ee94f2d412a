"""Set `z` and `outputs` to the columns that the sample submission asks for beside x and y."""

import re

import numpy as np

from wayfan.core.channels import HEIGHT
from wayfan.core.units import METRES
from wayfan.datasets.table.rows import read_rows
from wayfan.onboarding.tables import names
from wayfan.onboarding.tables.guess import Guess
from wayfan.onboarding.tables.rough_tracks import rough_tracks
from wayfan.submissions.template.cells import Sheet
from wayfan.submissions.template.patterns import columns_like
from wayfan.submissions.template.values import (
    asked_among,
    axis_labels,
    guess_values,
    header_of,
    name_pattern,
    quantity_in,
)

_ROLES = ("z", "box_width", "box_height", "heading")  # whose columns may have one name in the tracks, and another there


def choose_outputs(guess: Guess) -> None:
    """Match what is asked for with the tracks' columns. Reading the template later refuses whatever has none."""
    if guess.template is None:
        return
    given = set(guess.keys)
    kinds = {}
    for column, pattern in _asked_columns(guess, guess.template).items():
        if column in guess.params.channel_columns:
            continue
        if "z" not in guess.keys and _is_height(guess, column):
            guess.keys["z"] = column
        elif "outputs" not in given and column != HEIGHT:
            kinds[column] = _kind_of(guess, column)
        else:
            continue
        if pattern:
            key = column if column in kinds else HEIGHT
            guess.keys["template_values"] = {key: pattern} | guess.keys.get("template_values", {})
    if kinds:
        guess.keys["outputs"] = list(kinds) if set(kinds.values()) == {"number"} else kinds
    if set(guess.keys) != given:
        guess.rows = read_rows(guess.tables, guess.params)


def _asked_columns(guess: Guess, sheet: Sheet) -> dict[str, str | None]:
    """List the tracks' columns that are asked for, each with the pattern of its own columns in the template, if any."""
    params = guess.params.for_template
    header = list(header_of(sheet, params))
    values = guess_values(header, params)
    if "x" not in values:
        labels = axis_labels(sheet)
        return {column: None for label in labels if (column := _column_for(guess, label)) and label in (column, HEIGHT)}
    taken = [name for pattern in values.values() for name in columns_like(pattern, header)]
    quantities = {name: quantity_in(name, values, params) for name in header if name not in taken}
    columns = {quantity: _column_for(guess, quantity) for quantity in dict.fromkeys(quantities.values())}
    moving = {quantity for quantity, column in columns.items() if column and _changes_along_tracks(guess, column)}
    asked = asked_among(
        quantities, sheet, "".join(taken[:1]), params, [name for name in quantities if quantities[name] in moving]
    )
    return {
        column: name if name == quantities[name] else name_pattern(name)
        for name in asked
        if (column := columns[quantities[name]])
    }


def _column_for(guess: Guess, quantity: str) -> str | None:
    """Find the tracks' column of numbers that has this name, or another usual name for the same thing."""
    params = guess.params
    used = (*params.scene, *params.track, params.time, params.x, params.y)
    synonyms = (name for role in _ROLES if names.usual(role, [quantity]) for name in names.usual(role, guess.columns))
    options = [quantity] if quantity in guess.columns else synonyms
    return next((name for name in options if name not in used and guess.sample.is_numeric(name)), None)


def _changes_along_tracks(guess: Guess, column: str) -> bool:
    return bool((rough_tracks(guess, [guess.sample], [column]).groupby("@track")[column].nunique() > 1).any())


def _is_height(guess: Guess, column: str) -> bool:
    """Tell a third coordinate by its name. Where the ground is x and z, it is y."""
    plane = [guess.params.x, guess.params.y]
    if names.usual("z", plane):
        return bool(names.usual("x", [column]) or names.usual("y", [column]))
    is_of_box = names.usual("box_height", [column]) and names.usual("box_width", guess.columns)
    return column == re.sub(r"y(?!.*y)", "z", plane[1]) or bool(names.usual("z", [column]) and not is_of_box)


def choose_height_unit(guess: Guess) -> None:
    """Take the unit that the height's name says, if that of x and y is known too."""
    if (column := guess.params.z) is None or "z_units" in guess.keys:
        return
    if (unit := guess.unit_of(column)) in METRES and guess.params.has_metres:
        guess.keys["z_units"] = unit
    elif not guess.params.has_metres:
        guess.notes.append(f"{column} is taken to have the unit of x and y. If it does not, set units and z_units.")
    else:
        unit = "metres" if guess.keys.get("units") == "degrees" else "the unit of x and y"
        guess.notes.append(f"{column} counts in distances, and is taken to be in {unit}. If it is not, set z_units.")


def _kind_of(guess: Guess, column: str) -> str:
    """Choose among `CHANNEL_KINDS`: an angle by its name, and its convention by its range."""
    if not names.is_angle(column):
        return "number"
    values = guess.sample.numbers(column, may_be_empty=True)
    is_radians = guess.unit_of(column) != "degrees" and np.nanmax(np.abs(values)) < 7
    signed, positive = ("radians", "positive_radians") if is_radians else ("degrees", "compass")
    return signed if np.nanmin(values) < 0 else positive
