"""The Python functions that take or give data frames. Below them, all data is a path."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from wayfan.core.errors import WayfanError, suggest
from wayfan.core.files import find_in
from wayfan.core.progress import reporting
from wayfan.datasets import FRAME_FORMAT
from wayfan.experiment.kept_frames import TEMPLATE, Data, as_path, naming_frames
from wayfan.metrics.scores import Scores
from wayfan.runs.run import Run, Workspace
from wayfan.workflows.ensemble import ensemble as ensemble_paths
from wayfan.workflows.fit.fit import FitResult
from wayfan.workflows.fit.fit import fit as fit_paths
from wayfan.workflows.init import init as init_paths
from wayfan.workflows.leaderboard.ranking import leaderboard as leaderboard_entries
from wayfan.workflows.predict import predict as predict_paths
from wayfan.workflows.train import train as train_paths

log = logging.getLogger(__name__)

Result = TypeVar("Result")

_SPLITS = ("train", "val", "test")
_LEADING_COLUMNS = ["run", "model_type", "contest", "metric", "score", "low", "high", "baseline", "samples", "stale"]


def fit(
    data: Data | Sequence[str | Path] | Mapping[str, Data],
    minutes: float = 10,
    metric: str | None = None,
    name: str = "fit",
    overrides: Mapping[str, Any] | None = None,
    *,
    out: str | Path | None = None,
    folder: str | Path = ".",
    verbose: bool = True,
) -> FitResult:
    """Train several models in the time given, blend them and write a submission, as `wayfan fit` does.

    Args:
        data: As for `init`: paths, a data frame of tracks, or a dict of splits.
        minutes: The time of all calls with this name together. Call again with more, and it adds members.
        metric: The competition's, such as "min_ade" or "mse". By default it is the format's.
        name: The blend's run. Its members are NAME_1_..., and their base is `experiments/NAME_data.yaml`.
        overrides: Values by their dotted keys, for every member, such as `{"data_params.units": "degrees"}`.
        out: The submission's file, in place of `submissions/NAME`.
        folder: The workspace, which holds `experiments/`, `checkpoints/`, `oof/` and `submissions/`.
        verbose: Whether to say what the data holds, and how each member does.

    Returns:
        The blend's `name`, `metrics`, `submission` and `report`, a `leaderboard` of its members, and `predict`.

    Example:
        >>> wayfan.fit({"train": tracks, "test": "test.csv"}, minutes=2, metric="ade").submission
    """
    began = time.monotonic()
    workspace = Workspace(Path(folder))
    with reporting(verbose), naming_frames(workspace.folder):
        paths, settled = located(data, workspace)
        keys = settled | dict(overrides or {}) | ({"data_params.metric": metric} if metric else {})
        return fit_paths(paths, Run(name, workspace), minutes, keys, None if out is None else Path(out), began)


def init(
    data: Data | Sequence[str | Path] | Mapping[str, Data],
    *,
    name: str,
    overrides: Mapping[str, Any] | None = None,
    folder: str | Path = ".",
    verbose: bool = True,
) -> Path:
    """Look at a data set, and write an experiment that trains on it as it is, as `wayfan init` does.

    Args:
        data: A file, a folder or a glob; a list of those; a pandas or Polars data frame of tracks; or a dict with
            "train" and any of "val", "test" and "template" (the sample submission), each a table's path or a data
            frame. Data frames are stored in the workspace, so that any later process can use the experiment.
        name: The experiment's name. It is written to `experiments/NAME.yaml`.
        overrides: Values by their dotted keys, such as `{"data_params.x": "east"}`. They are not guessed.
        folder: The workspace, which holds `experiments/`.
        verbose: Whether to say what the data holds, and what was assumed. The experiment's comments say so too.

    Returns:
        The experiment's file.

    Example:
        >>> wayfan.train(wayfan.init({"train": tracks, "test": "test.csv"}, name="mine"))
    """
    workspace = Workspace(Path(folder))
    with reporting(verbose), naming_frames(workspace.folder):
        paths, settled = located(data, workspace)
        path, found = init_paths(paths, name, workspace, settled | dict(overrides or {}))
        log.info(f"{found.summary(path)}\nWrote {path}.")
    return path


def located(data: Any, workspace: Workspace) -> tuple[list[Path], dict[str, Any]]:
    """Turn the `data` of `init` into paths, and the dotted keys that it settles. Data frames are stored."""

    def path_of(part: Data, role: str = "tracks") -> Path:
        return find_in([Path(), workspace.folder], str(as_path(part, workspace.folder, role)))

    if isinstance(data, list | tuple) and data and all(isinstance(part, str | Path) for part in data):
        return list(map(path_of, data)), {}
    if not isinstance(data, Mapping):
        return [path_of(data)], {}
    if unknown := [role for role in data if role not in (*_SPLITS, TEMPLATE)]:
        raise WayfanError(
            f"A dict of splits cannot have '{unknown[0]}'. {suggest(str(unknown[0]), [*_SPLITS, TEMPLATE])}"
        )
    if data.get("train") is None:
        raise WayfanError("A dict of splits needs 'train'.")
    places = {role: str(path_of(part, role)) for role, part in data.items() if part is not None}
    paths = [Path(places[split]) for split in _SPLITS if split in places]
    keys = {"format": FRAME_FORMAT, "val": None, "test": None} | places  # no file's name may add a split
    return paths, {f"data_params.{key}": value for key, value in keys.items()}


def _taking_frames(function: Callable[..., Result]) -> Callable[..., Result]:
    """Let a function's `data` be a data frame."""

    @wraps(function, assigned=("__name__", "__qualname__", "__doc__"))
    def call(*arguments: Any, data: Data = None, folder: str | Path = ".", **keywords: Any) -> Result:
        if isinstance(data, Mapping):
            raise WayfanError("A dict of splits goes to wayfan.init. Here, data is a path or one data frame.")
        with naming_frames(Path(folder)):
            path = None if data is None else as_path(data, Path(folder))
            return function(*arguments, data=path, folder=folder, **keywords)

    return call


