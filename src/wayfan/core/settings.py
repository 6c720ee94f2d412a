"""The base of every section of an experiment file."""

import re
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator

from wayfan.core.errors import WayfanError, suggest

Probability = Annotated[float, Field(ge=0, le=1)]

# Marks for a key's `Annotated` type
RESUMABLE = "resumable"  # it does not change the result, so a run may carry on with another value
PATH = "path"  # it is made absolute, so that a run can be used from anywhere
PART = "part"  # likewise, if it names a user's file
LENGTH = "length"  # in metres; if it is left out, its default is multiplied by model_params.length_scale
DURATION = "duration"  # likewise in seconds, by time_scale
PartName = Annotated[str, PART]


class Settings(BaseModel):
    """Frozen and strict: an unknown key is an error.

    A key's `description` is its entry in the reference, and the first sentence is its comment in the files that `init`
    writes. There, a closing ", in metres", ", in seconds" or ", in m/s" is given in the data's own units.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, protected_namespaces=())
    loading_keys: ClassVar[Mapping[str, str]] = MappingProxyType({})  # described here, as loading replaces them

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_flags_as_numbers(cls, value: Any, info: ValidationInfo) -> Any:
        # YAML reads `yes` and `off` as booleans, which pydantic would pass on as 1 and 0.
        annotation = cls.model_fields[str(info.field_name)].annotation
        if isinstance(value, bool) and annotation is not bool and "bool" not in str(annotation):
            raise ValueError("should not be true or false")
        return value

    @classmethod
    def keys_marked(cls, mark: str) -> set[str]:
        """List the keys with this mark. A subclass that gives a key another type or default keeps its marks."""
        owners = (getattr(owner, "model_fields", {}) for owner in cls.__mro__)
        return {key for fields in owners for key, field in fields.items() if mark in field.metadata}

    @classmethod
    def description_of(cls, key: str) -> str | None:
        """Say what a key means. A subclass that gives it another type or default need not repeat that."""
        fields = (getattr(owner, "model_fields", {}).get(key) for owner in cls.__mro__)
        return next((field.description for field in fields if field and field.description), cls.loading_keys.get(key))

    @classmethod
    def scaled_keys(cls) -> set[str]:
        return cls.keys_marked(LENGTH) | cls.keys_marked(DURATION)

    def with_defaults_scaled(self, length: float, time: float) -> Self:
        """Multiply each length and duration that was left at its default."""
        scaled = {}
        for key in self.scaled_keys() - self.model_fields_set:
            scale = length if key in self.keys_marked(LENGTH) else time
            default = getattr(self, key)
            is_pair = isinstance(default, tuple)
            scaled[key] = (
                tuple(rounded(part * scale, 6) for part in default) if is_pair else rounded(default * scale, 6)
            )
        return self.model_copy(update=scaled)


def rounded(value: float, digits: int = 3) -> float:
    """Keep so many significant digits, as a person would in a setting."""
    return float(f"{value:.{digits}g}")


def validated(
    settings_type: Any,
    values: Mapping[str, Any],
    *section: str,
    homes: Mapping[str, str] | None = None,
    extra_keys: Sequence[str] = (),
) -> Any:
    """Make the settings, or raise an error that names each bad key. `homes` says where misplaced keys belong."""
    try:
        return settings_type.model_validate(values)
    except ValidationError as failure:
        faults = (_explain(error, settings_type, section, homes or {}, extra_keys) for error in failure.errors()[:5])
        raise WayfanError(" ".join(faults)) from None


def _explain(error: Any, owner: Any, section: Sequence[str], homes: Mapping[str, str], extra: Sequence[str]) -> str:
    path = [str(name) for name in error["loc"] if not re.search(r"\[|^constrained-", str(name))]  # no union's member
    key = ".".join([*section, *path])
    if error["type"] == "extra_forbidden":
        for name in path[:-1]:
            owner = owner.model_fields[name].annotation if name in getattr(owner, "model_fields", {}) else None
            extra = ()
        nearest = suggest(path[-1], [*getattr(owner, "model_fields", ()), *extra])
        return f"Unknown key {key}. {f'It belongs in {homes[path[-1]]}.' if path[-1] in homes else nearest}"
    if error["type"] == "literal_error":
        choices = re.findall(r"\w+", error["ctx"]["expected"].replace(" or ", ", "))
        return f"{key} cannot be {error['input']!r:.60}. {suggest(str(error['input']), choices)}"
    fault = error["msg"].removeprefix("Value error, ").removeprefix("Input ")
    return f"{key}: {fault}." if isinstance(error["input"], dict) else f"{key} is {error['input']!r:.60}: {fault}."
