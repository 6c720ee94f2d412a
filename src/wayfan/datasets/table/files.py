"""Find and open the files of a table, and name the scenes that are whole files."""

import glob
import os
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatch
from pathlib import Path

from wayfan.core.errors import WayfanError
from wayfan.datasets.table.params import FOLDER, TableParams
from wayfan.io.cells import Table, plain_name
from wayfan.io.containers import TABLE_ENDING, refuse_unread_container, unread_container
from wayfan.io.lists import ListTable
from wayfan.io.reshaping import JoinedTable, TableWithConstant, WideTable
from wayfan.io.typed_tables import open_table


def find_files(root: Path, places: Sequence[str], side_tables: Collection[str] = ()) -> list[Path]:
    """List the tables at these places, whatever they hold.

    Each place is a file, a folder or a glob, under `root`. A root that is a file is every place.
    """
    files = []
    for place in places:
        path = root if root.is_file() and not Path(place).is_absolute() else root / Path(place).expanduser()
        pattern = str(glob.escape(str(root)) / Path(place).expanduser())
        matches = [path] if path.exists() else sorted(map(Path, glob.glob(pattern, recursive=True)))  # noqa: PTH207
        found = [file for match in matches for file in (tables_in(match) if match.is_dir() else [match])]
        found = [file for file in found if not any(fnmatch(file.name, pattern) for pattern in side_tables)]
        for file in found[:1] or unread_containers_in(path):
            refuse_unread_container(file)
        if not found:
            raise WayfanError(f"There is no table of tracks at {path}. Check --data, and data_params.")
        files += found
    return list(dict.fromkeys(files))


def unread_containers_in(folder: Path) -> list[Path]:
    """List the files in and just below a folder that may hold tracks in a form that is not read, the largest first."""
    files = (path for pattern in ("[!.]*", "[!.]*/[!.]*") for path in folder.glob(pattern) if unread_container(path))
    return sorted(filter(Path.is_file, files), key=lambda path: -path.stat().st_size)


def template_path(params: TableParams, root: Path) -> Path | None:
    """Locate the sample submission. A root that is a file, as in `--data newer.csv`, has none under it."""
    if params.template is None or (root.is_file() and not Path(params.template).is_absolute()):
        return None
    return root / params.template


def open_tracks(path: Path, params: TableParams, folder: str | None = None) -> Table:
    """Open it with a row for each track and time, and with the columns that side tables and its `folder` add."""
    stored = [name for name in params.required_columns if name != FOLDER]
    options = params.model_dump(include={"header", "encoding", "skip_lines"})
    key_columns = list(params.lists) or ([params.time] if params.wide or params.join else stored)
    table = open_table(path, key_columns, may_have_units=True, **options)
    if params.lists:
        table = ListTable(table, params.lists)
    if params.wide:
        table = WideTable(table, params.wide, params.x, params.y)
    of_maps = [plain_name(column) for site in params.map or () for column in site.columns]
    wanted = [*params.columns, params.fold_group, *of_maps]
    table = with_side_tables(table, params.join, params.encoding, wanted)
    if FOLDER in wanted and FOLDER not in table.columns:
        table = TableWithConstant(table, FOLDER, folder or path.absolute().parent.name)
    table.require(params.required_columns)
    return table


def with_side_tables(
    table: Table, join: Mapping[str, Sequence[str]], encoding: str | None, wanted: Collection[str] | None
) -> Table:
    """Join the side tables. Each adds the columns that the table lacks: the `wanted` ones, or all."""
    for pattern, keys in join.items():
        side = open_table(side_file(table.path, pattern), keys, encoding=encoding)
        added = [name for name in side.columns if name not in table.columns and (wanted is None or name in wanted)]
        table = JoinedTable(table, side, keys, added)
    return table


def side_file(tracks: Path, pattern: str) -> Path:
    """Locate a side table. A `*` stands for the name of the tracks' file, up to its last underscore."""
    path = tracks.parent / pattern.replace("*", tracks.name.rpartition("_")[0] or tracks.stem)
    if not path.is_file():
        raise WayfanError(f"There is no file {path}, which data_params.join adds to {tracks.name}.")
    return path


def tables_in(folder: Path) -> list[Path]:
    """List them at any depth and through links, but not in hidden folders."""
    found: list[Path] = []
    seen = {folder.resolve()}
    for parent, folders, names in os.walk(folder, followlinks=True):
        targets = {Path(parent, name).resolve(): name for name in sorted(folders)[::-1] if not name.startswith(".")}
        folders[:] = [name for target, name in targets.items() if target not in seen]
        seen.update(targets)
        found += filter(is_table, (Path(parent, name) for name in names))
    return sorted(found)


def is_table(path: Path) -> bool:
    """Tell by its ending. Hidden files, and the `~$` files by which Excel locks a table, are none."""
    return bool(re.search(TABLE_ENDING, path.name, re.I)) and not path.name.startswith((".", "~$"))


def folder_names(files: Sequence[Path]) -> dict[Path, str]:
    """Name each file's folder, as `by_stem` names files."""
    names = by_stem(list({file.absolute().parent: None for file in files}))
    name_of = {folder: name for name, folder in names.items()}
    return {file: name_of[file.absolute().parent] for file in files}


def by_stem(files: Sequence[Path]) -> dict[str, Path]:
    """Name each file by its stem. Those that share one are told apart by their folders, or else their endings."""
    top = os.path.commonpath([path.absolute().parent for path in files])
    paths = [path.absolute().relative_to(top).as_posix() for path in files]
    names = [re.sub(TABLE_ENDING, "", path.name, flags=re.I) for path in files]
    for longer in ([re.sub(TABLE_ENDING, "", path, flags=re.I) for path in paths], paths):
        counts = Counter(names)
        names = [name if counts[name] == 1 else other for name, other in zip(names, longer, strict=True)]
    return dict(zip(names, files, strict=True))
