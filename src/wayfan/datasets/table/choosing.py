"""Tell the files of tracks from the other files in a folder, by what they hold."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache, partial
from pathlib import Path

from wayfan.core.errors import WayfanError, first_few
from wayfan.datasets.places import split_named
from wayfan.datasets.table.files import find_files, template_path
from wayfan.datasets.table.labels import without_label_files
from wayfan.datasets.table.params import TableParams
from wayfan.io.cells import plain_name
from wayfan.io.containers import is_array
from wayfan.io.delimited import NoHeaderError
from wayfan.io.parquet import column_names, is_parquet
from wayfan.io.reshaping import tracks_in_columns
from wayfan.io.text import read_head
from wayfan.io.typed_tables import open_table
from wayfan.submissions.long_table import KEYS
from wayfan.submissions.template.cells import open_sheet

log = logging.getLogger(__name__)

LONG_SERIES = 50  # files whose names differ only in their numbers
_ROWS_TO_COMPARE = 50
_COLUMNS_OF_OUTPUTS = (
    {*KEYS, "mode", "confidence", "step"},  # a forecast
    {*KEYS, "steps"},  # the samples that `wayfan folds` lists
    {"track_id", "target_valid"},  # held-out forecasts
    {"step", "samples_per_second"},  # a run's throughput
)


def track_files(root: Path, places: Sequence[str], params: TableParams) -> list[Path]:
    """Find the files of tracks at these places. A file that is named itself is always one. Warns of new strays."""
    named = {root, *(root / place for place in places)}
    template = template_path(params, root)
    found = without_label_files(find_files(root, places, params.join), params)
    files = [file for file in found if file in named or not (file == template or is_skipped(file, root, params))]
    if not files:
        raise WayfanError(f"data_params.skip_files leaves no file of tracks in {root / places[0]}.")
    if len(files) == 1:
        return files

    def is_ours(path: Path) -> bool:
        return is_output(path) or is_filled_template(path, template, params)

    tracks = those_that(lambda path: path in named or (not is_ours(path) and _may_hold_tracks(path, params)), files)
    strays = [file for file in sorted(set(files) - set(tracks)) if not is_ours(file)]
    if not tracks:
        return strays or files  # reading them will say what is wrong
    if strays:
        _warn_once(root.absolute(), tuple(os.path.relpath(file, root) for file in strays))
    return tracks


def those_that(passes: Callable[[Path], bool], files: Sequence[Path]) -> list[Path]:
    """Keep the files that pass. If the first of a long series does, the others are not opened."""
    series = defaultdict(list)
    for file in files:
        series[numbers_as_stars(str(file))].append(file)
    kept: set[Path] = set()
    for members in series.values():
        kept.update(members if len(members) >= LONG_SERIES and passes(members[0]) else filter(passes, members))
    return [file for file in files if file in kept]


def numbers_as_stars(name: str) -> str:
    """Put `*` for each number and each long hexadecimal id."""
    return re.sub(r"[\da-f][\da-f-]{11,}|\d+", "*", name)


def is_skipped(path: Path, root: Path, params: TableParams) -> bool:
    return any(fnmatchcase(Path(os.path.relpath(path, root)).as_posix(), pattern) for pattern in params.skip_files)


def is_output(path: Path) -> bool:
    """Tell by its columns whether wayfan wrote a file."""
    if is_array(path):
        return False
    with suppress(WayfanError):
        columns = set(column_names(path) if is_parquet(path) else read_head(path)[1][0].split(","))
        return any(columns >= marks for marks in _COLUMNS_OF_OUTPUTS)
    return False


def is_filled_template(path: Path, template: Path | None, params: TableParams) -> bool:
    """Tell whether a file is a submission. Tracks may have the template's columns too, but not its rows."""
    if template is None or split_named(path.name):
        return False
    with suppress(WayfanError, StopIteration):
        sample = open_sheet(template, params.encoding)
        table = open_sheet(path, params.encoding)
        if table.columns != list(map(plain_name, params.template_columns or sample.columns)):
            return False
        if table.columns != sample.columns or params.time not in table.columns:
            return True
        first, second = (next(sheet.blocks()) for sheet in (sample, table))
        return all(
            first.text(name)[:_ROWS_TO_COMPARE].equals(second.text(name)[:_ROWS_TO_COMPARE])
            for name in set(table.columns) - {params.x, params.y, *params.channel_columns}
        )
    return False


def _may_hold_tracks(path: Path, params: TableParams) -> bool:
    """Pass a damaged file of tracks too, so that it is refused and not left out."""
    is_header = partial(_has_most_columns, params)
    try:
        table = open_table(path, is_header, **params.model_dump(include={"header", "encoding", "skip_lines"}))
    except NoHeaderError:
        return False
    except WayfanError:
        return True
    return is_header(table.columns) and table.has_rows_of_numbers


def _has_most_columns(params: TableParams, columns: list[str]) -> bool:
    if params.lists:
        return not params.lists.keys().isdisjoint(columns)
    if params.wide:
        return bool(tracks_in_columns(columns, params.wide, params.x, params.y))
    pairs = ((params.x, params.y), (params.time, params.x), (params.time, params.y), (params.time, params.track[-1]))
    return any(first in columns and second in columns for first, second in pairs)


@cache
def _warn_once(root: Path, names: tuple[str, ...]) -> None:
    log.warning(f"These files in {root} hold no tracks, and are left out: {first_few(names)}.")
