"""Choose the columns that say which scene, track and time a row belongs to, and read the rows by them."""

import re
from itertools import product
from typing import Any

import pandas as pd

from wayfan.core.errors import WayfanError
from wayfan.datasets.table.params import FILE
from wayfan.datasets.table.repeats import ConflictError
from wayfan.datasets.table.rows import read_rows
from wayfan.onboarding.tables import names
from wayfan.onboarding.tables.guess import Guess
from wayfan.onboarding.tables.sharing import share_a_clock

Columns = list[str]


def choose_grouping(guess: Guess) -> None:
    """Choose the likeliest columns under which no agent is in two places at once."""
    times = guess.options("time")
    scene = _scene_columns(guess, times[0])
    conflicts = []
    for time, scene_option, track in product(times, _scenes(guess, scene), _tracks(guess, scene, times[0])):
        keys: dict[str, Any] = {"scene": scene_option, "track": track, "time": time}
        if not guess.sample.is_numeric(time):
            keys["time_unit"] = "datetime"
            if date := _date_column(guess, time):
                keys["date"] = date
            elif _is_time_of_day(guess, time):
                keys["wraps_at_midnight"] = True
        try:
            rows = read_rows(guess.tables, guess.params_with(keys))
        except ConflictError as conflict:
            conflicts.append(conflict)
            continue
        if "scene" not in guess.keys and FILE not in scene_option and _mixes_recordings(guess, rows):
            guess.notes.append(f"{'/'.join(scene)} repeats between files, so each file has its own scenes: see scene.")
            continue
        guess.keys = keys | guess.keys
        guess.rows = rows
        return _note_other_choices(guess)
    raise conflicts[0] if conflicts else WayfanError("No columns tell the scenes apart. Set data_params.scene.")


def _scene_columns(guess: Guess, time: str) -> Columns:
    """List the columns that name a scene, in the table's order, as that is from the coarsest to the finest."""
    found = [name for name in names.usual("scene", guess.columns) if name != time and _spans_times(guess, name, time)]
    if _date_column(guess, time) or any(re.search(r"\d[-/]\d+[-/]\d", cell) for cell in list(guess.values(time))[:3]):
        found = [name for name in found if name not in ("date", "day")]  # which would only cut tracks at midnight
    found = _without_counters(guess, found, time)
    if found and names.is_whole_scene(found[0]) and len(_distinct(guess, found)) == len(guess.values(found[0])):
        return found[:1]
    return sorted(found, key=guess.columns.index)


def _without_counters(guess: Guess, scene: Columns, time: str) -> Columns:
    """Drop any column that numbers a track's points, as it would leave a scene one row of each track."""
    given = [name for name in guess.setting("track") if name in guess.columns] if "track" in guess.keys else []
    ids = given or _repeating(guess, names.candidates("track", guess.columns))[:1]

    def merit(kept: Columns) -> tuple[int, int]:
        """Rank by the rows that these columns tell apart, and then by how few tracks they make."""
        return len(_distinct(guess, [*kept, *ids, time])), -len(_distinct(guess, [*kept, *ids]))

    while ids and scene and len(_distinct(guess, [*scene, *ids])) > 0.9 * len(_distinct(guess, [*scene, *ids, time])):
        kept = max(([name for name in scene if name != dropped] for dropped in scene), key=merit)
        (counter,) = set(scene) - set(kept)
        guess.notes.append(f"{counter} changes from row to row of a track, so it is not taken for a scene.")
        scene = kept
    return scene


def _is_time_of_day(guess: Guess, column: str) -> bool:
    return bool(re.fullmatch(r"\d\d?:\d\d:\d\d([.,]\d*)?( ?[AP]M)?", guess.sample.text(column)[0].as_py(), re.I))


def _date_column(guess: Guess, time: str) -> str | None:
    """Find a column of dates that start with the year, as any other may be read in two ways."""
    if "date" not in guess.columns or not _is_time_of_day(guess, time):
        return None
    return "date" if all(re.fullmatch(r"\d{4}([-/])\d+\1\d+", cell) for cell in guess.values("date")) else None


def _scenes(guess: Guess, columns: Columns) -> list[Columns]:
    if "scene" in guess.keys:
        return [list(guess.params.scene)]
    if not columns:
        return [[FILE]]
    return [columns, [FILE, *columns]] if len(guess.tables) > 1 and not guess.has_scattered_tracks else [columns]


def _tracks(guess: Guess, scene: Columns, time: str) -> list[Columns]:
    if "track" in guess.keys:
        return [list(guess.params.track)]
    ids = _repeating(guess, names.usual("track", guess.columns))
    ids = ids or _repeating(guess, names.loose("track", guess.columns))
    if not ids:
        guess.notes.append("No column of track ids was found, so each file is read as one track. If not, set track.")
        return [[FILE]]
    sides = _repeating(guess, names.usual("team", guess.columns) + names.usual("agent_class", guess.columns))
    # Ids must often repeat between sides, so that one conflicting row cannot get past as a track of another.
    keys = [*scene, ids[0], time]
    pairs = [[side, ids[0]] for side in sides if _distinct(guess, [side, *keys]).duplicated(keys).mean() > 0.02]
    return [[name] for name in ids] + pairs


def _repeating(guess: Guess, columns: Columns) -> Columns:
    """Keep the columns whose values repeat, and so drop any counter of rows."""
    return [name for name in columns if len(guess.values(name)) <= 0.6 * len(guess.sample.lines)]


def _spans_times(guess: Guess, column: str, time: str) -> bool:
    """Unlike a counter of messages, such as ROS's `seq`, or of rows."""
    return bool(_repeating(guess, [column])) and len(_distinct(guess, [column, time])) > len(guess.values(column))


def _distinct(guess: Guess, columns: Columns) -> pd.DataFrame:
    return pd.DataFrame({name: guess.sample.text(name).to_pandas() for name in columns}).drop_duplicates()


def _mixes_recordings(guess: Guess, rows: pd.DataFrame) -> bool:
    """Tell whether most scenes are in several files, as `period` 1 is in every match. One table's parts may be."""
    if guess.has_scattered_tracks:
        return False
    if any(table.path.name.startswith("part") or "=" in table.path.parent.name for table in guess.tables.values()):
        return False
    is_spread = (rows.groupby("scene", observed=True)["file"].nunique() > 1).mean() > 0.5
    return is_spread and not share_a_clock(rows.assign(group=rows["scene"]))


def _note_other_choices(guess: Guess) -> None:
    params = guess.params
    for role, chosen in (("time", [params.time]), ("track", params.track)):
        others = [
            name for name in names.usual(role, guess.columns) if name not in (*chosen, *params.scene, params.date)
        ]
        guess.note_choice(role, " and ".join(chosen), others)
