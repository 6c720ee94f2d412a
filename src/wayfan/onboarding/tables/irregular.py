"""Keys for tracks that are not as regular as a model takes them to be: stretched clocks, dropped rows and jumps."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from wayfan.core.settings import rounded
from wayfan.datasets.table.clocks import strides_of
from wayfan.datasets.table.jumps import describe_wild, speeds_of, wild_rows
from wayfan.datasets.table.resampling import ALWAYS_BRIDGED
from wayfan.datasets.table.runs import numbered, starts_of
from wayfan.onboarding.tables.guess import Guess

FEW_SCENES = 5
LONGEST_BRIDGE = 12  # steps
_SLOWEST_JUMP = 200  # m/s, and at least ten times a brisk agent's speed


def choose_remedies(guess: Guess, given: Mapping[str, Any]) -> None:
    _choose_clock(guess, "step_seconds" in given)
    _bridge_dropped_rows(guess)
    _choose_max_speed(guess)


def gaps_of(rows: pd.DataFrame) -> pd.DataFrame:
    """List the times between a track's rows as `gap`, each with its `scene` and that scene's usual `stride`."""
    scene, track, time = numbered(rows["scene"].array.codes), rows["track"].array.codes, rows["time"].to_numpy()
    gaps = {"gap": np.diff(time, prepend=0), "stride": strides_of(scene, track, time)[scene]}
    return rows[["scene"]].assign(**gaps)[~starts_of(scene, track)]


def _choose_clock(guess: Guess, is_step_given: bool) -> None:
    """Scenes that all have one number of frames were cut by rows, and their organiser scores by rows."""
    params = guess.params
    times = guess.rows.groupby("scene", observed=True)["time"].unique()
    counts = set(map(len, times))
    if "step_by" in guess.keys or len(times) < FEW_SCENES or len(counts) > 1:
        return
    steps = (
        np.concatenate([np.diff(np.sort(scene_times)) for scene_times in times])
        * params.seconds_in_unit
        / (params.step or 1)
    )
    is_even = np.mean(np.abs(steps - np.rint(steps)) < 0.03) > 0.98
    if is_even or not 0.7 < np.median(steps) < 1.4:  # agents on clocks of their own have many more times than frames
        return
    guess.keys["step_by"] = "rows"
    if not is_step_given:  # the nominal step, which stretched scenes would pull a mean away from
        guess.keys["step_seconds"] = rounded(np.median(steps) * (params.step or 1), 2)
    guess.notes[:] = [note for note in guess.notes if not note.startswith("The steps are uneven")]
    guess.notes.append(
        f"The clock is uneven, but every scene has {counts.pop()} times, so each of them is one step. "
        "If the competition counts seconds, not rows, set step_by to time."
    )


def _bridge_dropped_rows(guess: Guess) -> None:
    params = guess.params
    step = params.step or 1
    found = gaps_of(guess.rows)
    gaps = found["gap"] / (found["stride"] if params.step_by == "stride" else step / params.seconds_in_unit)
    dropped = gaps[gaps.between(ALWAYS_BRIDGED, LONGEST_BRIDGE + 0.5)]
    if "max_gap" not in guess.keys and len(dropped) > 0.01 * len(gaps):
        # As long a gap as chance makes once in 100,000 rows. A longer one is a track that was lost.
        longest = np.clip(np.ceil(np.log(1e-5) / np.log(min(len(dropped) / len(gaps), 0.5))), 3, LONGEST_BRIDGE)
        guess.keys["max_gap"] = rounded((longest + 0.5) * step, 3)
        guess.notes.append(
            f"{len(dropped) / len(gaps):.0%} of the rows follow a short gap in their track. Those gaps are "
            "interpolated, in a sample's own history and labels: see max_gap."
        )


def _choose_max_speed(guess: Guess) -> None:
    params = guess.params
    speeds = speeds_of(guess.rows, params, 0)
    # No jump goes on for several rows, so that shows how fast agents can be, whatever the units.
    sustained = pd.Series(speeds).rolling(5).median().quantile(0.999)
    slowest = _SLOWEST_JUMP if params.has_metres and params.has_seconds else 10 * sustained
    limit = params.max_speed or rounded(np.fmax(10 * np.quantile(speeds[speeds >= 0], 0.9), slowest), 1) or np.inf
    is_wild = wild_rows(guess.rows, params, limit)
    if is_wild.any() and guess.keys.setdefault("max_speed", limit):
        guess.notes.append(
            f"{describe_wild(guess.rows[is_wild], list(guess.tables.values()))} A stray row is dropped, and a track "
            "that jumps and stays is split there: see max_speed."
        )
