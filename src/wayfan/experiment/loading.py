"""Find an experiment file, apply its bases and any overrides, and validate the result."""

from collections.abc import Mapping
from functools import cache, reduce
from pathlib import Path
from typing import Any

from wayfan.core.errors import WayfanError, suggest
from wayfan.core.files import find_in
from wayfan.core.migrations import upgrade
from wayfan.core.registry import absolute_spec
from wayfan.core.settings import PART, PATH, Settings
from wayfan.experiment.data_root import moved_with_root
from wayfan.experiment.l5kit_style import translate
from wayfan.experiment.schema import Experiment, validate_experiment
from wayfan.experiment.yaml_files import read_yaml

SUFFIXES = (".yaml", ".yml")
_REPLACED_WHOLE = ("policy", "space", "map", "outputs")  # mappings that are one value
_IN_WHEEL = Path(__file__).parent / "bundled"
BUNDLED = _IN_WHEEL if _IN_WHEEL.is_dir() else Path(__file__).parents[3] / "experiments"

Tree = dict[str, Any]  # an experiment's sections and keys, not yet validated


def load_experiment(
    experiment: str | Path,
    data: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    folder: str | Path = ".",
) -> Experiment:
    """Load an experiment, with its bases and every default filled in.

    Args:
        experiment: A name in `experiments/`, a bundled experiment, or a YAML file's path.
        data: Replaces `data_params.root`.
        overrides: Values by their dotted keys, such as `{"train_params.nb_epochs": 3}`.
        folder: The workspace, which holds `experiments/` and the scene stores.

    Returns:
        Its settings, which cannot be changed.

    Example:
        >>> wayfan.load_experiment("demo", overrides={"raster_params.raster_size": [224, 224]}).model_params.num_modes
    """
    path = find_experiment(str(experiment), Path(folder))
    return settle(read_tree(path, Path(folder)), path, data, overrides, Path(folder))


def read_tree(path: Path, folder: Path, kind: str = "experiment") -> Tree:
    """Read an experiment's file, on top of its bases. `kind` chooses its migrations."""
    return reduce(_merged, _with_bases(path, folder, [], kind).values())


def declared_keys(path: Path, folder: Path) -> dict[str, Any]:
    """Read what the user's own files say, by `section.key`. Of bundled ones there is only the name, as `base`."""
    declared = _users_keys(path, folder)
    if isinstance(entries := declared.get("extra_data"), list):
        names = [str(entry["experiment"]) for entry in entries if isinstance(entry, dict) and "experiment" in entry]
        others = [_users_keys(find_experiment(name, folder, path, "extra_data"), folder) for name in names]
        data = [{key: keys[key] for key in keys if key.startswith("data_params.")} for keys in others]
        declared["extra_data"] = [*entries, *data]
    return declared


def _users_keys(path: Path, folder: Path) -> dict[str, Any]:
    files = _with_bases(path, folder, [])
    # In a checkout, the user may well have edited the bundled file that they name.
    editable = [path] if path.parent.resolve() == (folder / "experiments").resolve() else []
    bundled = [file for file in files if _is_bundled(file) and file not in editable]
    declared: dict[str, Any] = {"base": bundled[-1].stem if bundled else None}
    said: Tree = reduce(_merged, [{}, *(tree for file, tree in files.items() if file not in bundled)])
    for section, keys in said.items():
        declared |= {f"{section}.{key}": keys[key] for key in keys} if isinstance(keys, dict) else {section: keys}
    return declared


def settle(
    tree: Tree, path: Path, data: str | Path | None, overrides: Mapping[str, Any] | None, folder: Path
) -> Experiment:
    """Apply `data` and `overrides` to the tree that `path` gave, and validate it."""
    for key, value in {**(overrides or {}), **({} if data is None else {"data_params.root": str(data)})}.items():
        changes = _with_absolute_paths(translate(with_key({}, key, value), "An override"), Path(), folder)
        tree = _merged(moved_with_root(tree, changes), changes)
    tree = with_extra_data(tree, path, folder)
    try:
        return validate_experiment(tree, folder)
    except WayfanError as error:
        raise WayfanError(f"{path}{' (with overrides)' if overrides else ''}: {error}") from None


def with_key(tree: Tree, key: str, value: Any) -> Tree:
    """Copy a tree, with a value at this dotted key."""
    name, dot, rest = key.partition(".")
    section = tree[name] if isinstance(tree.get(name), dict) else {}
    return tree | {name: with_key(section, rest, value) if dot else value}


