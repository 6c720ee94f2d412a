"""Work out `data_params` for a table. Wherever another reading is possible, a note says so."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import combinations, product
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from wayfan.core.errors import WayfanError, first_few
from wayfan.core.settings import validated
from wayfan.formats.cells import Block, Table, plain_name
from wayfan.formats.places import sort_into_splits, split_named
from wayfan.formats.table import measuring, names
from wayfan.formats.table.files import by_stem, find_files, tables_in
from wayfan.formats.table.params import FILE, TableParams
from wayfan.formats.table.rows import ConflictError, read_rows, usual_kind
from wayfan.formats.typed_tables import open_table

FILES_TO_READ = 200
_FLAGS = {"", "0", "1", "true", "false", "yes", "no", "y", "n", "t", "f", "x"}
_TARGET_CLASSES = ("agent", "focal", "target")


@dataclass
class Guess:
    keys: dict[str, Any]  # of `data_params`
    notes: list[str] = field(default_factory=list)
    tables: dict[str, Table] = field(default_factory=dict)  # those that were read, by stem
    file_count: int = 0  # of all training files
    rows: pd.DataFrame = field(default_factory=pd.DataFrame)  # as `read_rows` gives them

    @property
    def params(self) -> TableParams:
        return validated(TableParams, self.keys, "data_params")


def guess_params(paths: Sequence[Path], given: Mapping[str, Any]) -> Guess:
    """`given` holds the keys that the user has settled."""
    guess = Guess({"format": "table", **given})
    _choose_files(guess, paths)
    first = next(iter(guess.tables.values()))
    if (block := next(first.blocks(), None)) is None:
        raise WayfanError(f"{first.path} has a header but no rows.")
    _choose_position(guess, first)
    _choose_extras(guess, first.columns, block)
    _choose_keys(guess, first, block)
    guess.keys = measuring.measured_keys(guess.rows, guess.keys, guess.notes)
    return guess


def _choose_files(guess: Guess, paths: Sequence[Path]) -> None:
    def is_header(columns: list[str]) -> bool:
        named = [plain_name(guess.keys[role]) for role in ("x", "y") if role in guess.keys]
        return set(named) <= set(columns) if named else names.looks_like_header(columns)

    if len(paths) == 1 and paths[0].is_dir():
        paths = _parts_of_folder(paths[0], is_header, guess.notes)
    if len(paths) == 1 and paths[0].exists():
        guess.keys.setdefault("root", str(paths[0].resolve()))
    else:
        root, splits = sort_into_splits(paths)
        guess.keys = {"root": str(root)} | {str(split): places for split, places in splits.items()} | guess.keys
    params = validated(TableParams, {key: guess.keys[key] for key in ("root", "train") if key in guess.keys})
    files = by_stem(find_files(Path(str(params.root)), params.train))
    chosen = list(files)[:: -(-len(files) // FILES_TO_READ)]
    guess.tables, guess.file_count = {name: open_table(files[name], is_header) for name in chosen}, len(files)


def _parts_of_folder(folder: Path, is_header: Any, notes: list[str]) -> list[Path]:
    """The folder; or its files and folders one by one, if some are other splits or are not tables of tracks."""
    files = tables_in(folder)
    tracks = [file for file in files if len(files) > FILES_TO_READ or _holds_tracks(file, is_header)] or files
    if len(tracks) < len(files):
        others = [file.name for file in files if file not in tracks]
        notes.append(f"Left out, as no columns of positions and times were found in them: {first_few(others)}.")
        return tracks
    tops = list(dict.fromkeys(folder / file.relative_to(folder).parts[0] for file in files))
    return tops if {split_named(top.name) for top in tops} & {"val", "test"} and len(tops) > 1 else [folder]


def _holds_tracks(path: Path, is_header: Any) -> bool:
    with suppress(WayfanError):
        columns = open_table(path, is_header).columns
        is_forecast = {"mode", "confidence", "step"} <= set(columns)
        has_usual_names = all(names.candidates(role, columns) for role in ("time", "x", "y"))
        return is_header(columns) and not is_forecast and (has_usual_names or not names.looks_like_header(columns))
    return False


def _choose_position(guess: Guess, table: Table) -> None:
    options = {role: _options(guess, role, table) for role in ("x", "y")}
    (x, *other_xs), (y, *other_ys) = options.values()
    guess.keys |= {"x": x, "y": y}
    if other_xs or other_ys:
        guess.notes.append(f"Positions are read from {x} and {y}, not from {', '.join(other_xs + other_ys)}.")
    if (unit := names.unit_in(x)) in ("m", "cm", "mm", "km", "ft", "yd", "degrees"):
        guess.keys.setdefault("units", unit)


def _choose_extras(guess: Guess, columns: list[str], block: Block) -> None:
    found = {role: names.candidates(role, columns) for role in ("heading", "length", "width", "agent_class", "target")}
    for role in ("heading", "length", "width"):
        found[role] = [column for column in found[role] if block.is_numeric(column)]
    if not (found["length"] and found["width"]):  # a width alone is that of a box in a picture
        found["length"] = found["width"] = []
    flags = {column: _values(block, column) for column in found["target"]}
    found["target"] = [name for name, own in flags.items() if own <= _FLAGS and own & set(TableParams().target_values)]
    for role, options in found.items():
        if options and role not in guess.keys:
            guess.keys[role] = options[0]
            guess.notes += [f"{role} is read from {options[0]}, not from {other}." for other in options[1:]]
    if (column := guess.keys.get("agent_class")) in columns:
        _read_classes(guess, column, _values(block, column))


def _read_classes(guess: Guess, column: str, values: set[str]) -> None:
    marks = [mark for mark in _TARGET_CLASSES if mark in values]
    if marks and len(values) > 1 and "target" not in guess.keys:
        guess.keys |= {"target": column, "target_values": marks}
        guess.notes.append(f"Only the tracks whose {column} is {marks[0]} are forecast; the others are context.")
    if unknown := sorted(value[:30] for value in values if value and usual_kind(value) is None):
        guess.notes.append(
            f"These values of {column} count as default_class, unless set in classes: {first_few(unknown)}."
        )


def _choose_keys(guess: Guess, table: Table, block: Block) -> None:
    """The likeliest scene, track and time under which no agent is in two places at once."""
    times, first_conflict = _options(guess, "time", table), None
    for time, (scene, track) in product(times, list(_groupings(guess, table.columns, block, times))):
        keys = {"scene": scene, "track": track, "time": time}
        if not block.is_numeric(time):
            keys["time_unit"] = "datetime"
        try:
            rows = read_rows(guess.tables, validated(TableParams, keys | guess.keys, "data_params"))
        except ConflictError as conflict:
            first_conflict = first_conflict or conflict
            continue
        guess.keys, guess.rows = keys | guess.keys, rows
        if keys["scene"] is guess.keys["scene"]:
            _drop_idle_scene_columns(guess)
        for role, used in (("time", [time]), ("track", [*guess.params.track, *guess.params.scene])):
            if others := [name for name in names.candidates(role, table.columns) if name not in used]:
                guess.notes.append(f"{role} is read from {used[0]}, not from {', '.join(others)}.")
        return
    raise first_conflict or WayfanError(f"{table.path}: no column tells the tracks apart.")


def _groupings(guess: Guess, columns: list[str], block: Block, times: list[str]) -> Iterator[tuple[Any, Any]]:
    def repeating(role: str) -> list[str]:  # which leaves out a counter of rows
        options = [name for name in names.candidates(role, columns) if name != times[0]]
        return [name for name in options if len(_values(block, name)) <= 0.6 * len(block.lines)]

    scene, tracks = repeating("scene"), repeating("track")
    scenes = [scene, [FILE, *scene]][: 1 + (len(guess.tables) > 1)] if scene else [[FILE]]
    if not tracks and "track" not in guess.keys:
        guess.notes.append("No column of track ids was found, so each scene is read as one track.")
    groups = [[track] for track in tracks] or [[FILE]]
    # Ids that repeat between teams or classes. A pair must not be how a conflicting row gets past unnoticed.
    pairs = [[other, track] for track in tracks[:1] for other in repeating("team") + repeating("agent_class")]
    groups += [pair for pair in pairs if _often_differs(block, pair, times[0], scene)]
    yield from product(
        [guess.keys["scene"]] if "scene" in guess.keys else scenes, groups[:1] if "track" in guess.keys else groups
    )


def _often_differs(block: Block, pair: list[str], time: str, scene: list[str]) -> bool:
    cells = pa.table({name: block.text(name) for name in {*pair, time, *scene}}).to_pandas().drop_duplicates()
    return cells.duplicated([pair[1], time, *scene]).mean() > 0.02


def _drop_idle_scene_columns(guess: Guess) -> None:
    """Keep the fewest and likeliest columns that tell the same scenes apart, so that ids stay the data's own."""
    columns, scenes = guess.keys["scene"], [name.split("/") for name in guess.rows["scene"].cat.categories]
    if guess.file_count > len(guess.tables) or any(len(parts) != len(columns) for parts in scenes):
        return
    choices = (chosen for count in range(1, len(columns) + 1) for chosen in combinations(range(len(columns)), count))
    kept = next(own for own in choices if len({tuple(parts[at] for at in own) for parts in scenes}) == len(scenes))
    guess.keys["scene"] = [columns[at] for at in kept]


def _options(guess: Guess, role: str, table: Table) -> list[str]:
    if role in guess.keys:
        table.require([plain_name(guess.keys[role])])
        return [plain_name(guess.keys[role])]
    if options := names.candidates(role, table.columns):
        table.require(options[:1])
        return options
    raise WayfanError(
        f"{table.path}: no column has a usual name for {role}. It has {first_few(table.columns, limit=30)}. "
        f"Name it, as in --set data_params.{role}=COLUMN."
    )


def _values(block: Block, column: str) -> set[str]:
    return {value.removesuffix(".0") for value in pc.unique(pc.utf8_lower(block.text(column))).to_pylist()}
