"""Choose the files that hold tracks, sort them into splits, and find their headers."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from wayfan.core.errors import WayfanError, first_few
from wayfan.datasets.places import sort_into_splits, split_named
from wayfan.datasets.table.choosing import is_filled_template, is_output, is_skipped, numbers_as_stars, those_that
from wayfan.datasets.table.files import by_stem, find_files, template_path, unread_containers_in
from wayfan.datasets.table.labels import label_file, without_label_files
from wayfan.datasets.table.params import FOLDER, TableParams
from wayfan.io.cells import Table, plain_name
from wayfan.io.containers import is_json_lines, is_text, refuse_unread_container
from wayfan.io.delimited import NoHeaderError
from wayfan.io.lists import ListTable, has_lists
from wayfan.io.text import guess_encoding, is_ascii, is_unicode
from wayfan.io.typed_tables import open_table
from wayfan.onboarding.tables import names
from wayfan.onboarding.tables.guess import FILES_IN_SCENE, FILES_TO_READ, Guess
from wayfan.onboarding.tables.organiser import set_aside
from wayfan.onboarding.tables.origins import supply_header
from wayfan.onboarding.tables.packing import choose_lists, settle_packed
from wayfan.onboarding.tables.placing import SPLITS, from_root, given_from_root, patterns_for, places_of_splits
from wayfan.onboarding.tables.sampling import add_folders

GO_ON = "they seem to go on from the input files"
_SUBMITTED = "they are laid out as the sample submission is"
_NEEDED = ("time", "x", "y")


def open_files(guess: Guess, paths: Sequence[Path]) -> None:
    is_folder = len(paths) == 1 and paths[0].is_dir()
    root = _choose_root(guess, paths)
    places = [*(["."] if is_folder else []), *_places(guess)]
    every = those_that(lambda file: not is_output(file), find_files(root, places)) or find_files(root, places)
    tracks = _choose_tracks(guess, every, root)
    guess.left_out = sorted(set(every) - set(tracks))
    if is_folder:
        within = [file for file in tracks if file.is_relative_to(root)]
        guess.keys = places_of_splits(within, guess.left_out, root) | guess.keys
    if "skip_files" not in guess.keys:
        skip_left_out(guess)
    if "encoding" not in guess.keys:
        _choose_encoding(guess, [*tracks, *(file for file in guess.left_out if file.suffix != ".txt")], root)
    found = find_files(root, guess.setting("train"))
    chosen = set(tracks)
    guess.files = by_stem([file for file in found if file in chosen] or found)
    guess.chosen = _some_of(guess.files)
    guess.open_file = partial(_open, Guess(dict(guess.keys)))  # by the keys of now, as later ones name new columns
    guess.tables = {stem: guess.open(stem) for stem in guess.chosen}
    guess.units = dict(next(iter(guess.tables.values())).units)
    settle_packed(guess)
    if FOLDER in guess.setting("scene"):
        add_folders(guess)


def skip_left_out(guess: Guess) -> None:
    """Put in `skip_files` the tables that lie among the tracks, and that no other key accounts for."""
    root = Path(guess.keys["root"])
    params = _file_params(guess)
    found = set(find_files(root, _places(guess), guess.setting("join")))
    tracks = found - set(guess.left_out)
    strays = found - tracks - {template_path(params, root), *(label_file(file, params) for file in tracks)}
    guess.keys.pop("skip_files", None)
    if strays and tracks:
        guess.keys["skip_files"] = patterns_for(sorted(strays), tracks, root)


def _choose_root(guess: Guess, paths: Sequence[Path]) -> Path:
    """Settle `root`, and write from there the paths that were given."""
    given = {key: guess.setting(key) for key in (*SPLITS, "template") if guess.keys.get(key)}
    kept = set_aside(guess, paths)
    root, splits = (paths[0], {}) if len(paths) == 1 and paths[0].exists() else sort_into_splits(kept)
    root = Path(guess.keys.get("root", root)).expanduser().resolve()
    guess.keys = {str(split): places for split, places in splits.items()} | guess.keys | {"root": str(root)}
    for key, value in given.items():
        if key != "template":
            guess.keys[key] = [given_from_root(place, root) for place in value]
    if template := guess.keys.get("template"):
        place = given_from_root(template, root)
        guess.keys["template"] = place if root.is_dir() else str(root.parent / place)
    return root


def _places(guess: Guess) -> list[str]:
    return [place for split in SPLITS for place in guess.setting(split) or ()]


def _file_params(guess: Guess) -> TableParams:
    """Give the keys that say what the files are for, as the others may not be complete yet."""
    keys = ("skip_files", "labels", "template", "template_columns", "encoding")
    return TableParams(**{key: guess.setting(key) for key in keys})


def _choose_tracks(guess: Guess, every: list[Path], root: Path) -> list[Path]:
    """Choose by what the files hold, and name the others in notes. A file that is named itself is always chosen."""
    named = {root, *(root / place for place in _places(guess))}
    had_template = "template" in guess.keys
    files = set_aside(guess, every)
    if "template" in guess.keys and not had_template:
        guess.keys["template"] = from_root(Path(guess.keys["template"]), root)
    params = _file_params(guess)
    files = [file for file in without_label_files(files, params) if not is_skipped(file, root, params)]
    if not files:
        raise WayfanError(f"data_params.skip_files leaves no file of tracks in {root}.")

    @cache
    def columns_of(file: Path) -> list[str]:
        with suppress(WayfanError):
            table = _open(guess, file)
            if table.has_rows_of_numbers and all(_has(guess, role, table.columns) for role in _NEEDED):
                return table.columns
        return []

    def keep(chosen: list[Path], reason: str) -> list[Path]:
        left_out = set(files) - set(chosen) - named
        if left_out:
            shown = [os.path.relpath(file, root) for file in sorted(left_out)]
            guess.notes.append(f"Not read as tracks, as {reason}: {first_few(shown)}.")
        return [file for file in files if file not in left_out]

    tracks = those_that(lambda file: bool(columns_of(file)), files)
    largest = sorted(tracks or files, key=lambda file: -file.stat().st_size)[: 1 if tracks else 3]
    settled = set(guess.keys)
    faults = _look_inside(guess, largest, has_columns=bool(tracks))
    if set(guess.keys) != settled:
        columns_of.cache_clear()
        tracks = those_that(lambda file: bool(columns_of(file)), files)
    containers = unread_containers_in(root) if root.is_dir() and "." in _places(guess) else []
    if not tracks:
        has_only_template = "template" in guess.keys and len(every) == 1
        if containers and (has_only_template or containers[0].stat().st_size > largest[0].stat().st_size):
            refuse_unread_container(containers[0])
        if largest[0] in faults:
            raise faults[largest[0]]
        tracks = largest[:1]  # which will say what it lacks
    if splits := [from_root(file, root) for file in containers if split_named(file.name)]:
        guess.notes.append(f"Not read, as wayfan reads no such files: {first_few(splits)}.")
    files = keep(tracks, "no columns of positions and times were found in them")
    if len(files) > 1 and (usual := columns_of(_main_file(guess, tracks, root))):
        template = template_path(params, root)
        roles = {role: guess.keys.get(role) or names.candidates(role, usual)[0] for role in _NEEDED}
        params = params.model_copy(update=roles)
        files = keep(those_that(lambda file: not is_filled_template(file, template, params), files), _SUBMITTED)
        alike = those_that(lambda file: _is_alike(columns_of(file), usual), files)
        reason = f"they do not have the others' columns {', '.join(roles.values())}"
        if lost := _splits_named(files, root) - _splits_named(alike, root):
            odd = [from_root(file, root) for file in files if file not in alike]
            raise WayfanError(f"The {min(lost)} split cannot be read, as {reason}: {first_few(odd)}. Rename them.")
        files = keep(alike, reason)
    # Some competitions keep each future in a file of its own, where the frames count from 1 again.
    inputs = {file: file.with_name(file.name.replace("output", "input")) for file in files if "output" in file.name}
    outputs = {file for file, its_input in inputs.items() if its_input.exists()}
    guess.have_outputs = {inputs[file].resolve() for file in outputs}
    return keep([file for file in files if file not in outputs], GO_ON)


def _look_inside(guess: Guess, files: list[Path], has_columns: bool) -> dict[Path, WayfanError]:
    """Settle `header` and `lists` by the files' rows. Give the faults of those that cannot be read."""
    faults = {}
    for file in files:
        if not has_columns:
            supply_header(guess, file)
        try:
            choose_lists(guess, _open(guess, file))
        except WayfanError as error:
            faults[file] = error
    return faults


