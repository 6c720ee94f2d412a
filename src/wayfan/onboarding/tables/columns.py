"""Choose the columns that describe an agent: its position, heading, size and class, and whether it is a target."""

import re
from itertools import islice

import numpy as np
import pandas as pd

from wayfan.core.errors import first_few
from wayfan.core.units import METRES
from wayfan.datasets.table.params import TableParams
from wayfan.datasets.table.rows import usual_kind
from wayfan.onboarding.tables import names
from wayfan.onboarding.tables.guess import Guess
from wayfan.onboarding.tables.rough_tracks import rough_tracks
from wayfan.submissions.template.patterns import has_word

_FLAGS = {"", "0", "1", "true", "false", "yes", "no", "y", "n", "t", "f", "x"}
_TARGET_CLASSES = ("agent", "focal", "target")


def choose_position(guess: Guess) -> None:
    xs = guess.options("x")
    ys = guess.options("y")
    # Trackers fill the columns that they do not use with -1.
    moving = ((x, y) for x, y in zip(xs, ys, strict=False) if _varies(guess, x) or _varies(guess, y))
    x, y = next(moving, (xs[0], ys[0]))
    if "x" not in guess.keys and "y" not in guess.keys:
        x, y = _ground_plane(guess, x, y)
    guess.keys |= {"x": x, "y": y}
    if others := [name for name in xs + ys if name not in (x, y)]:
        guess.notes.append(f"Positions are read from {x} and {y}, not from {', '.join(others)}.")
    if (unit := guess.unit_of(x)) in (*METRES, "degrees", "px"):
        guess.keys.setdefault("units", unit)


def _ground_plane(guess: Guess, x: str, y: str) -> tuple[str, str]:
    """Choose the two of x, y and z along which agents move. The third is z unless the motion clearly says otherwise."""
    z = re.sub(r"y(?!.*y)", "z", y)
    if z == y or z not in guess.columns or not guess.sample.is_numeric(z):
        return x, y
    if _is_asked(guess, x) and _is_asked(guess, y) and not _is_asked(guess, z):
        return x, y
    axes = [x, y, z]
    rows = rough_tracks(guess, (block for table in guess.tables.values() for block in islice(table.blocks(), 1)), axes)
    rows = rows[(rows[x] != rows[y]) | (rows[x] != rows[z])]  # without padding
    tracks = rows.groupby("@track")[axes]
    moves = tracks.diff(int(np.clip(tracks.size().max() // 4, 1, 10)) if len(rows) else 1).dropna().to_numpy()
    length = np.linalg.norm(moves, axis=1)
    moves = moves[length > 0.2 * pd.Series(length).quantile(0.9)]
    if not len(moves):
        return x, y
    motion = np.quantile(np.abs(moves), 0.75, axis=0)
    main = moves[:, [motion.argmax()]]
    # What follows from the main motion does not count: on a slope, the height does.
    sideways = np.quantile(np.abs(moves - main @ np.linalg.lstsq(main, moves, rcond=None)[0]), 0.75, axis=0)
    sideways[motion.argmax()] = motion.max()
    up = int(sideways[:2].argmin())
    is_flat = 4 * sideways[up] < sideways[2]
    is_ground = motion[2] > 0.1 * motion.max() or rows[z].std() > rows[axes[up]].std()
    is_other_unit = 0 < 50 * motion[:2].max() < motion[2] and motion[:2].min() > 0.05 * motion[:2].max()
    if not (is_flat and is_ground) or is_other_unit:
        return x, y
    height = axes.pop(up)
    guess.notes.append(f"Agents move along {' and '.join(axes)}, so {height} is taken for the height: see x and y.")
    return axes[0], axes[1]


def choose_box(guess: Guess) -> None:
    keys = guess.keys
    corner = f"{keys['x']} and {keys['y']}"
    sizes = [name for role in ("box_width", "box_height") for name in _numeric(guess, role)[:1]]
    ends = [name for role in ("box_right", "box_bottom") for name in _numeric(guess, role)[:1]]
    if "box_size" not in keys and "box_end" not in keys and not _is_asked(guess, keys["x"]):
        if not names.is_corner(keys["x"]):
            if len(sizes) == 2 and not _numeric(guess, "length"):
                guess.notes.append(f"If {corner} are a corner of each box, set box_size to [{', '.join(sizes)}].")
        elif len(ends) == 2:
            keys["box_end"] = ends
        elif len(sizes) == 2:
            keys["box_size"] = sizes
        else:
            guess.notes.append(f"{corner} are a corner of a box with no known size, so that corner is forecast.")
    if keys.get("box_size") or keys.get("box_end"):
        point = keys.setdefault("box_point", "centre")
        guess.notes.append(f"{corner} are a corner of each box. What is forecast is its {point}: see box_point.")


def choose_extras(guess: Guess) -> None:
    _choose(guess, "heading", _numeric(guess, "heading"))
    lengths = _numeric(guess, "length")
    widths = _numeric(guess, "width")
    if lengths and widths:  # a width alone is that of a box in a picture
        _choose(guess, "length", lengths)
        _choose(guess, "width", widths)
    _choose(guess, "target", [name for name in names.candidates("target", guess.columns) if _is_flag(guess, name)])
    _choose(guess, "agent_class", names.candidates("agent_class", guess.columns))
    if (column := guess.keys.get("agent_class")) in guess.columns:
        _read_classes(guess, column)
    partial = sorted({name for table in guess.tables.values() for name in table.columns} - set(guess.columns))
    if partial:
        guess.notes.append(f"Only some files have these columns, so they are not used: {first_few(partial, limit=9)}.")


def _choose(guess: Guess, role: str, options: list[str]) -> None:
    if options and role not in guess.keys:
        guess.keys[role] = options[0]
        guess.note_choice(role, options[0], options[1:])


def _numeric(guess: Guess, role: str) -> list[str]:
    return [name for name in names.candidates(role, guess.columns) if guess.sample.is_numeric(name)]


def _is_asked(guess: Guess, column: str) -> bool:
    """Tell whether the sample submission names a column of the tracks."""
    return bool(guess.template and any(has_word(re.escape(column), name) for name in guess.template.table.columns))


def _varies(guess: Guess, column: str) -> bool:
    return len(guess.values(column)) > 1


def _is_flag(guess: Guess, column: str) -> bool:
    values = guess.values(column)
    return values <= _FLAGS and not values.isdisjoint(TableParams().target_values)


def _read_classes(guess: Guess, column: str) -> None:
    values = guess.values(column)
    marks = [mark for mark in _TARGET_CLASSES if mark in values]
    if marks and len(values) > 1 and "target" not in guess.keys:
        guess.keys |= {"target": column, "target_values": marks}
        guess.notes.append(f"Only the tracks whose {column} is {marks[0]} are forecast; the others are context.")
    values -= {value.lower() for value in guess.setting("leave_out").get(column, ())}
    unknown = sorted(value[:30] for value in values if value and usual_kind(value) is None)
    if unknown and "classes" not in guess.keys:
        guess.notes.append(
            f"Column {column} has unknown values ({first_few(unknown)}). They are treated as "
            f"'{guess.setting('default_class')}'; map them in classes."
        )
