"""Columns as their distinct cells, and a small code for each row.

The ids, steps and placeholders of a submission repeat, so this is compact, and each distinct cell is parsed just once.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from wayfan.core.ids import as_text

Labels: TypeAlias = pd.Series | np.ndarray


@dataclass(frozen=True)
class Coded:
    codes: np.ndarray  # unsigned int [R], into `values`
    values: pa.Array  # distinct, in the order of their first rows; one may be null

    @classmethod
    def of(cls, cells: pa.Array) -> Self:
        encoded = cells.dictionary_encode("encode")
        return cls(narrowed(encoded.indices.to_numpy()), encoded.dictionary)

    @classmethod
    def concatenate(cls, parts: Iterable[Self]) -> Self:
        parts = list(parts)
        joined = cls.of(pa.concat_arrays([part.values for part in parts]))
        recodings = np.split(joined.codes, np.cumsum([len(part.values) for part in parts[:-1]], dtype=int))
        codes = [recoding[part.codes] for recoding, part in zip(recodings, parts, strict=True)]
        return cls(np.concatenate(codes), joined.values)

    def take(self, rows: np.ndarray | slice) -> Self:
        return replace(self, codes=self.codes[rows])

    def decoded(self) -> pa.Array:
        return self.values.take(self.codes)


def first_rows(codes: np.ndarray) -> np.ndarray:
    """Find the first row of each code, where codes were given out in the order of the rows."""
    highest = np.maximum.accumulate(codes)
    return np.flatnonzero(np.r_[True, highest[1:] != highest[:-1]])


def group_numbers(columns: Iterable[np.ndarray], rows: int) -> np.ndarray:
    """Number [R] the distinct rows of these columns of codes, in the order in which they first come."""
    group = np.zeros(rows, np.int64)
    for codes in columns:
        group = pd.factorize(group * (int(codes.max()) + 1) + codes)[0]
    return group


def places_in_groups(group: np.ndarray) -> np.ndarray:
    """Count the earlier rows [R] of each row's group."""
    return pd.Series(group).groupby(group, sort=False).cumcount().to_numpy()


def narrowed(numbers: np.ndarray) -> np.ndarray:
    """Give whole numbers from 0 in the smallest type that holds them. Widen them again before any arithmetic."""
    return numbers.astype(np.min_scalar_type(numbers.max(initial=0)))


def texts_of(column: Labels) -> pa.Array:
    """Give labels as text, with numbers as `as_text` writes them."""
    if column.dtype.kind == "f":
        codes, numbers = pd.factorize(np.asarray(column))
        return texts_of(as_text(numbers)).take(codes)
    return pa.table([column], ["text"])["text"].cast(pa.string()).combine_chunks()
