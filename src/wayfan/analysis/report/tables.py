"""Data frames as rows of text, for the page's template to escape."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from wayfan.analysis.errors import by_slice, compare, scores
from wayfan.analysis.evaluation import Evaluation
from wayfan.analysis.traits import telling_slices
from wayfan.metrics.built_in import LABELS
from wayfan.metrics.joint import JOINT_LABELS
from wayfan.metrics.scores import figure
from wayfan.metrics.wording import Gauge

_SHARES = ("share_of_error", "confidence", "likeliest", "nearest", "won", "covered", "against baseline")
_SPECIALIST = ("nll", "ade_at_min_fde", "brier_min_fde", "rmse")  # shown only as the headline score


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[str]]
    is_number: list[bool]  # for each column


def table_of(frame: pd.DataFrame, run: Evaluation | None = None) -> Table:
    """Its index becomes the first columns. Those that are this run's metrics are written in the data's own unit."""
    frame = frame.reset_index()
    header = [(LABELS | JOINT_LABELS).get(name, name.replace("_", " ")) for name in frame]
    columns = [[_cell(name, value) for value in frame[name]] for name in frame]
    for place, name in enumerate(frame):
        if run is not None and name in run.values:
            header[place] = run.heading if name == run.metric else run.gauge(name).heading
            columns[place] = ["-" if np.isnan(value) else run.gauge(name).number(value) for value in frame[name]]
    is_number = [pd.api.types.is_numeric_dtype(dtype) for dtype in frame.infer_objects().dtypes]
    return Table(header, [list(row) for row in zip(*columns, strict=True)], is_number)


def whole_scores(*runs: Evaluation) -> pd.DataFrame:
    """Give `scores`, but of all held-out samples where the cases are only some of them."""
    rows = []
    for run in runs:
        if stored := run.whole_scores:
            low, high = stored.get("intervals", {}).get(run.metric) or (np.nan, np.nan)
            row = {name: stored.get(name, np.nan) for name in run.values} | {"low": low, "high": high}
            rows.append(pd.DataFrame(row, pd.Index([run.name], name="run")))
        else:
            rows.append(scores(run).drop(columns="cases"))
    return pd.concat(rows).astype(float)


def score_table(runs: Sequence[Evaluation], means: pd.DataFrame) -> Table:
    """`means` are the runs' `whole_scores`. The last is the baseline."""
    metric = runs[0].metric
    head = {
        "model": [run.model_type.replace("_", " ") for run in runs],
        "modes": [run.forecast.modes.shape[1] for run in runs],
        metric: means[metric],
        "95% interval": _intervals(means, runs[0].gauge()),
        "against baseline": means[metric] / (means[metric].iloc[-1] or np.nan) - 1,
    }
    others = _telling(means.drop(columns=["low", "high"]), metric).drop(columns=metric)
    return table_of(pd.DataFrame(head | dict(others)), runs[0])


def joint_table(runs: Sequence[Evaluation]) -> Table | None:
    """If one run is joint, the cases that they share are whole moments, so all can be scored on worlds."""
    if not any(run.is_joint for run in runs):
        return None
    joint = [run if run.is_joint else replace(run, is_joint=True) for run in runs]
    return table_of(scores(*joint).filter(JOINT_LABELS), joint[0])


def pair_table(best: Evaluation, others: Sequence[Evaluation]) -> Table:
    """How much better the best run is than each of the others."""
    gains = pd.concat([compare(best, other) for other in others])
    by_scene = [compare(best, other, "scene_id")["gain"] for other in others]
    columns = {
        "gain": list(map(best.gauge().amount, gains["gain"])),
        "95% interval": _intervals(gains, best.gauge()),
        "better in": [f"{(gain > 0).sum():,} of {len(gain):,} scenes" for gain in by_scene],
        "verdict": np.select([gains["low"].isna(), gains["low"] > 0], ["too few scenes", "yes"], "unclear"),
    }
    return table_of(pd.DataFrame(columns, pd.Index([other.name for other in others], name="against")))


def slice_table(run: Evaluation) -> Table:
    slices = {by: by_slice(run, by).rename(index=str) for by in telling_slices(run.cases)}
    return table_of(_telling(pd.concat(slices, names=["by", "slice"]), run.metric), run)


def case_table(run: Evaluation, cases: pd.DataFrame) -> Table:
    ids = cases[["scene_id", "track_id", "timestamp"]].astype(str)
    return table_of(ids.join(cases[["kind", "speed", "turning", "history", run.metric]]).rename(index=str), run)


def _telling(frame: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Leave out the scores that say nothing beside the headline one: repeats, and a miss rate that all but reach 1."""
    idle = [*_SPECIALIST, *JOINT_LABELS]
    idle += [name for name in LABELS if name in frame and np.allclose(frame[name], frame[metric], 1e-4, 0)]
    if "miss_rate" in frame and frame["miss_rate"].min() > 0.99:
        idle.append("miss_rate")
    return frame.drop(columns=[name for name in idle if name != metric], errors="ignore")


def _intervals(frame: pd.DataFrame, gauge: Gauge) -> list[str]:
    return [gauge.span(None if np.isnan(low) else (low, high)) for low, high in frame[["low", "high"]].to_numpy()]


def _cell(column: str, value: Any) -> str:
    if pd.isna(value):
        return "-"
    if isinstance(value, float):
        return f"{value:.1%}" if column in _SHARES else figure(value, column)
    return f"{value:,}" if isinstance(value, int | np.integer) else str(value)
