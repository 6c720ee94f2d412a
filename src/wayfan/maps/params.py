"""`data_params.map`: a map's file, where it lies, and which tracks lie on it."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from wayfan.core.settings import Settings
from wayfan.maps.pictures import is_picture

COLUMN = re.compile(r"\{([^{}/]+)\}")  # in a map's path, it stands for a scene's value in that column

Projection = Literal["utm", "mercator", "tangent"]
Latitude = Annotated[float, Field(ge=-80, le=84)]  # as far as UTM reaches
Longitude = Annotated[float, Field(ge=-180, le=180)]


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


Patterns = Annotated[
    tuple[Annotated[str, BeforeValidator(str), Field(min_length=1)], ...],
    BeforeValidator(_as_list),
    Field(min_length=1),
]


class Site(Settings):
    file: Annotated[str, BeforeValidator(str)] = Field(
        description="The map's file, under `root` or in full. It is Lanelet2 (`.osm`, `.xml`), GeoJSON (`.geojson`, "
        "`.json`) or a picture (`.png`, `.jpg`, `.jpeg`) with a world file. A file under `root` moves with `--data`, "
        "but a lone `--data newer.csv` keeps it.\n"
        "A column in braces stands for the scene's value in it, as in `maps/{site}.png`, and `{file}` for the stem of "
        "its file of tracks. The column must be constant in a scene. A value with no file is an error, and a scene "
        "with an empty value does not match the entry. Every file that fits the pattern is stored, and adding one "
        "changes the data's fingerprint, so put the test's maps in place before you train."
    )
    origin: tuple[Latitude, Longitude] | None = Field(
        None,
        description="The latitude and longitude of the point where the tracks' x and y are 0. Without it, a Lanelet2 "
        "map has the origin (0, 0), as INTERACTION's and SinD's do; but if every node has Autoware's `local_x` and "
        "`local_y`, those are its metres. GeoJSON is then in the tracks' own coordinates and units. A picture takes "
        "none. Tracks in `degrees` need none, but must share their nearest whole meridian with the middle of the map.",
    )
    utm_origin: tuple[float, float] | None = Field(
        None,
        description="The same point as an easting and a northing, in the map's own zone. Tracks in plain UTM have "
        "`[0, 0]`.",
    )
    projection: Projection = Field(
        "utm",
        description="The projection around `origin`. `utm` is in the origin's zone, `mercator` is true to scale at "
        "the origin, and `tangent` is a plane that touches there.",
    )
    tracks: Patterns | None = Field(
        None, description="Patterns for the end of the path of the files of tracks that lie on it. By default all do."
    )
    scenes: Patterns | None = Field(
        None, description="Patterns for the names of the scenes that lie on it. By default all do."
    )

    @model_validator(mode="before")
    @classmethod
    def _from_file_alone(cls, value: Any) -> Any:
        return {"file": value} if isinstance(value, str | Path) else value

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if self.origin and self.utm_origin:
            raise ValueError("give origin or utm_origin, not both")
        if self.projection != "utm" and not self.origin:
            raise ValueError(f"projection {self.projection} needs an origin")
        return self

    @property
    def placement(self) -> dict[str, Any]:
        """The keys that are set, of those that say where it lies."""
        return self.model_dump(mode="json", include={"origin", "utm_origin", "projection"}, exclude_defaults=True)

    @property
    def columns(self) -> list[str]:
        """Those that `file` names in braces."""
        return COLUMN.findall(self.file)

    @property
    def is_picture(self) -> bool:
        return is_picture(Path(self.file))

    def file_with(self, values: Mapping[str, str]) -> str | None:
        """Put a scene's value for each of `columns` into `file`. A scene with an empty one has no file."""
        return COLUMN.sub(lambda match: values[match[1]], self.file) if all(values.values()) else None

    def holds(self, scene: str, file: Path) -> bool:
        has_file = self.tracks is None or any(map(file.absolute().match, self.tracks))
        return has_file and (self.scenes is None or any(fnmatchcase(scene, pattern) for pattern in self.scenes))


Sites = Annotated[tuple[Site, ...], BeforeValidator(_as_list), Field(min_length=1)]
