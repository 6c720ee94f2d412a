"""`adapt_params` and `matching_params`."""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from wayfan.core.settings import RESUMABLE, Settings

MAX_SHOTS = 1000
MAX_SUPPORT = 4096


class AdaptParams(Settings):
    method: Literal["finetune", "matching"] | None = Field(
        None,
        description="How the run adapts. By default it is `matching` for a run that can match, and otherwise "
        "`finetune`.\n"
        "`finetune` takes a few SGD steps on `parts`, with the run's augmentation. Where the metric ignores "
        "confidences, so does the loss.\n"
        "`matching` changes no weight. It matches each agent to the support samples by history and by place, and "
        "corrects its modes by how the model erred on those.",
    )
    shots: int = Field(
        5, ge=1, le=MAX_SHOTS, description="The labelled tracks in an episode's support. It is also a flag."
    )
    episodes: int = Field(40, ge=2, le=10_000, description="How many episodes measure the gain. It is also a flag.")
    query_size: PositiveInt = Field(512, description="The most samples that an episode scores.")
    site_group: str | None = Field(
        None,
        description="The group of scenes that counts as a site, such as `scene` or `city`. By default it "
        "is `site` where the data has that group, and otherwise all is one site.",
    )
    parts: tuple[str, ...] | None = Field(
        None,
        min_length=1,
        description="The weights that are fine-tuned, as dotted prefixes or patterns of their names. An example is "
        '`["*.bias"]`. By default it is `[head]`, or all if the model has no head.',
    )
    steps: PositiveInt = Field(20, description="Steps of fine-tuning.")
    batch_size: int = Field(
        32,
        ge=2,
        le=1 << 20,
        description="Samples in one of those steps. For a joint model, each sample brings the rest of its moment's "
        "support.",
    )
    lr: PositiveFloat = Field(
        6e-3, description="The learning rate with many tracks. With K tracks it is `lr` x K / (K + `half_rate_shots`)."
    )
    half_rate_shots: float = Field(
        10, ge=0, description="The number of tracks at which the learning rate is half of `lr`."
    )
    freeze_batch_norm: bool = Field(True, description="Keep batch norm's statistics, also within `parts`.")
    cross_validate: bool = Field(
        True,
        description="Keep only as much of the change as helps on support tracks that are left out. With false, the "
        "whole change is kept. Episodes that were begun without it go on so.",
    )


class MatchingParams(Settings):
    enabled: bool = Field(False, description="Train a matcher together with the model, in episodes.")
    sites: PositiveInt = Field(
        4,
        description="Draws of a site in each step, with an episode from each. It is at least the number of ranks. A "
        "step has `batch_size` queries in all, and all training sites are drawn equally often.",
    )
    site_group: str | None = Field(None, description="The group of scenes that counts as a site, as in `adapt_params`.")
    shots: tuple[PositiveInt, ...] = Field(
        (1, 5, 20), min_length=1, description="An episode's number of support tracks is drawn from these, or is 0."
    )
    support_size: int = Field(
        64, ge=1, le=MAX_SUPPORT, description="The most support samples that the model keeps, spread over the tracks."
    )
    width: PositiveInt = Field(64, description="The width of the matcher's layers.")
    steps: Annotated[PositiveInt, RESUMABLE] = Field(
        600, description="Steps of the training that `wayfan adapt` gives a new matcher."
    )
