"""What `wayfan init` says of a data set, and what it proposes where a format has no recipe of its own."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from wayfan.core.errors import WayfanError
from wayfan.core.scene import Observations, Role, Scene
from wayfan.core.settings import validated
from wayfan.core.units import METRES_AND_SECONDS, Symbols
from wayfan.datasets.base import Format
from wayfan.experiment.yaml_files import read_yaml

SCENES_TO_READ = 200
TEST_SCENES_TO_READ = 20
RECIPES = Path(__file__).parent / "recipes"


@dataclass(frozen=True)
class Findings:
    tree: dict[str, Any]  # the experiment
    facts: list[str]
    notes: list[str]  # on choices that could have gone another way
    symbols: Symbols = METRES_AND_SECONDS


def survey_scenes(data_format: Format, paths: Sequence[Path], given: Mapping[str, Any]) -> Findings:
    """Make an experiment that trains on the data as it is. `given` holds the `data_params` that the user settled."""
    notes: list[str] = []
    keys = data_format.locate(paths, notes) | dict(given)
    params = validated(data_format.params_type, keys, "data_params")
    source = data_format.open(params, Path(keys["root"]), "train")
    seen = [scene.observations for scene in islice(source.scenes(), SCENES_TO_READ)]
    if not seen:
        raise WayfanError(f"{source.path} holds no scenes.")
    facts = [
        f"Found {data_format.title}{' (simulated)' if source.simulated else ''} in {keys['root']}.",
        *describe_scenes(max(source.scene_count, len(seen)), len(seen), ((s.track_id, s.position) for s in seen)),
        describe_rate(source.step_seconds),
    ]
    with suppress(WayfanError):  # there may be no test split
        test = data_format.open(params, Path(keys["root"]), "test")
        if "val_frames" not in keys:
            scenes = islice(test.scenes(), TEST_SCENES_TO_READ)
            keys |= cut_like_test(seen, scenes, params.min_future, facts, notes)
    recipe = deepcopy(dict(data_format.starter_experiment)) or read_yaml(RECIPES / "quick.yaml")
    return Findings({"data_params": keys} | recipe, facts, notes)


def describe_scenes(
    scene_count: int, read: int, scenes: Iterable[tuple[np.ndarray, np.ndarray]], unit: str = "m", is_cut: bool = False
) -> list[str]:
    """Describe the data's size, from each scene's track ids [N] and positions [N, 2]."""
    tracks, rows, extents = zip(*((len(set(ids)), len(ids), np.ptp(xy, axis=0)) for ids, xy in scenes), strict=True)
    width, height = (f"{side:{',.0f' if side >= 10 else '.2g'}} {unit}" for side in np.max(extents, 0))
    where = f"The {read:,} that were read hold" if read < scene_count else "In all,"
    if is_cut:
        where = f"In the sample, {read:,} of them {'holds' if read == 1 else 'hold'}"
    return [
        f"{counted(scene_count, 'scene')}. {where} {counted(sum(tracks), 'track')} and {sum(rows):,} rows.",
        f"Extent of a scene: up to {width} by {height}.",
    ]


def cut_like_test(
    train: Iterable[Observations], test: Iterable[Scene], min_future: int, facts: list[str], notes: list[str]
) -> dict[str, Any]:
    """Give the `data_params` that validate at the one frame at which a test's scenes are cut, if there is one."""
    asked = {
        int(frame)
        for seen in (scene.observations for scene in test)
        for frame in seen.frame[seen.role == Role.REQUIRED]
    }
    starts = (seen.frame[(seen.role == Role.CANDIDATE) & (seen.future >= min_future)] for seen in train)
    offered = {int(frame) for frames in starts for frame in np.unique(frames)}
    if len(asked) != 1:
        return {}
    (frame,) = asked
    if frame not in offered:
        notes.append(f"Validation differs from the test: no training sample starts at frame {frame}, as its do.")
        return {}
    facts.append(
        f"The test's forecasts start after {frame + 1} frames of each scene, and so do those of validation and of the "
        "held-out part of each fold."
    )
    return {} if offered == asked else {"val_frames": [frame]}


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def describe_rate(step: float, symbol: str = "s") -> str:
    if symbol != "s":
        return f"One row every {step:.4g} {symbol.removesuffix('s') if step == 1 else symbol}."
    for unit, seconds in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if step >= 2 * seconds:
            return f"One row every {step / seconds:.4g} {unit}."
    return f"Rate: {1 / step:.4g} Hz, a step of {step:.4g} s."
