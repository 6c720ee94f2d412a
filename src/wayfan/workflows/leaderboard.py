"""Every local run with its validation scores."""

import logging
from collections.abc import Sequence
from typing import Any

from wayfan.core.errors import WayfanError
from wayfan.core.registry import short_name
from wayfan.datasets import FORMATS, find_format
from wayfan.experiment.yaml_files import read_yaml
from wayfan.metrics.scores import Scores
from wayfan.runs.opening import open_forecaster
from wayfan.runs.run import Workspace

log = logging.getLogger(__name__)


def leaderboard(workspace: Workspace, files: Sequence[str] = (), like: str | None = None) -> list[dict[str, Any]]:
    """One entry for each run and file. Those scored alike are together, best first; unscored ones are last."""
    entries = []
    for run in workspace.runs():
        try:
            # Read as plain YAML, so that listing runs never imports a user's file.
            settings = read_yaml(run.experiment_path)
            model_type = "ensemble" if run.is_ensemble else short_name(settings["model_params"]["model_type"])
            entries.append(_entry(run.name, model_type, settings, run.oof.read_metrics()))
        except (WayfanError, KeyError) as error:
            log.warning(f"'{run.name}' is left out: {error}")
    for name in files:
        latest = max(workspace.runs(), key=lambda run: run.experiment_path.stat().st_mtime, default=None)
        file = open_forecaster(name, workspace, like=workspace.experiment_of(like or (latest.name if latest else None)))
        entries.append(_entry(file.name, file.model_type, file.experiment.as_dict(), file.validate()))
    return sorted(
        entries, key=lambda own: (contest_of(own), own.get(own["metric"], 0) * (own["lower_is_better"] or -1))
    )


def contest_of(entry: dict[str, Any]) -> tuple:
    """Equal for entries whose scores can be compared."""
    return (
        (False, entry["data"], entry["samples"], entry["horizon"], entry["metric"]) if "samples" in entry else (True,)
    )


def _entry(name: str, model_type: str, settings: dict[str, Any], metrics: Scores) -> dict[str, Any]:
    data_format = settings["data_params"]["format"]
    usual = find_format(data_format).metric if data_format in FORMATS else ""  # for runs with no score that names one
    return {
        "run": name,
        "model_type": model_type,
        "metric": short_name(settings["data_params"].get("metric") or usual),
        "lower_is_better": True,
        "horizon": [settings["model_params"][key] for key in ("future_num_frames", "future_step_size")],
        **metrics,
    }
