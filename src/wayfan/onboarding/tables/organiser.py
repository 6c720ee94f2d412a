"""The organiser's files that hold no tracks to train on: the sample submission, and labels."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from wayfan.core.errors import WayfanError, first_few
from wayfan.datasets.places import split_named
from wayfan.datasets.table.choosing import is_output, track_files
from wayfan.datasets.table.files import is_table, tables_in
from wayfan.datasets.table.labels import label_file
from wayfan.datasets.table.params import FILE
from wayfan.io.lists import has_lists
from wayfan.onboarding.tables import names
from wayfan.onboarding.tables.guess import Guess
from wayfan.onboarding.tables.placing import from_root
from wayfan.submissions.template.cells import open_sheet, read_sheet

_KINDS = "sample|example|template|format|dummy|random|baseline"
_TEMPLATE = rf"({_KINDS})[\W_]*(submission|submit|prediction)|(submission|submit|prediction)s?[\W_]*({_KINDS})"
_ANSWERS = r"^(solution|answer|submission)s?\b|test.*(label|truth|solution|answer)"
_LABELS = r"(?<![a-z])(output|label|target|future|truth|gt|solution|answer|submission|y(?=_train))s?(?![a-z])"
_MOST_AT_TOP = 1000  # files that are opened, in search of one that lists the rows to forecast


def set_aside(guess: Guess, files: Sequence[Path]) -> list[Path]:
    """Drop from the files the sample submission, which goes into `guess`, and any answers to the test."""
    given = guess.keys.get("template")
    found = [file for file in files if file.is_file() and re.search(_TEMPLATE, file.name, re.I)]
    aside = [*found, *(file for file in files if file.is_file() and re.search(_ANSWERS, file.name, re.I))]
    if given:
        aside += [file for file in files if file.name == Path(given).name]
    elif "template" not in guess.keys:
        if len(found) > 1:
            raise WayfanError(
                f"There are several sample submissions: {first_few([file.name for file in found])}. "
                f"Which one rules? Say so, as in --set data_params.template={found[0].name}."
            )
        lists = [file for file in files[:_MOST_AT_TOP] if file not in aside and _lists_rows(guess, file)]
        aside += _choose(guess, found, lists)
    kept = [file for file in files if file not in aside]
    return kept or list(files)


def has_template(folder: Path) -> bool:
    guess = Guess({})
    set_aside(guess, tables_in(folder))
    return "template" in guess.keys


def note_unused(guess: Guess, paths: Sequence[Path]) -> None:
    """Note labels that were passed over or read as scenes, as the score is then not the competition's."""
    params = guess.params
    root = Path(params.root or "")
    used = set(track_files(root, [*params.train, *(params.val or ()), *(params.test or ())], params))
    paths = [path.resolve() if path.is_dir() else root / from_root(path, root) for path in paths]
    found = [file for path in paths for file in (_files_in(path) if path.is_dir() else [path])]
    top = os.path.commonpath([path.absolute() if path.is_dir() else path.absolute().parent for path in paths])
    labels = [file for file in found if re.search(_LABELS, os.path.relpath(file, top).lower())]
    is_apart = FILE in params.scene and not used <= set(labels)
    template = root / (params.template or "")
    read = {template, *(label_file(file, params) for file in used)}
    labels = [file for file in labels if file not in read and not (is_table(file) and is_output(file))]
    unused = [file.name for file in labels if file.name not in guess.copied_from]
    unused = [name for name in unused if is_apart or name not in {file.name for file in used}]
    if not unused:
        return
    note = f"These look like labels or a submission, but are NOT USED as such: {first_few(unused)}."
    if not params.labels:
        note += (
            " Training and validation take their futures from inside the tracks, so the score may not be the "
            "competition's. Name files of labels as in --set 'data_params.labels={train: train_labels}'."
        )
    if not params.template:
        note += " Name a sample submission in template."
    guess.notes.append(note)


def _files_in(folder: Path) -> list[Path]:
    """Tables at any depth, and files of any kind at the top."""
    return sorted({*tables_in(folder), *(path for path in folder.iterdir() if path.is_file())})


def _lists_rows(guess: Guess, path: Path) -> bool:
    """Tell whether a file is a test file with tracks and times, but no positions."""
    if not path.is_file() or split_named(path.name) != "test" or {"x", "y", "header"} & guess.keys.keys():
        return False
    with suppress(WayfanError):
        table = open_sheet(path)
        has = {role: bool(names.candidates(role, table.columns)) for role in ("track", "time", "x")}
        return has["track"] and has["time"] and not has["x"] and not has_lists(table)
    return False


def _choose(guess: Guess, found: list[Path], lists: list[Path]) -> list[Path]:
    """Choose the template. A list of rows is it, if that says what the sample submission's bare ids stand for."""
    if len(lists) == 1 and found:
        sample = read_sheet(found[0])
        listed = read_sheet(lists[0])
        shared = [name for name in sample.table.columns if name in listed.table.columns]
        if len(shared) == 1 and sample.labels(shared).equals(listed.labels(shared)):
            guess.keys.setdefault("template_columns", sample.table.spelled)
            guess.copied_from.append(found[0].name)
            found = []
    chosen = found or (lists if len(lists) == 1 else [])
    if chosen:
        guess.keys["template"] = str(chosen[0].absolute())
    return chosen
