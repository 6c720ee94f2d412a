"""The settings that a run, a search or a sweep keeps in its folder, and how a later command carries on with them."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field

from wayfan.core.errors import WayfanError, first_few
from wayfan.core.files import read_json
from wayfan.core.migrations import FORMER_NAMES, stamped, upgrade
from wayfan.core.settings import Settings, validated
from wayfan.experiment.changes import differing_keys
from wayfan.experiment.loading import Tree, declared_keys, read_tree, settle, with_extra_data
from wayfan.experiment.schema import Experiment
from wayfan.experiment.yaml_files import read_yaml, write_yaml

log = logging.getLogger(__name__)

# If one of these changes, it is another experiment, whose other keys do not go with the kept ones.
_DEFINING_KEYS = ("base", "data_params.format", "model_params.model_type")
_DEVICE = "train_params.device"


class Origin(Settings):
    """`origin.yaml`: where the kept settings came from."""

    declared: dict[str, Any] | None = None  # what the user's own files said, by `section.key`; None if not known
    overridden: list[str] = Field(default_factory=list)  # the keys that --set gave
    made_from: dict[str, str] = Field(default_factory=dict)  # for a refit, its parent's name and fingerprint


@dataclass(frozen=True)
class KeptSettings:
    """`experiment.yaml` holds every key, so that no later default or bundled base can change what was begun.

    The device is the machine's, so it is always `auto` here, whatever a file says.
    """

    folder: Path
    workspace: Path
    kind: str = "experiment"  # chooses its migrations

    @property
    def path(self) -> Path:
        return self.folder / "experiment.yaml"

    def tree(self) -> Tree:
        """Read the settings without validating them, which would run any code that they name."""
        return _for_any_machine(read_tree(self.path.absolute(), self.workspace, self.kind))

    def load(self, data: str | Path | None = None, overrides: Mapping[str, Any] | None = None) -> Experiment:
        return settle(self.tree(), self.path.absolute(), data, overrides, self.workspace)

    def origin(self) -> Origin:
        path = self.folder / "origin.yaml"
        if path.exists():
            stored = read_yaml(path)
        else:
            former = [file for name in FORMER_NAMES[path.name] if (file := self.folder / name).exists()]
            is_refit = bool(self.tree().get("train_params", {}).get("refit_on"))
            stored = (read_json(former[0]) if former else {}) | {"name": self.folder.name, "is_refit": is_refit}
        try:
            return validated(Origin, upgrade("origin", stored, path))
        except WayfanError as error:
            raise WayfanError(f"{path} cannot be read. {error}") from None

    def keep(self, experiment: Experiment, origin: Origin | None = None, **sections: Any) -> None:
        """Store the settings, then their origin. After a crash between the two, the user's edits are applied again."""
        write_yaml(self.path, _for_any_machine(experiment.completed().as_dict()) | sections)
        write_yaml(self.folder / "origin.yaml", stamped("origin", (origin or Origin()).model_dump()))

    def settings_for(
        self, path: Path, data: str | Path | None, overrides: Mapping[str, Any], carries_on: bool
    ) -> tuple[Experiment, Origin]:
        """Load the experiment in `path` for a command that writes to this folder.

        To carry on is to take the kept settings, with what the user has changed since in their files or gives now.
        Whether the result may replace them is for the caller to judge.
        """
        named = with_extra_data(read_tree(path, self.workspace), path, self.workspace)
        declared: dict[str, Any] | None = declared_keys(path, self.workspace)
        if not (carries_on and self.path.is_file()):
            origin = Origin(declared=declared, overridden=list(overrides))
            return settle(named, path, data, overrides, self.workspace), origin
        before = self.origin()
        tree = self.tree()
        if path.samefile(self.path):
            declared = before.declared
        else:
            tree = _with_keys(_with_edits(tree, named, declared or {}, before), named, [_DEVICE])
        experiment = settle(tree, path, data, overrides, self.workspace)
        remembered = [key for key in before.overridden if key not in (*overrides, _DEVICE)]
        with suppress(WayfanError):  # the files may not be whole without the keys of --set
            as_new = settle(named, path, data, overrides, self.workspace)
            if as_new.model_type is experiment.model_type:
                as_new = as_new.with_scales(experiment.model_params.scales)
                remembered += sorted(differing_keys(experiment, as_new).keys() - {*remembered, "data_params.folds"})
        if remembered:
            keys = first_few(remembered, limit=12)
            log.info(f"'{self.folder.name}' goes on with its own stored values for {keys}.")
        overridden = list(dict.fromkeys([*before.overridden, *overrides]))
        return experiment, before.model_copy(update={"declared": declared, "overridden": overridden})


def _for_any_machine(tree: Tree) -> Tree:
    return tree if _value(tree, _DEVICE) is ... else _with_keys(tree, {"train_params": {"device": "auto"}}, [_DEVICE])


def _with_edits(kept: Tree, named: Tree, declared: dict[str, Any], before: Origin) -> Tree:
    """Give the kept settings the keys that the user's files have changed, but for those that --set decides."""
    if before.declared is None:  # then all that they say now is compared
        edited = [key for key, value in declared.items() if value is not None and key != "base"]
        edited += [key for key in _DEFINING_KEYS[1:] if _value(named, key) not in (..., None)]
    else:
        edited = [key for key in before.declared | declared if before.declared.get(key, ...) != declared.get(key, ...)]
    edited = [key for key in edited if not {key, key.partition(".")[0]} & {*before.overridden}]
    is_another = any(key == "base" or _value(named, key) != _value(kept, key) for key in {*edited} & {*_DEFINING_KEYS})
    tree = named if is_another else _with_keys(kept, named, edited)
    if "extra_data" in edited and isinstance(entries := tree.get("extra_data"), list):
        data = {entry["name"]: entry["data_params"] for entry in kept.get("extra_data", ())}
        tree = tree | {
            "extra_data": [
                entry | {"data_params": data.get(entry.get("name"), {}) | entry["data_params"]} for entry in entries
            ]
        }
    remembered = [key for key in before.overridden if _value(kept, key) is not ...]
    unnamed = [key for key in ("data_params.root", "data_params.folds") if is_another and _value(named, key) is ...]
    return _with_keys(tree, kept, [*remembered, *unnamed])  # the last two may have come from --data and --fold


def _with_keys(tree: Tree, source: Tree, keys: list[str]) -> Tree:
    """Copy dotted keys from `source`. One that it lacks is removed, and so takes its default."""
    tree = dict(tree)
    for key in keys:
        name, _, rest = key.partition(".")
        if rest:
            tree[name] = _with_keys(_section(tree, name), _section(source, name), [rest])
        elif name in source:
            tree[name] = source[name]
        else:
            tree.pop(name, None)
    return tree


def _section(tree: Tree, name: str) -> Tree:
    return section if isinstance(section := tree.get(name), dict) else {}


def _value(tree: Tree, key: str) -> Any:
    """Look up a dotted key. It is `...` if it is not there, as None is a value."""
    name, _, rest = key.partition(".")
    return _value(_section(tree, name), rest) if rest else tree.get(name, ...)
