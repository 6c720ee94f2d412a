"""What `ensemble` and `fit` say of a blend."""

import math

from wayfan.core.progress import shows_details
from wayfan.core.terminal import duration, table
from wayfan.metrics.wording import TOO_FEW_SCENES, Gauge, counted_samples
from wayfan.workflows.ensemble import EnsembleResult
from wayfan.workflows.fit.fit import FitResult

MEMBERS_SHOWN = 12  # of a fit: those of most weight
_REDUCTION = "Reduced to {} modes by {}, at a temperature of {:g}."


def blend_report(result: EnsembleResult) -> list[str]:
    gain = result.gain
    weights = [f"{weight:.2f}" for weight in result.weights] if result.weights else ["-"] * len(result.members)
    how = [_REDUCTION.format(*result.reduction)] if result.reduction else []
    if gain is None or result.metrics is None:
        return [table([("run", "weight"), *zip(result.members, weights, strict=True)]), *how]
    gauge = Gauge.of(result.metrics, gain.metric)
    names = [f"{name} (best)" if index == gain.best_member else name for index, name in enumerate(result.members)]
    rows = [
        ("run", gauge.heading, "weight"),
        ("constant velocity", gauge.number(result.metrics["baseline"][gain.metric]), ""),
        *zip(names, map(gauge.number, gain.members), weights, strict=True),
        ("blend", gauge.number(gain.blend), ""),
    ]
    share = gain.gain / (abs(gain.members[gain.best_member]) or 1)
    scenes = "simulated scenes" if result.metrics["simulated"] else "scenes"
    rival = f"the best member's {result.modes} likeliest modes" if result.modes else "the best member"
    noise = f"95% interval by scene {gauge.span(gain.ci95)}" if gain.ci95 else TOO_FEW_SCENES
    return [
        table(rows),
        "",
        *how,
        f"Gain over {rival}: {gauge.amount(gain.gain)} ({share:.1%}), {noise}.",
        f"Scores are on {scenes} that the blend was not fitted on.",
    ]


def fit_report(result: FitResult) -> list[str]:
    gauge = Gauge.of(result.metrics)
    rows = [("run", gauge.heading, "weight", "time")]
    board = result.leaderboard
    folded = board.dropna(subset="weight").sort_values("weight", ascending=False, kind="stable")[MEMBERS_SHOWN:]
    if len(folded) < 2 or shows_details():
        folded = folded[:0]
    for row in board.drop(folded.index).to_dict("records"):
        score, weight, seconds = (None if math.isnan(row[key]) else row[key] for key in ("score", "weight", "seconds"))
        rows.append(
            (
                f"{row['run']} (blend)" if row["run"] == result.name else row["run"],
                "left out" if score is None else gauge.number(score),
                "" if weight is None else f"{weight:.2f}",
                "" if seconds is None else duration(seconds),
            )
        )
    if len(folded):
        rows.insert(-1, (f"{len(folded)} more members", "", f"{folded['weight'].sum():.2f}", ""))
    written = [f"Wrote {result.submission}, which passed the check."] if result.submission else []
    return [
        table(rows),
        "",
        f"Scores are on {counted_samples(result.metrics, result.metrics['simulated'])} that nothing was fitted on.",
        *written,
        f"Open {result.report} to see its forecasts.",
    ]
