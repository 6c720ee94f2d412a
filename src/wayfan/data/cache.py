"""Build a folder of columns once for each state of its source files."""

import hashlib
import logging
import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from wayfan.core.errors import WayfanError
from wayfan.core.files import PARTIAL_SUFFIX, explaining_write_errors, locked
from wayfan.data.columns import Columns

log = logging.getLogger(__name__)

STORE_VERSION = 1  # raise it when the columns, or what a reader puts in them, change


def cache_folder() -> Path:
    return Path(os.environ.get("WAYFAN_CACHE") or ".wayfan")


def cached_columns(name: str, identity: str, files: Sequence[Path], build: Callable[[Path], None]) -> Columns:
    """The columns that `build` writes into a folder. An `identity` keeps one copy, for the current `files`."""
    home = cache_folder() / f"{name}-{_short_hash(identity)}"
    states = ((path.name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for path in files for stat in [path.stat()])
    folder = home / _short_hash(repr((STORE_VERSION, *states)))
    with suppress(WayfanError):
        return Columns(folder)
    with locked(home.with_name(home.name + ".lock")), explaining_write_errors(home):
        if folder.exists():
            try:
                return Columns(folder)  # another process built it while we waited
            except WayfanError as error:
                log.warning(f"The scene store is damaged, and will be rebuilt: {error}")
        shutil.rmtree(home, ignore_errors=True)
        partial = folder.with_suffix(PARTIAL_SUFFIX)
        partial.mkdir(parents=True)
        try:
            build(partial)
            partial.rename(folder)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
        return Columns(folder)


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:12]
