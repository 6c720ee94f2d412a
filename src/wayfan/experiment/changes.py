"""Which changes to an experiment a run can carry on under."""

import math
from collections.abc import Iterator
from typing import Any

from wayfan.experiment.schema import Experiment

# Where the data lies is free to change, as its content is checked by fingerprint.
_FREE = {
    "matching_params": {"steps"},
    "data_params": {"root", "train", "val", "test", "test_mask", "semantic_map", "meta"},
    "train_params": {
        "num_workers",
        "device",
        "compile",
        "val_period",
        "save_period",
        "save_seconds",
        "log_period",
        "backend",
        "wandb_project",
    },
}


def changes_to_result(saved: Experiment, new: Experiment) -> list[str]:
    """A phrase for each key that would make the rest of the run differ from what was begun. More epochs are allowed."""
    before = dict(_leaves(saved.as_dict()))
    after = dict(_leaves(new.as_dict()))
    if new.train_params.nb_epochs > saved.train_params.nb_epochs:
        after["train_params.nb_epochs"] = before["train_params.nb_epochs"]
    if (after.get(steps := "train_params.total_steps") or 0) > (before.get(steps) or math.inf):
        after[steps] = before[steps]
    keys = [key for key in {**before, **after} if before.get(key) != after.get(key)]
    return [f"{key} (was {before.get(key)!s:.60}, now {after.get(key)!s:.60})" for key in keys]


def _leaves(tree: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for section, content in tree.items():
        if section in ("search_params", "adapt_params"):  # training never reads them
            continue
        if isinstance(content, dict):
            yield from (
                (f"{section}.{key}", value) for key, value in content.items() if key not in _FREE.get(section, ())
            )
        else:
            yield section, content
