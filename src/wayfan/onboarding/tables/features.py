"""Propose `data_params.features` from the columns that have no other role."""

import re
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wayfan.core.errors import WayfanError, first_few
from wayfan.datasets.features import NO_CATEGORY, FeatureParams, category_code, feature_key
from wayfan.datasets.table.choosing import track_files
from wayfan.datasets.table.files import open_tracks
from wayfan.datasets.table.rows import in_radians, read_rows
from wayfan.io.cells import Block
from wayfan.onboarding.tables import names
from wayfan.onboarding.tables.foresight import Foresight, Quantity
from wayfan.onboarding.tables.guess import Guess

MAX_COLUMNS = 32
MAX_ROWS = 500_000  # that are judged
FEW_TRACKS = 8  # for fewer, any column may tell them apart by chance
_NO_FEATURES = re.compile(
    r"(^|_)(([fgou]|uu|row|object)?id|token|name|obj|index|idx|row|unnamed|split|fold|city)(_|$)|colou?r$|^\d*$"
)
_VECTORS = re.compile(r"(^|_)([vad]x?|x?(vel|acc|speed)\w*|force|wind|jerk)(_|$)")
_OWN_MOTION = re.compile(r"^[xyz]?_?([va]|vel|velocity|speed|acc|accel|acceleration|jerk)_?([xyz]|lon|lat)?$")
_QUANTITIES: dict[str, Quantity] = {"angles": "angle", "categories": "category"}

Feature = tuple[str, tuple[str, ...]]  # a key of `FeatureParams`, and one column or two


def propose_features(guess: Guess) -> None:
    """Choose the features, and test them and the model's other columns for signs of the future."""
    features = [] if "features" in guess.keys else _candidates(guess)
    try:
        if features:
            guess.rows = read_rows(guess.tables, guess.params_with({"features": _as_keys(features)}))
    except WayfanError as error:
        guess.notes.append(f"No other column is used as a feature, because of this: {error}")
        features = []
    rows = guess.rows[:MAX_ROWS]
    foresight = Foresight(rows, guess.params.units)
    _judge_roles(guess, rows, foresight)
    for kind, columns in _as_features(guess.params.features):
        if columns != (guess.params.horizon,) and (reason := _reason(guess, rows, foresight, (kind, columns))):
            guess.notes.append(f"Warning: {' and '.join(columns)} may hold the future: {reason}.")
    kept = []
    for kind, columns in features:
        if not all(rows[feature_key(name)].nunique() > 1 for name in columns):
            continue
        if kind == "categories" and rows[feature_key(columns[0])].nunique() > FeatureParams().max_categories:
            continue
        if kind in ("categories", "numbers") and _is_another_id(rows, columns[0]):
            guess.details.append(f"{columns[0]} only tells the tracks apart, so it is no feature.")
            continue
        reason = _reason(guess, rows, foresight, (kind, columns))
        if not reason and kind != "categories" and _OWN_MOTION.search(columns[0]):
            reason = "velocities and accelerations are often smoothed over later rows"  # which no fit can rule out
        if reason:
            guess.notes.append(
                f"Warning: {' and '.join(columns)} may hold the future, and is left out: {reason}. "
                f"If it is known at the time of its row, add it to features.{kind}."
            )
        elif kind in ("categories", "angles") or not _repeats_place_or_time(rows, columns[0]):
            kept.append((kind, columns))
    if kept:
        guess.keys["features"] = _as_keys(kept)
        guess.notes.append(
            f"The model also reads {', '.join(name for _, columns in kept for name in columns)}. "
            "Remove from features any that a forecast cannot know."
        )


def _judge_roles(guess: Guess, rows: pd.DataFrame, foresight: Foresight) -> None:
    """Leave out a heading, size or class that holds the future. Of a velocity, which only a user sets, just warn."""
    params = guess.params
    velocity = rows["vx"].to_numpy() + 1j * rows["vy"].to_numpy()
    roles: list[tuple[str, np.ndarray, Quantity]] = [
        ("heading", rows["heading"].to_numpy(), "angle"),
        ("length", rows["length"].to_numpy(), "number"),
        ("width", rows["width"].to_numpy(), "number"),
        ("agent_class", rows["kind"].to_numpy(), "category"),
        ("vx", velocity.real, "number"),
        ("vy", velocity.imag, "number"),
        ("speed", np.abs(velocity), "number"),
    ]
    for role, values, quantity in roles:
        column = getattr(params, role)
        if column is None or not (reason := foresight.reason(column, values, quantity)):
            continue
        if role in ("vx", "vy", "speed") or (role == "heading" and params.speed):
            guess.notes.append(f"Warning: {column} may hold the future: {reason}.")
            continue
        guess.keys[role] = None
        guess.notes.append(
            f"Warning: {column} may hold the future, and is left out unless you set data_params.{role}: {reason}."
        )


