"""Well-known data sets whose files do not say what their columns or units are."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from wayfan.io.containers import is_text
from wayfan.io.text import read_head
from wayfan.onboarding.tables.guess import Guess


@dataclass(frozen=True)
class Origin:
    name: str
    columns: str  # that give it away
    keys: dict[str, Any] = field(default_factory=dict)
    frame_rate: float | None = None
    unannotated: dict[str, tuple[str, ...]] = field(default_factory=dict)


_NGSIM = {"units": "ft", "classes": {"1": "cyclist", "2": "vehicle", "3": "vehicle"}}
_HIGHD = {"units": "m", "length": "width", "width": "height", "box_size": ["width", "height"]}
_ORIGINS = (
    Origin("NGSIM", "global_time local_x v_class location", _NGSIM | {"scene": ["location"]}),
    Origin("NGSIM", "global_time local_x total_frames", _NGSIM),
    Origin("highD", "frame width height xvelocity laneid", _HIGHD, 25),
    Origin("inD, rounD or exiD", "frame tracklifetime xcenter", {"units": "m"}, 25),
    Origin("the NFL's Big Data Bowl", "nflid x y", {"units": "yd"}, 10),
    Origin("the NFL's Big Data Bowl", "nfl_id x y", {"units": "yd"}, 10),
    Origin("the Stanford Drone Dataset", "frame xmin lost occluded", frame_rate=30, unannotated={"lost": ("1",)}),
    Origin("MOTChallenge", "frame id bb_left bb_top conf", unannotated={"conf": ("0",)}),
    Origin("SUMO", "timestep_time", {"units": "m", "time_unit": "s"}),
    Origin("TrajNet++", "f p x y", {"track": ["p"], "time_unit": "frame", "units": "m"}),
)

# The name of a layout with no header, what its first line looks like, its first columns, and the lines above the rows
_HEADERLESS = (
    ("MOTChallenge", r"\d+,-?\d+(,-?[\d.]+){7,8}", "frame id bb_left bb_top bb_width bb_height conf", 0),
    (
        "the Stanford Drone Dataset",
        r'(\d+ ){9}"?[A-Z]\w+"?',
        "id xmin ymin xmax ymax frame lost occluded made label",
        0,
    ),
    ("ATC", r"13\d{8}\.\d+,\d+(,-?[\d.]+){6}", "time_s person_id x_mm y_mm z_mm speed direction_rad facing_rad", 0),
    ("GeoLife", "Geolife trajectory", "lat lon zero altitude_ft day_index date time", 6),
)


def apply_origin(guess: Guess) -> None:
    for origin in _ORIGINS:
        if set(origin.columns.split()) <= set(guess.columns):
            guess.usual_frame_rate = origin.frame_rate
            guess.unannotated = origin.unannotated
            keys = {key: value for key, value in origin.keys.items() if key not in guess.keys}
            guess.keys |= keys
            consequence = f", which settles {', '.join(keys)}" if keys else ""
            guess.notes.append(f"The columns are those of {origin.name}{consequence}.")
            return


def supply_header(guess: Guess, path: Path) -> None:
    if "header" in guess.keys or not is_text(path):
        return
    first_line = read_head(path, guess.setting("encoding"))[1][0]
    for name, pattern, header, skip_lines in _HEADERLESS:
        if re.fullmatch(pattern, first_line):
            guess.keys["header"] = header.split()
            if skip_lines:
                guess.keys.setdefault("skip_lines", skip_lines)
            guess.notes.append(f"There is no header, and the lines look like those of {name}. If not, set header.")
            return
