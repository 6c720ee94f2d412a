"""Maps of GeoJSON lines and polygons, each with a property that says what it is."""

import json
import logging
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from shapely.errors import ShapelyError
from shapely.geometry import shape

from wayfan.core.errors import first_few
from wayfan.core.scene import Lane, LineKind, Polyline, RoadMap
from wayfan.io.cells import plain_name
from wayfan.io.units import Units, metres_in, to_metres
from wayfan.maps.params import Site
from wayfan.maps.projection import project
from wayfan.maps.shapes import AREAS, CROSSWALKS, LINES, WALKWAYS, Shapes

log = logging.getLogger(__name__)

LANE_METRES = 3.5  # the width around a centre line that states none
_KEYS = ("kind", "type", "class", "footway", "highway", "barrier")  # the first of these says what a feature is
_ROADS = {"", "lane", "road", "centerline", "centreline", "bicycle_lane", "bus_lane", "cycleway", "motorway", "trunk"}
_ROADS |= {"primary", "secondary", "tertiary", "unclassified", "residential", "living_street", "service"}


def read(content: bytes, path: Path, site: Site, units: Units) -> RoadMap:
    """Coordinates are the tracks' own, unless an origin is given. A `ValueError` says what is wrong with the file."""
    features = list(_features(content))
    if not features:
        raise ValueError("it holds no line and no polygon")
    every = shapely.transform(
        [geometry for geometry, _ in features],
        lambda points: (
            project(points, site, units) if site.placement or units == "degrees" else to_metres(points, units)
        ),
    )
    shapes = Shapes()
    unknown = set()
    is_osm = any("highway" in properties for _, properties in features)
    unit = 1.0 if site.placement else metres_in(units)  # of a width
    for geometry, (_, properties) in zip(every, features, strict=True):
        word = plain_name(next((str(properties[key]) for key in _KEYS if properties.get(key)), ""))
        word = word.removesuffix("_link")
        if is_osm and not word:  # a building, a river or a lawn
            continue
        is_polygon = isinstance(geometry, shapely.Polygon)
        if is_polygon and word in _ROADS | AREAS | CROSSWALKS | WALKWAYS:
            shapes.add_polygon(geometry, word)
        elif word in _ROADS | CROSSWALKS | WALKWAYS and not is_polygon:
            centre = geometry.reverse() if _one_way(properties) == "-1" else geometry
            shapes.add_lane(_around(centre, _width(properties, unit)), word, _is_two_way(properties))
        else:
            if word not in LINES:
                unknown.add(word)
            for line in shapely.get_rings(geometry) if is_polygon else [geometry]:
                shapes.lines.append(Polyline(LINES.get(word, LineKind.OTHER), shapely.get_coordinates(line)))
    if unknown:
        log.warning(
            f"{path}: these kinds of feature are not known, and become plain lines: {first_few(sorted(unknown))}."
        )
    return shapes.road_map()


def _features(content: bytes) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Each single line or polygon, with its feature's properties. An export from a table has null for absent ones."""
    try:
        tree = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not JSON ({error})") from None
    features = tree.get("features", [tree]) if isinstance(tree, dict) else None
    if not isinstance(features, list):
        raise ValueError("it is no FeatureCollection")
    for number, feature in enumerate(features, 1):
        try:
            geometry = feature.get("geometry", feature)
            parts = shapely.get_parts(shapely.get_parts(shape(geometry))) if geometry else np.empty(0, object)
            given = (feature.get("properties") or {}).items()
            properties = {plain_name(key): value for key, value in given if value not in (None, "")}
        except (ShapelyError, ValueError, TypeError, AttributeError, LookupError) as error:
            raise ValueError(f"feature {number} is no GeoJSON ({str(error).strip():.100})") from None
        if not np.isfinite(shapely.get_coordinates(parts)).all():
            raise ValueError(f"feature {number} has a coordinate that is not finite")
        yield from ((part, properties) for part in parts if part.length != 0)


def _around(centre: shapely.LineString, width: float) -> Lane:
    points = shapely.get_coordinates(shapely.remove_repeated_points(centre))
    steps = np.diff(points @ [1, 1j])
    steps /= np.abs(steps)
    along = np.r_[steps[0], steps] + np.r_[steps, steps[-1]]  # at a bend it is shorter, and the bounds lie further out
    left = 1j * along * width / np.maximum(np.abs(along) ** 2, 1)
    offset = np.column_stack([left.real, left.imag])
    return Lane(points + offset, points - offset)


def _width(properties: dict[str, Any], unit: float) -> float:
    """In metres. OpenStreetMap's roads are of two lanes unless they are one-way."""
    if (stated := properties.get("width")) is None:
        return LANE_METRES * (2 if "highway" in properties and _is_two_way(properties) else 1)
    with suppress(ValueError):
        if 0 < (width := float(str(stated).removesuffix("m"))) < np.inf:
            return width if str(stated).endswith("m") else width * unit
    raise ValueError(f"a feature has the width {stated!r:.40}, which is no number above 0")


def _is_two_way(properties: dict[str, Any]) -> bool:
    return _one_way(properties) in ("no", "false", "0")


def _one_way(properties: dict[str, Any]) -> str:
    """As OpenStreetMap writes it, where -1 is against the order of the points."""
    is_implied = properties.get("highway") in (None, "motorway") or properties.get("junction") == "roundabout"
    return str(properties.get("one_way", properties.get("oneway", "yes" if is_implied else "no"))).lower()
