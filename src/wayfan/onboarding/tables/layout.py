"""Tracks that lie side by side in columns, and side tables that describe tracks or recordings."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any, get_args

import numpy as np

from wayfan.core.errors import WayfanError, first_few
from wayfan.datasets.table.files import is_table, side_file, with_side_tables
from wayfan.io.cells import Table
from wayfan.io.delimited import TextTable
from wayfan.io.reshaping import TRACK_ID, WidePattern, WideTable, tracks_in_columns
from wayfan.io.typed_tables import open_table
from wayfan.onboarding.tables import names
from wayfan.onboarding.tables.guess import Guess

SIDE_TABLES_TO_TRY = 20
_FRAME_RATE = r"(?:frame[ _]?rate|fps)(?:_hz|_fps)?"


def choose_layout(guess: Guess) -> None:
    sides = dict(_side_tables(guess))
    _read_frame_rate(guess, sides)
    if not {"wide", "track"} & set(guess.keys) and guess.keys.get("x") not in guess.columns:
        _choose_wide(guess)
    if pattern := guess.setting("wide"):
        x = guess.setting("x")
        y = guess.setting("y")
        guess.keys = {"track": [TRACK_ID], "x": x, "y": y} | guess.keys
        guess.replace_tables(lambda table: WideTable(table, pattern, x, y))
    wanted = None if "join" in guess.keys else _choose_join(guess, sides)
    if join := guess.setting("join"):
        guess.replace_tables(lambda table: with_side_tables(table, join, guess.setting("encoding"), wanted))


def _choose_wide(guess: Guess) -> None:
    """Set `wide` if pairs of columns are tracks. Two pairs may be a box's corners, so other signs must agree."""
    columns = guess.columns
    xs = names.usual("x", columns)
    if not all(map(names.is_corner, xs)):
        return
    pairs = [(guess.setting("x"), guess.setting("y"))] if "x" in guess.keys else [("x", "y"), ("lon", "lat")]
    for pattern, (x, y) in product(get_args(WidePattern), pairs):
        tracks = tracks_in_columns(columns, pattern, x, y)
        keys: dict[str, Any] = {"wide": pattern, "x": x, "y": y}
        note = f"Each pair of columns is a track: {first_few(tracks)}. If not, set x and y."
        if len(tracks) < 2:
            continue
        if _are_kinds(guess, pattern, tracks, x):
            keys["track"] = [TRACK_ID, "id"]
            note = f"Each kind of agent has its own columns, and all are read: {first_few(tracks)}."
        elif names.usual("track", columns):
            continue
        elif all(f"{track}_likelihood" in columns for track in tracks):  # a pose tool's body parts
            if not (parts := _shared_parts(tracks)):
                continue
            keys |= {"x": f"{parts[0]}_x", "y": f"{parts[0]}_y"}
            note = f"Each animal is a track, at its {parts[0]}. For another part, set x and y, as to {parts[1]}_x."
        elif "x" not in guess.keys and (
            len(tracks) < (3 if xs or names.loose("track", columns) else 2)
            or any(names.is_other_thing(f"{track}_") for track in tracks)
        ):
            continue
        guess.keys |= keys
        guess.notes.append(note)
        return


def _are_kinds(guess: Guess, pattern: str, groups: list[str], x: str) -> bool:
    """Tell whether each group of columns has its own ids, and each row fills only one group."""
    if not all(pattern.format(track=group, column="id") in guess.columns for group in groups):
        return False
    return np.sum([guess.sample.is_filled(pattern.format(track=group, column=x)) for group in groups], 0).max() == 1


def _shared_parts(points: list[str]) -> tuple[str, ...]:
    """List the parts that several individuals have, if names such as `mouse_1_nose` are mostly made of both."""
    for words in range(1, 4):
        parts = defaultdict(list)
        for point in points:
            *individual, part = point.split("_", words)
            parts[tuple(individual)].append(part)
        shared, count = Counter(map(tuple, parts.values())).most_common(1)[0]
        if min(count, len(shared)) > 1 and count * len(shared) >= 0.75 * len(points):
            return shared
    return ()


def _side_tables(guess: Guess) -> Iterator[tuple[str, Table]]:
    """Yield the first file's neighbours that hold no tracks, by the name that `join` would give them."""
    first = next(iter(guess.tables.values())).path
    prefix = first.name.rpartition("_")[0]
    patterns = {}
    for path in sorted(filter(is_table, first.parent.iterdir())):
        if prefix and path.name.startswith(f"{prefix}_") and not re.search(r"\d", path.name.removeprefix(prefix)):
            patterns["*" + path.name.removeprefix(prefix)] = path
        elif path.parent.resolve().is_relative_to(guess.keys["root"]) and not re.search(r"\d", path.name):
            patterns[path.name] = path
    for pattern, path in list(patterns.items())[:SIDE_TABLES_TO_TRY]:
        with suppress(WayfanError):
            side = _open_side(guess, path)
            is_everywhere = all(side_file(table.path, pattern) for table in guess.tables.values())
            if is_everywhere and not _has_tracks(side.columns):
                yield pattern, side


def _has_tracks(columns: list[str]) -> bool:
    return all(names.candidates(role, columns) for role in ("time", "x", "y"))


def _open_side(guess: Guess, path: Path) -> Table:
    def is_header(cells: list[str]) -> bool:
        return bool(names.usual("track", cells)) or any(re.fullmatch(_FRAME_RATE, cell) for cell in cells)

    return open_table(path, is_header, encoding=guess.setting("encoding"))


def _choose_join(guess: Guess, sides: dict[str, Table]) -> list[str]:
    """Choose the column to join. Only a class is taken unasked: a track's other summaries may hold its future."""
    if "agent_class" in guess.keys or names.usual("agent_class", guess.columns):
        return []
    for pattern, side in sides.items():
        shared = [name for name in guess.columns if name in side.columns]
        ids = names.usual("track", shared)[:1]
        keys = [*names.usual("scene", shared), *ids]
        classes = names.usual("agent_class", side.columns)[:1]
        if ids and classes and _can_join(guess, pattern, keys, classes):
            guess.keys["join"] = {pattern: keys}
            guess.notes.append(f"{classes[0]} is taken from {side.path.name}, by {' and '.join(keys)}.")
            return classes
    return []


def _can_join(guess: Guess, pattern: str, keys: list[str], wanted: list[str]) -> bool:
    first = next(iter(guess.tables.values()))
    try:
        next(with_side_tables(first, {pattern: keys}, guess.setting("encoding"), wanted).blocks(), None)
    except WayfanError as error:
        guess.notes.append(f"{pattern} is not joined, because of this: {error}")
        return False
    return True


def _read_frame_rate(guess: Guess, sides: dict[str, Table]) -> None:
    """Read the frame rate from the lines above the header, or from a side table."""
    for table in guess.tables.values():
        title = "\n".join(table.title) if isinstance(table, TextTable) else ""
        if stated := re.search(_FRAME_RATE + r"[ \t]*[:=]?[ \t]*(\d+(\.\d+)?)", title, re.I):
            guess.stated_frame_rates[float(stated[1])] = table.path.name
    for pattern, first in sides.items():
        for column in (name for name in first.columns if re.fullmatch(_FRAME_RATE, name)):
            for path in {side_file(table.path, pattern) for table in guess.tables.values()}:
                with suppress(WayfanError):
                    for block in (side := _open_side(guess, path)).blocks():
                        side.require([column])
                        guess.stated_frame_rates |= dict.fromkeys(block.numbers(column).tolist(), path.name)
