"""What kind of situation each sample is: the columns that errors are sliced by."""

from itertools import pairwise

import numpy as np
import pandas as pd

from wayfan.core.batch import Batch
from wayfan.core.errors import WayfanError, suggest
from wayfan.core.scene import Kind
from wayfan.core.settings import rounded
from wayfan.data.inputs.agents import KIND, VALID, VELOCITY
from wayfan.data.samples import Samples
from wayfan.tasks.baseline import state_batches

MAX_SAMPLES = 200_000
SLICES = ("speed", "turning", "kind", "history")
SPEED_EDGES = (0, 0.2, 1, 2, 5, 10, 15)  # m/s: walking and driving both spread over several bands
STILL_METRES = 1.0
TURN_DEGREES = 20
BACK_DEGREES = 135

_TURNINGS = ("still", "straight", "left", "right", "back", "no future")
KINDS = tuple(kind.name.lower() for kind in Kind if kind != Kind.CLUTTER)


def describe_samples(samples: Samples, limit: int = MAX_SAMPLES) -> pd.DataFrame:
    """The ids and traits of up to `limit` evenly spaced samples, indexed by sample number.

    They are those of `Evaluation.cases`, and need no run.

    Args:
        samples: A split from `open_split`.
        limit: The most samples to describe.

    Example:
        >>> analysis.describe_samples(wayfan.open_split(experiment, "train"))["speed"].median()
    """
    return traits_of(samples, samples.evenly_spaced(limit))


def traits_of(samples: Samples, numbers: np.ndarray) -> pd.DataFrame:
    still = STILL_METRES * (1 if samples.layout.symbols.length == "m" else samples.layout.window.scales.length)
    frames = [_traits(batch, still) for batch in state_batches(samples, numbers)]
    return pd.concat(frames).set_axis(pd.Index(numbers, name="case"))


def slice_labels(cases: pd.DataFrame, by: str) -> pd.Series:
    """The group of each case. Speeds and history lengths are cut into bands."""
    if by == "speed":
        speeds = _speed_edges(cases[by])
        names = [*(f"{low:g} to {high:g}" for low, high in pairwise(speeds)), f"{speeds[-1]:g} or more"]
        return pd.cut(cases[by], [*speeds, np.inf], right=False, labels=names)
    if by == "history":
        full = int(cases[by].max())
        edges = sorted({0, 1, -(-full // 2), full, full + 1})
        names = [f"{low}" if high == low + 1 else f"{low} to {high - 1}" for low, high in pairwise(edges)]
        return pd.cut(cases[by], edges, right=False, labels=names)
    if by not in cases:
        raise WayfanError(f"The cases have no column '{by}'. {suggest(by, cases.columns)}")
    return cases[by]


def telling_slices(cases: pd.DataFrame) -> list[str]:
    """Those of `SLICES` that divide these cases, with no slice that holds over 99%; or the first, if none does."""
    return [by for by in SLICES if slice_labels(cases, by).value_counts(normalize=True).max() <= 0.99] or [SLICES[0]]


def _speed_edges(speed: pd.Series) -> np.ndarray:
    """Traffic's bands, moved by powers of ten; or quantiles, where most would share the last band, as aircraft do."""
    brisk = speed.quantile(0.9)
    edges = np.multiply(SPEED_EDGES, 1 if not brisk or 0.3 < brisk < 60 else 10 ** np.rint(np.log10(brisk / 10)))
    if speed.median() > edges[-1]:
        return np.unique([0, *(rounded(edge) for edge in speed.quantile([0.1, 0.3, 0.5, 0.7, 0.9]))])
    return edges


def _traits(batch: Batch, still: float) -> pd.DataFrame:
    now = batch.agent_state[:, 0]
    flags = now[:, KIND]
    kind = np.where(flags.any(1), flags.argmax(1), KINDS.index("other"))
    distance, turn = _distance_and_turn(batch.target, batch.target_valid)
    return pd.DataFrame(
        {
            "scene_id": batch.scene_id,
            "track_id": batch.track_id,
            "timestamp": batch.timestamp,
            "kind": pd.Categorical.from_codes(kind, KINDS),
            "speed": np.hypot(*now[:, VELOCITY].T).astype(np.float64),
            "history": np.count_nonzero(batch.agent_state[:, 1:, VALID], axis=1),
            "future": batch.target_valid.sum(1),
            "distance": distance,
            "turning": _turning(distance, turn, still),
        }
    )


def _distance_and_turn(target: np.ndarray, valid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Metres to the last available point, and the degrees from the agent's heading to its path's farther half.

    The path is halved by distance, not by time, so that the jitter of an agent that has stopped is not read as a turn.
    """
    rows = np.arange(len(target))
    path = np.pad(target.astype(np.float64).view(np.complex128)[..., 0], ((0, 0), (1, 0)))
    seen = np.pad(valid, ((0, 0), (1, 0)), constant_values=True)
    end = path[rows, _last_true(seen)]
    middle = path[rows, _last_true(seen & (np.abs(path) <= np.abs(end)[:, None] / 2))]
    return np.where(valid.any(1), np.abs(end), np.nan), np.angle(end - middle, deg=True)


def _last_true(flags: np.ndarray) -> np.ndarray:
    return flags.shape[1] - 1 - flags[:, ::-1].argmax(1)


def _turning(distance: np.ndarray, turn: np.ndarray, still: float) -> pd.Categorical:
    rules = {
        "no future": np.isnan(distance),
        "still": distance < still,
        "back": np.abs(turn) > BACK_DEGREES,
        "left": turn > TURN_DEGREES,
        "right": turn < -TURN_DEGREES,
    }
    return pd.Categorical(np.select(list(rules.values()), list(rules), "straight"), _TURNINGS)
