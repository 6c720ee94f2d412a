"""Fingerprints that tell data apart, and that do not depend on the last bits of a CPU's arithmetic.

Ids and counts are hashed exactly. Measurements are not: of a million rounded floats, one often lies on a boundary and
rounds the other way on another CPU. So each column is summed, with pseudo-random weights of 1 to 2 and either sign,
and only the sums over the whole table are rounded. Noise cancels, and a centimetre in one row does not.
"""

import hashlib
import math
from collections.abc import Callable, Iterable, Sequence, Sized
from itertools import pairwise

import numpy as np

from wayfan.data.store.columns import Columns, ColumnWriter, Schema
from wayfan.io.spilling import Spool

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
            values = _finite(values)
        sums.append(_weighted_sums(values, bounds))
    digests = b"".join(hashlib.sha256(b"".join(parts)).digest()[:8] for parts in zip(*hashed, strict=True))
    out.append(**{f"{name}_hash": np.frombuffer(digests, np.uint8), f"{name}_sums": np.hstack(sums)})


class LongChecksum:
    """What `append_checksums` records for one item, whose arrays come a stretch at a time.

    The hash takes one whole array after another, so their stretches wait in the `spool`.
    """

    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._exact: list[list[Callable[[], np.ndarray]]] = []  # by stretch, then by array
        self._is_missing: list[list[Callable[[], np.ndarray]]] = []  # likewise
        self._rows: np.ndarray | int = 0  # so far, of each measured array
        self._sums: np.ndarray | float = 0.0

    def add(self, exact: Sequence[np.ndarray], measured: Sequence[np.ndarray]) -> None:
        self._exact.append([self._spool.keep(values, values.nbytes) for values in exact])
        self._is_missing.append([self._spool.keep(np.isnan(values), values.size) for values in measured])
        skipped = np.broadcast_to(self._rows, len(measured)).tolist()
        sums = [
            _weighted_sums(*as_one_item(_finite(values)), skip) for values, skip in zip(measured, skipped, strict=True)
        ]
        self._sums += np.hstack(sums)
        self._rows += np.array(list(map(len, measured)))

    def append(self, out: ColumnWriter, name: str) -> None:
        digest = hashlib.sha256()
        for loads in zip(*self._exact, strict=True):
            if loads[0]().dtype.kind in "OU":  # ids and times, which are few beside the rows
                digest.update(*_exact_bytes(*as_one_item(np.concatenate([load() for load in loads]))))
                continue
            digest.update(b"%d " % sum(8 * load().size for load in loads))
            for load in loads:
                digest.update(load().astype("<i8").tobytes())
        for loads in zip(*self._is_missing, strict=True):
            odd_bits = np.zeros(0, bool)  # that do not fill a byte
            for load in loads:
                bits = np.append(odd_bits, load())
                whole_bytes, odd_bits = np.split(bits, [len(bits) // 8 * 8])
                digest.update(np.packbits(whole_bytes).tobytes())
            digest.update(np.packbits(odd_bits).tobytes())
        out.append(**{f"{name}_hash": np.frombuffer(digest.digest()[:8], np.uint8), f"{name}_sums": self._sums})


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


def _finite(values: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(values), 0, values).clip(-_LARGEST, _LARGEST)


def _weighted_sums(values: np.ndarray, bounds: np.ndarray, skipped: int = 0) -> np.ndarray:
    """Sum each item's rows of [N, ...], into float64 [items, columns]. Each item goes on from `skipped` rows.

    A matrix product would bring in the CPU's BLAS kernels, and `reduceat` adds in another order than `sum`.
    """
    counts = np.diff(bounds)
    stream = np.random.PCG64(0).advance(skipped)  # NumPy never changes it
    draws = stream.random_raw(counts.max()).view(np.int64) / 2.0**63
    weights = draws + np.copysign(1, draws)
    sums = np.empty((len(counts), math.prod(values.shape[1:])))
    for count in np.unique(counts).tolist():  # items of one length are summed together
        items = np.flatnonzero(counts == count)
        rows = values if len(items) == len(counts) else values.take(bounds[items, None] + np.arange(count), 0)
        by_column = rows.reshape(len(items), count, *values.shape[1:]).T  # [..., count, items]
        weighted = np.multiply(np.moveaxis(by_column, -1, 0), weights[:count], order="C")
        sums[items] = np.add.reduce(weighted, -1).reshape(len(items), -1)
    return sums
