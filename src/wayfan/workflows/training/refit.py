"""`--full`: a run's experiment again, with nothing held out, for the length that its validation chose."""

import logging
from contextlib import suppress
from pathlib import Path
from statistics import mean

from wayfan.core.errors import WayfanError
from wayfan.experiment.changes import changes_to_result
from wayfan.experiment.schema import Experiment
from wayfan.runs.forecaster import Forecaster
from wayfan.runs.opening import open_forecaster
from wayfan.runs.run import Run, Workspace, folds_of
from wayfan.training.checkpoints import read_checkpoint

log = logging.getLogger(__name__)

SUFFIX = "_full"


def refit_of(validated: Run) -> Experiment:
    """With folds, its length is the mean of their best."""
    experiment = validated.experiment()
    best = [read_checkpoint(validated.checkpoints(fold).find("best")) for fold in folds_of(experiment)]
    length = {"nb_epochs": max(round(mean(own["epoch"] for own in best)), 1)}
    if experiment.train_params.total_steps is not None:
        length = {"total_steps": max(round(mean(own["step"] for own in best)), 1)}
    overrides = {
        **{f"train_params.{key}": value for key, value in length.items()},
        "train_params.refit_on": ["train"] if experiment.data_params.folds else ["train", "val"],
        "data_params.folds": None,
    }
    return validated.experiment(overrides=overrides)


def is_outdated(run: Run, refit: Experiment) -> bool:
    """Whether it is a refit of what its twin was before that was trained further, or anew."""
    if run.is_ensemble or not run.exists():
        return False
    kept = run.experiment()
    return bool(kept.train_params.refit_on and (changes_to_result(kept, refit) or changes_to_result(refit, kept)))


def validated_twin(member: Forecaster, workspace: Workspace, data: Path | None) -> Forecaster:
    """What a refit, or a blend of refits, was made from. Anything else stands for itself, as does one that has none."""
    if not (member.has_frames and member.experiment.train_params.refit_on):
        return member
    with suppress(WayfanError):
        run = Run("".join(member.name.rsplit(SUFFIX, 1)), workspace)
        twin = open_forecaster(run.name, workspace, data=data)
        wanted = [validated_twin(own, workspace, data).name for own in member.members()]
        is_alike = wanted == [own.name for own in twin.members()] and not twin.experiment.train_params.refit_on
        if is_alike and (wanted or not is_outdated(Run(member.name, workspace), refit_of(run))):
            return twin
    log.warning(f"'{member.name}' held nothing out, and the run that it was refitted from is gone or has changed.")
    return member
