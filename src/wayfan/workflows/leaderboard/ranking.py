"""Every local run with its validation scores. Experiments are read as plain YAML, so no model's code is run."""

import logging
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from wayfan.core.errors import WayfanError
from wayfan.core.registry import short_name
from wayfan.datasets import FORMATS, find_format
from wayfan.experiment.loading import SUFFIXES
from wayfan.forecasts.oof import read_oof
from wayfan.metrics.scores import Scores
from wayfan.runs.lineage import why_stale
from wayfan.runs.opening import open_forecaster
from wayfan.runs.run import Run, Workspace
from wayfan.workflows.leaderboard.comparing import differences, gap
from wayfan.workflows.leaderboard.contests import contests
from wayfan.workflows.leaderboard.public import read_public_scores

log = logging.getLogger(__name__)


def leaderboard(workspace: Workspace, files: Sequence[str] = (), like: str | None = None) -> list[dict[str, Any]]:
    """List each run and file. Those that can be compared share a `contest`, best first; any others are last."""
    entries = []
    trained = {}  # the settings of runs that are no ensembles
    for run in workspace.runs():
        try:
            settings = run.settings.tree()
            model_type = "ensemble" if run.is_ensemble else short_name(settings["model_params"]["model_type"])
            entry = _entry(run.name, model_type, settings, run.oof.read_metrics())
            if "samples" in entry and "modes" not in entry:
                entry["modes"] = _modes_of(run, settings)
            entries.append(entry | {"stale": why_stale(run)})
            if not run.is_ensemble:
                trained[run.name] = settings
        except (WayfanError, KeyError) as error:
            log.warning(f"'{run.name}' is left out: {error}")
    validated = [workspace.run(str(entry["run"])) for entry in entries if not entry["is_refit"]]
    latest = max(validated, key=lambda run: run.experiment_path.stat().st_mtime, default=None)
    entries += [_file_entry(name, workspace, workspace.existing(like) if like else latest) for name in files]
    notes = read_public_scores(workspace)
    for entry in entries:
        entry["public"] = [note.model_dump(exclude={"run"}) for note in notes if note.run == entry["run"]]
    unranked = [entry for entry in entries if "samples" not in entry or entry.get("stale")]
    groups = contests([entry for entry in entries if entry not in unranked])
    for contest in groups:
        _compare(contest, trained)
    ranked = [entry | {"contest": number} for number, contest in enumerate(groups, 1) for entry in contest]
    return ranked + [entry | {"contest": None} for entry in unranked]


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


def _file_entry(name: str, workspace: Workspace, like: Run | None) -> dict[str, Any]:
    path = Path(name)
    is_run = not path.is_file() and (workspace.checkpoints / path.name).is_dir()
    if is_run or path.suffix.lower() in SUFFIXES:
        raise WayfanError(f"{name} is not a file of forecasts. Every run is listed without being named.")
    file = open_forecaster(name, workspace, like=like.without_model() if like else None)
    return _entry(file.name, file.model_type, file.experiment.as_dict(), file.validate())


def _entry(name: str, model_type: str, settings: dict[str, Any], metrics: Scores) -> dict[str, Any]:
    data, window = settings["data_params"], settings["model_params"]
    usual = find_format(data["format"]).metric if data["format"] in FORMATS else ""
    metric = metrics.get("metric") or short_name(data.get("metric") or usual)
    entry = {
        "run": name,
        "model_type": model_type,
        "metric": metric,
        "has_usual_metric": metric == usual,
        "lower_is_better": True,
        "horizon": [window["future_num_frames"], window["future_step_size"], *(window.get("future_steps") or ())],
        "fold_group": data.get("fold_group", "scene") if data.get("folds") else None,
        "is_refit": bool(settings.get("train_params", {}).get("refit_on")),
        **metrics,
    }
    if "samples" in entry and metric not in entry:
        raise WayfanError(f"its scores lack {metric}. Run `wayfan predict {name}`.")
    return entry


def _modes_of(run: Run, settings: dict[str, Any]) -> int:
    """Work out how many modes were scored, for scores that do not say."""
    data = settings["data_params"]
    model = settings["model_params"]
    if run.is_ensemble and (path := next(run.oof.folder.glob("*.parquet"), None)):
        modes = next(read_oof(path))[0].modes.shape[1]
    else:
        modes = 1 if model["model_type"] == "constant_velocity" else model["num_modes"]
    built_in = find_format(data["format"]) if data["format"] in FORMATS else None
    if (data.get("metric") or (built_in and built_in.metric)) == "rmse":
        return 1
    return min(modes, data.get("submission_modes") or (built_in and built_in.submission.max_modes) or modes)
