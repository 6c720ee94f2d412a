"""The leaderboard in words: one table for each group of runs that were scored alike."""

from collections import Counter
from collections.abc import Callable, Mapping
from itertools import groupby

from wayfan.cli.typesetting import Rows
from wayfan.core.errors import first_few
from wayfan.core.terminal import duration, table
from wayfan.experiment.yaml_files import flow_yaml
from wayfan.metrics.built_in import rewards_more_modes
from wayfan.metrics.intervals import MIN_SCENES, are_enough
from wayfan.metrics.scores import Scores
from wayfan.metrics.wording import Gauge, counted_samples
from wayfan.workflows.leaderboard.public import tracking

KEYS_SHOWN = 6
_TEXT_COLUMNS = 2
_VERDICTS = {True: "beyond noise", False: "within noise", None: "noise unknown"}


def with_sweeps_folded(entries: list[Scores], sweep_of: Mapping[str, str]) -> list[Scores]:
    """Keep the best trial of each sweep, and any that has a public score. `sweep_of` is by the trials' names."""
    counts = Counter((entry["contest"], sweep_of.get(entry["run"])) for entry in entries)
    kept = []
    for entry in entries:
        sweep = sweep_of.get(entry["run"])
        if sweep is not None and (trials := counts.pop((entry["contest"], sweep), 0)):
            kept.append(entry | {"trials": trials})
        elif sweep is None or entry["public"]:
            kept.append(entry)
    return kept


def leaderboard_report(entries: list[Scores], has_details: bool) -> str:
    sections = []
    for runs in _contests(entries):
        lines = [_title(runs[0]), table(_rows(runs), _TEXT_COLUMNS), *_missing_evidence(runs), *_seeds(runs)]
        sections.append([*lines, *_tracking(runs), *(_details(runs) if has_details else ())])
    sections.append(_unranked([entry for entry in entries if not entry["contest"]]))
    return "\n\n".join("\n".join(lines) for lines in sections if lines) or "There are no runs in this folder yet."


def typeset_leaderboard(entries: list[Scores], typeset: Callable[[str, Rows, int], str]) -> str:
    return "\n\n".join(typeset(_title(runs[0]), _rows(runs), _TEXT_COLUMNS) for runs in _contests(entries))


def _contests(entries: list[Scores]) -> list[list[Scores]]:
    return [list(runs) for contest, runs in groupby(entries, lambda entry: entry["contest"]) if contest]


def _gauge(runs: list[Scores]) -> Gauge:
    return Gauge.of(runs[0], runs[0]["ranked_by"])


def _title(first: Scores) -> str:
    samples = counted_samples(first, first["simulated"])
    title = f"{samples} of {first['root'] or 'the demo'}, {first['horizon'][0]} steps ahead"
    if rewards_more_modes(first["ranked_by"]):
        title += f", {first['modes']} mode{'' if first['modes'] == 1 else 's'}"
    return title + (f", in folds by {first['fold_group']}" if first["fold_group"] else "")


def _rows(runs: list[Scores]) -> Rows:
    """Give the header and the rows, without the columns that nothing fills."""
    gauge = _gauge(runs)
    metric = gauge.name
    rows = [["run", "model", gauge.heading, "95% by scene", "behind the best", "time", "public"]]
    for entry in runs:
        bounds, behind = entry.get("intervals", {}).get(metric), entry.get("behind_best")
        row = [
            entry["run"] + (f" (best of {entry['trials']})" if entry.get("trials", 1) > 1 else ""),
            entry["model_type"],
            gauge.number(entry[metric]),
            gauge.span(bounds) if bounds else "",
            f"{gauge.number(behind['gap'])}, {_VERDICTS[behind['beyond_noise']]}" if behind else "",
            duration(entry["train_seconds"]) if "train_seconds" in entry else "",
            "",
        ]
        rows.append(row)
        for note in _notes_in(metric, entry):
            if note["submission"] == entry["run"] and note["validation"] == entry[metric]:
                row[-1] = f"{note['public']:g}"
            else:  # another checkpoint, or the run as it was then
                then = "-" if note["validation"] is None else gauge.number(note["validation"])
                rows.append([note["submission"], "(as submitted)", then, "", "", "", f"{note['public']:g}"])
    if baseline := next((entry["baseline"] for entry in runs if metric in entry.get("baseline", {})), None):
        rows.append(["(constant velocity)", "", gauge.number(baseline[metric]), "", "", "", ""])
    return list(zip(*(column for column in zip(*rows, strict=True) if any(column[1:])), strict=True))


