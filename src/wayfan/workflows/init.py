"""Look at a data set, and write an experiment that trains on it as it is."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from wayfan.core.errors import WayfanError
from wayfan.core.files import write_bytes
from wayfan.core.settings import validated
from wayfan.datasets import FORMATS, recognise
from wayfan.datasets.layouts import LOCATORS
from wayfan.datasets.table.guessing import guess_params
from wayfan.datasets.table.guessing.guess import Guess
from wayfan.datasets.table.guessing.sizing import Sizing, size_for
from wayfan.datasets.table.source import recordings
from wayfan.experiment.commented import commented_yaml
from wayfan.experiment.loading import load_experiment
from wayfan.runs.run import Run

SCENES_TO_READ = 200
TITLES = {"lyft": "Lyft", "av2": "Argoverse 2", "ethucy": "ETH/UCY", "table": "a table of tracks"}
_BASES = {"lyft": "lyft_small_vector", "av2": "av2_vector", "ethucy": "ethucy"}
# For a user who switches to a raster model type. With the default, 224 x 224, that takes hours on a CPU.
_SMALL_RASTERS = {
    "lyft": {"raster_size": [64, 32], "pixel_size": [1.25, 0.75]},
    "av2": {"raster_size": [128, 96], "pixel_size": 1.0},
    "ethucy": {"raster_size": 32, "pixel_size": 0.25, "ego_center": [0.5, 0.5]},
}


@dataclass(frozen=True)
class Findings:
    tree: dict[str, Any]  # the experiment
    facts: list[str]
    notes: list[str] = field(default_factory=list)  # on choices that could have gone another way


def init(paths: Sequence[Path], name: str, overrides: Mapping[str, Any]) -> tuple[Path, Findings]:
    """`overrides` are dotted keys. Those of `data_params` are settled before anything is guessed."""
    target = Path("experiments") / f"{Run.named_after(name).name}.yaml"
    given = {
        key.removeprefix("data_params."): value for key, value in overrides.items() if key.startswith("data_params.")
    }
    kinds = {given.get("format") or recognise(path) for path in paths}
    if len(kinds) > 1:
        raise WayfanError(f"These paths hold different formats: {' and '.join(sorted(kinds))}. Give those of one.")
    kind = kinds.pop()
    found = _survey_benchmark(kind, paths, given) if kind in _BASES else _survey_table(guess_params(paths, given))
    for key, value in overrides.items():
        section, _, leaf = key.rpartition(".")
        (found.tree.setdefault(section, {}) if section else found.tree)[leaf] = value
    _write(target, commented_yaml(found.tree, [*found.facts, *found.notes]).encode())
    return target, found


def _write(target: Path, content: bytes) -> None:
    if target.exists() and target.read_bytes() != content:
        raise WayfanError(f"{target} exists already, and is left as it is. Choose another --name, or remove it.")
    write_bytes(target, content)
    try:
        load_experiment(target)
    except WayfanError:
        target.unlink()
        raise


def _survey_benchmark(kind: str, paths: Sequence[Path], given: Mapping[str, Any]) -> Findings:
    notes: list[str] = []
    keys = LOCATORS[kind](paths, notes) | dict(given)
    params = validated(FORMATS[kind].params_type, keys, "data_params")
    source = FORMATS[kind].open(params, Path(keys["root"]), "train")
    seen = [scene.observations for scene in islice(source.scenes(), SCENES_TO_READ)]
    counts = _counts(source.scene_count, len(seen), ((own.track_id, own.position) for own in seen))
    facts = [f"Found {TITLES[kind]}{' (simulated)' * source.simulated} in {keys['root']}.", *counts]
    tree = {"base": _BASES[kind], "data_params": keys, "raster_params": dict(_SMALL_RASTERS[kind])}
    return Findings(tree, [*facts, _rate(source.step_seconds)], notes)


def _survey_table(guess: Guess) -> Findings:
    params = guess.params
    step = params.step or 0
    seen = [own for _, own in recordings(guess.rows, params, list(guess.tables.values()))]
    scene_count = round(len(seen) * guess.file_count / len(guess.tables))
    sizing = size_for(seen, scene_count, params, step)
    keys = {key: value for key, value in (sizing.keys | guess.keys).items() if value is not None}
    roles = ("scene", "track", "time", "x", "y", "heading", "length", "width", "agent_class", "target")
    columns = ", ".join(
        f"{role} = {' + '.join(np.atleast_1d(keys[role]).astype(str))}" for role in roles if role in keys
    )
    units = params.units if isinstance(params.units, str) else f"units of {params.units:g} m"
    validation = ", ".join(params.val) if params.val else f"a share of {params.val_share:g}, by {keys['split_by']}"
    facts = [
        f"Found {TITLES['table']} in {params.root}: {_counted(guess.file_count, 'file')}.",
        *_counts(scene_count, len(seen), ((own.number, own.position) for own in seen)),
        _rate(step) + f" Time is in {params.time_unit}, and positions are in {units}.",
        f"Columns: {columns}.",
        f"A sample sees {sizing.history + 1} steps and forecasts {sizing.future}. Validation takes {validation}.",
    ]
    return Findings({"data_params": keys, **_recipe(sizing)}, facts, guess.notes)


def _recipe(sizing: Sizing) -> dict[str, Any]:
    reach = max(sizing.reach, 1)
    return {
        "model_params": {
            "model_type": "vector_transformer",
            "history_num_frames": sizing.history,
            "future_num_frames": sizing.future,
            "num_modes": 6,
        },
        "vector_params": {"max_agents": 8, "max_map_pieces": 1, "radius": round(2 * reach)},
        "raster_params": {"raster_size": 64, "pixel_size": float(f"{reach / 32:.2g}")},
        "augment_params": {"mirror": 0.5, "scale": 0.1, "drop_neighbours": 0.1},
        "train_params": {
            "nb_epochs": 6,
            "epoch_size": 16000,
            "val_epoch_size": 10000,
            "batch_size": 128,
            "initial_lr": 0.002,
            "weight_decay": 0.05,
            "num_workers": 0,
        },
    }


def _counts(scene_count: int, read: int, scenes: Iterable[tuple[np.ndarray, np.ndarray]]) -> list[str]:
    """From each scene's track ids [N] and positions [N, 2]."""
    tracks, rows, extents = zip(*((len(set(ids)), len(ids), np.ptp(xy, axis=0)) for ids, xy in scenes), strict=True)
    where = f"The {read:,} that were read hold" if read < scene_count else "In all,"
    return [
        f"{_counted(scene_count, 'scene')}. {where} {_counted(sum(tracks), 'track')} and {sum(rows):,} rows.",
        "Extent of a scene: up to {:,.0f} m by {:,.0f} m.".format(*np.max(extents, 0)),
    ]


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def _rate(step: float) -> str:
    return f"Rate: {1 / step:.4g} Hz, a step of {step:.4g} s."