train = _taking_frames(train_paths)
predict = _taking_frames(predict_paths)
ensemble = _taking_frames(ensemble_paths)


def leaderboard(
    files: Sequence[str | Path] = (), *, like: str | None = None, folder: str | Path = ".", verbose: bool = True
) -> pd.DataFrame:
    """List the workspace's runs by their validation scores, as `wayfan leaderboard` does.

    Args:
        files: Files of held-out forecasts, to rank among the runs.
        like: The run whose data those files forecast. By default it is the latest.
        folder: The workspace, which holds `checkpoints/` and `oof/`.
        verbose: Whether to warn of runs that cannot be read.

    Returns:
        A row for each run. Those that can be compared share a `contest`, best first; unscored and stale ones have
        none, and come last. `score` is in `metric`, with its 95% interval from `low` to `high`, and constant
        velocity's as `baseline`. The other numbers of metrics.json follow.

    Example:
        >>> wayfan.leaderboard()[["run", "score", "baseline"]]
    """
    with reporting(verbose):
        entries = leaderboard_entries(Workspace(Path(folder)), list(map(str, files)), like)
    rows = list(map(_row, entries))
    columns = dict.fromkeys([*_LEADING_COLUMNS, *(name for row in rows for name in row)])
    return pd.DataFrame(rows, columns=list(columns)).astype({"contest": "Int64", "samples": "Int64"})


def _row(entry: Scores) -> Scores:
    metric = entry.get("ranked_by") or entry["metric"]
    low, high = entry.get("intervals", {}).get(metric) or (None, None)
    scores = {"score": entry.get(metric), "low": low, "high": high, "baseline": entry.get("baseline", {}).get(metric)}
    plain = {name: value for name, value in entry.items() if name in _LEADING_COLUMNS or isinstance(value, float)}
    return plain | {"metric": metric} | scores
