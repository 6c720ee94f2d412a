"""Patterns such as `{game}_{player}_{step}`, which say what a template's ids and column names hold."""

import re
from collections.abc import Mapping
from itertools import compress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from wayfan.submissions.coded import Coded, texts_of
from wayfan.submissions.template.cells import Sheet

CLOCKS = ("step", "time", "seconds")  # the ways to say which point of a forecast is meant
_NUMBER = r"\d+(?:\.\d+)?"
# The mode is lazy, so that `x{mode}{step}` reads x249 as mode 2 and step 49.
_COUNTERS = {"step": r"\d+", "time": _NUMBER, "seconds": _NUMBER, "mode": r"\d+?", "axis": r"\pL[\pL\pN_]*?"}
_COUNTERS["interleaved"] = r"\d+"  # it counts the x, the y and any channels of one step, then of the next
COUNTERS = tuple(_COUNTERS)
_FIELD = re.compile(r"\{(\w+)\}")


def fields_of(pattern: str) -> list[str]:
    return _FIELD.findall(pattern)


def has_word(words: str, name: str) -> bool:
    return bool(re.search(rf"(?<![a-z])({words})(?![a-z])", name))


def as_counters(pattern: str) -> str:
    """Give the numbers that have no name yet, `{n0}` and `{n1}`, one under which they can be parsed."""
    return pattern.replace("{n0}", "{time}").replace("{n1}", "{seconds}")


def columns_like(pattern: str, names: list[str]) -> list[str]:
    return list(parse_names(as_counters(pattern), names).index)


def parse_names(pattern: str, names: list[str]) -> pd.DataFrame:
    """Give a row for each of the columns' names that fits, with the counters in it."""
    found = _parse(pattern.lower(), pa.array(names, pa.string()))
    fits = found.pop("who").is_valid().to_pylist() if "who" in found else [True] * len(names)
    counters = {name: list(compress(texts.to_pylist(), fits)) for name, texts in found.items()}
    return pd.DataFrame(counters, list(compress(names, fits)), dtype=object)


def parse_column(pattern: str, sheet: Sheet, column: str) -> dict[str, Coded]:
    """Split a column's ids into each counter and `who`, as `_parse` does."""
    parts = [
        {name: Coded.of(texts).take(codes) for name, texts in _parse(pattern, labels).items()}
        for labels, codes in sheet.label_parts(column)
    ]
    return {name: Coded.concatenate(part[name] for part in parts) for name in parts[0]}


def find_tracks(patterns: Mapping[str, str], sheet: Sheet, ends: pd.DataFrame) -> tuple[np.ndarray, dict[str, Coded]]:
    """Find each row's place [R] in `ends`, or -1 if none fits and -2 if several do; and read the rows' counters.

    Where the ids leave a choice, as a scene's id alone does, the one target among the tracks is meant.
    """
    # Rows and tracks share a key if they agree in all the columns so far. A row that no track agrees with has -1.
    track_key, row_key = np.zeros(len(ends), np.int64), np.zeros(len(sheet), np.int32)
    counters: dict[str, Coded] = {}
    for column, pattern in patterns.items():
        counters |= parse_column(pattern, sheet, column)
        if asked := counters.pop("who", None):
            offered = Coded.of(_render(pattern, ends))
            unknown = len(offered.values)
            track_key, known = pd.factorize(track_key * (unknown + 1) + offered.codes)
            code = pc.index_in(asked.values, offered.values).fill_null(unknown).to_numpy()
            keys = pd.Index(known)
            for rows, _ in sheet.spans():  # which keeps the 64-bit arrays small
                row_key[rows] = keys.get_indexer(
                    row_key[rows].astype(np.int64) * (unknown + 1) + code[asked.codes[rows]]
                )
    is_target = ends["@is_target"].to_numpy(bool)
    meant = np.flatnonzero(is_target | (np.bincount(track_key, is_target) == 0)[track_key])
    places = np.full(len(ends) + 1, -1, np.int32)
    places[track_key[meant]] = np.where(np.bincount(track_key[meant])[track_key[meant]] > 1, -2, meant)
    return places[row_key], counters


def _parse(pattern: str, texts: pa.Array) -> dict[str, pa.Array]:
    """Split texts into each counter and, unless one counter is all, the rest as `who`. A misfit gives nulls.

    Ids are never split out of a text, as they may hold the separator themselves: `_render` builds a `who` to compare.
    """
    if pattern.strip("{}") in COUNTERS:
        return {pattern.strip("{}"): texts}
    pieces = re.split(rf"\{{({'|'.join(COUNTERS)})\}}", pattern)
    groups = [
        _COUNTERS[piece] if index % 2 else ".+".join(map(re.escape, _FIELD.split(piece)[::2]))
        for index, piece in enumerate(pieces)
    ]
    regex = "".join(f"(?P<group{index}>{group})" for index, group in enumerate(groups))
    found = pc.extract_regex(texts, f"^{regex}$").flatten()
    return dict(zip(pieces[1::2], found[1::2], strict=True)) | {"who": pc.binary_join_element_wise(*found[::2], "")}


def _render(pattern: str, ends: pd.DataFrame) -> pa.Array:
    """Build the `who` of each track, from the columns that name it."""
    pieces = enumerate(_FIELD.split(pattern))
    texts = [texts_of(ends[piece]) if i % 2 else piece for i, piece in pieces if not (i % 2 and piece in COUNTERS)]
    return pc.binary_join_element_wise(pa.repeat("", len(ends)), *texts, "")
