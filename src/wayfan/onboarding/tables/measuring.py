"""Read a table's units, rate and conventions off its values. A unit that the data does not say is left unknown."""

import re
from dataclasses import dataclass
from itertools import product
from typing import get_args

import numpy as np
import pandas as pd

from wayfan.core.errors import WayfanError
from wayfan.core.settings import rounded
from wayfan.core.units import METRES
from wayfan.datasets.table.clocks import DAY, spans_midnight
from wayfan.datasets.table.jumps import moves_of
from wayfan.datasets.table.params import SECONDS_IN, HeadingUnit
from wayfan.datasets.table.rows import in_radians, read_rows
from wayfan.onboarding.tables import names
from wayfan.onboarding.tables.guess import Guess
from wayfan.onboarding.tables.irregular import gaps_of
from wayfan.submissions.template.inference import IN_SECONDS

FASTEST_RATE = 50  # Hz; faster data is thinned
THINNED_RATE = 10  # Hz, roughly
FEW_MOVES = 5  # from which no scene's stride is told
LONGEST_STEP = 10 * DAY
FOOTBALL_PITCH = [105, 68]  # metres
# How the name of a column of speeds may end, and the m/s in one of that unit
_SPEED_UNITS = {"mps|m_s|ms": 1.0, "kmh|km_h|kph": 1 / 3.6, "mph": 0.44704, "kn|kts?|knots": 0.514444}


@dataclass(frozen=True)
class Moves:
    """From each row to the next of its track."""

    time: np.ndarray  # [M], in the time column's unit
    shift: np.ndarray  # [M, 2], in metres as far as the units are known
    heading: np.ndarray  # [M], as written
    bend: np.ndarray  # [M, 2], the change from the move before, or NaN

    @property
    def brisk_speed(self) -> float:
        """In the units of `shift` and `time`."""
        return float(np.quantile(np.hypot(*self.shift.T) / self.time, 0.9))

    @property
    def step(self) -> float:
        """The usual time between rows."""
        median = np.quantile(self.time, 0.5, method="lower")
        return float(self.time[np.abs(self.time / median - 1) < 0.25].mean())

    @property
    def is_even(self) -> bool:
        """Whether nearly all times are whole multiples of the step."""
        steps = self.time / self.step
        return bool(np.mean(np.abs(steps - np.maximum(np.rint(steps), 1)) < 0.03) > 0.98)


def measure(guess: Guess) -> None:
    keys = guess.keys
    moves = _moves(guess)
    if "time_unit" not in keys:
        keys["time_unit"] = "frame" if "frame_rate" in keys else _time_unit(guess, moves)
    if keys["time_unit"] == "frame" and "frame_rate" not in keys:
        keys["frame_rate"] = _frame_rate(guess)
    if (guess.params.has_seconds or keys["time_unit"] != "frame") and spans_midnight(guess.rows, guess.params):
        _pass_midnight(guess)
        moves = _moves(guess)
    _keep_strides(guess)
    _choose_step(guess, moves)
    if "units" not in keys:
        keys["units"] = _units(guess, moves)
        moves = _moves(guess)
    if keys.get("heading") and "heading_unit" not in keys:
        _choose_heading_unit(guess, moves)
    params = guess.params
    if params.has_metres and params.has_seconds:
        speed = moves.brisk_speed / params.seconds_in_unit
        keys.setdefault("default_class", "pedestrian" if speed < 3 else "other" if speed < 7 else "vehicle")
    keys.setdefault("min_move", _min_move(moves))


def _min_move(moves: Moves) -> float | None:
    """Choose a length that jitter seldom reaches, and that an agent on its way covers in a small part of a step."""
    lengths, bends = np.hypot(*moves.shift.T), np.hypot(*moves.bend.T)
    if not lengths.any():
        return None
    jitter = np.quantile(bends[bends >= 0], 0.25) if (bends >= 0).any() else 0
    return rounded(max(0.1 * np.quantile(lengths[lengths > 0], 0.9), 2 * jitter), 2)


def _moves(guess: Guess) -> Moves:
    rows = guess.rows
    time, shift = moves_of(rows, guess.setting("units"))
    follows = ~np.isnan(time)
    bend = np.diff(np.where(follows[:, None], shift, np.nan), axis=0, prepend=np.nan)
    if not follows.any():
        track = " and ".join(guess.params.track)
        raise WayfanError(f"No track has two rows, with {track} as its id. Name it: --set data_params.track=COLUMN.")
    if len(strides := _different_strides(rows)):  # an average of them would be no scene's step
        usual = strides.index[np.isclose(strides, strides.quantile(0.5, interpolation="lower"), rtol=0.03)]
        follows &= rows["scene"].isin(usual).to_numpy()
    return Moves(time[follows], shift[follows], rows["heading"].to_numpy()[follows], bend[follows])


