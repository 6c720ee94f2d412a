"""Tell whether a column seems to hold the future: by its name, or by how much it says of moves not yet made."""

import re
from dataclasses import dataclass
from functools import cache, partial
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from wayfan.core.frames import wrap_angle
from wayfan.core.units import Units
from wayfan.datasets import motion
from wayfan.datasets.table.jumps import moves_of

Quantity = Literal["number", "angle", "category"]

MAX_ROWS = 5_000  # that a probe is fitted to
MIN_ROWS = 200
MOST_LEVELS = 5  # of a number that is judged as a category
NEARLY_ALL = 0.9
_SMOOTH = 0.01  # radians, by which a heading's turn changes from step to step
_LONGEST_GAP = 6  # steps, that a probe interpolates
_LAGS = np.array([0, 1, 2, 3, 4, 6, 8, 10, 12, 14, 16, 20, 24, 32, 48, 64, 96])  # of the positions that a probe knows
_WORDS = re.compile(r"(^|_)(future|next|final|last|end|exit|dest\w*|remaining|outcome|result|gt|will|ahead|total)(_|$)")


@dataclass(frozen=True)
class Probe:
    """A linear fit of one coming move, from all the moves before it."""

    start: int  # steps from the row whose value is judged to the start of the move
    length: int  # steps
    limit: float  # the share that a column may explain of what the earlier moves leave unexplained


# A sensor knows the present better than positions do, so it explains much of the next move, though not all. Once that
# move is known too, it says little of the one after. A value that was smoothed over later rows still does.
_MEASUREMENT_PROBES = (Probe(0, 1, NEARLY_ALL), *(Probe(steps, steps, 0.3) for steps in (1, 2, 3, 5, 8, 14, 25)))
# A signal, such as a blinker, rightly tells of later moves. It is suspect only if it mostly settles the next ones.
_SIGNAL_PROBES = (Probe(0, 1, 0.5), Probe(0, 10, 0.5))


class Foresight:
    """Judges columns against the moves in `rows`, which are as `read_rows` gives them."""

    def __init__(self, rows: pd.DataFrame, units: Units) -> None:
        self._ends = rows.groupby(["scene", "track"], observed=True)[["x", "y"]].transform("last").to_numpy()
        self._is_before_end = self._ends != rows[["x", "y"]].to_numpy()
        self._rounding = 1e-5 * np.ptp(rows[["x", "y"]].to_numpy(), axis=0).max()
        time, shift = moves_of(rows, units)
        steps = time / pd.Series(time).median()
        is_first = ~(steps <= _LONGEST_GAP)
        clock = np.where(is_first, 1, steps).cumsum()
        move = np.quantile(np.hypot(*shift[~np.isnan(time)].T), 0.9) or 1  # a brisk one
        place = np.nan_to_num(shift / move).cumsum(0) @ [1, 1j]
        self._paths = _Paths(place, clock, *motion.frames_around(clock, is_first))
        self._fit = cache(partial(_fit_moves, self._paths))

    def reason(self, column: str, values: np.ndarray, quantity: Quantity) -> str | None:
        """Say why the column seems to hold the future, if it does. Angles are in radians."""
        if _WORDS.search(column):
            return "its name says so"
        if (levels := pd.Series(values).nunique()) < 2:
            return None
        if quantity == "number" and self._is_last_position(values):
            return "it is where its track ends"
        if quantity == "number" and levels <= MOST_LEVELS:
            quantity = "category"
        for probe in _SIGNAL_PROBES if quantity == "category" else _MEASUREMENT_PROBES:
            if (fit := self._fit(probe)) is None:
                continue
            shares = fit.explained_shares(values, quantity)
            if (shares > fit.limits).any():
                if probe.start and quantity == "angle" and _is_present_course(self._paths, values, probe.start + 2):
                    continue  # very smooth tracks are foretold even by a true heading
                return f"it explains {shares.max():.0%} of a coming move, beyond what the track's earlier moves do"
        return None

    def _is_last_position(self, values: np.ndarray) -> bool:
        matches = np.isclose(values[:, None], self._ends, rtol=1e-7, atol=self._rounding) & self._is_before_end
        return bool((matches.sum(0) > 0.8 * self._is_before_end.sum(0)).any())


