"""The ETH/UCY text files, whole or pre-split, as scenes. One site is left out as the test set."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field

from wayfan.core.errors import WayfanError, first_few
from wayfan.core.scene import Kind, Observations, Role, Scene
from wayfan.datasets import motion
from wayfan.datasets.base import DataParams, FrameCount, Source, Split
from wayfan.datasets.ethucy.text import FRAME_STEP, read_rows
from wayfan.io.text import Encoding

Site = Literal["eth", "hotel", "univ", "zara1", "zara2"]

SITE_OF_FILE = {
    "biwi_eth": "eth",
    "biwi_hotel": "hotel",
    "students001": "univ",
    "students003": "univ",
    "crowds_zara01": "zara1",
    "crowds_zara02": "zara2",
    "crowds_zara03": "zara3",
    "uni_examples": "uni_examples",
}
STEP_SECONDS = 0.4
HISTORY = 7  # steps before the last observed one
FUTURE = 12
TRAIN_SHARE = 0.8  # of a file's distinct frames
MIN_MOVE = 0.05  # metres that set a heading


class EthUcyParams(DataParams):
    """`train`, `val` and `test` name the folders under `root/site` of a pre-split copy."""

    format: str = "ethucy"
    site: Site = Field("eth", description="The site that is left out of training, and is the test split.")
    min_history: FrameCount = Field(
        HISTORY,
        description="Steps of 0.4 s that must come before a sample. By default a window is 8 observed and 12 future "
        "steps, all present.",
    )
    min_future: FrameCount = FUTURE
    fold_group: str = Field("scene", description="What stays in one fold: a `scene` or `site`.")
    min_pedestrians: int = Field(
        1, ge=1, description="The complete pedestrians that a window needs. Some papers ask for 2."
    )
    encoding: Encoding | None = Field(
        None, description="The encoding of the text files. By default it is guessed, as for a table."
    )


class EthUcySource(Source):
    step_seconds = STEP_SECONDS

    def __init__(self, params: EthUcyParams, root: Path, split: Split) -> None:
        self._params = params
        places = (folder / getattr(params, split) for folder in (root / params.site, root))
        split_folder = next(filter(Path.exists, places), None)
        self.path = split_folder or root
        self._part = "test" if split_folder else split  # a pre-split file is used whole
        self.scene_files = text_files(split_folder) if split_folder else _whole_files(root, params.site, split)
        if not self.scene_files:
            raise WayfanError(f"{self.path} holds no .txt files.")
        self.scene_count = len(self.scene_files)
        self.options = f"{params.site} {split} {params.min_pedestrians} {params.encoding}"

    def scenes(self) -> Iterator[Scene]:
        for path in self.scene_files:
            stamp, track, position = read_rows(path, self._params.encoding)
            stamps = np.unique(stamp)
            is_early = stamp < stamps[int(TRAIN_SHARE * len(stamps))]
            kept = {"train": is_early, "val": ~is_early, "test": np.ones(len(stamp), bool)}[self._part]
            if kept.any():
                yield _scene(path.stem, stamp[kept], track[kept], position[kept], self._params.min_pedestrians)


def text_files(place: Path) -> list[Path]:
    return [place] if place.is_file() else sorted(path for path in place.glob("[!.]*") if path.suffix.lower() == ".txt")


def recording_of(stem: str) -> str:
    """The file that a pre-split one was cut from."""
    return re.sub(r"_(train|val)$", "", stem.lower())


def complete_windows(stamp: np.ndarray, track: np.ndarray) -> np.ndarray:
    """bool [N], for rows sorted by track and time: whether a row is the last observed step of a whole window."""
    past, future = motion.frames_around(stamp // FRAME_STEP, motion.starts_of_runs(track, stamp, FRAME_STEP))
    return (past >= HISTORY) & (future >= FUTURE)


def _whole_files(root: Path, site: str, split: Split) -> list[Path]:
    found = {path.stem.lower(): path for path in text_files(root)}
    wanted = [name for name, site_of_file in SITE_OF_FILE.items() if (site_of_file == site) == (split == "test")]
    if missing := [f"{name}.txt" for name in wanted if name not in found]:
        raise WayfanError(
            f"{root} lacks {first_few(missing, limit=8)}. Point --data at the folder of ETH/UCY's eight text files, "
            f"or at one that holds {site}/train, {site}/val and {site}/test."
        )
    return [found[name] for name in wanted]


def _scene(name: str, stamp: np.ndarray, track: np.ndarray, position: np.ndarray, min_pedestrians: int) -> Scene:
    frame = (stamp - stamp.min()) // FRAME_STEP
    is_first = motion.starts_of_runs(track, stamp, FRAME_STEP)
    company = np.bincount(frame, complete_windows(stamp, track))[frame]
    columns = (
        frame,
        track,
        position,
        motion.travel_heading(position, is_first, MIN_MOVE),
        motion.backward_velocity(position, frame * STEP_SECONDS, is_first, 0),
        np.tile(motion.USUAL_SIZE[Kind.PEDESTRIAN], (len(frame), 1)),
        np.full(len(frame), Kind.PEDESTRIAN),
        np.where((company >= min_pedestrians) | (min_pedestrians == 1), Role.CANDIDATE, Role.CONTEXT),
        *motion.frames_around(frame, is_first),
    )
    whole = recording_of(name)
    return Scene(
        id=name,
        timestamps=stamp.min() + FRAME_STEP * np.arange(frame.max() + 1),
        observations=Observations.by_frame(Observations(*columns)),
        groups={"site": SITE_OF_FILE.get(whole, whole)},
        recording=f"{whole} from {stamp.min()}",
    )
