"""Which changes to an experiment a run can carry on under."""

import math
from collections.abc import Iterator
from typing import Any

from wayfan.core.settings import RESUMABLE
from wayfan.experiment.schema import Experiment


def changes_to_result(saved: Experiment, new: Experiment) -> list[str]:
    """A phrase for each key that would make the rest of the run differ from what was begun. More epochs are allowed."""
    before = dict(_leaves(saved))
    after = dict(_leaves(new))
    if new.train_params.nb_epochs > saved.train_params.nb_epochs:
        after["train_params.nb_epochs"] = before["train_params.nb_epochs"]
    if (after.get(steps := "train_params.total_steps") or 0) > (before.get(steps) or math.inf):
        after[steps] = before[steps]
    keys = [key for key in {**before, **after} if before.get(key) != after.get(key)]
    return [f"{key} (was {before.get(key)!s:.60}, now {after.get(key)!s:.60})" for key in keys]


def _leaves(experiment: Experiment) -> Iterator[tuple[str, Any]]:
    for section, content in experiment.as_dict().items():
        if section == "extra_data":
            yield section, [entry.name for entry in experiment.extra_data]
            for entry in experiment.extra_data:
                yield f"{section}.{entry.name}.weight", entry.weight
                data = experiment.on_extra(entry).data_params
                keys = data.model_dump(mode="json", exclude=data.keys_marked(RESUMABLE))
                yield from ((f"{section}.{entry.name}.{key}", value) for key, value in keys.items())
        elif not isinstance(content, dict):
            yield section, content
        elif section not in ("search_params", "adapt_params"):  # training never reads them
            free = getattr(experiment, section).keys_marked(RESUMABLE)
            yield from ((f"{section}.{key}", value) for key, value in content.items() if key not in free)
