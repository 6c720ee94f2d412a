"""Every local run with its validation scores."""

import logging
import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from wayfan.core.errors import WayfanError
from wayfan.core.registry import short_name
from wayfan.datasets import FORMATS, find_format
from wayfan.experiment.yaml_files import read_yaml
from wayfan.metrics.scores import Scores
from wayfan.runs.opening import open_forecaster
from wayfan.runs.run import Workspace
from wayfan.workflows.leaderboard.comparing import differences, gap
from wayfan.workflows.leaderboard.public import read_public_scores

log = logging.getLogger(__name__)


def leaderboard(workspace: Workspace, files: Sequence[str] = (), like: str | None = None) -> list[dict[str, Any]]:
    """One entry for each run and file. Those scored alike are together, best first; unscored ones are last."""
    entries = []
    trained = {}  # the settings of runs that are no ensembles
    for run in workspace.runs():
        try:
            # Read as plain YAML, so that listing runs never imports a user's file.
            settings = read_yaml(run.experiment_path)
            model_type = "ensemble" if run.is_ensemble else short_name(settings["model_params"]["model_type"])
            entries.append(_entry(run.name, model_type, settings, run.oof.read_metrics()))
            if not run.is_ensemble:
                trained[run.name] = settings
        except (WayfanError, KeyError) as error:
            log.warning(f"'{run.name}' is left out: {error}")
    validated = [workspace.run(entry["run"]) for entry in entries if not entry["is_refit"]]
    latest = max(validated, key=lambda run: run.experiment_path.stat().st_mtime, default=None)
    for name in files:
        file = open_forecaster(name, workspace, like=workspace.experiment_of(like or (latest.name if latest else None)))
        entries.append(_entry(file.name, file.model_type, file.experiment.as_dict(), file.validate()))
    entries.sort(key=lambda own: (_terms(own), own.get(own["metric"], 0) * (1 if own["lower_is_better"] else -1)))
    notes = read_public_scores(workspace)
    for entry in entries:
        entry["public"] = [note.model_dump(exclude={"run"}) for note in notes if note.run == entry["run"]]
    groups = contests(entries)
    for contest in groups:
        if "samples" in contest[0]:
            _compare(contest, trained)
    return [entry for contest in groups for entry in contest]


def contests(entries: list[Scores]) -> list[list[Scores]]:
    """The groups of entries whose scores can be compared."""
    groups: list[list[Scores]] = []
    for entry in entries:
        if group := next((group for group in groups if all(_are_rivals(entry, other) for other in group)), None):
            group.append(entry)
        else:
            groups.append([entry])
    return groups


def _compare(contest: list[Scores], trained: dict[str, Any]) -> None:
    """Add the gaps; and each trained run's `settings` that differ from the best one's, which has those of all."""
    for previous, entry in pairwise(contest):
        entry["behind_best"] = gap(entry, contest[0])
        entry["behind_previous"] = gap(entry, previous)
    runs = [entry for entry in contest if entry["run"] in trained]
    for entry in runs:
        best = trained[runs[0]["run"]]
        entry["settings"] = differences(trained[entry["run"]], best)
        runs[0]["settings"] |= differences(best, trained[entry["run"]])


def _are_rivals(first: Scores, second: Scores) -> bool:
    """As many samples may still be other samples. Constant velocity's score, where it is stored, tells them apart."""
    errors = [entry["baseline"]["min_ade"] for entry in (first, second) if "min_ade" in entry.get("baseline", {})]
    return _terms(first) == _terms(second) and (len(errors) < 2 or math.isclose(*errors, rel_tol=1e-4))


def _terms(entry: Scores) -> tuple:
    if "samples" not in entry:
        return (True,)
    return False, entry["data"], entry["samples"], entry["horizon"], entry["metric"]


def _entry(name: str, model_type: str, settings: dict[str, Any], metrics: Scores) -> dict[str, Any]:
    data_format = settings["data_params"]["format"]
    usual = find_format(data_format).metric if data_format in FORMATS else ""  # for runs with no score that names one
    return {
        "run": name,
        "model_type": model_type,
        "metric": short_name(settings["data_params"].get("metric") or usual),
        "lower_is_better": True,
        "horizon": [settings["model_params"][key] for key in ("future_num_frames", "future_step_size")],
        "is_refit": bool(settings.get("train_params", {}).get("refit_on")),
        **metrics,
    }
