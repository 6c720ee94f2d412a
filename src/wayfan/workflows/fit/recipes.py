"""The list of recipes in `onboarding/recipes/fit.yaml`, and which of them suit a task."""

from typing import Any, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from wayfan.core.settings import Settings, validated
from wayfan.data.samples import Samples
from wayfan.experiment.schema import Experiment
from wayfan.experiment.yaml_files import read_yaml
from wayfan.onboarding.survey import RECIPES

Trait = Literal["likelihood", "best_mode", "one_forecast", "horizon", "joint", "place"]


class Recipe(Settings):
    name: str
    when: tuple[Trait, ...] = ()  # it needs all of these
    unless: tuple[Trait, ...] = ()  # and none of these
    share: float = Field(0.45, gt=0, le=1)  # of the minutes: the most that it takes of one core or GPU
    passes: PositiveFloat = 40  # the most times that it sees a training sample
    modes: PositiveInt = 1  # times as many as a submission holds
    repeats: bool = True  # whether it comes again, with another seed, when the list has run out
    keys: dict[str, Any] = Field(default_factory=dict)  # dotted, on top of the experiment that `init` wrote


def recipes_for(experiment: Experiment, training: Samples) -> list[Recipe]:
    traits = _traits(experiment, training)
    every = [validated(Recipe, entry, "recipes") for entry in read_yaml(RECIPES / "fit.yaml")["recipes"]]
    return [recipe for recipe in every if traits.issuperset(recipe.when) and traits.isdisjoint(recipe.unless)]


def keys_of(recipe: Recipe, experiment: Experiment) -> dict[str, Any]:
    """Give a recipe's dotted keys. Where a submission may hold any number of modes, that of `init` stands."""
    if recipe.modes == 1 or experiment.task.max_modes is None:
        return dict(recipe.keys)
    return recipe.keys | {"model_params.num_modes": min(recipe.modes * experiment.task.max_modes, 256)}


def _traits(experiment: Experiment, training: Samples) -> set[str]:
    task = experiment.task
    has_one = (task.max_modes or experiment.model_params.num_modes) == 1
    facts = {
        "one_forecast": has_one,
        "likelihood": not has_one and task.metric.reducer == "gmm",
        "best_mode": not has_one and task.metric.reducer != "gmm",
        "horizon": "horizon" in training.store.columns,
        "joint": task.metric.is_joint or getattr(experiment.model_params, "joint", False),
        "place": experiment.model_params.use_place,
    }
    return {trait for trait, holds in facts.items() if holds}
