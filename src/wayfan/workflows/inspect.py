"""Show an experiment's data, before any training."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from wayfan.analysis import profile
from wayfan.analysis.profile import Profile, differences
from wayfan.analysis.report.data_page import render_data
from wayfan.core.errors import WayfanError
from wayfan.core.files import write_bytes
from wayfan.experiment.loading import load_experiment
from wayfan.experiment.schema import Experiment
from wayfan.experiment.splits import open_fold, open_split
from wayfan.metrics.wording import describe, describe_others
from wayfan.runs.resuming import find_experiment_or_run
from wayfan.runs.run import Workspace, folds_of
from wayfan.tasks.baseline import baseline_scores
from wayfan.workflows.report import page_path

MAX_JUMP_SHARE = 0.01


@dataclass(frozen=True)
class Inspection:
    page: Path
    summary: pd.DataFrame  # a row for each figure and a column for each split
    notes: list[str]
    warnings: list[str]


def inspect_data(
    name: str, data: Path | None, overrides: Mapping[str, Any], out: Path | None, workspace: Workspace
) -> Inspection:
    experiment = load_experiment(find_experiment_or_run(name, workspace), data, overrides, workspace.folder)
    name = workspace.run(name).name
    path = page_path(f"{name}_data", workspace, out)
    profiles, warnings = _open_profiles(experiment)
    if "validation" in profiles and "test" in profiles:
        warnings += differences(profiles["validation"].traits, profiles["test"].traits, experiment.symbols)
    for split, found in profiles.items():
        if (share := found.steps["is_jump"].mean()) > MAX_JUMP_SHARE:
            warnings.append(f"{share:.0%} of the steps in {split} are jumps. Check the units, the times and the ids.")
    # As objects, so that counts stay whole
    columns = {split: pd.Series(found.summary(), dtype=object) for split, found in profiles.items()}
    summary = pd.concat(columns, axis=1).rename_axis("")
    notes = list(_notes(experiment, profiles))
    write_bytes(path, render_data(name, profiles, summary, notes, warnings).encode(errors="replace"))
    return Inspection(path, summary, notes, warnings)


def _open_profiles(experiment: Experiment) -> tuple[dict[str, Profile], list[str]]:
    """Profile the splits that can be read, and say why the others cannot."""
    openers = {
        "train": lambda: [open_split(experiment, "train")],
        "validation": lambda: [open_fold(experiment, fold)[1] for fold in folds_of(experiment)],
    }
    if experiment.data_params.test:
        openers["test"] = lambda: [open_split(experiment, "test")]
    profiles = {}
    failures = {}
    for split, open_parts in openers.items():
        try:
            profiles[split] = Profile(open_parts())
        except WayfanError as error:
            failures[split] = error
    if not profiles:
        raise failures["train"]
    return profiles, [f"The {split} split is left out. {error}" for split, error in failures.items()]


def _notes(experiment: Experiment, profiles: Mapping[str, Profile]) -> Iterator[str]:
    if any(found.store.simulated for found in profiles.values()):
        yield "This data is simulated."
    if not experiment.data_params.test:
        yield "There is no test split to compare validation with."
    for split, found in profiles.items():
        if found.is_sampled:
            limit = profile.MAX_OBSERVATIONS
            yield f"In {split}, gaps, jumps and speeds by class are of {limit:,} observations, from random scenes."
        if found.sample_count > len(found.traits):
            yield f"In {split}, {len(found.traits):,} evenly spaced samples stand for all."
    if (val := profiles.get("validation")) is None:
        return
    if folds := experiment.data_params.folds:
        yield f"Validation is what the {folds} folds hold out, all together."
    if val.traits["future"].any():
        scores = baseline_scores(experiment.task, list(zip(val.parts, val.numbers, strict=True)), joint=False)
        scores |= {"metric": experiment.task.metric.name, "samples": len(val.traits)}
        scores["distance_unit"] = experiment.symbols.length
        yield f"Constant velocity on validation: {describe(scores, val.store.simulated, experiment.task.metric.unit)}."
        yield from map(str.strip, describe_others(scores, experiment.task.metric.unit))
    else:
        yield "Validation has no labels, so nothing can be scored on it."
