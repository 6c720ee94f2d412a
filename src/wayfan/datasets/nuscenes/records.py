"""nuScenes' files are JSON lists of records, of up to 1.3 GB. They are read a piece at a time."""

import codecs
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any, TypeVar

import msgspec

from wayfan.core.errors import WayfanError
from wayfan.core.files import read_bytes

PIECE_BYTES = 1 << 22
MAX_WHOLE_BYTES = 1 << 28
_FAULTS = (msgspec.DecodeError, UnicodeError, RecursionError)

T = TypeVar("T")


class Record(msgspec.Struct, gc=False):
    """Its fields are checked, and any others in the file are skipped."""


def read_whole(path: Path, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(read_bytes(path, MAX_WHOLE_BYTES).removeprefix(codecs.BOM_UTF8), type=shape)
    except _FAULTS as error:
        raise WayfanError(f"{path} is damaged, or is not JSON in UTF-8: {error}.") from error


def read_table(path: Path, record: type[T]) -> Iterator[tuple[int, T]]:
    """Each record, after its number from 1."""
    for first, piece in read_pieces(path, record):
        yield from enumerate(piece, first)


def read_pieces(path: Path, record: type[T]) -> Iterator[tuple[int, list[T]]]:
    try:
        with path.open("rb") as file:
            yield from pieces_of(file, path, record)
    except OSError as error:
        raise WayfanError(f"Cannot read {path}: {error.strerror}.") from error


def pieces_of(file: IO[bytes], path: Path, record: Any) -> Iterator[tuple[int, list]]:
    """Lists of records, each after its first record's number. They hold no objects, so any } ends one."""
    decoder = msgspec.json.Decoder(list[record])
    first = 1
    text = file.read(PIECE_BYTES).removeprefix(codecs.BOM_UTF8)
    try:
        while more := file.read(PIECE_BYTES):
            end = text.rfind(b"}") + 1
            piece = decoder.decode(text[:end] + b"]")
            yield first, piece
            first += len(piece)
            text = b"[" + (text[end:] + more).lstrip().removeprefix(b",")
        yield first, decoder.decode(text)
    except _FAULTS as error:
        raise WayfanError(f"{path}, {_fault(str(error), text, first)}.") from error


def linked(table: Mapping[str, T], token: str, table_name: str, path: Path, number: int) -> T:
    """What record `number` of `path` points to."""
    if token not in table:
        raise WayfanError(f"{path}, record {number:,}: {table_name}.json has no token '{token}'.")
    return table[token]


def _fault(message: str, text: bytes, first: int) -> str:
    """msgspec's message, with its place counted in the file and not in the piece."""
    if found := re.fullmatch(r"(.*) - at `\$\[(\d+)\]\.?(.*)`", message):
        cause, index, field = found.groups()
        return f"record {first + int(index):,}{field and f', {field}'}: {cause}"
    cause, _, byte = message.partition(" (byte ")
    before = text[: int(byte.removesuffix(")"))] if byte else text
    return f"record {first + before.count(b'}'):,}: {cause}. It should be a JSON list of objects, in UTF-8"