def _reason(guess: Guess, rows: pd.DataFrame, foresight: Foresight, feature: Feature) -> str | None:
    """Say why a feature seems to hold the future, if it does."""
    kind, columns = feature
    for name in columns:
        values = rows[feature_key(name)].to_numpy()
        if kind == "angles":
            values = in_radians(values, guess.params.heading_unit)
        if reason := foresight.reason(name, values, _QUANTITIES.get(kind, "number")):
            return reason
    return None


def _candidates(guess: Guess) -> list[Feature]:
    params = guess.params
    taken = set(params.columns)
    taken |= {name for role in ("scene", "track", "time", "x", "y") for name in names.usual(role, guess.columns)}
    free = [name for name in guess.columns if name not in taken and not _NO_FEATURES.search(name)]
    free = [name for name in free if _is_readable(guess, name) and not _numbers_rows(guess.sample, name)]
    free = _in_every_split(guess, free)[:MAX_COLUMNS]
    numeric = [name for name in free if guess.sample.is_numeric(name)]
    features: list[Feature] = [("categories", (name,)) for name in free if name not in numeric]
    letters = [pair for pair in zip(params.x, params.y, strict=False) if pair in (("x", "z"), ("y", "z"))]
    first, second = letters[0] if letters else "xy"  # of the plane's axes
    for x in list(numeric):
        partners = (x[:at] + second + x[at + 1 :] for at, letter in enumerate(x) if letter == first)
        if x in numeric and (y := next((name for name in partners if name in numeric), None)):
            features.append(("vectors" if _VECTORS.search(x) else "points", (x, y)))
            numeric = [name for name in numeric if name not in (x, y)]
    for name in numeric:
        if not names.is_angle(name):
            features.append(("numbers", (name,)))
        elif _is_in_heading_unit(guess, name):
            features.append(("angles", (name,)))
    return features


def _is_readable(guess: Guess, column: str) -> bool:
    with suppress(WayfanError):
        for table in guess.tables.values():
            table.require([column])
        read = guess.sample.numbers if guess.sample.is_numeric(column) else guess.sample.labels
        read(column, may_be_empty=True)
        return True
    return False


def _numbers_rows(block: Block, column: str) -> bool:
    """Tell whether a column has a different whole number in each row."""
    if not block.is_numeric(column):
        return False
    values = block.numbers(column, may_be_empty=True)
    return bool((values % 1 == 0).all()) and pd.Index(values).is_unique


def _is_another_id(rows: pd.DataFrame, column: str) -> bool:
    """Tell whether a column of words or whole numbers has one value for each track id, and one id for each value."""
    pairs = rows[["track", feature_key(column)]].drop_duplicates()
    values = pairs[feature_key(column)]
    return len(pairs) >= FEW_TRACKS and pairs["track"].is_unique and values.is_unique and bool((values % 1 == 0).all())


def _in_every_split(guess: Guess, columns: list[str]) -> list[str]:
    params = guess.params
    for places in filter(None, (params.val, params.test) if columns else ()):
        with suppress(WayfanError):  # reading that split will say what is wrong with it
            table = open_tracks(track_files(Path(params.root or ""), places, params)[0], params)
            held = [name for name in columns if name in table.columns]
            table.require(held)
            filled = {name for block in islice(table.blocks(), 1) for name in held if _has_values(block, name)}
            if missing := [name for name in columns if name not in filled and _has_values(guess.sample, name)]:
                guess.notes.append(f"{table.path.name} lacks {first_few(missing)}, so no feature is made of that.")
            columns = [name for name in held if name not in missing]
    return columns


def _has_values(block: Block, column: str) -> bool:
    """Tell whether a column has any value. An organiser may blank one of the test, and not drop it."""
    return any(category_code(text) != NO_CATEGORY for text in block.text(column).unique().to_pylist())


def _is_in_heading_unit(guess: Guess, column: str) -> bool:
    """Tell whether an angle's range fits the heading's unit, as nothing else shows its convention."""
    is_small = not (np.abs(guess.sample.numbers(column, may_be_empty=True)) > 7).any()
    return "heading_unit" in guess.keys and is_small == (guess.keys["heading_unit"] == "radians")


def _repeats_place_or_time(rows: pd.DataFrame, column: str) -> bool:
    with np.errstate(invalid="ignore", divide="ignore"):
        return bool((rows[["x", "y", "time"]].corrwith(rows[feature_key(column)]).abs() > 0.999).any())


def _as_features(given: FeatureParams) -> list[Feature]:
    singles = [(kind, (name,)) for kind in ("numbers", "categories", "angles") for name in getattr(given, kind)]
    return singles + [(kind, pair) for kind in ("vectors", "points") for pair in getattr(given, kind)]


def _as_keys(features: list[Feature]) -> dict[str, list[Any]]:
    keys: dict[str, list[Any]] = {}
    for kind, columns in features:
        keys.setdefault(kind, []).append(columns[0] if len(columns) == 1 else list(columns))
    return keys
