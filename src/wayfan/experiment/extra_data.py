"""`extra_data`: other data sets that a model trains on. docs/pretraining.md describes it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pydantic import Field

from wayfan.core.errors import WayfanError
from wayfan.core.settings import Settings

MAX_EXTRA_DATA = 64


class ExtraData(Settings):
    """Loading replaces an entry's `experiment` by that one's `data_params`, so that a run does not depend on it."""

    name: str = Field(min_length=1)
    weight: float | None = Field(None, ge=1e-4, le=1e4)  # its samples for each of the main set's
    data_params: dict[str, Any] = Field(default_factory=dict)  # checked for training only: to predict needs no reader

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        try:
            yield
        except WayfanError as error:
            raise WayfanError(f"extra_data '{self.name}': {error}") from None
