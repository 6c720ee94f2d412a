"""`--full`: a run's experiment again, with nothing held out, for the length that its validation chose."""

from statistics import mean

from wayfan.experiment.changes import changes_to_result
from wayfan.experiment.schema import Experiment
from wayfan.runs.run import Run, folds_of
from wayfan.training.checkpoints import read_checkpoint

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
