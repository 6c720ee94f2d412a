"""`search_params`, `adapt_params` and `matching_params`. docs/search.md and docs/adaptation.md describe each key."""

from typing import Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from wayfan.core.settings import Settings
from wayfan.data.policy import MAX_OPERATIONS, Operation, OperationName

MAX_SHOTS = 1000
MAX_SUPPORT = 4096

_MAGNITUDES: dict[OperationName, tuple[float, ...]] = {
    "mirror": (0.5,),
    "rotate": (5, 30),
    "scale": (0.1, 0.4),
    "shift": (0.1, 1),
    "position_noise": (0.02, 0.1),
    "drop_history": (0.5, 1),
    "drop_neighbours": (0.3, 1),
    "drop_map": (0.1, 0.5),
    "cutout": (1,),
}


class SearchParams(Settings):
    magnitudes: dict[OperationName, tuple[float, ...]] = Field(default_factory=dict)  # in place of the defaults
    reward_share: float = Field(0.2, gt=0, lt=1)  # of the training scenes
    reward_samples: PositiveInt = 2048
    shared_epochs: PositiveInt | None = None  # half of nb_epochs when not given
    trials: int = Field(100, ge=1, le=10_000)  # rounds, in each of which every rank runs one trial
    trial_steps: PositiveInt = 40
    trial_rate: PositiveFloat = 0.5  # times initial_lr
    pairs_per_trial: int | None = Field(4, ge=1, le=1_000_000)  # when null, every sample draws from the whole policy
    policy_lr: PositiveFloat = 0.1

    @model_validator(mode="after")
    def _leaves_a_choice(self) -> Self:
        if not 2 <= len(self.operations) <= MAX_OPERATIONS:
            raise ValueError(f"magnitudes must give from 1 to {MAX_OPERATIONS - 1} operations in all")
        return self

    @property
    def operations(self) -> tuple[Operation, ...]:
        """What a policy chooses from, starting with doing nothing."""
        sizes = _MAGNITUDES | self.magnitudes
        chosen = [Operation(name=name, magnitude=size) for name in sizes for size in sizes[name]]
        return tuple(dict.fromkeys([Operation(name="none"), *chosen]))


class AdaptParams(Settings):
    method: Literal["finetune", "matching"] | None = None  # matching for a model that was trained to match
    shots: int = Field(5, ge=1, le=MAX_SHOTS)  # tracks
    episodes: int = Field(40, ge=2, le=10_000)
    query_size: PositiveInt = 512  # samples
    site_group: str | None = None  # `site` where the data has that group; otherwise all is one site
    parts: tuple[str, ...] | None = Field(None, min_length=1)  # the head, or all weights of a model with none
    steps: PositiveInt = 20
    batch_size: int = Field(32, ge=2, le=1 << 20)
    lr: PositiveFloat = 6e-3
    half_rate_shots: float = Field(10, ge=0)  # with K tracks the rate is lr * K / (K + this)
    freeze_batch_norm: bool = True


class MatchingParams(Settings):
    enabled: bool = False
    sites: PositiveInt = 4  # in each step
    site_group: str | None = None
    shots: tuple[PositiveInt, ...] = Field((1, 5, 20), min_length=1)  # one is drawn for each site
    support_size: int = Field(64, ge=1, le=MAX_SUPPORT)  # samples, spread over the support's tracks
    width: PositiveInt = 64
    steps: PositiveInt = 600  # of the training that `wayfan adapt` starts for a run that cannot match yet