def _unranked(runs: list[Scores]) -> list[str]:
    def named(entry: Scores) -> str:
        remarks = [f"public {note['public']:g}" for note in entry["public"]]
        remarks += [f"and {entry['trials'] - 1} more trials"] if entry.get("trials", 1) > 1 else []
        return entry["run"] + (f" ({', '.join(remarks)})" if remarks else "")

    lines = []
    for is_refit, title in ((False, "Not scored yet"), (True, "Refitted with nothing held out, so never scored")):
        if names := [named(entry) for entry in runs if entry["is_refit"] == is_refit and not entry.get("stale")]:
            lines.append(f"{title}: {', '.join(names)}")
    return lines + [f"Stale: {named(entry)}, as {entry['stale']}." for entry in runs if entry.get("stale")]


def _missing_evidence(runs: list[Scores]) -> list[str]:
    """Say why intervals and verdicts are missing, where they are."""
    lines = []
    if few := [
        entry["effective_scenes"] for entry in runs if not are_enough(entry.get("effective_scenes", MIN_SCENES))
    ]:
        lines.append(
            f"  There are too few scenes to measure noise: they count as {few[0]} of equal size, and {MIN_SCENES} are "
            "needed. Hold out more, as with data_params.folds."
        )
    if lacking := [entry["run"] for entry in runs if not {"jackknife", "effective_scenes"} <= entry.keys()]:
        lines.append(f"  To measure the noise of {first_few(lacking)}, run `wayfan predict RUN`.")
    return lines


def _seeds(runs: list[Scores]) -> list[str]:
    gauge = _gauge(runs)
    seeded = [entry for entry in runs if "seeds" in entry and entry["metric"] == gauge.name]
    if spreads := [f"{entry['run']} {gauge.number(entry['seeds']['std'])}" for entry in seeded]:
        return [f"  Noise is that of the scenes. The standard deviation over seeds: {', '.join(spreads)}."]
    return ["  Noise is that of the scenes. `train --seeds N` measures that of the seeds."] if runs[1:] else []


def _notes_in(metric: str, entry: Scores) -> list[Scores]:
    """List an entry's public scores, without the validation scores that were noted in another metric."""
    return [note if entry["metric"] == metric else note | {"validation": None} for note in entry["public"]]


def _tracking(runs: list[Scores]) -> list[str]:
    gauge = _gauge(runs)
    notes = [note for entry in runs for note in _notes_in(gauge.name, entry)]
    if not (found := tracking([note | {"public": note["public"] * gauge.divisor} for note in notes])):
        return []
    return [
        f"  Validation orders {found.pairs_in_order} of {found.pairs} pairs as the public score does. The public score "
        f"is {gauge.number(abs(found.offset))} {'higher' if found.offset > 0 else 'lower'} on average, give or take "
        f"{gauge.number(found.spread)}."
    ]


def _details(runs: list[Scores]) -> list[str]:
    gauge = _gauge(runs)
    names = dict.fromkeys([*(entry["metric"] for entry in runs), "min_ade", "min_fde"])
    others = [Gauge.of(runs[0], name) for name in names if name != gauge.name]
    rows = [("run", *(other.heading for other in others), "best epoch", "95% behind the best", "behind the run above")]
    for entry in runs:
        epochs = entry["fold_epochs"].values() if "fold_epochs" in entry else [entry.get("epoch", "-")]
        above = entry.get("behind_previous")
        rows.append(
            (
                entry["run"],
                *(other.number(entry[other.name]) if other.name in entry else "-" for other in others),
                ",".join(map(str, epochs)),
                gauge.span(entry["behind_best"]["ci95"]) if above else "",
                f"{gauge.number(above['gap'])}, {_VERDICTS[above['beyond_noise']]}" if above else "",
            )
        )
    return ["", table(rows), *_settings(runs)]


def _settings(runs: list[Scores]) -> list[str]:
    """The first trained run is shown with its own values of every key in which another differs from it."""
    trained = [entry for entry in runs if "settings" in entry]
    if len(trained) < 2:
        return []
    rows = [("run", f"settings that differ from those of {trained[0]['run']}")]
    for entry in trained:
        pairs = [
            f"{key}={value:.3g}" if isinstance(value, float) else f"{key}={flow_yaml(value):.60}"
            for key, value in entry["settings"].items()
        ]
        rows.append((entry["run"], first_few(pairs, KEYS_SHOWN) or "none"))
    return ["", table(rows, 2)]
