"""Atomic writes, locks and small JSON files."""

import errno
import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import filelock

from wayfan.core.errors import WayfanError
from wayfan.core.migrations import stamped, upgrade

PARTIAL_SUFFIX = ".partial"


def cache_folder(workspace: Path) -> Path:
    return Path(os.environ.get("WAYFAN_CACHE") or workspace / ".wayfan")


@contextmanager
def explaining_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        advice = " Free some disk space and run the command again; earlier files are intact." if is_full else ""
        raise WayfanError(f"Cannot write {path}: {error.strerror or error}.{advice}") from error


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Open a binary file that takes the place of `path` only once it is complete and on disk."""
    with explaining_write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.parent / f".{path.name}.{os.getpid()}{PARTIAL_SUFFIX}"
        try:
            with partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes | memoryview) -> None:
    with atomic_write(path) as file:
        file.write(content)


def read_bytes(path: Path, limit: int | None = None) -> bytes:
    try:
        if limit is not None and path.is_file() and path.stat().st_size > limit:
            raise WayfanError(f"{path} is larger than {limit:,} bytes, the limit for a file of this kind.")
        return path.read_bytes()
    except OSError as error:
        raise WayfanError(f"Cannot read {path}: {error.strerror}.") from error


def find_in(folders: Sequence[Path], place: str) -> Path:
    """Make a path absolute, from the first of the folders where it exists, or else from the first."""
    paths = [folder / Path(place).expanduser() for folder in folders]
    return next(filter(Path.exists, paths), paths[0]).resolve()


def digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def read_stored(kind: str, path: Path) -> dict[str, Any]:
    """Read a JSON file that wayfan wrote, in today's format."""
    return upgrade(kind, read_json(path), path)


def write_stored(kind: str, path: Path, content: dict[str, Any]) -> None:
    write_json(path, stamped(kind, content))


def write_json(path: Path, content: dict[str, Any]) -> None:
    write_bytes(path, (json.dumps(content, indent=2) + "\n").encode())


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(read_bytes(path, limit=64 << 20))
    except (ValueError, RecursionError) as error:
        raise WayfanError(f"{path} is not valid JSON: {error}.") from error
    if not isinstance(content, dict):
        raise WayfanError(f"{path} should hold a JSON object.")
    return content


@contextmanager
def locked(path: Path, busy_message: str | None = None) -> Iterator[None]:
    """Hold a lock that ends with the process. Waits for it, or fails at once if given a `busy_message`."""
    lock = filelock.FileLock(path)
    with explaining_write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(blocking=busy_message is None)
        except filelock.Timeout:
            raise WayfanError(busy_message) from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """Make a folder that is removed afterwards. Those that killed processes left there are removed first."""
    for left in parent.glob("scratch-" + "[0-9a-f]" * 32):
        with suppress(WayfanError), _removed_afterwards(left):
            pass
    with _removed_afterwards(folder := parent / f"scratch-{uuid.uuid4().hex}"):
        folder.mkdir()
        yield folder


@contextmanager
def _removed_afterwards(folder: Path) -> Iterator[None]:
    lock = folder.with_suffix(".lock")
    with locked(lock, f"{folder} is in use."):
        try:
            yield
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            with suppress(OSError):  # Windows keeps a file that is open
                lock.unlink()
