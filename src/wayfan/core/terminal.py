"""Text for a terminal or a log. It is plain, fits the width, and is never read as markup or as control codes."""

import os
import re
import textwrap
from collections.abc import Sequence
from contextlib import suppress

MAX_WIDTH = 100
_MIN_WIDTH = 40
# They could move the cursor, recolour, or reverse the text after them. Surrogates cannot be encoded.
_CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_LEAD = re.compile(r" *(- )?")


def width() -> int:
    """Give the columns that a line may take: `WAYFAN_COLUMNS`, or else those of the terminal up to `MAX_WIDTH`."""
    if (chosen := os.environ.get("WAYFAN_COLUMNS", "")).isdecimal():
        return max(int(chosen), _MIN_WIDTH)
    with suppress(OSError):  # there is no terminal
        return max(min(os.get_terminal_size(1).columns or MAX_WIDTH, MAX_WIDTH), _MIN_WIDTH)
    return MAX_WIDTH


def harmless(text: str) -> str:
    """Spell out control characters, but for the line break."""
    return _CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def fitted(text: str) -> str:
    """Wrap long lines, with the rest of each indented. A long path stays whole, so that it can be copied."""
    columns = width()
    lines = []
    for line in harmless(text).split("\n"):
        if len(line) <= columns:
            lines.append(line)
            continue
        indent = " " * (next(_LEAD.finditer(line)).end() or 2)
        lines += textwrap.wrap(line, columns, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)
    return "\n".join(lines)


def table(rows: Sequence[Sequence[str]], text_columns: int = 1) -> str:
    """Lay out cells, the first columns aligned left and the others right. The widest are wrapped if need be."""
    from rich.console import Console  # late, so that --help is quick and a bundle does not need it
    from rich.table import Table
    from rich.text import Text

    grid = Table.grid(padding=(0, 2))
    for column in range(len(rows[0])):
        grid.add_column(justify="left" if column < text_columns else "right", overflow="fold")
    for row in rows:
        grid.add_row(*(Text(harmless(cell)) for cell in row))
    console = Console(width=width(), color_system=None, force_terminal=False, force_jupyter=False)
    with console.capture() as captured:
        console.print(grid)
    return "\n".join(line.rstrip() for line in captured.get().splitlines())


def duration(seconds: float) -> str:
    if seconds < 99.5:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 5997 else f"{seconds / 3600:.1f} h"
