"""Find and open the files of a table, and name the scenes that are whole files."""

import glob
import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from wayfan.core.errors import WayfanError
from wayfan.datasets.table.params import TableParams
from wayfan.io.cells import Table
from wayfan.io.typed_tables import open_table

MAX_BYTES = 8 << 30  # in one file
_ENDING = r"\.(csv|tsv|tab|txt|parquet|pq)(\.(gz|bz2|zst))?$"
_OUTPUTS = {"checkpoints", "oof", "submissions", "tensorboard", "experiments", "__MACOSX"}
_NOTES = r"readme|licen[cs]e|requirements|changelog|[.~]"


def find_files(root: Path, places: Sequence[str]) -> list[Path]:
    """Each place is a file, a folder or a glob, under `root`. A root that is a file is every place."""
    files = []
    for place in places:
        path = root if root.is_file() and not Path(place).is_absolute() else root / Path(place).expanduser()
        matches = [path] if path.exists() else sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
        found = [file for match in matches for file in (tables_in(match) if match.is_dir() else [match])]
        if not found:
            raise WayfanError(f"There is no CSV, TSV or Parquet file at {path}. Check --data, and data_params.")
        files += found
    if large := [path for path in files if path.stat().st_size > MAX_BYTES]:
        raise WayfanError(f"{large[0]} is larger than {MAX_BYTES >> 30} GB, the limit for one file. Split it by scene.")
    return list(dict.fromkeys(files))


def open_tracks(path: Path, params: TableParams) -> Table:
    return open_table(path, params.columns, header=params.header, encoding=params.encoding)


def tables_in(folder: Path) -> list[Path]:
    """At any depth, but not among wayfan's own outputs. A .txt file counts only where there is no other kind."""
    found = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name not in _OUTPUTS and not name.startswith(".")]
        names = [name for name in names if re.search(_ENDING, name, re.I) and not re.match(_NOTES, name, re.I)]
        found += [Path(parent, name) for name in names]
    return sorted([path for path in found if path.suffix.lower() != ".txt"] or found)


def by_stem(files: Sequence[Path]) -> dict[str, Path]:
    """Files that share a stem are told apart by their folders, and failing that by their endings."""
    top = os.path.commonpath([path.absolute().parent for path in files])
    paths = [path.absolute().relative_to(top).as_posix() for path in files]
    names = [re.sub(_ENDING, "", path.name, flags=re.I) for path in files]
    for longer in ([re.sub(_ENDING, "", path, flags=re.I) for path in paths], paths):
        counts = Counter(names)
        names = [name if counts[name] == 1 else other for name, other in zip(names, longer, strict=True)]
    return dict(zip(names, files, strict=True))