def _main_file(guess: Guess, tracks: list[Path], root: Path) -> Path:
    """Find a training file of the series that holds the most data."""
    training = set(find_files(root, guess.setting("train")))
    files = [file for file in tracks if file in training]
    files = [file for file in files if _splits_named([file], root) <= {"train"}] or files or tracks
    sizes: Counter[str] = Counter()
    for file in files:
        sizes[numbers_as_stars(str(file))] += file.stat().st_size
    largest = sizes.most_common(1)[0][0]
    return next(file for file in files if numbers_as_stars(str(file)) == largest)


def _splits_named(files: Sequence[Path], root: Path) -> set[str]:
    parts = {part for file in files if file.is_relative_to(root) for part in file.relative_to(root).parts}
    return {split for part in parts if (split := split_named(part))}


def _is_alike(columns: list[str], usual: list[str]) -> bool:
    """Tell whether a file shares the usual names of the others. Wide tables, whose names are loose, need not."""
    return all(not (known := names.usual(role, usual)) or not set(known).isdisjoint(columns) for role in _NEEDED)


def _choose_encoding(guess: Guess, files: list[Path], root: Path) -> None:
    """Settle one code page for all files, so that an id is the same text in each."""
    template = template_path(_file_params(guess), root)
    files = [*files[:: -(-len(files) // (2 * FILES_TO_READ))], *([template] if template else [])]
    texts = [file for file in files if is_text(file) and not is_ascii(file)]
    in_code_page = [file for file in texts if not is_unicode(guess_encoding(file))]
    if not in_code_page:
        return
    encoding = guess_encoding(*in_code_page)
    if in_code_page != texts:
        guess.notes.append(f"{in_code_page[0].name} is not UTF-8, as other files are. Save it so, if ids look wrong.")
        return
    guess.keys["encoding"] = encoding
    guess.notes.append(
        f"The text is not UTF-8, and is taken for {encoding}. Ids go into a CSV submission as the bytes that they came "
        "in. If their letters look wrong elsewhere, set encoding, as to cp1250, cp1253, cp1254 or cp949."
    )


def _some_of(files: dict[str, Path]) -> list[str]:
    """Choose evenly among the files, and take small folders whole, as each may be a scene."""
    folders: dict[Path, list[str]] = {}
    for name, file in files.items():
        folders.setdefault(file.parent, []).append(name)
    groups = list(folders.values())
    if max(map(len, groups)) > FILES_IN_SCENE:
        groups = [[name] for name in files]
    return [name for group in groups[:: -(-len(files) // FILES_TO_READ)] for name in group]


def _has(guess: Guess, role: str, columns: list[str]) -> bool:
    if role not in guess.keys:
        return bool(names.candidates(role, columns))
    given = plain_name(guess.keys[role])
    return given in columns or (role in ("x", "y") and sum(name.endswith(f"_{given}") for name in columns) > 1)


def _open(guess: Guess, path: Path) -> Table:
    table = _open_as_stored(guess, path)
    return ListTable(table, guess.setting("lists")) if guess.keys.get("lists") else table


def _open_as_stored(guess: Guess, path: Path) -> Table:
    """Open a table. Its header is the first line with usual names, or else the first of nothing but words."""

    def has_usual_names(least: int, cells: list[str]) -> bool:
        return len(cells) >= 3 and sum(_has(guess, role, cells) for role in ("track", "time", "x", "y")) >= least

    def is_two_words(cells: list[str]) -> bool:
        return len(cells) == 2 and all(cell[:1].isalpha() for cell in cells)

    def has_no_numbers(cells: list[str]) -> bool:
        return len(cells) >= 3 and not any(re.match(r"\d", cell) for cell in cells)

    options = {key: guess.setting(key) for key in ("header", "encoding", "skip_lines")} | {"may_have_units": True}
    if not is_text(path) or is_json_lines(path):
        return open_table(path, (), **options)
    for least in (3, 2):  # a comment above the header may name a column or two
        with suppress(NoHeaderError):
            return open_table(path, partial(has_usual_names, least), **options)
    with suppress(WayfanError):  # an id and a list of points are just two columns
        if has_lists(table := open_table(path, is_two_words, **options)):
            return table
    with suppress(NoHeaderError):
        return open_table(path, lambda cells: has_usual_names(1, cells) and has_no_numbers(cells), **options)
    try:
        return open_table(path, has_no_numbers, **options)
    except NoHeaderError as error:
        raise WayfanError(f"{error} Name its columns, as in --set 'data_params.header=[frame, id, x, y]'.") from None
