"""The list of recipes in `onboarding/recipes/fit.yaml`, and which of them suit a task."""

from typing import Any, Literal

from pydantic import Field, PositiveFloat

from wayfan.core.settings import Settings, validated
from wayfan.data.samples import Samples
from wayfan.experiment.schema import Experiment
from wayfan.experiment.yaml_files import read_yaml
from wayfan.onboarding.survey import RECIPES

Trait = Literal["best_mode", "one_forecast", "horizon", "joint", "picture", "lanes"]


class Recipe(Settings):
    name: str
    when: tuple[Trait, ...] = ()  # it needs all of these
    unless: tuple[Trait, ...] = ()  # and none of these
    share: float = Field(0.44, gt=0, le=1)  # of the minutes: the most that it takes of one core or GPU
    passes: PositiveFloat = 30  # the most times that it sees a training sample
    repeats: bool = True  # whether it comes again, with another seed, when the list has run out
    keys: dict[str, Any] = Field(default_factory=dict)  # dotted, on top of the experiment that `init` wrote


def recipes_for(experiment: Experiment, training: Samples) -> list[Recipe]:
    """Give the recipes that suit the task, each with all its keys."""
    traits = _traits(experiment, training)
    shared: dict[str, Any] = {"model_params.loss": "nll"} if experiment.task.metric.name == "nll" else {}
    recipes = []
    for entry in read_yaml(RECIPES / "fit.yaml")["recipes"]:
        recipe = validated(Recipe, entry, "recipes")
        if traits.issuperset(recipe.when) and traits.isdisjoint(recipe.unless):
            recipes.append(recipe.model_copy(update={"keys": shared | recipe.keys}))
    return recipes


def _traits(experiment: Experiment, training: Samples) -> set[str]:
    task = experiment.task
    has_one = (task.max_modes or experiment.model_params.num_modes) == 1
    facts = {
        "one_forecast": has_one,
        "best_mode": not has_one and task.metric.reducer != "gmm",
        "horizon": "horizon" in training.store.columns,
        "joint": task.metric.is_joint or getattr(experiment.model_params, "joint", False),
        "picture": training.store.has_pictures,
        "lanes": len(training.store.pieces.piece_centre) > 0,
    }
    return {trait for trait, holds in facts.items() if holds}
