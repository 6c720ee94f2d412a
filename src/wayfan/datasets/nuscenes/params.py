"""The settings of nuScenes, and the shape of its task."""

from typing import Annotated

from pydantic import Field

from wayfan.core.settings import RESUMABLE
from wayfan.datasets.base import DataParams, FrameCount

STEP_SECONDS = 0.5
HISTORY = 3  # the oldest one's velocity reads a fourth, which is the last that the challenge allows
FUTURE = 12
MODES = 25


class NuScenesParams(DataParams):
    """`train`, `val` and `test` name the challenge's splits, several joined by +, or `all`."""

    format: str = "nuscenes"
    version: str = Field(
        "v1.0-trainval",
        description="The folder of tables. On `v1.0-mini`, `init` trains on `mini_train`, and validates and tests on "
        "`mini_val`.",
    )
    val: Annotated[str, RESUMABLE] = Field(
        "train_val",
        description="The split that models are chosen on. The challenge's `train`, `train_val` and `val` have 500, "
        "200 and 150 scenes.",
    )
    test: Annotated[str, RESUMABLE] = Field(
        "val", description="The split that is submitted. The leaderboard scores the challenge's `val`."
    )
    min_future: FrameCount = 1
    fold_group: str = Field("scene", description="What stays in one fold: a `scene`, `log` or `location`.")
    maps: bool = Field(True, description="Whether to read the map expansion.")
    ego_vehicle: bool = Field(
        False,
        description="Whether the ego vehicle is a neighbour. It has no annotations, so its poses are read from the "
        "sensors' tables, which is slower.",
    )
    rank_modes: bool = Field(
        True,
        description="Order the modes so that the first few cover the most. Each in turn is the one that most lowers "
        "the minADE that the forecast itself expects, and the probabilities are dealt out again in that order. Turn "
        "it off where the probabilities themselves matter: for files that will be blended, and for a run that will be "
        "exported. Validation and `load_predictor` see the same order, and a joint run keeps its worlds unranked.",
    )