def _different_strides(*splits: pd.DataFrame) -> pd.Series:
    """Give each scene's time between rows, if the scenes are regular, but not all alike. Otherwise give none."""
    gaps = pd.concat(gaps_of(rows).assign(split=split) for split, rows in enumerate(splits) if len(rows))
    gaps = gaps[gaps.groupby(["split", "scene"], observed=True)["gap"].transform("size") >= FEW_MOVES]
    steps = gaps["gap"] / gaps["stride"]
    misses = (np.abs(steps - np.maximum(np.rint(steps), 1)) >= 0.03).mean()
    found = gaps.groupby(["split", "scene"], observed=True)["stride"].first().droplevel("split")
    return found if misses < 0.02 and found.max() > 1.05 * found.min() else found.iloc[:0]


def _keep_strides(guess: Guess) -> None:
    """Make each scene's own stride a step, unless the clock is in known seconds and the test asks for no rows."""
    params = guess.params
    strides = _different_strides(guess.rows, guess.test_rows)
    if strides.empty or "step_by" in guess.keys:
        return
    fact = f"The scenes' rows lie {strides.min():g} to {strides.max():g} apart in {params.time}, each at its own stride"
    if params.has_seconds and not (params.template or params.test_windows == "blanks"):
        guess.keys.setdefault("max_gap", rounded(1.1 * strides.max() * params.seconds_in_unit, 2))
        guess.notes.append(f"{fact}. They are resampled to the usual one. To keep them, set step_by to stride.")
    else:
        guess.keys["step_by"] = "stride"
        guess.notes.append(f"{fact}, which is taken for one step. To resample them to one clock, set step_by to time.")


def _time_unit(guess: Guess, moves: Moves) -> str | None:
    """Find the unit that the name says, or that the values do by being dates."""
    column = guess.params.time
    times = guess.rows["time"]
    step = moves.step
    named = guess.unit_of(column)
    is_whole = bool((times % 1 == 0).all())
    if named in SECONDS_IN or (named == "frame" and is_whole):
        return str(named)
    if 20_000 < times.median() < 80_000 and step < 0.003:
        guess.notes.append(f"{column} is read as a spreadsheet's dates, which count days. If not, set time_unit.")
        return "days"
    units = [unit for unit in ("s", "ms", "us", "ns") if 1e-3 <= step * SECONDS_IN[unit] <= LONGEST_STEP]
    if since_1970 := [unit for unit in units if 3e8 < times.median() * SECONDS_IN[unit] < 5e9]:
        return since_1970[0]
    if is_whole and guess.stated_frame_rates:
        return "frame"
    if _asks_seconds(guess):
        guess.details.append(f"{column} is read as seconds, which the sample submission counts. If not, set time_unit.")
        return "s"
    guess.details.append(
        f"The unit of {column} is not in the data, so times are in that unit. To name it, set time_unit."
    )
    return None


def _asks_seconds(guess: Guess) -> bool:
    sheet = guess.template
    return sheet is not None and any(re.search(IN_SECONDS, name) for name in sheet.table.columns)


def _frame_rate(guess: Guess) -> float | None:
    stated = " and ".join(f"{rate:g} in {name}" for rate, name in guess.stated_frame_rates.items())
    if len(guess.stated_frame_rates) > 1:
        raise WayfanError(f"The frame rate is {stated}. Give `wayfan init` files of one rate.")
    if stated:
        guess.notes.append(f"The frame rate is {stated}.")
        return next(iter(guess.stated_frame_rates))
    if rate := guess.usual_frame_rate:
        guess.notes.append(f"The frame rate is that data set's usual {rate} a second: see frame_rate.")
    else:
        guess.notes.append("The frame rate is not in the data, so times are in frames. For seconds, set frame_rate.")
    return rate


def _pass_midnight(guess: Guess) -> None:
    """Let times of day run past midnight, which would otherwise put a track's end before its start."""
    params = guess.params
    if "wraps_at_midnight" not in guess.keys:
        guess.keys["wraps_at_midnight"] = True
        guess.rows = read_rows(guess.tables, guess.params)
    if spans_midnight(guess.rows, params):
        guess.notes.append(f"{params.time} has no date. If a scene of over 16 hours runs past midnight, add the date.")
    else:
        guess.notes.append(f"{params.time} is taken for a time of day that passes midnight: see wraps_at_midnight.")


