"""Rows that are no observation of an agent, and accents that may be spelled in two ways."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa

from wayfan.core.errors import WayfanError
from wayfan.datasets.table.padding import LEAP, padding_points
from wayfan.datasets.table.params import FILE
from wayfan.datasets.table.preparing import Rules, matches_of, without_matches
from wayfan.io.cells import Block, Table
from wayfan.onboarding.tables import names
from wayfan.onboarding.tables.guess import Guess
from wayfan.onboarding.tables.rough_tracks import held_out_tables, rough_tracks

_NO = ("0", "false", "no", "n", "f")
_YES = ("1", "true", "yes", "y", "t")
_FLAG = r"((is|was|has|agent|track|object|state|obs|pos|position|row|frame)_?)*({})(_?(flag|mask))?"
# Flags that are true for an observation, and flags that are false for one
_SEEN = "valid|validity|available|availability|avail|present|presence|exists?|detected|tracked|found"
_UNSEEN = "invalid|not_?valid|unobserved|not_?observed|missing|absent|lost|pad|padded|padding|placeholder|dummy"
# These may also mark true positions, as `observed` does Argoverse's futures, so the rows must bear them out.
_MAYBE_SEEN = "observed|observation|detection|visible|visibility|seen|active|alive|in_?(view|frame)|fix|mask"
_MAYBE_UNSEEN = "invisible|occluded|hidden|masked|outside|out_?of_?(view|frame)"


def choose_cleaning(guess: Guess) -> None:
    rules: Rules = guess.setting("leave_out")
    standing: Rules = {}  # these are kept for later data, even if no training row matches
    if "leave_out" not in guess.keys:
        standing = _unobserved_rules(guess)
        rules = _usual_rules(guess) | standing | guess.unannotated
    position = (guess.setting("x"), guess.setting("y"))
    counts: Counter[tuple[str, ...]] = Counter()
    places: dict[tuple[str, ...], str] = {}
    total = 0
    for table in guess.tables.values():
        table.require([name for name in rules if name in table.columns or name not in standing])
        for block in table.blocks():
            for columns, is_named in matches_of(block, rules, position).items():
                if is_named.any():
                    counts[columns] += int(is_named.sum())
                    places.setdefault(columns, f"{table.path.name} {table.line_word} {block.lines[is_named.argmax()]}")
            total += len(without_matches(block, rules, position).lines)
    if guess.setting("compose_accents"):
        guess.sample = guess.sample.composed()
    needed = {*standing, *guess.unannotated, *(name for columns in counts for name in columns)}
    if kept := {name: list(values) for name, values in rules.items() if name in needed or guess.is_cut}:
        guess.keys.setdefault("leave_out", kept)
    if not counts:
        return
    reasons = ", ".join(
        f"{count:,} whose {' and '.join(_describe(name, rules) for name in columns)} (first at {places[columns]})"
        for columns, count in counts.items()
    )
    if not total:
        raise WayfanError(f"Every row of {table.path} is left out: {reasons}. To keep them, set data_params.leave_out.")
    guess.notes.append(
        f"These rows{' of the sample' * guess.is_cut} are left out: {reasons}. To keep them, change leave_out."
    )


def _describe(column: str, rules: Rules) -> str:
    return f"{column} is {' or '.join(rules[column])}"


def _usual_rules(guess: Guess) -> Rules:
    ids = guess.setting("track") if "track" in guess.keys else names.candidates("track", guess.columns)[:1]
    classes = [guess.setting("agent_class")] if guess.keys.get("agent_class") else []
    rules: Rules = {name: ("-1",) for name in ids if name != FILE}
    return rules | dict.fromkeys(classes or names.usual("agent_class", guess.columns)[:1], ("DontCare",))


def _unobserved_rules(guess: Guess) -> Rules:
    """Find the flags of rows that were not observed, and any padding that they miss, in every split."""
    held_out = held_out_tables(guess)
    rules: Rules = {}
    every = [*guess.tables.values(), *held_out]
    for column in dict.fromkeys(name for table in every for name in table.columns):
        if values := _unobserved_values(guess, column, [table for table in every if column in table.columns]):
            rules[column] = values
    x, y = guess.setting("x"), guess.setting("y")
    points = set()
    for tables in (guess.tables.values(), held_out):
        rows = rough_tracks(guess, (without_matches(block, rules, (x, y)) for block in _blocks(tables, rules)), [x, y])
        points |= set(padding_points(rows["@scene"].to_numpy(), rows["@track"].to_numpy(), rows[[x, y]].to_numpy()))
    for column, numbers in zip((x, y), zip(*sorted(points), strict=True), strict=False):
        rules[column] = tuple(dict.fromkeys(repr(number).removesuffix(".0") for number in numbers))
    return rules


def _unobserved_values(guess: Guess, column: str, tables: Sequence[Table]) -> tuple[str, ...]:
    """List the values by which a column flags rows that were not observed; none if it is no such flag."""
    says_seen = _is_named(column, _SEEN, _MAYBE_SEEN)
    if not (says_seen or _is_named(column, _UNSEEN, _MAYBE_UNSEEN)) or column == guess.setting("target"):
        return ()
    first = (block for table in tables for block in islice(_blocks([table], [column]), 1))
    found = {text.lower().removesuffix(".0") for block in first for text in block.text(column).unique().to_pylist()}
    found -= {""}
    if not found <= {*_NO, *_YES} or found <= set(_NO if says_seen else _YES):  # then it means something else
        return ()
    no, yes = zip(*(pair for pair in zip(_NO, _YES, strict=True) if not found.isdisjoint(pair)), strict=True)
    values = no if says_seen else yes
    return values if _is_named(column, _SEEN, _UNSEEN) or _marks_odd_moves(guess, column, values, tables) else ()


def _is_named(column: str, *words: str) -> bool:
    return bool(re.fullmatch(_FLAG.format("|".join(words)), column))


def _marks_odd_moves(guess: Guess, column: str, values: tuple[str, ...], tables: Sequence[Table]) -> bool:
    """Tell whether agents stand or leap at the flagged rows far more often than at the others."""
    position = (guess.setting("x"), guess.setting("y"))
    blocks = (
        block.with_columns({column: pa.array(matches_of(block, {column: values}, position)[column,] * 1.0)})
        for table in tables
        for block in islice(_blocks([table], [column]), 1)
    )
    rows = rough_tracks(guess, blocks, [*position, column])
    length = np.hypot(*rows.groupby("@track")[list(position)].diff().to_numpy().T)
    flagged = pd.Series(length[rows[column] == 1]).dropna()
    others = pd.Series(length[rows[column] == 0]).dropna()
    leap = LEAP * others[others > 0].quantile(0.75)
    flagged_share, other_share = (((lengths == 0) | (lengths > leap)).mean() for lengths in (flagged, others))
    return bool(flagged_share > (1 + other_share) / 2)


def _blocks(tables: Iterable[Table], columns: Iterable[str]) -> Iterator[Block]:
    """Yield the blocks of those tables that can be read."""
    for table in tables:
        try:
            table.require([name for name in columns if name in table.columns])
            yield from table.blocks()
        except WayfanError:  # reading the rows will say what is wrong with them
            continue
