"""`data_params` for Waymo Open Motion."""

from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from wayfan.core.settings import RESUMABLE, Settings
from wayfan.datasets.base import DataParams, FrameCount


class Entry(Settings):
    """What a submission says of itself, under Waymo's names."""

    account_name: str = Field(
        "", description="The email address that is registered with Waymo. `check` refuses a file without it."
    )
    unique_method_name: str = Field("", description="The method's name. `check` refuses a file without it.")
    num_model_parameters: str = Field(
        "", description="The model's size, such as `900K`. `check` refuses a file without it."
    )
    authors: tuple[str, ...] = Field((), description="The authors' names.")
    affiliation: str = Field("", description="The authors' affiliation.")
    description: str = Field("", description="A short account of the method.")
    method_link: str = Field("", description="The address of a paper or a page about it.")
    uses_public_model_pretraining: bool = Field(False, description="Whether it started from a public model's weights.")
    public_model_names: tuple[str, ...] = Field((), description="The names of those public models.")


class WaymoParams(DataParams):
    """`train`, `val` and `test` are folders under `root`, single files, or the split that files' names state."""

    format: str = "waymo"
    task: Literal["motion", "interaction"] = Field(
        "motion",
        description="The challenge: `motion` or `interaction`. With `interaction`, `val` and `test` are "
        "`validation_interactive` and `testing_interactive` by default, and the metric is `pair_soft_map`.",
    )
    train: str = "training"
    val: str = "validation"
    test: str = "testing"
    min_future: FrameCount = 1
    maps: bool = Field(
        True,
        description="Whether to read the maps. They hold lanes with their lights, crosswalks, paint, road edges, stop "
        "signs, speed bumps and driveways.",
    )
    submission: Annotated[Entry, RESUMABLE] = Field(
        Entry(),
        description="What a submission says of itself. It may be added to `checkpoints/RUN/experiment.yaml` after "
        "training.",
    )

    @model_validator(mode="before")
    @classmethod
    def _pairs_have_their_own_splits(cls, keys: Any) -> Any:
        if isinstance(keys, dict) and keys.get("task") == "interaction":
            return {"val": "validation_interactive", "test": "testing_interactive"} | keys
        return keys
