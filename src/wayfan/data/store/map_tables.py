"""The columns in which maps are stored, ready to use: outlines for rasters, and short pieces for vector models.

Within a map both are sorted by the x of their centres, so those near a place are found by bisection.
A map's lines have the same columns again, under `LINES`, and only where the source has any.
"""

from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from wayfan.core.files import digest_of
from wayfan.core.scene import Lane, LineKind, Polyline, RoadMap
from wayfan.data.store import picture_tables
from wayfan.data.store.building import Table, fill
from wayfan.data.store.columns import ColumnWriter, Schema
from wayfan.data.store.fingerprints import append_checksums, as_one_item, checksum_schema, fingerprint_of
from wayfan.data.store.scene_tables import CENTIMETRE
from wayfan.datasets.base import IndexedSource, Source
from wayfan.maps import polylines

OUTLINE_TOLERANCE = 0.04  # metres
PIECE_METRES = 20.0  # the longest that a piece can be
PIECE_POINTS = 6
DRIVABLE_AREA = -(1 << 31)  # the element of every such area
LINES = "line_"  # before the name of each of their columns
LINE_KINDS = len(LineKind)  # a line's element is its index times this, plus its kind
MARK_METRES = 1.0  # a line of one point, such as a sign, is drawn this long

SCHEMA: Schema = {
    "map_outline_start": ("i8", ()),
    "map_piece_start": ("i8", ()),
    "map_widest_radius": ("f4", ()),
    "outline_centre": ("f8", (2,)),
    "outline_radius": ("f4", ()),
    "outline_element": ("i4", ()),  # a lane's index, -1 - a crosswalk's index, or DRIVABLE_AREA
    "outline_turn": ("i4", ()),  # the point at which a lane's second boundary starts
    "outline_point_start": ("i8", ()),
    "outline_point": ("f4", (2,)),  # metres from the centre, anticlockwise
    "piece_centre": ("f8", (2,)),
    "piece_element": ("i4", ()),
    "piece_points": ("i2", (PIECE_POINTS, 2)),  # cm from the centre, along the lane's middle or the crosswalk's edge
}
LINE_SCHEMA: Schema = {LINES + name: column for name, column in SCHEMA.items()}


class Outlines(NamedTuple):
    map_outline_start: np.ndarray
    map_widest_radius: np.ndarray
    outline_centre: np.ndarray
    outline_radius: np.ndarray
    outline_element: np.ndarray
    outline_turn: np.ndarray
    outline_point_start: np.ndarray
    outline_point: np.ndarray


class Pieces(NamedTuple):
    map_piece_start: np.ndarray
    piece_centre: np.ndarray
    piece_element: np.ndarray
    piece_points: np.ndarray


def schema_of(source: Source) -> Schema:
    return SCHEMA | picture_tables.SCHEMA | (LINE_SCHEMA if source.has_lines else {}) | checksum_schema("map")


def table_of(source: Source) -> Table:
    map_at = source.map_at if isinstance(source, IndexedSource) else None
    return Table("maps", schema_of(source), source.map_count, source.maps_from, map_at, partial(_write_map, source))


def write_maps(source: Source, out: ColumnWriter) -> None:
    """Write the maps that `out` does not hold yet, and the fingerprint of them all."""
    fill(source, table_of(source), out)
    if not out.items:
        _start(source, out)
    out.facts["fingerprint"] = fingerprint_of(out.columns(), "map")


def _start(source: Source, out: ColumnWriter) -> None:
    for table in ("", LINES) if source.has_lines else ("",):
        _append(out, table, map_outline_start=[0], map_piece_start=[0], outline_point_start=[0])
    picture_tables.start_pictures(out)


def _write_map(source: Source, road_map: RoadMap, out: ColumnWriter) -> None:
    if not out.items:
        _start(source, out)
    _append_surfaces(out, road_map)
    if source.has_lines:
        _append_lines(out, road_map.lines)
    picture_tables.append_picture(out, road_map.picture)
    _append_checksum(out, road_map, road_map.lines if source.has_lines else ())
    out.end_item()


def _append_checksum(out: ColumnWriter, road_map: RoadMap, lines: Sequence[Polyline]) -> None:
    """Use the points as they were read: simplifying, sorting and rounding them would magnify their last bits."""
    bounds = [bound for lane in road_map.lanes for bound in (lane.left, lane.right)]
    layers = [bounds, road_map.crosswalks, road_map.drivable_areas, [line.points for line in lines]]
    exact: list[list] = [[len(points) for points in layer] for layer in layers]
    exact.append([line.kind for line in lines])
    if picture := road_map.picture:  # by its file, as JPEG decoders differ in the last bit
        exact.append([digest_of(picture.path), repr(picture.world_from_pixel.tolist())])
    points = np.concatenate([np.zeros((0, 2)), *chain(*layers)])
    append_checksums(out, "map", map(as_one_item, exact), [as_one_item(points)])


