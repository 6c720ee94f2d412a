"""An area with holes, as large as a district, as small rings that a `RoadMap` can hold."""

from collections.abc import Iterator, Sequence

import numpy as np

from wayfan.maps.polylines import is_anticlockwise

TILE_METRES = 100.0


def tiles(area: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
    """From an outline [P, 2] and then its holes. A ring reaches each of its holes by a slit with no width."""
    outline, *holes = (ring if is_anticlockwise(ring) else ring[::-1] for ring in area)
    low = outline.min(0)
    high = outline.max(0)
    if (high - low).max() <= TILE_METRES:
        yield np.concatenate([outline, *(part for hole in holes for part in (outline[:1], hole[:1], hole[::-1]))])
        return
    axis = int((high - low).argmax())
    for side in (-1, 1):
        half = [_clipped(ring, axis, (low[axis] + high[axis]) / 2, side) for ring in (outline, *holes)]
        yield from tiles([ring for ring in half if len(ring)])


def _clipped(ring: np.ndarray, axis: int, limit: float, side: int) -> np.ndarray:
    """The part on one side of a limit (Sutherland and Hodgman). Its separate pieces are joined along the cut."""
    depth = side * (ring[:, axis] - limit)
    is_kept = depth >= 0
    if np.count_nonzero(is_kept) in (0, len(ring)):  # as most holes are
        return ring if is_kept[0] else ring[:0]
    crosses = is_kept != np.roll(is_kept, -1)
    share = depth / np.where(crosses, depth - np.roll(depth, -1), 1)
    crossing = ring + share[:, None] * (np.roll(ring, -1, 0) - ring)
    return np.stack([ring, crossing], 1)[np.column_stack([is_kept, crosses])]
