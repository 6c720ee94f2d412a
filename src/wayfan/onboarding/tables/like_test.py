"""Read from the test split and the template what the competition asks, so that validation can ask the same."""

from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from wayfan.core.errors import WayfanError, first_few
from wayfan.datasets.table.groups import joined_labels
from wayfan.datasets.table.source import TableSource
from wayfan.onboarding.survey import SCENES_TO_READ, counted
from wayfan.onboarding.tables.guess import Guess
from wayfan.submissions.template.layout import Template
from wayfan.submissions.template.times import NEAR_STEP, frames_to_forecast

_IDS = ["@scene", "@track"]
_MOST_ROLES = 10  # values of a column that may say who is scored


@dataclass(frozen=True)
class Asked:
    """One entry for each forecast of the test that starts at the end of its scene."""

    frames: np.ndarray  # int [N], where it starts in its scene
    pasts: np.ndarray  # int [N], steps of its own track before that
    horizons: np.ndarray | None = None  # int [N], if a template or blank rows say
    longest: int = 0  # steps that the template needs; a track that ends early needs more than its horizon
    steps: tuple[int, ...] = ()  # those that the template needs, if it skips some
    share: float = 1  # of the test's tracks


def read_asked(guess: Guess) -> Asked | None:
    """Settle the template's keys, and note what validation cannot copy."""
    params = guess.params
    if not (params.test or params.template):
        return None
    source = TableSource(params, Path(params.root or ""), "test", 0)
    if (template := source.template) is None:
        ends = source.first_ends(SCENES_TO_READ)
        asked = _at_scene_ends(guess, ends[ends["@is_target"]])
        if asked.empty:
            return None
        horizons = asked["@horizon"].to_numpy() if params.test_windows == "blanks" else None
        longest = 0 if horizons is None else int(ends["@horizon"].max())
        return Asked(
            asked["@frame"].to_numpy(), asked["@past"].to_numpy(), horizons, longest, share=len(asked) / len(ends)
        )
    if template.unforecast:
        name = template.unforecast[0]
        raise WayfanError(
            f"{template.path} asks for {first_few(template.unforecast)}, but no column of numbers in the tracks was "
            f"matched with that. Name one, as in --set data_params.outputs=[COLUMN] --set "
            f"'data_params.template_values={{COLUMN: {name}}}'. If {name} only describes a row, give "
            f"--set data_params.template_copied=[{name}]."
        )
    patterns = (*template.params.template_ids.values(), *template.params.template_values.values())
    if not params.has_seconds and any("{seconds}" in pattern for pattern in patterns):
        if params.time_unit == "frame":
            raise WayfanError(
                f"{template.path} counts seconds, but {params.time} counts frames. Give their rate, as in "
                "--set data_params.frame_rate=25."
            )
        guess.notes.append(f"The sample submission's times ahead are taken to be in the unit of {params.time}.")
    settled = {key: value for key, value in vars(template.params).items() if key.startswith("template_")}
    guess.keys |= {
        key: list(value) if isinstance(value, tuple) else value
        for key, value in settled.items()
        if value not in (None, ())
    }
    modes = template.is_asked.shape[1]
    guess.keys.setdefault("submission_modes", modes)
    horizons = np.ceil(np.nanmax(template.leads, 1) - NEAR_STEP).clip(1).astype(np.int64)
    asked = _at_scene_ends(guess, template.ends.assign(**{"@horizon": horizons}))
    _choose_targets(guess, source, template, asked["@past"].min())
    if "horizon" not in guess.keys and asked["@horizon"].nunique() > 1:
        _choose_horizon(guess, asked)
    steps = _choose_steps(guess, template.leads[asked.index])
    ids = ", ".join(f"{column} = {pattern}" for column, pattern in template.params.template_ids.items())
    size = f"{counted(len(template.place), 'row')} for {counted(len(horizons), 'track')}, with {counted(modes, 'mode')}"
    guess.facts.append(("Submission", f"follows {params.template}: {size}"))
    guess.details.append(f"The sample submission's ids are read as {ids}.")
    frames, pasts, ends_ahead = (asked[name].to_numpy() for name in ("@frame", "@past", "@horizon"))
    longest = steps[-1] if steps else int(horizons.max())
    return Asked(frames, pasts, ends_ahead, longest, steps, len(asked) / len(source.ends))


def _choose_steps(guess: Guess, leads: np.ndarray) -> tuple[int, ...]:
    """List the steps that the asked times [N, A] need; or none, if they need every step."""
    steps = frames_to_forecast(leads)
    if guess.params.horizon:
        steps = np.arange(1, steps[-1] + 1)
    if (np.abs(leads - np.rint(leads)) > NEAR_STEP).any():
        guess.notes.append(
            "Validation differs from the test: the sample submission asks for times between two steps. The steps on "
            "both sides are trained and scored, and the submission is interpolated."
        )
    elif (np.searchsorted(steps, np.nanmax(leads, 1) + NEAR_STEP) > np.isfinite(leads).sum(1)).any():
        guess.notes.append("Validation differs from the test: it scores steps that some tracks are not asked for.")
    return tuple(steps.tolist()) if len(steps) < steps[-1] else ()


