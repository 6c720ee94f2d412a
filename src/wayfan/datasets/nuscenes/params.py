"""The settings of nuScenes, and the shape of its task."""

from typing import Annotated

from wayfan.core.settings import RESUMABLE
from wayfan.datasets.base import DataParams, FrameCount

STEP_SECONDS = 0.5
HISTORY = 3  # the oldest one's velocity reads a fourth, which is the last that the challenge allows
FUTURE = 12
MODES = 25


class NuScenesParams(DataParams):
    """`train`, `val` and `test` name the challenge's splits, several joined by +, or `all`."""

    format: str = "nuscenes"
    version: str = "v1.0-trainval"
    val: Annotated[str, RESUMABLE] = "train_val"
    test: Annotated[str, RESUMABLE] = "val"  # the leaderboard's set
    min_future: FrameCount = 1
    maps: bool = True
    ego_vehicle: bool = False  # whether it is a neighbour. Its poses take two more tables, of 2 GB
    rank_modes: bool = True
