"""A table of plain cells as Markdown or LaTeX. Its first row is the header, and its first columns are text."""

import re
from collections.abc import Sequence

from wayfan.core.terminal import harmless

Rows = Sequence[Sequence[str]]

_LATEX_WORDS = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum", "<": "less", ">": "greater", "|": "bar"}
_LATEX = str.maketrans(
    {letter: f"\\{letter}" for letter in "&%$#_{}"}
    | {letter: f"\\text{word}{{}}" for letter, word in _LATEX_WORDS.items()}
    | {letter: f"{{{letter}}}" for letter in "[*"}  # after a row's end, they would be read as its options
)


def markdown(title: str, rows: Rows, text_columns: int) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&~$#]", r"\\\g<0>", _one_line(text))

    header, *body = ([escaped(cell) for cell in row] for row in rows)
    rule = [":--" if column < text_columns else "--:" for column in range(len(header))]
    return "\n".join([escaped(title), "", *(f"| {' | '.join(row)} |" for row in (header, rule, *body))])


def latex(title: str, rows: Rows, text_columns: int) -> str:
    """It needs the package booktabs."""
    header, *body = (" & ".join(_one_line(cell).translate(_LATEX) for cell in row) + r" \\" for row in rows)
    columns = "l" * text_columns + "r" * (len(rows[0]) - text_columns)
    opening = [f"% {_one_line(title)}", rf"\begin{{tabular}}{{{columns}}}", r"\toprule", header, r"\midrule"]
    return "\n".join([*opening, *body, r"\bottomrule", r"\end{tabular}"])


def _one_line(text: str) -> str:
    return harmless(text).replace("\n", " ")