def find_experiment(name: str, folder: Path, beside: Path | None = None, role: str = "base") -> Path:
    """Find a path, or a name in experiments/ or else among the bundled ones. A base may lie `beside` its heir."""
    folders = [*([beside.parent] if beside else []), folder, folder / "experiments", BUNDLED]
    endings = ("",) if name.lower().endswith(SUFFIXES) else SUFFIXES
    heir = beside if role == "base" else None  # extra_data may name its own experiment, with another root
    for path in [*(place / (name + ending) for place in folders for ending in endings), Path(name)]:
        if path.suffix.lower() in SUFFIXES and path.is_file() and not (heir and path.samefile(heir)):
            return path
    known = {path.stem for place in folders[-2:] for path in place.glob("*") if path.suffix in SUFFIXES}
    what = f"{beside}: there is no {role} experiment" if beside else "There is no experiment"
    raise WayfanError(f"{what} '{name}', as a .yaml file or in experiments/. {suggest(name, known)}")


def _is_bundled(path: Path) -> bool:
    return path.parent.resolve() == BUNDLED.resolve() and path.stem in _bundled_names(BUNDLED)


@cache
def _bundled_names(folder: Path) -> list[str]:
    """They are listed because in a checkout they share their folder with the user's experiments."""
    return (folder / "bundled.txt").read_text().splitlines()


def _with_bases(path: Path, folder: Path, heirs: list[Path], kind: str = "experiment") -> dict[Path, Tree]:
    """Read a file and each of its bases. The file itself comes last."""
    if path.resolve() in heirs:
        raise WayfanError(f"These experiments inherit in a circle: {' -> '.join(map(str, [*heirs, path]))}.")
    tree = translate(read_yaml(path), str(path))
    version = str(tree.get("format_version") or 1)
    tree = upgrade(kind, tree | {"format_version": int(version[:9]) if version.isdecimal() else version}, path)
    tree = _with_absolute_paths(tree, folder, path.parent)
    if (base := tree.pop("base", None)) is None:
        return {path: tree}
    return _with_bases(find_experiment(str(base), folder, beside=path), folder, [*heirs, path.resolve()]) | {path: tree}


def with_extra_data(tree: Tree, path: Path, folder: Path) -> Tree:
    """Replace each entry's `experiment` by that one's `data_params`, as a base for its own."""
    if not isinstance(tree.get("extra_data"), list | tuple):
        return tree
    entries = []
    for entry in tree["extra_data"]:
        if isinstance(entry, dict) and "experiment" in entry:
            keys = dict(entry)
            other = find_experiment(str(keys.pop("experiment")), folder, beside=path, role="extra_data")
            data = read_tree(other, folder).get("data_params") or {}
            entry = _merged({"name": other.stem, "data_params": data}, keys)
        elif not (isinstance(entry, dict) and "data_params" in entry):
            raise WayfanError(f"{path}: each of extra_data is like {{experiment: NAME, weight: 1}}, not {entry!r:.60}.")
        entries.append(entry)
    return tree | {"extra_data": entries}


def _merged(base: Tree, changes: Tree) -> Tree:
    """Sections merge key by key. Lists, like other values, are replaced."""
    merged = dict(base)
    for key, value in changes.items():
        if key == "format" and not value:  # as if left out
            continue
        if isinstance(base.get(key), dict) and isinstance(value, dict | None) and key not in _REPLACED_WHOLE:
            value = _merged(base[key], value or {})
        merged[key] = value
    return merged


def _with_absolute_paths(tree: Tree, *folders: Path) -> Tree:
    """Make paths absolute, so that a run can be used from anywhere. A path is tried from each of the folders."""
    if isinstance(entries := tree.get("extra_data"), list | tuple):
        tree = tree | {
            "extra_data": [_with_absolute_paths(one, *folders) if isinstance(one, dict) else one for one in entries]
        }
    for section, field in Experiment.model_fields.items():
        owner = field.annotation
        if not (
            isinstance(keys := tree.get(section), dict) and isinstance(owner, type) and issubclass(owner, Settings)
        ):
            continue
        texts = {key: str(value) for key, value in keys.items() if isinstance(value, str | Path)}
        changes: Tree = {key: str(find_in(folders, texts[key])) for key in owner.keys_marked(PATH) & texts.keys()}
        changes |= {key: absolute_spec(texts[key], *folders) for key in owner.keys_marked(PART) & texts.keys()}
        if section == "data_params" and isinstance(outputs := keys.get("outputs"), dict):  # each kind is a part
            changes["outputs"] = {column: absolute_spec(str(kind), *folders) for column, kind in outputs.items()}
        tree = _merged(tree, {section: changes})
    return tree
