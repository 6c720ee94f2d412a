"""Work out `data_params` for a table. Wherever another reading is possible, a note says so."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from wayfan.onboarding.tables.asking import choose_asked, note_blanks_off_steps
from wayfan.onboarding.tables.cleaning import choose_cleaning
from wayfan.onboarding.tables.columns import choose_box, choose_extras, choose_position
from wayfan.onboarding.tables.features import propose_features
from wayfan.onboarding.tables.futures import choose_labels
from wayfan.onboarding.tables.grouping import choose_grouping
from wayfan.onboarding.tables.guess import Guess
from wayfan.onboarding.tables.irregular import choose_remedies
from wayfan.onboarding.tables.layout import choose_layout
from wayfan.onboarding.tables.measuring import measure
from wayfan.onboarding.tables.opening import open_files, skip_left_out
from wayfan.onboarding.tables.organiser import note_unused
from wayfan.onboarding.tables.origins import apply_origin
from wayfan.onboarding.tables.outputs import choose_height_unit, choose_outputs
from wayfan.onboarding.tables.sampling import sample_by_settled_ids, take_sample
from wayfan.onboarding.tables.sharing import choose_folders


def guess_params(paths: Sequence[Path], given: Mapping[str, Any]) -> Guess:
    """Guess the keys that the user has not `given`. No step changes a key that is settled before it."""
    guess = Guess({"format": "table", **given})
    if given.get("time_zone") or given.get("date"):
        guess.keys.setdefault("time_unit", "datetime")
    open_files(guess, paths)
    choose_layout(guess)
    take_sample(guess)
    choose_position(guess)
    apply_origin(guess)
    choose_box(guess)
    choose_cleaning(guess)
    choose_extras(guess)
    choose_grouping(guess)
    if "scene" not in given:
        choose_folders(guess)
    sample_by_settled_ids(guess)
    choose_outputs(guess)
    choose_asked(guess)
    measure(guess)
    choose_height_unit(guess)
    propose_features(guess)
    choose_remedies(guess, given)
    note_blanks_off_steps(guess)
    choose_labels(guess)
    if "skip_files" not in given:
        skip_left_out(guess)
    note_unused(guess, paths)
    return guess