@dataclass(frozen=True)
class _Paths:
    """All tracks, end to end. A run is a stretch of one track with no long gap."""

    place: np.ndarray  # complex [N], in brisk moves
    clock: np.ndarray  # [N], in steps
    behind: np.ndarray  # [N], steps from the start of the row's run
    ahead: np.ndarray  # [N], steps to its end

    def places(self, rows: np.ndarray, offsets: ArrayLike) -> np.ndarray:
        """Interpolate where each row's agent is so many steps later: complex [rows, offsets]."""
        return np.interp(self.clock[rows, None] + offsets, self.clock, self.place)

    def rows(self, rows: np.ndarray, offsets: ArrayLike) -> np.ndarray:
        """Find the latest row at each of those times: int [rows, offsets]."""
        return np.searchsorted(self.clock, self.clock[rows, None] + offsets + 0.01) - 1

    def moving_rows(self, behind: int, ahead: int, stride: int) -> np.ndarray:
        """Choose evenly spaced rows of moving agents with that much room in their run; none if there are too few."""
        rows = np.flatnonzero((self.behind + 0.01 >= behind) & (self.ahead + 0.01 >= ahead))
        length = np.abs(np.diff(self.places(rows, [-stride, 0])))[:, 0]
        rows = rows[length > 0.2 * pd.Series(length).quantile(0.9)]
        return rows[:: -(-len(rows) // MAX_ROWS)] if len(rows) >= MIN_ROWS * stride else rows[:0]


@dataclass(frozen=True)
class _Fit:
    """A probe at M rows of moving agents, for A aspects of the coming move."""

    shown: np.ndarray  # int [M, 4]: each row, and earlier ones whose values a model would see too
    course: np.ndarray  # complex [M]: the agent's recent move
    basis: np.ndarray  # [M, K], orthonormal: it spans what the earlier moves tell
    surprise: np.ndarray  # [M, A]: what they leave unexplained
    limits: np.ndarray  # [A]

    def explained_shares(self, values: np.ndarray, quantity: Quantity) -> np.ndarray:
        """Return the column's partial R squared [A]."""
        inputs = values[self.shown]
        if quantity == "category":  # of which a model sees only the present one
            inputs = pd.get_dummies(inputs[:, 0], dummy_na=True).to_numpy(float)
        elif quantity == "angle":
            angle = wrap_angle(inputs - np.angle(self.course)[:, None])
            inputs = np.column_stack([angle, np.sin(angle) * np.abs(self.course)[:, None]])
        news = _left_by(self.basis, _standardised(inputs))
        fitted = news @ np.linalg.lstsq(news, self.surprise, rcond=1e-6)[0]
        return fitted.var(0) / self.surprise.var(0)


def _fit_moves(paths: _Paths, probe: Probe) -> _Fit | None:
    """Fit a probe, if enough rows have room for it."""
    stride = max(probe.start, 1)
    offsets = probe.start + np.r_[probe.length, -_LAGS[max(4 * stride, 6) >= _LAGS]]
    now = paths.moving_rows(max(-offsets[-1], 3 * stride), offsets[0], stride)
    if not len(now):
        return None
    moves = -np.diff(paths.places(now, offsets))
    change = np.abs(moves[:, 0] / probe.length - moves[:, 1])
    is_usual = change <= np.quantile(change, 0.98)  # a few jumps would decide the whole fit
    now = now[is_usual]
    moves = moves[is_usual]
    course = np.diff(paths.places(now, [-2 * stride, 0]))[:, 0]

    turned = moves * np.exp(-1j * np.angle(course))[:, None]
    aspects = np.stack([moves.real, moves.imag, np.abs(moves), turned.real, turned.imag, np.angle(turned)], 1)
    past = np.column_stack([aspects[..., 1:].reshape(len(now), -1), paths.place[now].real, paths.place[now].imag])
    from scipy.linalg import orth  # slow to import

    basis = orth(_standardised(past), 1e-8)
    coming = aspects[..., 0]
    surprise = _left_by(basis, coming - coming.mean(0))
    is_uncertain = surprise.var(0) > 1e-6 * np.square(coming).mean(0) + 1e-12
    # Where a move is mostly jitter, a sensor explains much of it just by knowing where the agent truly is.
    jitter = np.diff(aspects[..., 1:4], 2).std(0)[:, 0] / np.sqrt(20)
    is_jitter = (surprise.std(0) < 3 * jitter)[[0, 1, 2, 3, 4, 4]] & (probe.start > 0)
    limits = np.where(is_jitter, NEARLY_ALL, probe.limit)
    shown = paths.rows(now, -stride * np.arange(4))
    return _Fit(shown, course, basis, surprise[:, is_uncertain], limits[is_uncertain])


def _is_present_course(paths: _Paths, angles: np.ndarray, reach: int) -> bool:
    """Tell whether angles [N] smoothly follow the course, neither ahead of it nor flatter in its bends."""
    now = paths.moving_rows(reach, reach, 1)
    around = wrap_angle(angles[paths.rows(now, [-reach, -1, 1, reach])] - angles[now, None])
    error = wrap_angle(np.angle(np.diff(paths.places(now, [-1, 1]))[:, 0]) - angles[now])
    slope = (around[:, 3] - around[:, 0]) / (2 * reach)
    bend = around @ [1, -1, -1, 1] / (2 * (reach**2 - 1))
    is_usable = np.isfinite(slope + bend) & (np.abs(error) < 1)
    if is_usable.sum() < MIN_ROWS or (around[is_usable, 1:3].sum(1)).std() > _SMOOTH:
        return False
    inputs = np.column_stack([slope, bend, np.ones(len(now))])[is_usable]
    # An average over a window errs by the window's mean times the slope, and by its variance times the bend.
    (lead, variance, _), *_ = np.linalg.lstsq(inputs, -error[is_usable], rcond=1e-4)
    return bool(lead < 1 and variance < 1)


def _standardised(inputs: np.ndarray) -> np.ndarray:
    """Give each column of [M, K] a mean of 0 and a deviation of 1. Empty cells take the mean."""
    known = np.ma.masked_invalid(inputs)
    return np.ma.filled((known - known.mean(0)) / np.ma.maximum(known.std(0), 1e-9), 0)


def _left_by(basis: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return columns - basis @ (basis.T @ columns)
