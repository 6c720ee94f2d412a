"""`sweep_params`."""

from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from wayfan.core.errors import WayfanError
from wayfan.core.settings import Settings, validated


class Range(Settings):
    low: float = Field(description="The least value.")
    high: float = Field(description="The greatest value.")
    log: bool = Field(False, description="Draw on a logarithmic scale.")

    @model_validator(mode="after")
    def _is_ordered(self) -> Self:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise ValueError("low must be less than high, and above 0 with log")
        return self


class SweepParams(Settings):
    space: dict[str, Range | list[Any]] | None = Field(
        None,
        description="For any dotted key, a list of choices or a range. A range gives whole numbers if its key takes "
        "no others. A space replaces its base's. By default it is:\n"
        "`initial_lr`, from a quarter of the experiment's to four times it;\n"
        "`weight_decay`, unless it is 0, from a tenth to ten times;\n"
        "`batch_size`, unless `total_steps` is set, at half, the same or twice;\n"
        "`drop_neighbours` up to 0.6, and `scale` up to 0.2;\n"
        "`dropout`, if the model has it, up to 0.4.",
    )
    trials: int = Field(
        20, ge=1, le=999, description="Trials in all. Raise it, or `--trials`, to extend a finished sweep."
    )
    prune: bool = Field(True, description="End poor trials early.")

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
