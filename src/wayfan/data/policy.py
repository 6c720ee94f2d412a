"""An augmentation policy: the chance of each ordered pair of operations. Every sample draws one pair."""

from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, ValidationError, model_validator

from wayfan.core.errors import WayfanError
from wayfan.core.files import read_stored, write_stored
from wayfan.core.seeding import keyed_uniform
from wayfan.core.settings import Probability, Settings

MAX_OPERATIONS = 64

OperationName = Literal[
    "none",
    "mirror",
    "rotate",
    "scale",
    "shift",
    "position_noise",
    "uneven_noise",
    "drop_history",
    "drop_neighbours",
    "drop_map",
    "cutout",
]
_LIMITS = {"rotate": 180, "shift": np.inf, "position_noise": np.inf, "uneven_noise": np.inf}  # 1 for the others


class Operation(Settings):
    """`magnitude` means what the key of this name does in `augment_params`."""

    name: OperationName = Field(description="A key of `augment_params`, or `none` for doing nothing.")
    magnitude: NonNegativeFloat = Field(0, description="It means what that key's value does.")

    @model_validator(mode="after")
    def _within_limit(self) -> Self:
        if self.magnitude > (limit := _LIMITS.get(self.name, 1)):
            raise ValueError(f"the magnitude of {self.name} should be at most {limit:g}, not {self.magnitude:g}")
        return self

    def __str__(self) -> str:
        return self.name if self.name == "none" else f"{self.name} {self.magnitude:g}"


class Policy(Settings):
    operations: tuple[Operation, ...] = Field(
        min_length=1, max_length=MAX_OPERATIONS, description="What each of a sample's two draws chooses from."
    )
    pairs: tuple[tuple[Probability, ...], ...] = Field(
        description="The probability of each pair, with a row for each first operation. They sum to 1."
    )

    @model_validator(mode="after")
    def _is_a_distribution(self) -> Self:
        count = len(self.operations)
        if [len(row) for row in self.pairs] != [count] * count:
            raise ValueError(f"pairs should have {count} rows of {count} probabilities, one for each operation")
        if abs((total := sum(map(sum, self.pairs))) - 1) > 1e-3:
            raise ValueError(f"the probabilities of pairs should sum to 1, not {total:g}")
        return self

    @classmethod
    def weighted(cls, operations: tuple[Operation, ...], weights: np.ndarray | None = None) -> Self:
        """Pairs in proportion to `weights` [N, N]; all equally likely without."""
        weights = np.ones((len(operations),) * 2) if weights is None else weights
        return cls(operations=operations, pairs=(weights / weights.sum()).tolist())

    @property
    def shares(self) -> np.ndarray:
        """[N]: the share of all draws, first or second, that falls to each operation."""
        return (np.sum(self.pairs, 0) + np.sum(self.pairs, 1)) / 2

    def draw(self, seed: int, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """int [B] twice: the first and the second operation of the sample at each global position."""
        bounds = np.cumsum(self.pairs)
        pairs = np.searchsorted(bounds, keyed_uniform(seed, "pair", positions) * bounds[-1], "right")
        return np.divmod(pairs, len(self.operations))

    def count(self, seed: int, positions: np.ndarray) -> np.ndarray:
        """[N, N]: how often these positions draw each pair."""
        counts = np.zeros((len(self.operations),) * 2)
        np.add.at(counts, self.draw(seed, positions), 1)
        return counts


def write_policy(path: Path, policy: Policy) -> None:
    write_stored("policy", path, policy.model_dump(mode="json"))


def read_policy(path: Path) -> Policy:
    content = read_stored("policy", path)
    if "pairs" not in content:
        raise WayfanError(f"{path} is not an augmentation policy. Name the policy.json that `wayfan search` writes.")
    try:
        return Policy.model_validate(content)
    except ValidationError as failure:
        error = failure.errors()[0]
        where = f"{'.'.join(map(str, error['loc']))}: " if error["loc"] else ""
        raise WayfanError(f"{path}: {where}{error['msg'].removeprefix('Value error, ')}.") from None
