"""Write an experiment that trains one model on several data sets, for other runs to start from."""

import logging
import re
from collections.abc import Sequence
from glob import has_magic
from pathlib import Path
from typing import Any

from wayfan.core.errors import WayfanError
from wayfan.experiment.loading import SUFFIXES, load_experiment
from wayfan.experiment.schema import Experiment
from wayfan.experiment.yaml_files import read_yaml, write_yaml
from wayfan.runs.run import Workspace
from wayfan.workflows.init import init

log = logging.getLogger(__name__)

_RECIPE = ("seed", "raster_params", "vector_params", "augment_params", "model_params", "train_params")
_ONLY_FOR_FINE_TUNING = {"init_from", "refit_on", "train_only", "lr_multipliers"}


def write_pretraining(data: Sequence[str], name: str, like: str | None, workspace: Workspace) -> Path:
    """Write a pretraining on `data`: experiments, or paths as `init` takes them. The first is the main set.

    The model and the recipe are those of the experiment `like`, or else of the first.
    """
    target = workspace.folder / "experiments" / f"{workspace.run(name).name}.yaml"
    sets: dict[str, Experiment] = {}
    for given in data:
        path = Path(given)
        own_name = re.sub(r"\W+", "_", (path.parent if has_magic(path.name) else path).resolve().stem)
        if own_name in sets:
            own_name += f"_{len(sets) + 1}"
        sets[own_name] = _experiment_for(given, f"{target.stem}_{own_name}", workspace)
    (_, main), *others = sets.items()
    recipe = (main if like is None else load_experiment(like, folder=workspace.folder)).as_dict()
    for key in _ONLY_FOR_FINE_TUNING:
        del recipe["train_params"][key]
    if main.data_params.folds:  # it may have no validation split, and one model is wanted
        recipe["train_params"]["refit_on"] = ["train"]
    tree = {
        "data_params": _data_of(main) | {"folds": None},
        "extra_data": [{"name": own_name, "data_params": _data_of(other)} for own_name, other in others],
    } | {section: recipe[section] for section in _RECIPE}
    if target.exists() and read_yaml(target) != tree:
        raise WayfanError(
            f"{target} exists already, and differs. Train it as it is with `wayfan train {target.stem}`, or choose "
            "another --name."
        )
    write_yaml(target, tree)
    return target


def _experiment_for(given: str, name: str, workspace: Workspace) -> Experiment:
    path = Path(given)
    if path.suffix.lower() in SUFFIXES or not (path.exists() or has_magic(given)):
        return load_experiment(given, folder=workspace.folder)
    written, found = init([path], name, workspace, {})
    log.info(f"{found.summary(written)}\nWrote {written}.")
    return load_experiment(written.absolute(), folder=workspace.folder)


def _data_of(experiment: Experiment) -> dict[str, Any]:
    return experiment.data_params.model_dump(mode="json", exclude_unset=True)
