"""Read a table's units, rate and conventions off its values."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from wayfan.core.errors import WayfanError
from wayfan.formats.table import names
from wayfan.formats.table.params import SECONDS_IN
from wayfan.formats.table.rows import in_radians
from wayfan.formats.units import metres_in

ASSUMED_STEP = 0.1  # seconds between rows that have frame numbers alone
FASTEST_RATE = 50  # Hz; faster data is thinned to about 10
_METRES_IN_DEGREE = 111_195


@dataclass(frozen=True)
class Moves:
    """From each row to the next of its track."""

    time: np.ndarray  # [M], in the time column's unit
    shift: np.ndarray  # [M, 2], in metres as far as the units are known
    heading: np.ndarray  # [M], as written

    def speed(self, seconds_in_unit: float) -> float:
        """That of a brisk agent, in m/s."""
        return float(np.quantile(np.hypot(*self.shift.T) / self.time, 0.9)) / seconds_in_unit


def measured_keys(rows: pd.DataFrame, known: Mapping[str, Any], notes: list[str]) -> dict[str, Any]:
    """`known`, with the keys that it leaves open. The rows were read with it."""
    keys = dict(known)
    if "units" not in keys:
        _refuse_unnamed_degrees(rows, keys)
    moves = _moves(rows, keys)
    step, is_even = _usual_step(moves.time)
    if "time_unit" not in keys:
        keys["time_unit"] = "frame" if "frame_rate" in keys else _time_unit(keys["time"], rows, moves, step, notes)
    if keys["time_unit"] == "frame" and "frame_rate" not in keys:
        keys["frame_rate"] = _rounded(round(step) / ASSUMED_STEP or 1 / ASSUMED_STEP)
        notes.append(f"The frame rate is not in the data. {keys['frame_rate']:g} a second is assumed: set frame_rate.")
    seconds = SECONDS_IN.get(keys["time_unit"]) or 1 / keys["frame_rate"]
    keys = _resampling(moves.time * seconds, step * seconds, is_even, notes) | keys
    speed = moves.speed(seconds)
    if "units" not in keys:
        keys["units"] = _units(speed, notes)
        speed *= metres_in(keys["units"])
    if keys.get("heading") and "heading_unit" not in keys:
        keys |= _heading_keys(keys["heading"], moves, notes)
    default_class = "pedestrian" if speed < 3 else "other" if speed < 7 else "vehicle"
    return {"default_class": default_class, "min_move": 0.1 if speed < 7 else 0.5} | keys


def _moves(rows: pd.DataFrame, keys: Mapping[str, Any]) -> Moves:
    follows = rows.duplicated(["scene", "track"]).to_numpy()
    if not follows.any():
        raise WayfanError(
            f"No track has two rows, with {keys['track']} as its id. Name it: --set data_params.track=COLUMN."
        )
    later, units = rows[follows], keys.get("units", "m")
    change = rows[["time", "x", "y"]].diff()[follows].to_numpy()
    shift = change[:, 1:] * metres_in(units)
    if units == "degrees":
        shift = shift * _METRES_IN_DEGREE * np.stack([np.cos(np.radians(later["y"])), np.ones(len(later))], 1)
    return Moves(change[:, 0], shift, later["heading"].to_numpy())


def _refuse_unnamed_degrees(rows: pd.DataFrame, keys: Mapping[str, Any]) -> None:
    points = rows[["x", "y"]].to_numpy()
    if np.abs(points).max() <= 180 and np.ptp(points, axis=0).max() < min(0.5, np.abs(points).mean() / 20):
        raise WayfanError(
            f"{keys['x']} and {keys['y']} may be longitude and latitude, or metres in a very small area. "
            "Say which: --set data_params.units=degrees, or --set data_params.units=m."
        )


def _usual_step(steps: np.ndarray) -> tuple[float, bool]:
    """The step, and whether nearly all steps are whole multiples of it."""
    median = np.quantile(steps, 0.5, method="lower")
    step = float(steps[np.abs(steps / median - 1) < 0.25].mean())
    multiples = steps / step
    return step, bool(np.mean(np.abs(multiples - np.maximum(np.rint(multiples), 1)) < 0.03) > 0.98)


def _time_unit(column: str, rows: pd.DataFrame, moves: Moves, step: float, notes: list[str]) -> str:
    named, is_whole = names.unit_in(column), bool((rows["time"] % 1 == 0).all())
    if named in SECONDS_IN or (named == "frame" and is_whole):
        return str(named)
    if 20_000 < rows["time"].median() < 80_000 and step < 0.003:
        notes.append(f"{column} is read as a spreadsheet's dates, which count days. If it is seconds, set time_unit.")
        return "days"
    units = [unit for unit in ("s", "ms", "us", "ns") if 1e-3 <= step * SECONDS_IN[unit] <= 3600] or ["s"]
    since_1970 = [unit for unit in units if 3e8 < rows["time"].median() * SECONDS_IN[unit] < 5e9]
    if since_1970:
        return since_1970[0]
    if is_whole and step == 1:
        notes.append(
            f"{column} counts in ones, so it is read as a frame number. If it is seconds, set frame_rate to 1."
        )
        return "frame"
    unit = min(units, key=lambda unit: abs(np.log((moves.speed(SECONDS_IN[unit]) or 1) / 4)))
    if not is_whole and step < 1:
        unit = "s"
    others = " or ".join([other for other in units if other != unit] + ["frame"] * is_whole)
    notes += [
        f"{column} is read in {unit}, going by its steps and the speeds. If it is in {others}, set time_unit."
    ] * bool(others)
    return unit


def _resampling(steps: np.ndarray, step: float, is_even: bool, notes: list[str]) -> dict[str, Any]:
    keys = {"step_seconds": _rounded(step, 6 if is_even else 2)}
    if step < 1 / FASTEST_RATE - 1e-6:
        keys["step_seconds"] = _rounded(step * round(ASSUMED_STEP / step), 6 if is_even else 2)
        notes.append(f"The rows come at {1 / step:.0f} Hz, and are thinned to one in {round(ASSUMED_STEP / step)}.")
    elif not is_even:
        keys["max_gap"] = _rounded(min(max(1.1 * np.quantile(steps, 0.999), 2 * step), 6 * step), 2)
        notes.append(f"The steps are uneven, from {steps.min():.3g} to {steps.max():.3g} s, and are resampled.")
    return keys


def _units(speed: float, notes: list[str]) -> Any:
    if not speed or 0.02 < speed < 300:
        notes.append(
            f"Positions are taken for metres, which makes a brisk agent's speed {speed:.3g} m/s. If not, set units."
        )
        return "m"
    scale = 10.0 ** round(np.log10(3 / speed))
    notes.append(
        f"Agents cover {speed:.3g} units a second, so a unit is taken for {scale:g} m. If it is not, set units."
    )
    return scale


def _heading_keys(column: str, moves: Moves, notes: list[str]) -> dict[str, Any]:
    """The convention under which headings point the way that agents go."""
    length = np.hypot(*moves.shift.T)
    is_brisk = (length >= np.median(length)) & (length > 0) & np.isfinite(moves.heading)
    course, heading = np.arctan2(*moves.shift[is_brisk].T[::-1]), moves.heading[is_brisk]
    named = {"radians": ["radians"], "degrees": ["degrees", "compass"]}.get(
        str(names.unit_in(column)), ["radians", "degrees", "compass"]
    )
    agreement = {unit: np.cos(in_radians(heading, unit) - course).mean() if len(course) else 0 for unit in named}
    best, *others = sorted(agreement, key=agreement.__getitem__, reverse=True)
    if agreement[best] < 0.6:
        notes.append(f"{column} is not used as the heading: in no usual convention does it point where agents go.")
        return {"heading": None}
    if close := [unit for unit in others if agreement[unit] > agreement[best] - 0.1]:
        notes.append(f"{column} is read as {best}, though {close[0]} fits the motion nearly as well: see heading_unit.")
    return {"heading_unit": best}


def _rounded(value: float, digits: int = 6) -> float:
    return float(f"{value:.{digits}g}")
