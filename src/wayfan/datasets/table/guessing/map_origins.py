"""Where a recording's x and y start on the globe, as a side table beside it states."""

import re
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from wayfan.core.errors import WayfanError
from wayfan.core.settings import validated
from wayfan.datasets.table.files import is_table
from wayfan.datasets.table.guessing.guess import Guess
from wayfan.datasets.table.guessing.layout import SIDE_TABLES_TO_TRY
from wayfan.io.delimited import NoHeaderError
from wayfan.io.typed_tables import open_table
from wayfan.maps.params import Site

Origin = tuple[tuple[str, Any], ...]  # keys of a `Site` with their values; none if no table states it

# For each key, the patterns of its two columns
_COLUMNS = {
    "utm_origin": [rf"{axis}_?utm_?origin|utm_?origin_?{axis}" for axis in "xy"],
    "origin": [
        rf"(origin|ref|reference)_?{word}|{word}_?origin" for word in ("lat(itude)?", "(lon|lng|long|longitude)")
    ],
}
_TAF_BW = {"originlat", "speedlimit_kmh"}  # the columns of a data set whose tracks are on a scaled Mercator


class Origins:
    def __init__(self, guess: Guess) -> None:
        self._guess = guess
        self._tracks = {table.path for table in guess.tables.values()}
        self._tables_in = cache(lambda folder: sorted(set(filter(is_table, folder.iterdir())) - self._tracks))
        self._rows = cache(self._read)

    def of(self, file: Path) -> Origin:
        """A table with several origins has a row for each recording, which starts with a number in the file's name."""
        prefix = file.name.rpartition("_")[0] + "_"
        sides = [path for path in self._tables_in(file.parent) if not re.search(r"\d", path.name.removeprefix(prefix))]
        numbers = [digits.lstrip("0") for digits in re.findall(r"\d+", file.stem)]
        for rows in map(self._rows, sides[:SIDE_TABLES_TO_TRY]):
            origins = {origin for _, origin in rows}
            if len(origins) > 1:
                origins = {origin for name, origin in rows if name == file.stem or name.lstrip("0") in numbers[-1:]}
            if len(origins) == 1:
                return origins.pop()
        return ()

    def _read(self, path: Path) -> list[tuple[str, Origin]]:
        """Each row's first cell and origin."""
        rows: list[tuple[str, Origin]] = []
        try:
            table = open_table(
                path, lambda cells: bool(_origin_columns(cells)), encoding=self._guess.setting("encoding")
            )
            if stated := _origin_columns(table.columns):
                key, columns = next(iter(stated.items()))
                more = (("projection", "mercator"),) if set(table.columns) >= _TAF_BW else ()
                for block in table.blocks():
                    pairs = np.column_stack([block.numbers(name) for name in columns]).tolist()
                    names = block.text(table.columns[0]).to_pylist()
                    rows += [(name, ((key, tuple(pair)), *more)) for name, pair in zip(names, pairs, strict=True)]
                for origin in {origin for _, origin in rows}:
                    validated(Site, {"file": "", **dict(origin)})
                note = f"The origin of the tracks is read from {' and '.join(columns)} of {path.name}."
                self._guess.note_once(note + (" These are TAF-BW's, whose projection is mercator." if more else ""))
        except NoHeaderError:
            return []
        except WayfanError as error:
            self._guess.note_once(f"No origin is read from {path.name}. {error}")
            return []
        return rows


def _origin_columns(columns: list[str]) -> dict[str, list[str]]:
    found = {
        key: [next((name for name in columns if re.fullmatch(pattern, name)), "") for pattern in patterns]
        for key, patterns in _COLUMNS.items()
    }
    return {key: names for key, names in found.items() if all(names)}
