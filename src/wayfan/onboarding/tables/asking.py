"""Read what the test's own rows ask for: blank rows to fill in, or a flag that only the test has."""

from itertools import islice

import pandas as pd

from wayfan.core.errors import WayfanError, first_few
from wayfan.datasets.table.blanks import asked_by_blanks, asked_steps
from wayfan.datasets.table.drawing import draw
from wayfan.datasets.table.groups import joined_labels
from wayfan.datasets.table.params import TableParams
from wayfan.datasets.table.rows import read_rows
from wayfan.datasets.table.source import TableSource
from wayfan.io.cells import Block, Table
from wayfan.onboarding.tables import names
from wayfan.onboarding.tables.guess import FILES_TO_READ, Guess

MOST = 0.8  # of the test's scenes
_TRACK = ["scene", "track"]
_NO = {"", "0", "false", "no", "n", "f"}


def choose_asked(guess: Guess) -> None:
    """Read the test's rows into `guess`, and settle who is forecast, unless a template says so."""
    if not guess.params.test:
        return
    params = guess.params.model_copy(update={"step_seconds": 1, "template": None, "map": None})
    every = TableSource(params, guess.root, "test", 0).tables()
    tables = draw(islice(every, None if guess.has_scattered_tracks else FILES_TO_READ), guess.ids).tables
    guess.test_tables = tables
    guess.test_rows = read_rows(tables, params, keep_blanks=True)
    if guess.keys.get("template"):
        return
    if "test_windows" not in guess.keys and _ends_in_blanks(guess):
        guess.keys["test_windows"] = "blanks"
        guess.notes.append(
            "Tracks of the test end in rows with no position. Those tracks are forecast, as far as those rows go: "
            "see test_windows."
        )
    if "target" not in guess.keys and guess.keys.get("test_windows") != "blanks":
        _choose_flag(guess, *next(iter(tables.items())))


def note_blanks_off_steps(guess: Guess) -> None:
    params = guess.params
    if params.test_windows != "blanks" or guess.test_rows.empty:
        return
    rows = asked_by_blanks(guess.test_rows)
    if (asked_steps(rows, params) != rows["asked_rows"]).any():
        guess.notes.append(
            f"The test's blank rows are not one step of {params.step:g} {params.symbols.time} apart. Forecasts have "
            "every step up to the last of them. To make each row a step, set step_by to rows."
        )


def _ends_in_blanks(guess: Guess) -> bool:
    """Tell rows to fill in from those where a tracker lost sight, which the training tracks would have too."""
    if guess.test_rows["x"].notna().all():
        return False
    in_test, in_training = (
        rows.drop_duplicates(_TRACK, keep="last").assign(is_blank=lambda last: last["x"].isna())
        for rows in (guess.test_rows, read_rows(guess.tables, guess.params, keep_blanks=True))
    )
    in_most_scenes = in_test.groupby("scene", observed=True)["is_blank"].any().mean() >= MOST
    return in_most_scenes and in_training["is_blank"].mean() < in_test["is_blank"].mean() / 4


def _choose_flag(guess: Guess, stem: str, table: Table) -> None:
    """Take one with a usual name, or else the only one that marks some tracks of most scenes."""
    params = guess.params
    for block in islice(table.blocks(), 1):
        only_here = [name for name in table.columns if name not in guess.columns]
        shares = {name: _share_of_scenes_marked(block, stem, name, params) for name in only_here}
        flags = [name for name in names.usual("target", only_here) if shares[name]][:1]
        flags = flags or [name for name in only_here if shares[name] >= MOST and _is_partly_marked(block, name)]
        if len(flags) > 1:
            raise WayfanError(
                f"Only the test has the flags {first_few(flags)}. Which marks the tracks to forecast? Say so, as in "
                f"--set data_params.target={flags[0]}, or give null for none."
            )
        if flags:
            guess.keys["target"] = flags[0]
            guess.notes.append(
                f"Only the test has {flags[0]}, and just the tracks that it marks are forecast there: see target. "
                "Training and validation take every track."
            )


def _share_of_scenes_marked(block: Block, stem: str, column: str, params: TableParams) -> float:
    """Give 0 for a column that is no flag."""
    cells = _flags(block, column)
    is_marked = cells.isin(params.target_values)
    if not (is_marked | cells.isin(_NO)).all():
        return 0
    return is_marked.groupby(joined_labels(block, stem, params.scene).to_pandas()).any().mean()


def _is_partly_marked(block: Block, column: str) -> bool:
    return _flags(block, column).isin(_NO).mean() > 0.2


def _flags(block: Block, column: str) -> pd.Series:
    return block.text(column).to_pandas().str.lower().str.removesuffix(".0")
