"""Look at a data set, and write an experiment that trains on it as it is."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from wayfan.core.errors import WayfanError
from wayfan.core.files import write_bytes
from wayfan.core.registry import absolute_spec
from wayfan.datasets import find_format, format_name, recognise
from wayfan.experiment.loading import load_experiment, with_key
from wayfan.onboarding.commented import commented_yaml
from wayfan.onboarding.formats import survey
from wayfan.onboarding.survey import Findings
from wayfan.runs.run import Workspace

# The survey completes these even if they were given, so its values stand.
_COMPLETED_BY_SURVEY = ("map", "template", "template_values", "train", "val", "test", "features")


def init(paths: Sequence[Path], name: str, workspace: Workspace, overrides: Mapping[str, Any]) -> tuple[Path, Findings]:
    """Write the experiment. `overrides` are dotted keys; those of `data_params` are settled before any guess."""
    target = workspace.folder / "experiments" / f"{workspace.run(name).name}.yaml"
    overrides = dict(overrides)
    if spec := overrides.pop("data_params.format", None):
        overrides["data_params.format"] = absolute_spec(format_name(spec), workspace.folder)
    given = {
        key.removeprefix("data_params."): value for key, value in overrides.items() if key.startswith("data_params.")
    }
    kinds = {given.get("format") or recognise(path) for path in paths}
    if len(kinds) > 1:
        raise WayfanError(f"These paths hold different formats: {' and '.join(sorted(kinds))}. Give those of one.")
    format_spec = format_name(kinds.pop())
    found = survey(format_spec, paths, given)
    for key in _COMPLETED_BY_SURVEY:
        if found.tree["data_params"].get(key):
            overrides.pop(f"data_params.{key}", None)
    for key, value in overrides.items():
        found.tree.update(with_key(found.tree, key, value))
    params_type = find_format(format_spec).params_type
    content = commented_yaml(found.tree, found.remarks, params_type, found.symbols).encode()
    if target.exists() and target.read_bytes() != content:
        raise WayfanError(f"{target} exists already, and is left as it is. Choose another --name, or remove it.")
    write_bytes(target, content)
    try:
        load_experiment(target.absolute(), folder=workspace.folder)
    except WayfanError:
        target.unlink()
        raise
    return target, found
