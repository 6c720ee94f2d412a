"""Find scenes that are spread over several files, such as a folder with a file for each agent."""

import pandas as pd

from wayfan.datasets.places import split_named
from wayfan.datasets.table.files import folder_names
from wayfan.datasets.table.params import FILE, FOLDER
from wayfan.datasets.table.rows import read_rows
from wayfan.onboarding.tables.guess import FILES_IN_SCENE, Guess
from wayfan.onboarding.tables.irregular import FEW_SCENES
from wayfan.onboarding.tables.sampling import add_folders

MOST = 0.8  # of the files


def choose_folders(guess: Guess) -> None:
    """Make each folder a scene if its files share a clock. Where that is unclear, keep it on one side of a split."""
    scene = guess.params.scene
    paths = [table.path for table in guess.tables.values()]
    is_of_a_split = any(split_named(path.parent.name) for path in paths)
    if FILE not in scene or FOLDER in guess.columns or is_of_a_split or len(paths) < 2:
        return
    folders = folder_names(paths)
    rows = guess.rows.assign(group=pd.Categorical([folders[path] for path in paths]).take(guess.rows["file"]))
    files = _spans(rows)
    if files.groupby("group", observed=True).size().max() > FILES_IN_SCENE:
        return
    if share_a_clock(rows):
        ids_repeat = rows.drop_duplicates(["file", "track"]).duplicated(["group", "track"]).any()
        if ids_repeat and FILE not in guess.params.track:
            guess.keys["track"] = [FILE, *guess.params.track]
        guess.keys["scene"] = [FOLDER if name == FILE else name for name in scene]
        add_folders(guess)
        guess.rows = read_rows(guess.tables, guess.params)
        guess.notes.append("The files of a folder share a clock, so each folder is a scene. If not, set scene to file.")
    elif _may_be_trials(files, len({path.name for path in paths})) and "fold_group" not in guess.keys:
        guess.keys["fold_group"] = FOLDER
        guess.notes.append(
            "Each file is a scene, and a folder's files stay on one side of the split: see fold_group. "
            "If they were recorded together, set scene to folder."
        )


def share_a_clock(rows: pd.DataFrame) -> bool:
    """Tell whether the files of each `group` of rows were recorded together.

    Recordings whose clocks all start again overlap too. They count only if they are single agents that end together.
    """
    files = _spans(rows)
    if _overlaps(files).mean() < MOST:
        return False
    groups = files.groupby("group", observed=True)
    whole = groups["end"].transform("max") - groups["start"].transform("min")
    go_together = (files["end"] - files["start"] >= 0.95 * whole).mean() >= MOST
    starts_again = files["start"].nunique() == 1 and (groups.ngroups > 1 or files["start"].max() <= 1)
    if (files["tracks"] == 1).mean() >= MOST:
        return not starts_again or (go_together and groups.ngroups >= FEW_SCENES)
    return go_together and groups["start"].min().nunique() > max(MOST * groups.ngroups, 1)


def _may_be_trials(files: pd.DataFrame, distinct_names: int) -> bool:
    is_by_agent = (files["tracks"] == 1).mean() >= MOST or distinct_names <= len(files) / 2
    return is_by_agent and files["group"].nunique() >= FEW_SCENES and _overlaps(files).mean() >= MOST


def _spans(rows: pd.DataFrame) -> pd.DataFrame:
    """Give each file's first and last time in each group, and its number of tracks, in the order of their starts."""
    by_file = rows.groupby(["group", "file"], observed=True)
    spans = by_file.agg(start=("time", "min"), end=("time", "max"), tracks=("track", "nunique"))
    return spans.reset_index().sort_values(["group", "start"])


def _overlaps(files: pd.DataFrame) -> pd.Series:
    """Tell for each file whether it runs at the same time as another of its group."""
    groups = files.groupby("group", observed=True)
    earlier_end = groups["end"].cummax().groupby(files["group"], observed=True).shift()
    return (files["start"] < earlier_end) | (groups["start"].shift(-1) < files["end"])
