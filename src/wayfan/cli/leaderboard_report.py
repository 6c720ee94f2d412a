"""The leaderboard as plain text: a section for each group of runs that were scored alike."""

from wayfan.cli.tables import interval, table
from wayfan.experiment.yaml_files import flow_yaml
from wayfan.metrics.scores import Scores, figure
from wayfan.workflows.leaderboard.public import tracking
from wayfan.workflows.leaderboard.ranking import contests

KEYS_SHOWN = 6
_VERDICTS = {True: "beyond noise", False: "within noise", None: "unknown"}


def leaderboard_report(entries: list[Scores]) -> str:
    sections = []
    for runs in contests(entries):
        if "samples" in runs[0]:
            lines = [*_scores(runs), *_gaps(runs), *_settings(runs)]
        else:
            titles = {False: "Not scored yet", True: "Refitted with nothing held out, so never scored"}
            names = {kind: [entry["run"] for entry in runs if entry["is_refit"] == kind] for kind in titles}
            lines = [f"{title}: {', '.join(names[kind])}" for kind, title in titles.items() if names[kind]]
        sections.append("\n".join([*lines, *_public(runs)]))
    return "\n\n".join(sections) or "There are no runs in this folder yet."


def _scores(runs: list[Scores]) -> list[str]:
    first = runs[0]
    metric = first["metric"]
    if baseline := next((entry["baseline"] for entry in runs if "baseline" in entry), None):
        runs = [*runs, {"run": "(constant velocity)", "model_type": "", **baseline}]
    rows = [("run", "model", metric, "95% by scene", "minADE", "minFDE", "best epoch", "training")]
    for entry in runs:
        epochs = entry["fold_epochs"].values() if "fold_epochs" in entry else [entry.get("epoch", "-")]
        rows.append(
            (
                entry["run"],
                entry["model_type"],
                figure(entry[metric], metric),
                interval(entry.get("ci95"), metric),
                f"{entry['min_ade']:.3f}",
                f"{entry['min_fde']:.3f}",
                ",".join(map(str, epochs)),
                f"{entry['train_seconds']:,.0f} s" if "train_seconds" in entry else "-",
            )
        )
    samples = f"{first['samples']:,} {'simulated ' if first['simulated'] else ''}samples"
    return [f"{samples} of {first['root'] or 'the demo'}, {first['horizon'][0]} steps ahead", table(rows, 2)]


def _gaps(runs: list[Scores]) -> list[str]:
    if len(runs) < 2:
        return []
    metric = runs[0]["metric"]
    rows = [("Gaps", "to the best", "95% paired by scene", "", "to the run above", "")]
    for entry in runs[1:]:
        best = entry["behind_best"]
        above = entry["behind_previous"]
        rows.append(
            (
                f"  {entry['run']}",
                figure(best["gap"], metric),
                interval(best["ci95"], metric),
                _VERDICTS[best["beyond_noise"]],
                figure(above["gap"], metric),
                _VERDICTS[above["beyond_noise"]],
            )
        )
    lines = [table(rows)]
    if older := [entry["run"] for entry in runs if "jackknife" not in entry]:
        lines.append(f"  `predict.py RUN` adds the scores by scene that these lack: {', '.join(older)}.")
    spreads = [f"{entry['run']} {figure(entry['seeds']['std'], metric)}" for entry in runs if "seeds" in entry]
    advice = f"The standard deviation over seeds: {', '.join(spreads)}." if spreads else "`--seeds` measures theirs."
    return [*lines, f"  This noise is that of the scenes, not of the seeds. {advice}"]


def _settings(runs: list[Scores]) -> list[str]:
    """The first trained run is shown with its own values of every key in which another differs from it."""
    trained = [entry for entry in runs if "settings" in entry]
    if len(trained) < 2:
        return []
    width = max(len(entry["run"]) for entry in trained)
    lines = [f"Settings that differ from those of {trained[0]['run']}"]
    for entry in trained:
        pairs = [
            f"{key}={value:.3g}" if isinstance(value, float) else f"{key}={flow_yaml(value):.60}"
            for key, value in entry["settings"].items()
        ]
        if len(pairs) > KEYS_SHOWN:
            pairs[KEYS_SHOWN:] = [f"and {len(pairs) - KEYS_SHOWN} more"]
        lines.append(f"  {entry['run']:{width}}  {', '.join(pairs) or 'none'}")
    return lines


def _public(runs: list[Scores]) -> list[str]:
    metric = runs[0]["metric"]
    if not (notes := [note for entry in runs for note in entry["public"]]):
        return []
    rows = [("Submissions", "validation", "public")]
    for note in notes:
        validation = "-" if note["validation"] is None else figure(note["validation"], metric)
        rows.append((f"  {note['submission']}", validation, f"{note['public']:g}"))
    lines = [table(rows)]
    if found := tracking(notes):
        lines.append(
            f"  Validation orders {found.pairs_in_order} of {found.pairs} pairs as the public score does. The public "
            f"score is {figure(abs(found.offset), metric)} {'higher' if found.offset > 0 else 'lower'} on average, "
            f"give or take {figure(found.spread, metric)}."
        )
    return lines
