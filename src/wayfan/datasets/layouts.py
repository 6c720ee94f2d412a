"""Find the parts of a benchmark data set from whichever of its files or folders a user names."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, get_args

from wayfan.datasets.av2.scenarios import scenario_files
from wayfan.datasets.ethucy import recordings_in
from wayfan.datasets.ethucy.reader import Site
from wayfan.datasets.places import sort_into_splits

Keys = dict[str, Any]  # of `data_params`
_FOLDS = 5


def _lyft(paths: Sequence[Path], notes: list[str]) -> Keys:
    stores = [store for path in paths for store in _stores_at(path.resolve())]
    stores = [store for store in stores if store.stem not in ("sample", "train_full")] or stores
    folder, splits = sort_into_splits(stores)
    root = folder.parent if folder.name == "scenes" else folder
    keys: Keys = {"root": str(root)}
    keys |= {key: (folder / own[0]).relative_to(root).as_posix() for key, own in splits.items()}
    notes += [f"{key} is {own[0]}, not {', '.join(own[1:])}." for key, own in splits.items() if own[1:]]
    if not (root / "semantic_map/semantic_map.pb").exists():
        keys["semantic_map"] = None
        notes.append("There is no semantic_map/semantic_map.pb, so no map is used.")
    return keys | _folds_if_needed(keys, notes)


def _stores_at(path: Path) -> list[Path]:
    return [path] if path.suffix == ".zarr" else sorted([*path.glob("*.zarr"), *path.glob("scenes/*.zarr")])


def _av2(paths: Sequence[Path], notes: list[str]) -> Keys:
    if len(paths) == 1 and (paths[0] / "train").is_dir():
        paths = [paths[0] / name for name in ("train", "val", "test") if (paths[0] / name).is_dir()]
    root, splits = sort_into_splits(paths)
    keys: Keys = {"root": str(root)} | {key: own[0] if len(own) == 1 else "." for key, own in splits.items()}
    scenario = scenario_files(root / keys["train"], first_only=True)[0]
    if not any(scenario.parent.glob("log_map_archive_*.json")):
        keys["maps"] = False
        notes.append("The scenarios have no map files beside them, so no map is used.")
    return keys | _folds_if_needed(keys, notes)


def _ethucy(paths: Sequence[Path], notes: list[str]) -> Keys:
    path = paths[0].resolve()
    folder = recordings_in(path)[0].parent
    if folder.name in ("train", "val", "test"):  # a pre-split copy
        folder = folder.parent.parent if folder.parent.name in get_args(Site) else folder.parent
    sites = get_args(Site)
    site = path.name if path.name in sites else next((name for name in sites if (folder / name).is_dir()), "eth")
    notes.append(f"The site {site} is left out as the test set. Set site to hold out another of {', '.join(sites)}.")
    return {"root": str(folder), "site": site}


def _folds_if_needed(keys: Keys, notes: list[str]) -> Keys:
    if "val" in keys:
        return {}
    notes.append(f"There is no validation split, so the training scenes are dealt into {_FOLDS} folds.")
    return {"folds": _FOLDS}


LOCATORS: dict[str, Callable[[Sequence[Path], list[str]], Keys]] = {"lyft": _lyft, "av2": _av2, "ethucy": _ethucy}
