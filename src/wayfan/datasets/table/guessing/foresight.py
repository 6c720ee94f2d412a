"""Tell whether a column seems to hold the future: by its name, or by how much it says of moves not yet made."""

import re

import numpy as np
import pandas as pd

from wayfan.datasets.features import feature_key

MAX_ROWS = 50_000
MIN_ROWS = 200
SUSPICIOUS_SHARE = 0.3  # of the variance that a track's past leaves unexplained
_PAST_STEPS = 4
_LEADS = (1, 10)  # rows ahead
_WORDS = re.compile(r"(^|_)(future|next|final|last|end|exit|dest\w*|remaining|outcome|result|gt|will|ahead|total)(_|$)")

_OWN_MOTION = re.compile(r"^[xy]?_?([va]|vel|velocity|speed|acc|accel|acceleration|jerk)_?([xyz]|lon|lat)?$")


class Foresight:
    """`rows` are as `read_rows` gives them, with the columns to be judged among their features."""

    def __init__(self, rows: pd.DataFrame) -> None:
        self._rows = rows
        self._tracks = rows.groupby(["scene", "track"], observed=True)[["x", "y"]]

    def reason(self, column: str, is_category: bool) -> str | None:
        """Why it seems to, if it does."""
        values = self._rows[feature_key(column)].to_numpy()
        if _WORDS.search(column):
            return "its name says so"
        if not is_category and self._is_last_position(values):
            return "it is where its track ends"
        share = max(self._explained_share(values, is_category, lead) for lead in _LEADS)
        if share > SUSPICIOUS_SHARE:
            return f"it explains {share:.0%} of a coming move, beyond what the track's past does"
        if not is_category and _OWN_MOTION.search(column):  # no fit can tell, if the positions were smoothed with it
            return "velocities and accelerations are often smoothed over later rows"
        return None

    def _is_last_position(self, values: np.ndarray) -> bool:
        last = self._tracks.transform("last").to_numpy()
        is_elsewhere = last != self._rows[["x", "y"]].to_numpy()
        matches = np.isclose(values[:, None], last, rtol=1e-7, atol=1e-3) & is_elsewhere
        return bool((matches.sum(0) > 0.8 * is_elsewhere.sum(0)).any())

    def _explained_share(self, values: np.ndarray, is_category: bool, lead: int) -> float:
        """The largest partial R squared, for the move along x, along y, its length, and its turn."""
        now = self._place(0)
        steps = np.column_stack([self._place(-back) - self._place(-back - 1) for back in range(_PAST_STEPS)])
        coming = self._place(lead) - now
        usable = np.flatnonzero(np.isfinite(values) & np.isfinite(coming) & np.isfinite(steps).all(1))
        if len(usable) < MIN_ROWS:
            return 0
        usable = usable[:: -(-len(usable) // MAX_ROWS)]
        moves = np.column_stack([coming, steps])[usable]
        turns = np.angle(moves[:, :-1] * moves[:, 1:].conj())
        described = np.stack([moves.real[:, :-1], moves.imag[:, :-1], np.abs(moves)[:, :-1], turns], 1)
        past = np.column_stack([described[..., 1:].reshape(len(moves), -1), now[usable].real, now[usable].imag])
        column = pd.get_dummies(values[usable]).to_numpy(float) if is_category else values[usable]
        future = described[..., 0]
        before = _unexplained(past, future)
        after = _unexplained(np.column_stack([past, column]), future)
        is_uncertain = before > 1e-6 * np.square(future).mean(0) + 1e-20
        return float((1 - after[is_uncertain] / before[is_uncertain]).max(initial=0))

    def _place(self, lead: int) -> np.ndarray:
        """complex [N]: where each row's track is so many rows later, or NaN."""
        x, y = self._tracks.shift(-lead).to_numpy().T
        return x + 1j * y


def _unexplained(inputs: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """The variance of each output that a linear fit leaves."""
    inputs = (inputs - inputs.mean(0)) / np.maximum(inputs.std(0), 1e-12)
    outputs = outputs - outputs.mean(0)
    return np.square(outputs - inputs @ np.linalg.lstsq(inputs, outputs, rcond=1e-8)[0]).mean(0)
