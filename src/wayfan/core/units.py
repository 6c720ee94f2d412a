"""Between the data's own coordinates and the metres that everything else works in.

Where the data's unit of length or of time is not known, that unit takes the place of the metre or the second.
"""

from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import PositiveFloat

from wayfan.core.extras import import_extra

# A number is the metres in one unit, and a pair gives them for x and for y.
Units = (
    Literal["m", "cm", "mm", "km", "ft", "yd", "degrees", "px", "unknown"]
    | PositiveFloat
    | tuple[PositiveFloat, PositiveFloat]
)

EARTH_RADIUS = 6_371_008.8  # metres
METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001, "km": 1000.0, "ft": 0.3048, "yd": 0.9144}

# Degrees go onto a transverse Mercator around the nearest whole meridian. As on a Gauss-Krüger grid, x says which
# meridian that is, so a point can be turned back with nothing else known.
_ZONE_WIDTH = 1e7


class Symbols(NamedTuple):
    """What to print after a length and after a time."""

    length: str = "m"
    time: str = "s"

    @property
    def lengths(self) -> str:
        return {"m": "metres", "px": "pixels"}.get(self.length, self.length)

    @property
    def times(self) -> str:
        return "seconds" if self.time == "s" else self.time

    @property
    def speed(self) -> str:
        return "m/s" if self == METRES_AND_SECONDS else f"{self.length} per {self.times.removesuffix('s')}"


METRES_AND_SECONDS = Symbols()


def length_symbol(units: Units) -> str:
    return "units" if units == "unknown" else "px" if units == "px" else "m"


def to_metres(points: np.ndarray, units: Units) -> np.ndarray:
    """Points [..., 2] of one scene. Degrees are (longitude, latitude) on WGS 84."""
    if units != "degrees":
        return points * axis_scales(units)
    meridian = int(nearest_meridian(directions_east(points[..., 0]).sum()))
    x, y = _projection(meridian)(points[..., 0], points[..., 1])
    return np.stack([x + meridian * _ZONE_WIDTH, y], -1)


def directions_east(longitude: np.ndarray) -> np.ndarray:
    """Turn degrees into complex numbers, whose sum points to their middle even across the 180th meridian."""
    return np.exp(1j * np.radians(longitude))


def nearest_meridian(direction: np.ndarray) -> np.ndarray:
    return np.rint(np.angle(direction, deg=True))


def projected(degrees: np.ndarray, meridians: np.ndarray) -> np.ndarray:
    """Project points [N, ..., 2], each row around its own whole meridian [N]."""
    points = np.empty_like(degrees)
    for meridian in np.unique(meridians):
        nearby = degrees[meridians == meridian]
        x, y = _projection(meridian)(nearby[..., 0], nearby[..., 1])
        points[meridians == meridian] = np.stack([x + meridian * _ZONE_WIDTH, y], -1)
    return points


def meridians_of(points: np.ndarray) -> np.ndarray:
    """Read from projected points [..., 2] which meridian each was projected around."""
    return np.rint(points[..., 0] / _ZONE_WIDTH)


def from_metres(points: np.ndarray, units: Units) -> np.ndarray:
    if units != "degrees":
        return points / axis_scales(units)
    meridians = meridians_of(points)
    degrees = np.full_like(points, np.nan)
    for meridian in np.unique(meridians[np.abs(meridians) <= 180]):
        x, y = points[meridians == meridian].T
        degrees[meridians == meridian] = np.stack(
            _projection(meridian)(x - meridian * _ZONE_WIDTH, y, inverse=True), -1
        )
    return degrees


def on_grid_of(points: np.ndarray, origins: np.ndarray) -> np.ndarray:
    """Projected points [N, ..., 2], each row projected anew around the meridian that its origin [N, 2] lies on."""
    return projected(from_metres(points, "degrees"), meridians_of(origins))


def great_circle_metres(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Measure between projected points [..., 2], by the haversine formula on the mean Earth's sphere."""
    start, end = (np.radians(from_metres(points, "degrees")) for points in (first, second))
    east, north = np.moveaxis(np.sin((end - start) / 2) ** 2, -1, 0)
    return 2 * EARTH_RADIUS * np.arcsin(np.sqrt(north + np.cos(start[..., 1]) * np.cos(end[..., 1]) * east).clip(max=1))


def metres_in(units: Units) -> float:
    """Give the metres in one unit; or 1 where there is none, as for degrees, pixels or a scale for each axis."""
    return units if isinstance(units, int | float) else METRES.get(str(units), 1.0)


def axis_scales(units: Units) -> np.ndarray:
    """[2], the metres in one unit along x and along y."""
    return np.full(2, metres_in(units) if isinstance(units, str) else units, float)


def decimals_for(units: Units) -> int:
    """Give the decimals that a file needs for a micrometre, or for a unit that may be as large as a degree."""
    return 11 if units in ("degrees", "unknown") else 6 + int(np.ceil(np.log10(axis_scales(units).max())))


def describe_units(units: Units) -> str:
    if isinstance(units, str):
        return "their own unit" if units == "unknown" else units
    return f"units of {' by '.join(f'{scale:g}' for scale in np.atleast_1d(units))} m"


@cache
def _projection(meridian: float) -> Any:
    pyproj = import_extra("pyproj", "geo", "Reading latitude and longitude")
    return pyproj.Proj(proj="tmerc", lon_0=meridian, ellps="WGS84")
