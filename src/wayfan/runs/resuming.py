"""Decide what a training command does with a run that already exists: carry it on, set it aside, or refuse."""

import logging
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any, Literal

from wayfan.core.errors import WayfanError
from wayfan.core.files import read_json, require_version, write_json
from wayfan.experiment.changes import changes_to_result
from wayfan.experiment.loading import find_experiment
from wayfan.experiment.schema import Experiment
from wayfan.experiment.splits import Fingerprints
from wayfan.experiment.yaml_files import read_yaml
from wayfan.metrics.scores import Scores
from wayfan.runs.run import SET_ASIDE, Fold, Run, Workspace, folds_of
from wayfan.training.checkpoints import read_checkpoint, set_aside

log = logging.getLogger(__name__)

DEFAULT_FOLDS = 5
_OVERRIDES = "overrides.json"


@dataclass(frozen=True)
class TrainOptions:
    fold: int | Literal["all"] | None = None
    continue_epoch: int | None = None
    fresh: bool = False
    overridden: Sequence[str] = ()  # the keys that --set gave
    on_epoch: Callable[[Scores], object] | None = None

    @property
    def restarts_one_fold(self) -> bool:
        return self.fresh and isinstance(self.fold, int)

    @property
    def goes_on(self) -> bool:
        """Whether the run's earlier settings still hold."""
        return self.restarts_one_fold or not self.fresh


def find_experiment_or_run(name: str | Path, workspace: Workspace) -> Path:
    """An experiment's file; or, when only a run has this name, the experiment that the run keeps."""
    try:
        return find_experiment(str(name), workspace.folder).absolute()
    except WayfanError:
        if Path(name).name not in [run.name for run in workspace.runs()]:
            raise
        return workspace.run(name).experiment_path.absolute()


def remembered_overrides(run: Run, options: TrainOptions) -> dict[str, Any]:
    """The keys that --set gave the run before, with the values that it keeps, so that they need not be repeated."""
    path = run.folder / _OVERRIDES
    if not (options.goes_on and path.exists() and run.exists() and run.has_checkpoints()):
        return {}
    stored = read_json(path)
    require_version(stored.get("format_version"), 1, path)
    kept = read_yaml(run.experiment_path)
    values = {}
    for key in stored["keys"]:
        with suppress(KeyError, TypeError):  # such as a key of another model type, which had no effect
            values[key] = reduce(getitem, key.split("."), kept)
    return values


def remember_overrides(run: Run, keys: Iterable[str]) -> None:
    write_json(run.folder / _OVERRIDES, {"format_version": 1, "keys": list(keys)})


def with_data_of(run: Run, experiment: Experiment, options: TrainOptions) -> Experiment:
    """A run remembers its data folder and its folds, so that --data and --fold need not be repeated."""
    data = experiment.data_params
    root = data.root
    folds = data.folds
    if run.has_checkpoints() and options.goes_on:
        with suppress(WayfanError):  # `prepare_run_folder` reports it
            kept = run.experiment().data_params
            root = root or kept.root
            folds = folds or kept.folds
    folds = folds or (None if options.fold is None else DEFAULT_FOLDS)
    return experiment.model_copy(update={"data_params": data.model_copy(update={"root": root, "folds": folds})})


def is_same_run(run: Run, experiment: Experiment, fingerprints: Fingerprints) -> bool:
    try:
        return not run.is_ensemble and not (run.exists() and _differences(run, experiment, fingerprints))
    except WayfanError:
        return False


def prepare_run_folder(
    run: Run, experiment: Experiment, fingerprints: Fingerprints, options: TrainOptions, folds: list[Fold]
) -> None:
    """Set the old run aside if asked, and otherwise make sure that it may be carried on."""
    if options.restarts_one_fold and is_same_run(run, experiment, fingerprints):
        run.oof.retire(folds[0])
        if (folder := run.checkpoints(folds[0]).folder).exists():
            log.info(f"Moved {folder} to {set_aside([folder], run.folder / SET_ASIDE)}.")
    elif options.fresh:
        run.set_aside()
    elif run.is_ensemble:
        raise WayfanError(f"The run '{run.name}' is an ensemble. Choose another --name, or set it aside with --fresh.")
    elif run.has_checkpoints() and not run.exists():
        raise WayfanError(f"{run.folder} holds checkpoints but no experiment.yaml. Use another --name, or --fresh.")
    elif run.has_checkpoints() and (differences := _differences(run, experiment, fingerprints)):
        raise WayfanError(
            f"The run '{run.name}' was begun with other settings: {'; '.join(differences)}. "
            "Restore them, choose another --name, or set the old run aside with --fresh."
        )
    if not run.has_checkpoints():  # an attempt that saved nothing may have left its keys
        (run.folder / _OVERRIDES).unlink(missing_ok=True)
    if options.continue_epoch is not None:
        for fold in folds:
            run.checkpoints(fold).find(options.continue_epoch)  # for every fold, before any is rewound


def _differences(run: Run, experiment: Experiment, fingerprints: Fingerprints) -> list[str]:
    kept = run.experiment()
    if changes := changes_to_result(kept, experiment):
        return changes
    for path in (path for fold in folds_of(kept) for path in run.checkpoints(fold).files()):
        with suppress(WayfanError):  # any sound checkpoint will do
            if (stored := read_checkpoint(path)["fingerprints"]) == fingerprints:
                return []
            if all(key.startswith("extra ") for key, _ in stored.items() ^ fingerprints.items()):
                return ["the data of extra_data is not what it trained on"]
            was = kept.data_params.root or "the simulated demo"
            return [f"the data (data_params.root, train or val) is not what it trained on, which was {was}"]
    return []
