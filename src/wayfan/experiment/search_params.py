"""`search_params`."""

from typing import Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from wayfan.core.settings import Settings, rounded
from wayfan.data.policy import MAX_OPERATIONS, Operation, OperationName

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
_LENGTHS: tuple[OperationName, ...] = ("shift", "position_noise")


class SearchParams(Settings):
    method: Literal["ppo", "ranking"] = Field(
        "ppo",
        description="How the policy learns from the trials.\n"
        "`ppo`: each trial draws a few pairs of operations, and PPO learns from its reward. It finds the policy held "
        "when the running reward was highest.\n"
        "`ranking`: in a round, each operation has one trial as the first draw, with the same samples and random "
        "numbers. Shares are a softmax of the mean place in a round. Where rewards are noise, it tends to uniform.",
    )
    confirm: bool = Field(
        True,
        description="Recommend a policy only if it does better on validation. With false, the policy found is used "
        "untested, even if it is worse than none. A search that was begun without it goes on so.",
    )
    magnitudes: dict[OperationName, tuple[float, ...]] = Field(
        default_factory=dict,
        description="For each operation, the sizes to choose from. A size means what the same key does in "
        "`augment_params`, and `[]` leaves the operation out. There may be 63 in all, and doing nothing is always a "
        "choice. Operations that are not named have these, with lengths in length scales:\n"
        + ", ".join(f"`{name}: {list(sizes)}`" for name, sizes in _MAGNITUDES.items())
        + ".",
    )
    reward_share: float = Field(
        0.2, gt=0, lt=1, description="The share of the training scenes that is set aside to reward the trials."
    )
    reward_samples: PositiveInt = Field(
        2048, description="The samples that are scored in each of a trial's validations."
    )
    shared_epochs: PositiveInt | None = Field(
        None, description="Epochs of the model that all trials start from. By default it is half of `nb_epochs`."
    )
    trials: int = Field(
        100,
        ge=1,
        le=10_000,
        description="Trials for each rank. `ranking` rounds it down to whole rounds, and runs at least one.",
    )
    trial_steps: PositiveInt = Field(40, description="Steps in a trial, rounded up to a multiple of 4.")
    trial_rate: PositiveFloat = Field(0.5, description="A trial's peak learning rate, as a multiple of `initial_lr`.")
    pairs_per_trial: int | None = Field(
        4,
        ge=1,
        le=1_000_000,
        description="For `ppo`: a trial draws this many pairs from the policy, and its samples draw among those. With "
        "null they draw from the whole policy, as in the method's paper. All trials then see nearly the same mix, and "
        "far more are needed.",
    )
    policy_lr: PositiveFloat = Field(
        0.1,
        description="For `ppo`: Adam's learning rate. PPO clips at 0.2, and takes up to 5 steps or until the KL "
        "passes 0.002.",
    )

    @model_validator(mode="after")
    def _leaves_a_choice(self) -> Self:
        if not 2 <= len(self.operations) <= MAX_OPERATIONS:
            raise ValueError(f"magnitudes must give from 1 to {MAX_OPERATIONS - 1} operations in all")
        return self

    def with_defaults_scaled(self, length: float, time: float) -> Self:
        lengths = {name: tuple(rounded(size * length, 6) for size in _MAGNITUDES[name]) for name in _LENGTHS}
        return self.model_copy(update={"magnitudes": lengths | self.magnitudes})

    @property
    def trial_count(self) -> int:
        """Ranking runs whole rounds, and at least one."""
        size = len(self.operations) if self.method == "ranking" else 1
        return max(self.trials // size, 1) * size

    @property
    def operations(self) -> tuple[Operation, ...]:
        """What a policy chooses from, starting with doing nothing."""
        sizes = _MAGNITUDES | self.magnitudes
        chosen = [Operation(name=name, magnitude=size) for name in sizes for size in sizes[name]]
        return tuple(dict.fromkeys([Operation(name="none"), *chosen]))
