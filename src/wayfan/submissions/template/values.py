"""Tell a template's columns that ask for a forecast from those that only describe a row."""

import re
from collections.abc import Collection, Mapping

import pandas as pd
import pyarrow.compute as pc

from wayfan.io.cells import plain_name
from wayfan.submissions.template.cells import Sheet
from wayfan.submissions.template.params import TemplateParams
from wayfan.submissions.template.patterns import columns_like, fields_of, has_word

MODE_WORDS = r"mode|m|k|hypothesis|hyp|traj|trajectory|sample|candidate|rank"
STEP_WORDS = r"(time_?)?(step|stamp)s?|frame|tick|t|ts|time|datetime|date|horizon|lead|offset|future|seconds"
_ID_WORDS = r"id|uuid|key|token|index|idx|row|name|unnamed|usage|split|fold"
_USUAL_WORDS = {
    "x": r"x|lon|lng|longitude|east|easting",
    "y": r"y|lat|latitude|north|northing",
    "z": r"z|alt|altitude|elevation",
    "confidence": r"conf|confidence|p|prob|probability|score|weight",
}
_EMPTY = {"", "?", "na", "nan", "null"}


def header_of(sheet: Sheet, params: TemplateParams) -> dict[str, str]:
    """Give the organiser's spelling of each column of a submission, by its plain name."""
    return {plain_name(name): name for name in params.template_columns or sheet.table.spelled if plain_name(name)}


def guess_values(names: list[str], params: TemplateParams) -> dict[str, str]:
    """Complete `template_values` from the columns' names, with patterns as `name_pattern` makes them."""
    values = dict(params.template_values)
    if "value" in values:
        return values
    wanted = params.forecast_columns | ({} if "x" in values else {"confidence": "confidence"})
    for by_usual_words in (False, True):  # the tracks' own names come first, as their y may be the height
        for what, column in wanted.items():
            words = _USUAL_WORDS.get(what) if by_usual_words else re.escape(column)
            if what in values or words is None:
                continue
            taken = {name for pattern in values.values() for name in columns_like(pattern, names)}
            free = [name for name in names if name not in taken]
            found = {name_pattern(name) for name in free if has_word(words, name)}
            shortest = [pattern for pattern in found if all(pattern in other for other in found)]  # x beside vel_x
            beside_x = _in_place_of_x(values, params, column)
            if column in free:
                values[what] = column
            elif beside_x and columns_like(beside_x, free):
                values[what] = beside_x
            elif shortest:
                values[what] = shortest[0]
    if len(fields_of(values.get("confidence", ""))) == 1:
        values["confidence"] = values["confidence"].replace("{n0}", "{mode}")
    return values if values.keys() & {"x", "y"} else {}


def quantity_in(name: str, values: Mapping[str, str], params: TemplateParams) -> str:
    """Strip from a column's name what it shares with those of x: `pred_w_3` gives `w`, beside `pred_x_3`."""
    before, _, after = re.sub(r"\{\w+\}", "#", _in_place_of_x(values, params, "@")).partition("@")
    start, end = (r"\d+".join(map(re.escape, text.split("#"))) for text in (before, after))
    found = re.fullmatch(f"{start}(.+?){end}", name)
    return found[1] if found else name


def axis_labels(sheet: Sheet) -> list[str]:
    """List what the rows stand for, if x and y have a row each, as under the ids 7_1_x and 7_1_y."""
    for name in sheet.table.columns:
        cells = sheet.distinct_texts(name)
        is_x, is_y = (pc.match_substring_regex(cells, rf"(^|[^a-z]){axis}($|[^a-z])") for axis in "xy")
        if pc.any(pc.and_not(is_x, is_y)).as_py() and pc.any(pc.and_not(is_y, is_x)).as_py():
            before, after = re.split(r"(?<![a-z])x(?![a-z])", cells.filter(is_x)[0].as_py(), maxsplit=1)
            start, end = (re.sub(r"\d+", r"\\d+", re.escape(text)) for text in (before, after))
            return (
                pc.extract_regex(cells, rf"^{start}(?P<axis>\D+){end}$").flatten()[0].drop_null().unique().to_pylist()
            )
    return []


def asked_among(
    columns: Collection[str], sheet: Sheet, value_column: str, params: TemplateParams, moving: Collection[str] = ()
) -> list[str]:
    """Keep those of the columns that seem to ask for a forecast. `value_column` is one that is known to.

    A column asks if it holds one placeholder throughout, or if it holds numbers in a sample that is itself a forecast.
    So do the columns `moving`, whose like in the tracks change from row to row.
    """
    present = sheet.table.columns
    described = (*params.scene, *params.track, params.time, params.agent_class, params.target, params.horizon)

    def asks(name: str) -> bool:
        if name not in present or value_column not in present:  # a list of rows has no placeholders
            return name not in present
        if has_word(_ID_WORDS, name):
            return False
        texts = sheet.distinct_texts(name).to_pandas()
        texts = texts[~texts.isin(_EMPTY)]
        if has_word(f"{STEP_WORDS}|{MODE_WORDS}", name) and len(texts) > 1:
            return False
        numbers = pd.to_numeric(texts.str.replace(",", "."), errors="coerce")
        if has_word(STEP_WORDS, name) and numbers.ne(0).any():  # such as the time of the last row
            return False
        if numbers.isna().any():
            return len(texts) == 1 and present.index(name) > present.index(value_column)
        is_row_number = len(texts) == len(sheet) and not (numbers % 1).any()
        return len(texts) <= 1 or name in moving or (not is_row_number and len(sheet.distinct_texts(value_column)) > 1)

    return [name for name in columns if name not in (*described, *params.template_copied) and asks(name)]


def name_pattern(name: str) -> str:
    """Turn the numbers in a column's name into fields that are yet to be named: `{n0}`, `{n1}`."""
    first, *rest = re.split(r"\d+", name)
    return first + "".join(f"{{n{index}}}{text}" for index, text in enumerate(rest))


def _in_place_of_x(values: Mapping[str, str], params: TemplateParams, word: str) -> str:
    """Put a word where x's pattern names x. Give an empty text if it has no such place."""
    words = f"{re.escape(params.x)}|{_USUAL_WORDS['x']}"
    pattern, count = re.subn(rf"(?<![a-z])({words})(?![a-z])", word, values.get("x", ""), count=1)
    return pattern if count else ""
