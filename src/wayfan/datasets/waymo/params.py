"""`data_params` for Waymo Open Motion."""

from typing import Annotated, Any, Literal

from pydantic import model_validator

from wayfan.core.settings import RESUMABLE, Settings
from wayfan.datasets.base import DataParams, FrameCount


class Entry(Settings):
    """What a submission says of itself, under Waymo's names."""

    account_name: str = ""  # the email address that is registered with Waymo
    unique_method_name: str = ""
    num_model_parameters: str = ""  # such as 200K
    authors: tuple[str, ...] = ()
    affiliation: str = ""
    description: str = ""
    method_link: str = ""
    uses_public_model_pretraining: bool = False
    public_model_names: tuple[str, ...] = ()


class WaymoParams(DataParams):
    """`train`, `val` and `test` are folders under `root`, single files, or the start of files' names."""

    format: str = "waymo"
    task: Literal["motion", "interaction"] = "motion"
    train: str = "training"
    val: str = "validation"
    test: str = "testing"
    min_future: FrameCount = 1
    maps: bool = True  # with their lights
    submission: Annotated[Entry, RESUMABLE] = Entry()

    @model_validator(mode="before")
    @classmethod
    def _pairs_have_their_own_splits(cls, keys: Any) -> Any:
        if isinstance(keys, dict) and keys.get("task") == "interaction":
            return {"val": "validation_interactive", "test": "testing_interactive"} | keys
        return keys