def _choose_step(guess: Guess, moves: Moves) -> None:
    if "step_seconds" in guess.keys:
        return
    params = guess.params
    step = moves.step * params.seconds_in_unit
    steps = moves.time * params.seconds_in_unit
    if params.has_seconds and step > LONGEST_STEP:
        raise WayfanError(
            f"The rows of a track lie {step / DAY:,.0f} days apart, with {' and '.join(params.scene)} as the scene, "
            f"{' and '.join(params.track)} as the track and {params.time} in {params.time_unit}. Correct "
            "data_params.scene, track or time_unit; or if that step is right, set step_seconds."
        )
    has_blanks = guess.keys.get("test_windows") == "blanks"  # each of which needs a step
    is_fast = params.has_seconds and 1 / step > FASTEST_RATE + 0.01
    if is_fast and guess.keys.get("step_by") != "stride" and not has_blanks:
        stride = round(1 / step / THINNED_RATE)
        guess.notes.append(f"The rows come at {1 / step:.0f} Hz, and are thinned to one in {stride}.")
        step *= stride
    elif not moves.is_even:
        span = f"{steps.min():.3g} to {steps.max():.3g} {params.symbols.time}"
        guess.notes.append(f"The steps are uneven, from {span}, and are resampled.")
        guess.keys.setdefault("max_gap", rounded(np.clip(1.1 * np.quantile(steps, 0.999), 2 * step, 6 * step), 2))
    guess.keys["step_seconds"] = rounded(step, 6 if moves.is_even else 2)


def _units(guess: Guess, moves: Moves) -> str | list[int] | None:
    """Find the unit of positions whose names do not say, if anything else does."""
    x = guess.keys["x"]
    y = guess.keys["y"]
    points = guess.rows[["x", "y"]].to_numpy()
    may_be_degrees = np.abs(points).max() <= 180
    if may_be_degrees and np.ptp(points, axis=0).max() < min(0.5, np.abs(points).mean() / 20):
        raise WayfanError(
            f"{x} and {y} may be longitude and latitude, or lengths in a very small area. Say which: "
            "--set data_params.units=degrees, or --set data_params.units=m, or null for a unit that is not known."
        )
    low, high = np.quantile(points, [0.01, 0.99], axis=0)
    if (low > -0.1).all() and (high < 1.1).all():
        if guess.keys.get("wide") and guess.rows["track"].str.match("home|away|ball").any():
            guess.notes.append("Positions run from 0 to 1, and are taken to span a pitch of 105 by 68 m: see units.")
            return list(FOOTBALL_PITCH)
        guess.notes.append("Positions run from 0 to 1. If they span a field, give its metres: units=[105, 68].")
    if names.is_corner(x):
        return "px"
    if unit := _unit_by_speeds(guess, moves):
        return unit
    guess.notes.append(
        f"The unit of {x} and {y} is not known, so scores are in that unit. To name it, set units."
        + (" If they are longitude and latitude, set it to degrees." if may_be_degrees else "")
    )
    return None


def _unit_by_speeds(guess: Guess, moves: Moves) -> str | None:
    """Find the one unit in which the moves agree with a column of speeds whose name says its unit."""
    params = guess.params
    for column, (ending, scale) in product(guess.columns if params.has_seconds else (), _SPEED_UNITS.items()):
        if re.fullmatch(f"(ground_?)?(speed|velocity|vel|v)_({ending})", column) and guess.sample.is_numeric(column):
            stated = scale * pd.Series(guess.sample.numbers(column, may_be_empty=True)).quantile(0.9)
            measured = moves.brisk_speed / params.seconds_in_unit
            fitting = [unit for unit, metres in METRES.items() if abs(metres * measured - stated) < 0.04 * stated]
            if fitting:
                guess.notes.append(f"Positions are in {fitting[0]}, as the moves then agree with {column}.")
                return fitting[0]
    return None


def _choose_heading_unit(guess: Guess, moves: Moves) -> None:
    """Choose the convention under which headings point the way that agents go."""
    column = guess.params.heading or ""
    units = {"radians": ("radians",), "degrees": ("degrees", "compass")}.get(guess.unit_of(column) or "")
    agreement = {unit: _agreement(moves, unit) for unit in units or get_args(HeadingUnit)}
    best, *others = sorted(agreement, key=agreement.__getitem__, reverse=True)
    if agreement[best] < 0.6:
        guess.notes.append(
            f"{column} is not used as the heading: in no usual convention does it point where agents go."
        )
        guess.keys["heading"] = None
        return
    guess.keys["heading_unit"] = best
    if close := [unit for unit in others if agreement[unit] > agreement[best] - 0.1]:
        guess.notes.append(f"{column} is read as {best}, though {close[0]} fits nearly as well: see heading_unit.")


def _agreement(moves: Moves, unit: str) -> float:
    """Measure the mean cosine between the heading and the course, over the longer half of the moves."""
    heading = in_radians(moves.heading, unit)
    (east, north) = moves.shift.T
    length = np.hypot(east, north)
    counts = (length >= np.median(length)) & (length > 0) & np.isfinite(heading)
    return float(np.cos(heading - np.arctan2(north, east))[counts].mean()) if counts.any() else 0