def show_horizon(guess: Guess) -> None:
    """Make the column of horizons a feature, so that the model knows how far it is asked to forecast."""
    params = guess.params
    if params.horizon is None or params.horizon in params.features.columns:
        return
    features = params.features.model_dump(mode="json", exclude_defaults=True)
    guess.keys["features"] = features | {"numbers": [*params.features.numbers, params.horizon]}
    guess.notes[:] = [note for note in guess.notes if not note.startswith(f"Warning: {params.horizon} may hold")]
    guess.details.append(f"The model reads the horizon, {params.horizon}, as a feature.")


def _at_scene_ends(guess: Guess, asked: pd.DataFrame) -> pd.DataFrame:
    """Keep the tracks that last until their scene ends; or all, if tracks end at times of their own."""
    is_early = asked["@steps_left"] > 0
    if not 0 < is_early.mean() < 0.5:
        return asked
    guess.notes.append(
        f"Validation differs from the test: {is_early.mean():.0%} of the test's forecasts are of tracks that end "
        "before their scene does, and validation takes only tracks that go on."
    )
    return asked[~is_early]


def _choose_targets(guess: Guess, source: TableSource, template: Template, least_past: int) -> None:
    """If the sample submission asks for only some of the tracks, look for a column that says which."""
    ends = source.ends.set_index(_IDS)
    ends["@is_asked"] = ends.index.isin(pd.MultiIndex.from_frame(template.ends[_IDS]))
    is_eligible = (ends["@steps_left"] == 0) & (ends["@past"] >= least_past)
    ends = ends[is_eligible | ends["@is_asked"]]
    share = (ends["@is_asked"] & ends["@is_target"]).sum() / (ends["@is_asked"] | ends["@is_target"]).sum()
    if share > 0.95:
        return
    params = guess.params
    columns = [name for name in guess.columns if len(guess.values(name)) <= _MOST_ROLES and name not in params.scene]
    rows = _first_cells(guess, columns).join(ends["@is_asked"], on=_IDS, how="inner")
    for column in sorted(
        set(columns) & set(rows), key=lambda name: (name != params.agent_class, name in params.track, name)
    ):
        marks = set(rows[column][rows["@is_asked"]].dropna())
        is_known = marks and {mark.lower() for mark in marks} <= guess.values(column)
        if "target" not in guess.keys and is_known and not rows[column][~rows["@is_asked"]].isin(marks).any():
            guess.keys |= {"target": column, "target_values": sorted(marks)}
            guess.notes.append(
                f"The sample submission asks for just the tracks whose {column} is {' or '.join(sorted(marks))}, so "
                "only those are trained on and scored: see target."
            )
            return
    guess.notes.append(
        f"The sample submission picks its tracks by another rule than validation ({share:.0%} are in both), so the "
        "scores may differ. If a column marks the tracks to forecast, set target and target_values."
    )


def _choose_horizon(guess: Guess, asked: pd.DataFrame) -> None:
    """Look for a column that says how many steps the sample submission asks of each track."""
    params = guess.params
    columns = [name for name in guess.columns if name not in (*params.scene, *params.track)]
    columns = [name for name in columns if all(map(str.isdecimal, guess.values(name)))]
    rows = _first_cells(guess, columns).merge(asked[[*_IDS, "@horizon"]], "left", _IDS)
    is_asked = rows["@horizon"].notna()
    for column in sorted(set(columns) & set(rows)):
        steps = pd.to_numeric(rows[column], errors="coerce")
        if steps.notna().all() and is_asked.any() and (steps == rows["@horizon"])[is_asked].all():
            guess.keys["horizon"] = column
            guess.notes.append(f"The sample submission asks for {column} steps, so validation does too: see horizon.")
            return


def _first_cells(guess: Guess, columns: list[str]) -> pd.DataFrame:
    """Read the text of those columns in the first rows of each file, beside each row's scene and track."""
    params = guess.params
    return pd.concat(
        pd.DataFrame(
            {name: block.labels(name, may_be_empty=True).to_pandas() for name in columns if name in table.columns}
            | {
                key: joined_labels(block, stem, ids).to_pandas()
                for key, ids in zip(_IDS, (params.scene, params.track), strict=True)
            }
        )
        for stem, table in (guess.test_tables or guess.tables).items()
        for block in islice(table.blocks(), 1)
    )
