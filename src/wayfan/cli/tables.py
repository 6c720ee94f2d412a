"""Results as plain-text tables."""

from collections.abc import Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wayfan.workflows.ensemble import BlendResult


def table(rows: Sequence[Sequence[str]], text_columns: int = 1) -> str:
    """The first columns are aligned left, and the others right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    aligns = [str.ljust] * text_columns + [str.rjust] * (len(widths) - text_columns)
    lines = (
        "  ".join(align(cell, width) for cell, width, align in zip(row, widths, aligns, strict=True)) for row in rows
    )
    return "\n".join(line.rstrip() for line in lines)


def figure(score: float, metric: str) -> str:
    """Distances to the millimetre, as good models differ by less than a centimetre."""
    return f"{score:.2f}" if metric == "nll" else f"{score:.3f}"


def interval(bounds: Sequence[float] | None, metric: str) -> str:
    return " to ".join(figure(bound, metric) for bound in bounds) if bounds else "-"


def blend_report(result: "BlendResult") -> str:
    gain = result.gain
    count = len(result.members)
    weights = [f"{weight:.2f}" for weight in result.weights] if result.weights else ["-"] * count
    if gain is None:
        return table([("member", "weight"), *zip(result.members, weights, strict=True)])
    names = [name + " (best)" * (index == gain.best_member) for index, name in enumerate(result.members)]
    scores = [figure(score, gain.metric) for score in gain.members]
    rows = [
        ("member", "weight", gain.metric),
        *zip(names, weights, scores, strict=True),
        ("blend", "", figure(gain.blend, gain.metric)),
    ]
    share = gain.gain / (gain.members[gain.best_member] or 1)
    return (
        f"{table(rows)}\nGain over the best member, on {'simulated ' * result.simulated}scenes not used for the fit: "
        f"{figure(gain.gain, gain.metric)} ({share:.1%}), 95% interval by scene {interval(gain.ci95, gain.metric)}."
    )


def leaderboard_report(entries: list[dict[str, Any]]) -> str:
    from wayfan.workflows.leaderboard import contest_of

    sections = []
    for _, group in groupby(entries, contest_of):
        first, *_ = runs = list(group)
        if "samples" not in first:
            sections.append("Not scored yet: " + ", ".join(entry["run"] for entry in runs))
            continue
        samples = f"{first['samples']:,} {'simulated ' * first['simulated']}samples"
        title = f"{samples} of {first['root'] or 'the demo'}, {first['horizon'][0]} steps ahead"
        header = ("run", "model", first["metric"], "95% by scene", "minADE", "minFDE", "best epoch", "training")
        sections.append(f"{title}\n{table([header, *map(_leaderboard_row, runs)], text_columns=2)}")
    return "\n\n".join(sections) or "There are no runs in this folder yet."


def _leaderboard_row(entry: dict[str, Any]) -> tuple[str, ...]:
    epochs = entry["fold_epochs"].values() if "fold_epochs" in entry else [entry.get("epoch", "-")]
    return (
        entry["run"],
        entry["model_type"],
        figure(entry[entry["metric"]], entry["metric"]),
        interval(entry["ci95"], entry["metric"]),
        f"{entry['min_ade']:.3f}",
        f"{entry['min_fde']:.3f}",
        ",".join(map(str, epochs)),
        f"{entry['train_seconds']:,.0f} s",
    )
