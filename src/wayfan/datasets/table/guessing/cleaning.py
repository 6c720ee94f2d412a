"""Rows that are no agent's, and accents that may be spelled in two ways."""

from collections import Counter

from wayfan.core.errors import WayfanError
from wayfan.datasets.table.guessing import names
from wayfan.datasets.table.guessing.guess import Guess
from wayfan.datasets.table.params import FILE
from wayfan.datasets.table.preparing import has_value


def choose_cleaning(guess: Guess) -> None:
    rules = guess.setting("leave_out")
    if "leave_out" not in guess.keys:
        rules = _usual_rules(guess)
    counts: Counter[str] = Counter()
    total = 0
    for table in guess.tables.values():
        table.require(list(rules))
        for block in table.blocks():
            if block.accented_columns:
                guess.keys.setdefault("compose_accents", True)
            for column, values in rules.items():
                is_named = has_value(block, column, values)
                counts[column] += int(is_named.sum())
                block = block.take(~is_named)
            total += len(block.lines)
    if guess.keys.get("compose_accents"):
        guess.sample = guess.sample.composed()
    if kept := {name: list(values) for name, values in rules.items() if counts[name] or name in guess.unannotated}:
        guess.keys.setdefault("leave_out", kept)
    if not counts.total():
        return
    reasons = ", ".join(f"{counts[name]:,} whose {name} is {' or '.join(rules[name])}" for name in +counts)
    if not total:
        raise WayfanError(f"Every row of {table.path} is left out: {reasons}. To keep them, set data_params.leave_out.")
    guess.notes.append(f"These rows are left out: {reasons}. To keep them, change leave_out.")


def _usual_rules(guess: Guess) -> dict[str, tuple[str, ...]]:
    ids = guess.setting("track") if "track" in guess.keys else names.candidates("track", guess.columns)[:1]
    classes = [guess.setting("agent_class")] if guess.keys.get("agent_class") else []
    rules: dict[str, tuple[str, ...]] = {name: ("-1",) for name in ids if name != FILE}
    rules |= dict.fromkeys(classes or names.usual("agent_class", guess.columns)[:1], ("DontCare",))
    return rules | guess.unannotated
