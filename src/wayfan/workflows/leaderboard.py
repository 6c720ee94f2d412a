"""Every local run with its validation scores."""

import logging
from typing import Any

from wayfan.core.errors import WayfanError
from wayfan.core.files import read_json
from wayfan.core.registry import short_name
from wayfan.datasets import find_format
from wayfan.experiment.yaml_files import read_yaml
from wayfan.runs.run import Run

log = logging.getLogger(__name__)


def leaderboard() -> list[dict[str, Any]]:
    """One entry for each run. Runs scored on the same samples are together, best first; unscored ones are last."""
    entries = []
    for run in Run.all():
        try:
            entries.append(_entry(run))
        except (WayfanError, KeyError) as error:
            log.warning(f"'{run.name}' is left out: {error}")
    return sorted(entries, key=lambda entry: (contest_of(entry), entry.get(entry["metric"], 0)))


def contest_of(entry: dict[str, Any]) -> tuple:
    """Equal for entries whose scores can be compared."""
    return (False, entry["data"], entry["samples"], entry["horizon"]) if "samples" in entry else (True,)


def _entry(run: Run) -> dict[str, Any]:
    # Read as plain YAML, so that listing runs never imports a user's model file.
    settings = read_yaml(run.experiment_path)
    return {
        "run": run.name,
        "model_type": "ensemble" if run.blend_path.exists() else short_name(settings["model_params"]["model_type"]),
        "metric": find_format(settings["data_params"]["format"]).metric,
        "horizon": [settings["model_params"][key] for key in ("future_num_frames", "future_step_size")],
        **(read_json(run.metrics_path()) if run.metrics_path().exists() else {}),
    }
