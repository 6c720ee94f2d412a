"""Join a header of several rows, as pose and football tools write, into one name for each column."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import accumulate, islice

MOST_ROWS_ABOVE = 6
_NUMBER = re.compile(r"[-+]?[\d.,]+$")


def joined_header(cells: list[str], rows_above: Iterable[list[str]]) -> list[str]:
    """Name the columns by the header's last row and, where that is not enough, by the rows above it, nearest first.

    A name that repeats gains those above it, so `x` under `snout` is `snout_x`. `Ball` over two cells is `Ball_x` and
    `Ball_y`. Any other row comes back as it is.
    """
    repeated = {name for name, count in Counter(cells).items() if count > 1}
    if not repeated or any(map(_NUMBER.match, cells)):
        return cells
    above = [row for row in islice(rows_above, MOST_ROWS_ABOVE) if len(row) == len(cells)]
    if repeated == {""}:
        return _with_pairs(cells, above)
    names = cells
    for row in above:
        spanning = accumulate(row, _filled)
        longer = [
            f"{group}_{name}" if cell and cell in repeated else name
            for group, name, cell in zip(spanning, names, cells, strict=True)
        ]
        if len(set(longer)) > len(set(names)):
            names = longer
    return cells if len(set(filter(None, names))) < sum(map(bool, names)) else names


def _filled(before: str, cell: str) -> str:
    """Fill an empty cell from its left, as a merged cell is saved in its first column."""
    return cell or before


def _with_pairs(cells: list[str], above: list[list[str]]) -> list[str]:
    """Take each name that spans two columns for a position, if a row above spans such pairs too."""

    def pairs(row: list[str]) -> set[int]:
        return {column for column in range(len(row) - 1) if row[column] and not row[column + 1]}

    names = list(cells)
    if any(len(pairs(row) & pairs(cells)) > 1 for row in above):
        for column in pairs(cells):
            names[column : column + 2] = f"{cells[column]}_x", f"{cells[column]}_y"
    return names