def _append_surfaces(out: ColumnWriter, road_map: RoadMap) -> None:
    elements = np.r_[np.arange(len(road_map.lanes)), -1 - np.arange(len(road_map.crosswalks))]
    areas = np.full(len(road_map.drivable_areas), DRIVABLE_AREA)
    polygons = [*road_map.crosswalks, *map(_area_ring, road_map.drivable_areas)]
    outlines = [*map(_lane_ring, road_map.lanes), *((ring, 0) for ring in polygons)]
    cut = [_cut(lane.left, lane.right) for lane in road_map.lanes]
    cut += [_cut(edge, edge) for walk in road_map.crosswalks for edge in [np.concatenate([walk, walk[:1]])]]
    _append_map(out, "", np.r_[elements, areas], outlines, cut)


def _append_lines(out: ColumnWriter, lines: Sequence[Polyline]) -> None:
    elements = np.array([number * LINE_KINDS + line.kind for number, line in enumerate(lines)])
    mark = np.array([(-MARK_METRES / 2, 0), (MARK_METRES / 2, 0)])
    outlines = [(_simplified(line.points) if len(line.points) > 1 else line.points + mark, 0) for line in lines]
    _append_map(out, LINES, elements, outlines, [_cut(line.points, line.points) for line in lines])


def _append_map(
    out: ColumnWriter, table: str, elements: np.ndarray, outlines: list[tuple[np.ndarray, int]], cut: list[np.ndarray]
) -> None:
    """Each element has an outline's points and turn. The first of them have their pieces in `cut`."""
    widest_radius = _append_outlines(out, table, elements, outlines) if outlines else 0.0
    if cut:
        _append_pieces(out, table, elements[: len(cut)], cut)
    _append(
        out,
        table,
        map_outline_start=out.lengths[table + "outline_element"],
        map_piece_start=out.lengths[table + "piece_element"],
        map_widest_radius=widest_radius,
    )


def _append(out: ColumnWriter, table: str, **columns: ArrayLike) -> None:
    out.append(**{table + name: values for name, values in columns.items()})


def _append_outlines(
    out: ColumnWriter, table: str, elements: np.ndarray, outlines: list[tuple[np.ndarray, int]]
) -> float:
    rings, turns = zip(*outlines, strict=True)
    counts = np.array([len(ring) for ring in rings])
    points = np.concatenate(rings)
    starts = counts.cumsum() - counts
    centre = (np.minimum.reduceat(points, starts) + np.maximum.reduceat(points, starts)) / 2
    order = np.argsort(centre[:, 0], kind="stable")
    points = np.concatenate([rings[index] for index in order]) - centre[order].repeat(counts[order], 0)
    bounds = np.r_[0, counts[order].cumsum()]
    radius = np.maximum.reduceat(np.hypot(*points.T), bounds[:-1])
    _append(
        out,
        table,
        outline_centre=centre[order],
        outline_radius=radius,
        outline_element=elements[order],
        outline_turn=np.array(turns)[order],
        outline_point_start=out.lengths[table + "outline_point"] + bounds[1:],
        outline_point=points,
    )
    return float(radius.max())


def _lane_ring(lane: Lane) -> tuple[np.ndarray, int]:
    """Out along one boundary and back along the other, anticlockwise; and where the second starts."""
    right = _simplified(lane.right)
    left = _simplified(lane.left)
    ring = np.concatenate([right, left[::-1]])
    return (ring, len(right)) if polylines.is_anticlockwise(ring) else (ring[::-1], len(left))


def _area_ring(area: np.ndarray) -> np.ndarray:
    ring = _simplified(area)
    return ring if polylines.is_anticlockwise(ring) else ring[::-1]


def _simplified(line: np.ndarray) -> np.ndarray:
    line = _plain(line)
    return line.compress(polylines.essential_points(line, OUTLINE_TOLERANCE), 0)


def _append_pieces(out: ColumnWriter, table: str, elements: np.ndarray, cut: list[np.ndarray]) -> None:
    points = np.concatenate(cut)
    centre = points.mean(1)
    order = np.argsort(centre[:, 0], kind="stable")
    _append(
        out,
        table,
        piece_centre=centre[order],
        piece_element=np.repeat(elements, [len(pieces) for pieces in cut])[order],
        piece_points=np.rint((points - centre[:, None])[order] / CENTIMETRE),
    )


def _cut(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """[pieces, PIECE_POINTS, 2] along the middle of two lines."""
    return polylines.middle_pieces(_plain(left), _plain(right), PIECE_METRES, PIECE_POINTS)


def _plain(line: np.ndarray) -> np.ndarray:
    """One array type for the kernels, so that each is compiled once."""
    return np.array(line, np.float64, order="C")
