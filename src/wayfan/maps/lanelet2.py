"""Lanelet2's maps, which are OSM XML."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

import numpy as np
import shapely
from defusedxml import DefusedXmlException, ElementTree

from wayfan.core.errors import first_few
from wayfan.core.scene import Lane, LineKind, Polyline, RoadMap
from wayfan.io.units import Units
from wayfan.maps.params import Site
from wayfan.maps.projection import project
from wayfan.maps.shapes import AREAS, CROSSWALKS, LINES, WALKWAYS, Shapes

log = logging.getLogger(__name__)

Ways = dict[str, np.ndarray]  # points [P, 2] by id. Ids stay text, as they may need 63 bits.


def read(content: bytes, path: Path, site: Site, units: Units) -> RoadMap:
    """A `ValueError` says what is wrong with the file."""
    try:
        root = ElementTree.fromstring(content)
    except DefusedXmlException:
        raise ValueError("it declares XML entities, which are never read. Remove its DOCTYPE") from None
    except (ParseError, LookupError) as error:
        raise ValueError(f"it is not well-formed XML ({error})") from None
    relations = list(_elements(root, "relation"))
    if not any(tags.get("type") == "lanelet" for _, tags in relations):
        raise ValueError("it holds no lanelet. Convert a plain OpenStreetMap export to GeoJSON")
    nodes = _nodes(root, site, units)
    shapes = Shapes()
    ways: Ways = {}
    for way, tags in _elements(root, "way"):
        ids = [point.get("ref", "") for point in way.iterfind("nd")]
        if missing := [node for node in ids if node not in nodes]:
            raise ValueError(f"way {way.get('id')} has the node {missing[0]}, which is not in the file")
        if ids:
            ways[way.get("id", "")] = points = np.array([nodes[node] for node in ids])
            _add_way(shapes, points, tags)
    broken = [relation.get("id") for relation, tags in relations if not _add_relation(shapes, relation, tags, ways)]
    if broken:
        log.warning(
            f"{path}: these lanelets or areas are left out, as their bounds are not whole: {first_few(broken)}."
        )
    return shapes.road_map()


def oriented(left: np.ndarray, right: np.ndarray) -> Lane:
    """A way's own order means nothing, as opposite lanes share it. Travel has the left bound on its left."""
    ends = left[[0, -1]]
    if np.hypot(*(ends - right[[-1, 0]]).T).sum() < np.hypot(*(ends - right[[0, -1]]).T).sum():
        right = right[::-1]
    if shapely.LinearRing(np.concatenate([right, left[::-1], right[:1]])).is_ccw:
        return Lane(left, right)
    return Lane(left[::-1], right[::-1])


def _elements(root: Element, name: str) -> Iterator[tuple[Element, dict[str, str]]]:
    """Each with its tags. An editor leaves what was deleted in the file."""
    for element in root.iterfind(name):
        if element.get("action") != "delete":
            yield element, {tag.get("k", ""): tag.get("v", "") for tag in element.iterfind("tag")}


def _nodes(root: Element, site: Site, units: Units) -> dict[str, np.ndarray]:
    """In metres. Autoware's maps state these themselves, which counts unless an origin is given."""
    nodes = list(_elements(root, "node"))
    is_local = not site.placement and units != "degrees" and all("local_x" in tags for _, tags in nodes)
    names = ("local_x", "local_y") if is_local else ("lon", "lat")
    points = np.full((len(nodes), 2), np.nan)
    for row, (node, tags) in enumerate(nodes):
        values = [(tags if is_local else node.attrib).get(name, "") for name in names]
        with suppress(ValueError):
            points[row] = [float(value) for value in values]
        if not np.isfinite(points[row]).all():
            raise ValueError(f"node {node.get('id')} has {values!s:.80} for {' and '.join(names)}")
    ids = [node.get("id", "") for node, _ in nodes]
    return dict(zip(ids, points if is_local else project(points, site, units), strict=True))


def _add_way(shapes: Shapes, points: np.ndarray, tags: dict[str, str]) -> None:
    word = tags.get("type", "")
    if tags.get("area") in ("yes", "true") and word in AREAS | CROSSWALKS | WALKWAYS and len(points) >= 3:
        shapes.add_polygon(shapely.Polygon(points), word)
    elif (kind := LINES.get(word)) is not None:
        is_dashed = kind == LineKind.SOLID and tags.get("subtype") == "dashed"
        shapes.lines.append(Polyline(LineKind.DASHED if is_dashed else kind, points))


def _add_relation(shapes: Shapes, relation: Element, tags: dict[str, str], ways: Ways) -> bool:
    """Returns whether it is sound."""

    def members(*roles: str) -> list[np.ndarray]:
        own = (member.get("ref") for role in roles for member in relation.iterfind(f"member[@role='{role}']"))
        return [ways[way] for way in own if way in ways and len(ways[way]) > 1]

    word = tags.get("subtype", "")
    if tags.get("type") == "lanelet":
        if not len(members("left")) == len(members("right")) == 1:
            return False
        shapes.add_lane(oriented(*members("left", "right")), word, tags.get("one_way") in ("no", "false"))
    elif tags.get("type") == "multipolygon" and word in AREAS | CROSSWALKS | WALKWAYS:
        area = shapely.build_area(shapely.MultiLineString(members("outer", "inner")))
        if area.is_empty:
            return False
        for polygon in shapely.get_parts(area):
            shapes.add_polygon(polygon, word)
    return True
