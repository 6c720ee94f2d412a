"""Fingerprints that tell data apart, and that do not depend on the last bits of a CPU's arithmetic.

Ids and counts are hashed exactly. Measurements are not: of a million rounded floats, one often lies on a boundary and
rounds the other way on another CPU. So each column is summed, with pseudo-random weights of 1 to 2 and either sign,
and only the sums over the whole table are rounded. Noise cancels, and a centimetre in one row does not.
"""

import hashlib
import math
from collections.abc import Iterable, Sized
from itertools import pairwise

import numpy as np

from wayfan.data.store.columns import Columns, ColumnWriter, Schema

VERSION = "2-"  # starts each fingerprint
RESOLUTION = 0.005  # of a sum: metres, or the column's own unit
_LARGEST = 1e18  # a model reads nothing larger

Ragged = tuple[np.ndarray, np.ndarray]  # values [N, ...], and the bounds [items + 1] of each item's


def checksum_schema(*names: str) -> Schema:
    """Return the columns that hold each item's part of the named fingerprints."""
    return {f"{name}_hash": ("u1", ()) for name in names} | {f"{name}_sums": ("f8", ()) for name in names}


def append_checksums(out: ColumnWriter, name: str, exact: Iterable[Ragged], measured: Iterable[Ragged]) -> None:
    """Record some items' parts of a fingerprint.

    `exact` holds arrays of whole numbers or text. `measured` holds float arrays [N, ...], which may have NaNs; every
    item of a table must give the same number of columns.
    """
    hashed = [_exact_bytes(values, bounds) for values, bounds in exact]
    sums = []
    for values, bounds in measured:
        if -_LARGEST <= values.min(initial=0) <= values.max(initial=0) <= _LARGEST:  # which a NaN fails
            bits = np.diff(bounds) * math.prod(values.shape[1:])
            hashed.append(list(map(bytes, ((bits + 7) // 8).tolist())))
        else:
            is_missing = np.isnan(values)
            hashed.append([np.packbits(is_missing[start:stop]).tobytes() for start, stop in pairwise(bounds)])
            values = np.where(is_missing, 0, values).clip(-_LARGEST, _LARGEST)
        sums.append(_weighted_sums(values, bounds))
    digests = b"".join(hashlib.sha256(b"".join(parts)).digest()[:8] for parts in zip(*hashed, strict=True))
    out.append(**{f"{name}_hash": np.frombuffer(digests, np.uint8), f"{name}_sums": np.hstack(sums)})


def as_one_item(values: Sized) -> Ragged:
    return np.asarray(values), np.array([0, len(values)])


def fingerprint_of(columns: Columns, name: str) -> str:
    """Join the parts that `append_checksums` recorded."""
    hashes = columns[f"{name}_hash"]
    of_items = columns[f"{name}_sums"].reshape(len(hashes) // 8 or 1, -1 if len(hashes) else 0)
    (sums,) = _weighted_sums(*as_one_item(of_items))
    return joined(hashes.tobytes().hex(), *(str(round(total / RESOLUTION)) for total in sums.tolist()))


def joined(*parts: str) -> str:
    """Make one fingerprint of several."""
    return VERSION + hashlib.sha256(" ".join(parts).encode()).hexdigest()[:14]


def _exact_bytes(values: np.ndarray, bounds: np.ndarray) -> list[bytes]:
    if values.dtype.kind in "OU":
        texts = values.tolist()
        contents = (repr(texts[start:stop]).encode() for start, stop in pairwise(bounds.tolist()))
        return [b"%d %b" % (len(content), content) for content in contents]
    numbers = values.astype("<i8", copy=False).tobytes()
    spans = pairwise((bounds * 8 * math.prod(values.shape[1:])).tolist())
    return [b"%d %b" % (stop - start, numbers[start:stop]) for start, stop in spans]


def _weighted_sums(values: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Sum each item's rows of [N, ...], into float64 [items, columns].

    A matrix product would bring in the CPU's BLAS kernels, and `reduceat` adds in another order than `sum`.
    """
    counts = np.diff(bounds)
    draws = np.random.PCG64(0).random_raw(counts.max()).view(np.int64) / 2.0**63  # NumPy never changes this stream
    weights = draws + np.copysign(1, draws)
    sums = np.empty((len(counts), math.prod(values.shape[1:])))
    for count in np.unique(counts).tolist():  # items of one length are summed together
        items = np.flatnonzero(counts == count)
        rows = values if len(items) == len(counts) else values.take(bounds[items, None] + np.arange(count), 0)
        by_column = rows.reshape(len(items), count, *values.shape[1:]).T  # [..., count, items]
        weighted = np.multiply(np.moveaxis(by_column, -1, 0), weights[:count], order="C")
        sums[items] = np.add.reduce(weighted, -1).reshape(len(items), -1)
    return sums
