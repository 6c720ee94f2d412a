"""From the bytes of a file to text, and back. The file may be packed."""

import codecs
import io
import json
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated

import charset_normalizer
from pydantic import AfterValidator

from wayfan.core.errors import WayfanError
from wayfan.io.sizes import Unpacked

HEAD_BYTES = 1 << 18  # the header must end within this
HEAD_LINES = 200
PIECE_LENGTH = 1 << 24  # characters
# Text in another code page is taken for one of these. Its letters are then wrong, but are written back as they came.
CODE_PAGES = ["cp1252", "cp1251", "gb18030", "cp932"]
_SEPARATORS_TO_SPACES = bytes.maketrans(b',;"/', b"    ")


def _codec_name(encoding: str) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(), codecs.lookup(encoding).name).encoding
    except LookupError:
        raise ValueError("should be an encoding that Python knows, such as utf-8 or cp1250") from None


Encoding = Annotated[str, AfterValidator(_codec_name)]


def read_head(path: Path, encoding: str | None = None) -> tuple[str, list[str]]:
    """Return the file's encoding, which is guessed from its start unless it is given, and its first lines."""
    with _opened(path) as stream:
        head = stream.read(HEAD_BYTES)
        stream.raw.refuse_if_too_long(head)
    whole_lines = head.rpartition(b"\n")[0] if len(head) == HEAD_BYTES else head
    encoding = encoding or _guess(path, head, _non_ascii_words(whole_lines))
    text = head.decode(encoding, "replace").removeprefix("\ufeff")
    if text.count("\0") > len(text) / 50:
        raise _not_text(path)
    lines = re.split(r"\r\n|\r|\n", text, maxsplit=HEAD_LINES)
    return encoding, lines[:-1] if len(lines) > 1 and len(head) == HEAD_BYTES else lines[:HEAD_LINES]


def guess_encoding(*paths: Path) -> str:
    """Guess one encoding from the whole of these files. The same ids give the same answer, in any order or layout."""
    words: set[bytes] = set()
    for path in paths:
        with _opened(path) as file:
            head = file.peek(4)
            while piece := file.read(PIECE_LENGTH) + file.readline(PIECE_LENGTH):
                words |= _non_ascii_words(piece)
    return _guess(path, head, words)


def is_ascii(path: Path) -> bool:
    with _opened(path) as stream:
        return all(piece.isascii() for piece in iter(lambda: stream.read(PIECE_LENGTH), b""))


def is_unicode(encoding: str) -> bool:
    return encoding.startswith("utf")


def read_pieces(path: Path, encoding: str, skip_lines: int = 0) -> Iterator[str]:
    """Read whole lines, a few megabytes at a time, with every kind of line break as a newline."""
    codec = "utf-8-sig" if encoding == "utf-8" else encoding
    try:
        with _opened(path) as stream, io.TextIOWrapper(stream, codec) as file:
            for _ in range(skip_lines):
                file.readline()
            while piece := file.read(PIECE_LENGTH) + file.readline(PIECE_LENGTH):
                yield piece
    except UnicodeError as error:
        raise WayfanError(f"{path} is not all {encoding}. Save it as UTF-8, or set data_params.encoding.") from error


@contextmanager
def _opened(path: Path) -> Iterator["io.BufferedReader[Unpacked]"]:
    if not path.is_file():
        raise WayfanError(f"There is no file {path}.")
    try:
        with io.BufferedReader(Unpacked(path)) as stream:
            yield stream
    except OSError as error:
        raise WayfanError(f"Cannot read {path}: {error}.") from error


def _non_ascii_words(content: bytes) -> set[bytes]:
    words = () if content.isascii() else content.translate(_SEPARATORS_TO_SPACES).split()
    return {word for word in set(words) if not word.isascii()}


def _guess(path: Path, head: bytes, words: set[bytes]) -> str:
    """Name the encoding of a file that starts with `head`. The library would take sound UTF-8 for a code page."""
    if not (marked := json.detect_encoding(head)).startswith("utf-8"):  # by the byte-order mark, or the NULs
        return marked
    sample = b" ".join(sorted(words))
    with suppress(UnicodeError):
        sample.decode()
        return "utf-8"
    if match := charset_normalizer.from_bytes(sample, cp_isolation=CODE_PAGES, threshold=math.inf).best():
        return _codec_name(match.encoding)
    raise _not_text(path)


def _not_text(path: Path) -> WayfanError:
    return WayfanError(f"{path} is not a text file. Unpack it, save it as CSV, or set data_params.encoding.")
