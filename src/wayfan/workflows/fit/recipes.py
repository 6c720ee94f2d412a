"""The list of recipes in `onboarding/recipes/fit.yaml`, and which of them suit a task."""

from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field, PositiveFloat, PositiveInt

from wayfan.core.settings import Settings, validated
from wayfan.data.samples import Samples
from wayfan.data.views import identify
from wayfan.experiment.schema import Experiment
from wayfan.experiment.yaml_files import read_yaml
from wayfan.onboarding.survey import RECIPES

Trait = Literal["best_mode", "few_paths", "one_forecast", "horizon", "joint", "picture", "lanes"]
_FEW_MODES = 6
_MOST_LOOKS = 300  # at one stretch of a track, after which a network has it by heart
_SAMPLES_TO_COUNT = 100_000


class Recipe(Settings):
    name: str
    when: tuple[Trait, ...] = ()  # it needs all of these
    unless: tuple[Trait, ...] = ()  # and none of these
    share: float = Field(0.44, gt=0, le=1)  # of the minutes: the most that it takes of one core or GPU
    passes: PositiveFloat = 30  # the most times that it sees a training sample
    modes: PositiveInt = 1  # times as many as `init` chose, which the blend reduces again
    stopgap: bool = False  # it comes only once, and leaves the blend when another member is better
    keys: dict[str, Any] = Field(default_factory=dict)  # dotted, on top of the experiment that `init` wrote


def recipes_for(experiment: Experiment, training: Samples) -> list[Recipe]:
    """Give the recipes that suit the task, each with all its keys."""
    traits = _traits(experiment, training)
    shared: dict[str, Any] = {"model_params.loss": "nll"} if experiment.task.metric.name == "nll" else {}
    most_passes = _MOST_LOOKS / _overlap(training)
    recipes = []
    for entry in read_yaml(RECIPES / "fit.yaml")["recipes"]:
        recipe = validated(Recipe, entry, "recipes")
        if traits.issuperset(recipe.when) and traits.isdisjoint(recipe.unless):
            modes = {"model_params.num_modes": recipe.modes * experiment.model_params.num_modes}
            keys = shared | (modes if recipe.modes > 1 else {}) | recipe.keys
            recipes.append(recipe.model_copy(update={"keys": keys, "passes": min(recipe.passes, most_passes)}))
    return recipes


def _overlap(training: Samples) -> float:
    """Estimate how many samples have one stretch of a track in their futures."""
    ids = identify(training.store, training.views(np.arange(min(len(training), _SAMPLES_TO_COUNT))))
    of_track = pd.DataFrame({name: ids[name] for name in ("scene_id", "track_id")}).value_counts()
    return of_track.sum() / np.ceil(of_track / training.layout.future_leads[-1]).sum()


def _traits(experiment: Experiment, training: Samples) -> set[str]:
    task = experiment.task
    has_one = (task.max_modes or experiment.model_params.num_modes) == 1
    facts = {
        "one_forecast": has_one,
        "best_mode": not has_one and task.metric.reducer != "gmm",
        "few_paths": 1 < (task.max_modes or 0) <= _FEW_MODES and task.metric.name == "min_ade",
        "horizon": "horizon" in training.store.columns,
        "joint": task.metric.is_joint or getattr(experiment.model_params, "joint", False),
        "picture": training.store.has_pictures,
        "lanes": len(training.store.pieces.piece_centre) > 0,
    }
    return {trait for trait, holds in facts.items() if holds}
