"""Results as plain-text tables."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from wayfan.workflows.ensemble import EnsembleResult
    from wayfan.workflows.fit.fit import FitResult

TOO_FEW_SCENES = "from too few scenes to tell from noise"
_NEVER_WRAP = 10_000  # columns
_REDUCTION = "\nReduced to {} modes by: {}, at a temperature of {:g}."


def table(rows: Sequence[Sequence[str]], text_columns: int = 1) -> str:
    """Lay out cells as plain text, never as markup. The first columns are aligned left, and the others right."""
    from rich.console import Console  # late, so that --help is quick
    from rich.table import Table
    from rich.text import Text

    grid = Table.grid(padding=(0, 2))
    for column in range(len(rows[0])):
        grid.add_column(justify="left" if column < text_columns else "right")
    for row in rows:
        grid.add_row(*map(Text, row))
    console = Console(width=_NEVER_WRAP, color_system=None, force_jupyter=False)
    with console.capture() as captured:
        console.print(grid)
    return "\n".join(line.rstrip() for line in captured.get().splitlines())


def interval(bounds: Sequence[float] | None, metric: str) -> str:
    from wayfan.metrics.scores import figure

    return " to ".join(figure(bound, metric) for bound in bounds) if bounds else "-"


def blend_report(result: "EnsembleResult") -> str:
    from wayfan.metrics.scores import figure

    gain = result.gain
    weights = [f"{weight:.2f}" for weight in result.weights] if result.weights else ["-"] * len(result.members)
    how = _REDUCTION.format(*result.reduction) if result.reduction else ""
    if gain is None or result.metrics is None:
        return table([("member", "weight"), *zip(result.members, weights, strict=True)]) + how
    names = [f"{name} (best)" if index == gain.best_member else name for index, name in enumerate(result.members)]
    scores = [figure(score, gain.metric) for score in gain.members]
    rows = [
        ("member", "weight", gain.metric),
        *zip(names, weights, scores, strict=True),
        ("blend", "", figure(gain.blend, gain.metric)),
        ("constant velocity", "", figure(result.metrics["baseline"][gain.metric], gain.metric)),
    ]
    share = gain.gain / (abs(gain.members[gain.best_member]) or 1)
    scenes = "simulated scenes" if result.metrics["simulated"] else "scenes"
    rival = f"the best member's {result.modes} likeliest modes" if result.modes else "the best member"
    noise = f"95% interval by scene {interval(gain.ci95, gain.metric)}" if gain.ci95 else TOO_FEW_SCENES
    return (
        f"{table(rows)}{how}\nGain over {rival}, on {scenes} not used for the fit: "
        f"{figure(gain.gain, gain.metric)} ({share:.1%}), {noise}."
    )


def fit_report(result: "FitResult") -> str:
    from wayfan.metrics.scores import figure

    metrics = result.metrics
    metric = metrics["metric"]
    rows = [("run", metric, "weight", "seconds")]
    for row in result.leaderboard.to_dict("records"):
        score, weight, seconds = (None if math.isnan(row[key]) else row[key] for key in ("score", "weight", "seconds"))
        rows.append(
            (
                f"{row['run']} (blend)" if row["run"] == result.name else row["run"],
                "left out" if score is None else figure(score, metric),
                "" if weight is None else f"{weight:.2f}",
                "" if seconds is None else f"{seconds:.0f}",
            )
        )
    samples = f"{metrics['samples']:,} {'simulated ' if metrics['simulated'] else ''}samples"
    written = f"{result.submission}, which passed the check, and " if result.submission else ""
    return f"{table(rows)}\nScores are on {samples} that nothing was fitted on.\nWrote {written}{result.report}."
