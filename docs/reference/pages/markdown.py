"""Pieces of Markdown that read the same on a git host and in MkDocs."""

import re
from collections.abc import Iterable, Sequence


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(map(_cell, row))} |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def link(title: str, heading: str | None = None) -> str:
    """Link to a heading of the same page."""
    anchor = re.sub(r"[^\w -]", "", (heading or title).lower()).replace(" ", "-")
    return f"[{title}](#{anchor})"


def code(text: str, language: str) -> str:
    return f"```{language}\n{text}\n```"


def listed(words: Sequence[str], conjunction: str = "or") -> str:
    return f"{', '.join(words[:-1])} {conjunction} {words[-1]}" if len(words) > 1 else words[0]


def _cell(text: str) -> str:
    """Keep what lies outside backticks from being read as markup. A line break in the text is kept."""
    parts = re.split(r"(`[^`]*`)", text)
    parts[::2] = [re.sub(r"([|*])", r"\\\1", part).replace("<", "&lt;") for part in parts[::2]]
    # Inside backticks, the two renderers do not escape a bar alike.
    parts[1::2] = [f"<code>{part[1:-1].replace('|', '&#124;')}</code>" if "|" in part else part for part in parts[1::2]]
    return "".join(parts).replace("\n", "<br>")
