"""Work on runs of rows, such as the rows of each scene or track, all at once."""

import numpy as np


def starts_of(*keys: np.ndarray) -> np.ndarray:
    """bool [N]: where any of the keys [N] changes, and the first row."""
    is_first = np.zeros(len(keys[0]), bool)
    is_first[:1] = True
    for key in keys:
        is_first[1:] |= key[1:] != key[:-1]
    return is_first


def ends_of(*keys: np.ndarray) -> np.ndarray:
    """bool [N]: the last row of each run."""
    return np.roll(starts_of(*keys), -1)


def numbered(*keys: np.ndarray) -> np.ndarray:
    """int [N]: which run each row is in, from 0."""
    starts = np.flatnonzero(starts_of(*keys))
    return np.arange(len(starts)).repeat(np.diff(starts, append=len(keys[0])))


def spread(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Lay out runs of these lengths. Give each row's run, and its place in that run."""
    run = np.arange(len(counts)).repeat(counts)
    return run, np.arange(len(run)) - (np.cumsum(counts) - counts)[run]


def paired(run: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Join each finite value with its run, as complex numbers, which NumPy sorts and searches by run and then value."""
    return run + 1j * values


def quantiles(run: np.ndarray, values: np.ndarray, share: float, count: int, lower: bool = False) -> np.ndarray:
    """Take a quantile of the values [N] in each of `count` runs, interpolated or the `lower`. An empty run gets NaN."""
    ordered = np.append(values[np.lexsort((values, run))], np.nan)
    sizes = np.bincount(run, minlength=count)
    start = np.where(sizes > 0, np.cumsum(sizes) - sizes, -1)
    place = share * np.maximum(sizes - 1, 0)
    below, above = (ordered[start + whole(place).astype(np.int64)] for whole in (np.floor, np.ceil))
    return below if lower else below + (above - below) * (place % 1)
