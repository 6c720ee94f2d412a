"""What `wayfan init` says of a data set, and what it proposes where a format has no recipe of its own."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from wayfan.core.errors import WayfanError
from wayfan.core.progress import shows_details
from wayfan.core.scene import Observations, Role, Scene
from wayfan.core.settings import validated
from wayfan.core.terminal import table
from wayfan.core.units import METRES_AND_SECONDS, Symbols
from wayfan.datasets.base import Format
from wayfan.experiment.yaml_files import read_yaml

SCENES_TO_READ = 200
TEST_SCENES_TO_READ = 20
FEW_HELD_OUT = 500  # samples, too few to choose an epoch or weigh a blend by
RECIPES = Path(__file__).parent / "recipes"

Fact = tuple[str, str]  # a topic, and what was found


@dataclass(frozen=True)
class Findings:
    tree: dict[str, Any]  # the experiment
    facts: list[Fact]
    notes: list[str]  # on guesses that could be wrong, and choices that are the user's
    symbols: Symbols = METRES_AND_SECONDS
    details: list[str] = field(default_factory=list)  # what was settled, and asks nothing of the user

    @property
    def remarks(self) -> list[str]:
        """All of it, for the experiment's comments."""
        return [*(f"{topic}: {text}." for topic, text in self.facts), *self.details, *self.notes]

    def summary(self, experiment: Path) -> str:
        """A table of the facts, and then the notes, with warnings first. It ends with an empty line."""
        lines = [table(self.facts, text_columns=2), ""]
        if self.details and shows_details():
            lines += [*self.details, ""]
        if self.notes:
            notes = sorted(self.notes, key=lambda note: not note.startswith("Warning"))
            lines += [f"Check these. Their keys go in {experiment}.", *(f"- {note}" for note in notes), ""]
        return "\n".join(lines)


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
        ("Data", f"{data_format.title}{' (simulated)' if source.simulated else ''} in {keys['root']}"),
        describe_size(max(source.scene_count, len(seen)), [scene.track_id for scene in seen]),
        ("Time", describe_rate(source.step_seconds)),
        ("Positions", describe_extent([scene.position for scene in seen], "m")),
    ]
    with suppress(WayfanError):  # there may be no test split
        test = data_format.open(params, Path(keys["root"]), "test")
        if "val_frames" not in keys:
            scenes = islice(test.scenes(), TEST_SCENES_TO_READ)
            held_out = source if params.folds else data_format.open(params, Path(keys["root"]), "val")
            keys |= cut_like_test(seen, scenes, held_out.scene_count, params.min_future, facts, notes)
    recipe = deepcopy(dict(data_format.starter_experiment)) or read_yaml(RECIPES / "quick.yaml")
    return Findings({"data_params": keys} | recipe, facts, notes)


def describe_size(scene_count: int, track_ids: Sequence[np.ndarray], is_cut: bool = False) -> Fact:
    """`track_ids` has an array [N] for each scene that was read."""
    read = len(track_ids)
    held = f"{counted(sum(len(set(ids)) for ids in track_ids), 'track')} and {sum(map(len, track_ids)):,} rows"
    if is_cut or read < scene_count:
        return "Size", f"{counted(scene_count, 'scene')}; a sample of {read:,} has {held}"
    return "Size", f"{counted(scene_count, 'scene')}, {held}"


def describe_extent(positions: Sequence[np.ndarray], symbol: str) -> str:
    """`positions` has an array [N, 2] for each scene."""
    sides = np.max([np.ptp(xy, axis=0) for xy in positions], 0)
    width, height = (f"{side:{',.0f' if side >= 10 else '.2g'}}" for side in sides)
    return f"a scene spans up to {width} by {height} {symbol}"


def cut_like_test(
    train: Sequence[Observations],
    test: Iterable[Scene],
    held_out_scenes: int,
    min_future: int,
    facts: list[Fact],
    notes: list[str],
) -> dict[str, Any]:
    """Give the `data_params` that validate at the one frame at which a test's scenes are cut, if there is one."""
    asked = {
        int(frame)
        for seen in (scene.observations for scene in test)
        for frame in seen.frame[seen.role == Role.REQUIRED]
    }
    starts = [seen.frame[(seen.role == Role.CANDIDATE) & (seen.future >= min_future)] for seen in train]
    offered = {int(frame) for frames in starts for frame in np.unique(frames)}
    if len(asked) != 1:
        return {}
    (frame,) = asked
    if frame not in offered:
        notes.append(f"Validation differs from the test, which starts at frame {frame}: no training sample does.")
        return {}
    start = f"forecasts start after {frame + 1} frames of each scene"
    held_out = held_out_scenes * np.mean([np.sum(frames == frame) for frames in starts])
    if offered != asked and held_out < FEW_HELD_OUT:
        facts.append(("Test", start))
        notes.append(
            f"Validation starts at every frame, as the test's frame has too few samples. Or set val_frames: [{frame}]."
        )
        return {}
    facts.append(("Test", f"{start}, as those of validation do"))
    return {} if offered == asked else {"val_frames": [frame]}


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def describe_rate(step: float, symbol: str = "s") -> str:
    if symbol == "time units":
        return f"one row every {step:.4g}, in a unit that is not known"
    if symbol != "s":
        return f"one row every {step:.4g} {symbol.removesuffix('s') if step == 1 else symbol}"
    for unit, seconds in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if step >= 2 * seconds:
            return f"one row every {step / seconds:.4g} {unit}"
    return f"one row every {step:.4g} s" + (f" ({1 / step:.4g} Hz)" if step < 1 else "")
