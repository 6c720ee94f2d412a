"""Read the training tables once, into memory: whole if they are small, and otherwise a sample of whole tracks."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from wayfan.core.errors import WayfanError
from wayfan.datasets.table.drawing import Ids, draw, hashes, times
from wayfan.datasets.table.files import folder_names
from wayfan.datasets.table.params import FILE, FOLDER
from wayfan.datasets.table.rows import read_rows
from wayfan.io.cells import Block, Table
from wayfan.io.reshaping import TableWithConstant
from wayfan.onboarding.tables import names
from wayfan.onboarding.tables.guess import Guess
from wayfan.onboarding.tables.irregular import FEW_SCENES


def take_sample(guess: Guess) -> None:
    """Draw by the columns that have the usual names of ids."""
    x, y, time = (guess.options(role)[0] for role in ("x", "y", "time"))
    scene = [name for name in names.usual("scene", guess.columns) if name != time] or [FILE]
    track = names.candidates("track", guess.columns)[:1] or [FILE]
    scene, track = (
        guess.setting(key) if key in guess.keys else ids for key, ids in (("scene", scene), ("track", track))
    )
    by_folder = scene == [FILE] and len({table.path.parent for table in guess.tables.values()}) >= FEW_SCENES
    ids = Ids(scene, track, time, guess.setting("time_format"), by_folder)
    _draw(guess, guess.tables.items(), ids)
    may_share_scenes = len(guess.tables) > 1 and FILE not in (*track, *(scene if "scene" in guess.keys else ()))
    if may_share_scenes and _are_scattered(guess, ids, x, y):
        guess.has_scattered_tracks = True
        guess.notes.append("The rows of each track lie in many files, so the files are read as one table: see scene.")
        if scene == [FILE]:
            guess.keys["scene"] = [FOLDER]
            add_folders(guess)
        if scene == [FILE] or len(guess.chosen) < len(guess.files):
            _draw_again(guess, guess.files, replace(ids, scene=guess.keys.get("scene", scene), by_folder=False))
        guess.sample = _one_block(guess)


def sample_by_settled_ids(guess: Guess) -> None:
    """Draw again if the ids turned out to be others, or if scenes go on in files that were not read."""
    params = guess.params
    drawn = guess.drawn
    assert drawn is not None
    is_misdrawn = set(params.scene) != set(drawn.ids.scene) or not set(drawn.ids.track) <= set(params.track)
    spans_files = not {FILE, FOLDER} & set(params.scene) and len(guess.chosen) < len(guess.files)
    spans_files = spans_files and (guess.rows.groupby("scene", observed=True)["file"].nunique() > 1).mean() > 0.2
    if spans_files or (is_misdrawn and guess.is_cut):
        _draw_again(guess, guess.files if spans_files else guess.chosen, guess.ids)
        guess.rows = read_rows(guess.tables, params)


def describe_sample(guess: Guess) -> list[str]:
    if guess.drawn is None or not guess.is_cut:
        return []
    where = "It has" if len(guess.chosen) == guess.file_count else f"The {len(guess.chosen)} that were read have"
    return [f"{where} {guess.drawn.rows:,} rows. A sample of {guess.drawn.kept:,} was measured."]


def add_folders(guess: Guess) -> None:
    """Give the tables a column with the name of their folder."""
    if FOLDER not in guess.columns:
        folders = folder_names(list(guess.files.values()))
        guess.replace_tables(lambda table: TableWithConstant(table, FOLDER, folders[table.path]))


def _draw_again(guess: Guess, stems: Iterable[str], ids: Ids) -> None:
    guess.chosen = list(stems)
    _draw(guess, ((stem, guess.open(stem)) for stem in guess.chosen), ids)


def _draw(guess: Guess, tables: Iterable[tuple[str, Table]], ids: Ids) -> None:
    guess.drawn = draw(tables, ids)
    guess.set_tables(guess.drawn.tables)


def _are_scattered(guess: Guess, ids: Ids, x: str, y: str) -> bool:
    """Tell whether tracks often pass from file to file, as smoothly as they go on within one."""
    columns = [name for name in (*ids.scene, *ids.track) if name != FILE]
    try:
        parts = [
            np.stack([hashes(block, stem, columns), times(block, ids), *place, np.full(len(block.lines), file)], 1)
            for file, (stem, table) in enumerate(guess.tables.items())
            for block in table.blocks()
            for place in [(block.numbers(name, may_be_empty=True) for name in (x, y))]
        ]
    except WayfanError:  # reading the rows will say what is wrong with them
        return False
    if not parts:
        return False
    rows = pd.DataFrame(np.concatenate(parts), columns=["track", "time", "x", "y", "file"]).dropna()

    def moves(*keys: str) -> pd.DataFrame:
        changes = rows.sort_values([*keys, "time"]).diff()
        return changes[(changes[list(keys)] == 0).all(axis=1)].assign(
            length=lambda move: np.hypot(move["x"], move["y"])
        )

    merged = moves("track")
    crossing = merged[merged["file"] != 0]
    share = len(crossing) / max(len(merged), 1)
    may_be_clips = FILE in ids.scene and guess.keys.get("test")  # whose files an organiser meant as scenes
    if share <= (0.2 if may_be_clips else 0.005) or (crossing["time"] == 0).mean() > 0.02:
        return False
    assert guess.drawn is not None
    thinning = guess.file_count / len(guess.chosen) * (guess.drawn.rows / guess.drawn.kept if FILE in ids.scene else 1)
    steps = 1 + (thinning - 1) / share  # of a crossing, over the rows that are not held
    usual = moves("track", "file")[["time", "length"]].median()
    return not (crossing[["time", "length"]].median() > 3 * steps * usual).any()


def _one_block(guess: Guess) -> Block:
    """Join the tables, as no one of them shows what a track is like."""
    blocks = [block for table in guess.tables.values() for block in table.blocks()]
    cells = {name: pa.concat_arrays([block.text(name) for block in blocks]) for name in guess.columns}
    return replace(blocks[0], cells=pa.record_batch(cells), lines=np.concatenate([block.lines for block in blocks]))
