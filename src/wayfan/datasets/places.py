"""Sort the paths that a user names into a root folder and splits."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from wayfan.datasets.base import Split

FOLDS = 5
_WORDS: dict[Split, str] = {
    "train": "train|training",
    "val": "val|valid|validate|validation|dev",
    "test": "test|testing",
}


def split_named(name: str) -> Split | None:
    """The split that a file's or folder's name speaks of, if just one."""
    found = [split for split, words in _WORDS.items() if re.search(rf"(?<![a-z])({words})(?![a-z])", name.lower())]
    return found[0] if len(found) == 1 else None


def sort_into_splits(paths: Sequence[Path]) -> tuple[Path, dict[Split, list[str]]]:
    """Their common folder, and their places in it. Names count only if one of the paths is left to train on."""
    paths = [Path(os.path.normpath(path.absolute())) for path in paths]
    root = Path(os.path.commonpath([path.parent for path in paths]))
    while not root.exists():  # a glob may reach into the folders' names
        root = root.parent
    places = [path.relative_to(root).as_posix() for path in paths]
    splits: dict[Split, list[str]] = {}
    for place in places:
        splits.setdefault(split_named(place) or "train", []).append(place)
    return root, splits if "train" in splits else {"train": places}


def with_folds_if_needed(keys: dict[str, Any], notes: list[str]) -> dict[str, Any]:
    if "val" in keys:
        return keys
    notes.append(f"There is no validation split, so the training scenes are dealt into {FOLDS} folds.")
    return keys | {"folds": FOLDS}
