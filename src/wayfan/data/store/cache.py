"""Build a folder of columns once for each state of its source files. An interrupted build carries on."""

import hashlib
import logging
import shutil
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from wayfan.core.errors import WayfanError
from wayfan.core.files import PARTIAL_SUFFIX, explaining_write_errors, locked
from wayfan.data.store.columns import Columns, ColumnWriter, FolderWriter, Schema, read_columns

log = logging.getLogger(__name__)

STORE_VERSION = 5  # raise it when the columns, or what a reader puts in them, change


def cached_columns(
    place: Path, identity: str, files: Sequence[Path], schema: Schema, build: Callable[[ColumnWriter], None]
) -> Columns:
    """The columns that `build` writes. An `identity` keeps one copy beside `place`, for the current `files`."""
    home = Path(f"{place}-{_short_hash(identity)}")
    states = ((path.name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for path in files for stat in [path.stat()])
    folder = home / _short_hash(repr((STORE_VERSION, *states)))
    with suppress(WayfanError):
        return read_columns(folder)
    with locked(home.with_name(home.name + ".lock")), explaining_write_errors(home):
        if folder.exists():
            try:
                return read_columns(folder)  # another process built it while we waited
            except WayfanError as error:
                log.warning(f"The scene store is damaged, and will be rebuilt: {error}")
        _build(folder, schema, build)
        return read_columns(folder)


def _build(folder: Path, schema: Schema, build: Callable[[ColumnWriter], None]) -> None:
    partial = folder.with_suffix(PARTIAL_SUFFIX)
    partial.mkdir(parents=True, exist_ok=True)
    for stale in set(folder.parent.iterdir()) - {partial}:
        shutil.rmtree(stale, ignore_errors=True)
    with ExitStack() as open_files:
        out = FolderWriter(schema, partial, open_files)
        if out.items:
            log.info(f"Carrying on with the interrupted build of {folder.parent}.")
        build(out)
        out.save()
    partial.rename(folder)


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:12]
