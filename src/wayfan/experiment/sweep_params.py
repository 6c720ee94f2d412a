"""`sweep_params`. docs/sweeps.md describes each key."""

from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from wayfan.core.errors import WayfanError
from wayfan.core.settings import Settings, validated


class Range(Settings):
    low: float
    high: float
    log: bool = False

    @model_validator(mode="after")
    def _is_ordered(self) -> Self:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise ValueError("low must be less than high, and above 0 with log")
        return self


class SweepParams(Settings):
    space: dict[str, Range | list[Any]] | None = None  # by dotted key; made from the experiment when not given
    trials: int = Field(20, ge=1, le=999)
    prune: bool = True

    @field_validator("space", mode="before")
    @classmethod
    def _holds_ranges_and_choices(cls, space: Any) -> Any:
        """Checked here, as pydantic would give a message for each member of the union."""
        for key, values in space.items() if isinstance(space, dict) else ():
            if isinstance(values, dict):
                validated(Range, values, "sweep_params.space", str(key))
            elif not isinstance(values, list) or not values:
                raise WayfanError(f"sweep_params.space.{key} should be a list of choices, or {{low: A, high: B}}.")
        return space
