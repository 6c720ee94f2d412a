"""`extra_data`: other data sets that a model trains on. docs/pretraining.md describes it."""

from collections.abc import Iterator
from contextlib import contextmanager
from types import MappingProxyType
from typing import Any

from pydantic import Field

from wayfan.core.errors import WayfanError
from wayfan.core.settings import Settings

MAX_EXTRA_DATA = 64


class ExtraData(Settings):
    """Loading replaces an entry's `experiment` by that one's `data_params`, so that a run does not depend on it."""

    loading_keys = MappingProxyType(
        {"experiment": "The experiment whose `data_params` to use. The run keeps a copy, and reads nothing else of it."}
    )

    name: str = Field(
        min_length=1, description="The set's name in messages. With `experiment`, it is that one's by default."
    )
    weight: float | None = Field(
        None,
        ge=1e-4,
        le=1e4,
        description="How many of its samples are drawn for each of the main set's. By default it is the square root "
        "of its size over the main set's.",
    )
    data_params: dict[str, Any] = Field(
        default_factory=dict, description="Keys on top of those of `experiment`, or else all of them."
    )

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        try:
            yield
        except WayfanError as error:
            raise WayfanError(f"extra_data '{self.name}': {error}") from None
