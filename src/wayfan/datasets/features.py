"""`data_params.features`: a table's other columns. docs/features.md describes them."""

import zlib
from collections import Counter
from typing import Annotated, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from wayfan.core.settings import Settings
from wayfan.io.cells import Block, plain_name

Column = Annotated[str, BeforeValidator(plain_name)]
NO_CATEGORY = 0


class FeatureParams(Settings):
    numbers: tuple[Column, ...] = Field(
        (), description="Columns of numbers. They do not turn, scale or mirror with the scene."
    )
    categories: tuple[Column, ...] = Field(
        (), description="Columns of categories, whatever their letter case. A model reads those of the present step."
    )
    angles: tuple[Column, ...] = Field((), description="Columns of angles, in the table's `heading_unit`.")
    vectors: tuple[tuple[Column, Column], ...] = Field(
        (), description="Pairs of columns, as in `[[ax, ay]]`. They are in the table's `units`, on its axes."
    )
    points: tuple[tuple[Column, Column], ...] = Field((), description="Pairs of columns, given as the positions are.")
    pitch: tuple[tuple[float, float], tuple[float, float]] | None = Field(
        None,
        description="The x of two edges of a pitch, and the y of the other two. An example is `[[0, 120], [0, "
        "53.3]]`. It names no column, and adds two vectors: from each agent to the nearer edge along x and along y.",
    )
    max_categories: int = Field(
        32,
        ge=1,
        le=4096,
        description="How many of each column's commonest categories are told apart. Rarer ones count as empty.",
    )

    @model_validator(mode="after")
    def _has_no_repeats(self) -> Self:
        if repeated := [name for name, count in Counter(self.columns).items() if count > 1]:
            raise ValueError(f"{repeated[0]} is named more than once")
        return self

    @property
    def measured(self) -> list[str]:
        """The columns of all but the categories, in the order in which they are stored."""
        return [*self.numbers, *self.angles, *(name for pair in (*self.vectors, *self.points) for name in pair)]

    @property
    def columns(self) -> list[str]:
        return [*self.measured, *self.categories]

    @property
    def measured_names(self) -> list[str]:
        """One for each number, angle, vector and point, in the order of `counts`. Data sets share those of one name."""
        edges = [("nearer edge", axis) for axis in "xy" if self.pitch]
        return [
            *(f"number {name}" for name in self.numbers),
            *(f"angle {name}" for name in self.angles),
            *(f"vector {x} {y}" for x, y in (*self.vectors, *edges)),
            *(f"point {x} {y}" for x, y in self.points),
        ]

    @property
    def names(self) -> list[str]:
        return [*self.measured_names, *(f"category {name}" for name in self.categories)]

    @property
    def is_empty(self) -> bool:
        return not self.columns and not self.pitch

    @property
    def counts(self) -> tuple[int, int, int, int]:
        """Of numbers, angles, vectors and points."""
        return len(self.numbers), len(self.angles), len(self.vectors) + (2 if self.pitch else 0), len(self.points)


def read_features(block: Block, features: FeatureParams) -> dict[str, np.ndarray]:
    """By `feature_key`: numbers as they stand, or NaN; and each category's code."""
    columns = {name: block.numbers(name, may_be_empty=True) for name in features.measured}
    columns |= {name: read_codes(block, name) for name in features.categories}
    return {feature_key(name): values for name, values in columns.items()}


def read_codes(block: Block, column: str) -> np.ndarray:
    """int64 [N]: the `category_code` of each cell."""
    block, like = block.distinct([column])
    cells = block.labels(column, may_be_empty=True).dictionary_encode()
    codes = np.array([category_code(text) for text in cells.dictionary.to_pylist()], np.int64)
    return codes[cells.indices.to_numpy()][like]


def feature_key(column: str) -> str:
    """Its name among the rows, which no column of a file can have."""
    return f"feature {column}"


def category_code(text: str) -> int:
    """A number that follows from the text alone, so that every file and data frame agrees on it."""
    text = text.lower()
    if text in ("", "na", "n/a", "#n/a", "<na>", "nan", "none", "null"):  # pandas reads all of these as empty
        return NO_CATEGORY
    return zlib.crc32(text.encode()) + 1
