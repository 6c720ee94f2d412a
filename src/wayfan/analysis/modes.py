"""Whether a run's confidences mean what they say, and whether it uses all of its modes."""

import numpy as np
import pandas as pd
from scipy.special import softmax

from wayfan.analysis.errors import distances
from wayfan.analysis.evaluation import Evaluation
from wayfan.core.forecast import Forecast, Truth
from wayfan.metrics.joint import Worlds

DEAD_SHARE = 0.05  # of an even share, 1 / K
COLLAPSED_SHARE = 0.1  # of the likeliest mode's mean distance from the truth
_CASES_FOR_GAPS = 2000  # every pair of modes is compared, so a sample of the cases has to do


def calibration(run: Evaluation, bins: int = 10) -> pd.DataFrame:
    """Modes in bands of confidence, with their mean `confidence` and the share that `won`. The two should be equal.

    Bands hold about equally many modes, as with 20 modes nearly every confidence lies below 0.1.

    A mode wins as the metric rewards it. Under NLL that is by its posterior share, so that modes which coincide count
    as calibrated. Otherwise it is by being the nearest: at the last step for FDE, and on average for ADE. In a joint
    run a mode wins by being in the best world.

    Args:
        run: A run from `open_run`.
        bins: The number of bands.

    Example:
        >>> analysis.calibration(run)
    """
    has_future = np.flatnonzero(run.truth.valid.any(1))
    forecast = run.forecast.take(has_future)
    truth = run.truth.take(has_future)
    is_real = np.isfinite(forecast.log_confidence)
    confidence = forecast.confidence[is_real]
    if run.forecast.world is None:
        won = _wins(forecast, truth, run.metric)[is_real]
    else:  # the confidences are the worlds'
        worlds = Worlds(forecast, truth)
        won = (np.take_along_axis(worlds.mode, worlds.best[:, None], 1) == np.arange(is_real.shape[1]))[is_real]
    edges = np.quantile(confidence, np.arange(1, bins) / bins)
    groups = pd.DataFrame({"confidence": confidence, "won": won}).groupby(np.searchsorted(edges, confidence))
    table = groups.mean()
    table.insert(0, "modes", groups.size())
    return table.reset_index(drop=True).rename_axis("band")


def mode_usage(run: Evaluation) -> pd.DataFrame:
    """One row for each of the model's modes, and for each fold, as every fold's model has an order of its own.

    It has the mode's mean `confidence`; the shares of cases in which it is the `likeliest` and the `nearest`; its
    `twin`, the mode that lies closest, and the mean `gap` to it in metres; and a `status`: dead, collapsed or ok.

    A mode is dead if its mean confidence, or the share of cases in which it is nearest, is under 5% of 1/K. It is
    collapsed if its gap is under 10% of the likeliest mode's mean error. These are the modes before any reduction.

    Args:
        run: A run from `open_run`.

    Example:
        >>> analysis.mode_usage(run)["status"].value_counts()
    """
    tables = {}
    start = 0
    for part in run.parts:
        rows = start + np.flatnonzero(run.truth.valid[start : start + len(part.numbers)].any(1))
        tables[part.fold] = _usage(run.unreduced.take(rows), run.truth.take(rows))
        start += len(part.numbers)
    return tables[None] if None in tables else pd.concat(tables, names=["fold"])


def _wins(forecast: Forecast, truth: Truth, metric: str) -> np.ndarray:
    """float [N, K]: how the metric shares each case among the modes. The best confidences are the means of these."""
    distance = distances(forecast, truth)
    if metric == "nll":
        return softmax(forecast.log_confidence - np.square(distance).sum(2, np.float64) / 2, axis=1)
    last_step = truth.valid.shape[1] - 1 - truth.valid[:, ::-1].argmax(1)
    cost = distance[np.arange(len(truth)), :, last_step] if "fde" in metric else distance.sum(2)
    return np.eye(cost.shape[1])[cost.argmin(1)]


def _usage(forecast: Forecast, truth: Truth) -> pd.DataFrame:
    count = forecast.modes.shape[1]
    error = distances(forecast, truth).sum(2) / truth.valid.sum(1, keepdims=True)
    likeliest = forecast.log_confidence.argmax(1)
    gaps = _gaps(forecast.modes)
    table = pd.DataFrame(
        {
            "confidence": forecast.confidence.mean(0),
            "likeliest": np.bincount(likeliest, minlength=count) / len(truth),
            "nearest": np.bincount(error.argmin(1), minlength=count) / len(truth),
            "twin": pd.array(gaps.argmin(1) if count > 1 else [None], "Int64"),
            "gap": gaps.min(1) if count > 1 else np.nan,
        }
    )
    is_collapsed = table["gap"] < COLLAPSED_SHARE * error[np.arange(len(truth)), likeliest].mean()
    is_dead = table[["confidence", "nearest"]].min(axis=1) < DEAD_SHARE / count
    return table.assign(status=np.select([is_collapsed, is_dead], ["collapsed", "dead"], "ok")).rename_axis("mode")


def _gaps(modes: np.ndarray) -> np.ndarray:
    """[K, K]: the mean metres between each two of modes [N, K, T, 2]; infinite from a mode to itself."""
    some = modes[:: -(-len(modes) // _CASES_FOR_GAPS)]
    paths = some[..., 0] + 1j * some[..., 1]
    gaps = np.array([np.abs(paths - paths[:, [mode]]).mean((0, 2)) for mode in range(paths.shape[1])], np.float64)
    np.fill_diagonal(gaps, np.inf)
    return gaps
