"""A fast, reproducible pipeline for trajectory prediction.

The names in `__all__` are the public API. They are imported on first use, so that commands start quickly.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "fit": "wayfan.workflows.frame_api",
    "init": "wayfan.workflows.frame_api",
    "train": "wayfan.workflows.frame_api",
    "predict": "wayfan.workflows.frame_api",
    "ensemble": "wayfan.workflows.frame_api",
    "leaderboard": "wayfan.workflows.frame_api",
    "score": "wayfan.workflows.submissions",
    "load_experiment": "wayfan.experiment.loading",
    "open_split": "wayfan.experiment.splits",
    "open_run": "wayfan.workflows.open_run",
    "load_predictor": "wayfan.workflows.serving",
    "WayfanError": "wayfan.core.errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'wayfan' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
