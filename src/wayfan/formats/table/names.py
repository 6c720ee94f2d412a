"""The names that columns of tracks usually have, likeliest first."""

import re
from collections.abc import Sequence

_AGENTS = """track agent object obj vehicle veh pedestrian ped person player nfl car actor tracker entity animal
    trajectory traj vessel ship flight device tag trip particle user"""
_SCENES = "scene scenario sequence seq case recording episode clip video game match play period half session trial run"
_POSITIONS = """# pos# position# #pos #position center# centre# #center #centre centroid# c# local# world# global# map#
    loc# #loc location# #coord coord# #coordinate utm# p# #est bbox# bb#"""
_OTHER_ENDINGS = " no number idx index name"


def _with(words: str, endings: str) -> str:
    return " ".join(word + ending for ending in endings.split(" ") for word in words.split())


# In lower case, without a unit and without underscores
USUAL = {
    "scene": f"{_with(_SCENES, 'id')} {_with(_SCENES, _OTHER_ENDINGS)} date day",
    "track": f"""{_with(_AGENTS, "id")} targetid id uid uuid tid mmsi icao24 callsign {_with(_AGENTS, _OTHER_ENDINGS)}
        individuallocalidentifier individual identity name jersey jerseynumber""",
    "time": f"""timestamp time t ts datetime basedatetime globaltime unixtime epoch stamp utc recordedat eventtime
        gpstime elapsed elapsedtime seconds sec millis ms
        {_with("frame timestep step tick", "id  no num number idx index")}
        date""",
    "x": _POSITIONS.replace("#", "x") + " easting east longitude lon lng long locationlong",
    "y": _POSITIONS.replace("#", "y") + " northing north latitude lat locationlat",
    "heading": "heading yaw psi orientation theta course cog bearing direction dir angle",
    "length": "length vlength vehiclelength len extentx",
    "width": "width vwidth vehiclewidth extenty",
    "agent_class": "agenttype objecttype class type category label kind agentclass objectclass vehicletype vclass",
    "target": "istarget target isfocal focal topredict tracktopredict playertopredict predict",
    "team": "team teamid club side camera cameraid",
}
_UNIT_WORDS = {
    **dict.fromkeys(("m", "meter", "meters", "metre", "metres"), "m"),
    **dict.fromkeys(("ft", "feet"), "ft"),
    **dict.fromkeys(("yd", "yards"), "yd"),
    **dict.fromkeys(("s", "sec", "secs", "seconds"), "s"),
    **dict.fromkeys(("ms", "msec", "millis", "milliseconds"), "ms"),
    **dict.fromkeys(("us", "\N{GREEK SMALL LETTER MU}s", "usec", "micros", "microseconds"), "us"),
    **dict.fromkeys(("ns", "nsec", "nanos", "nanoseconds"), "ns"),
    **dict.fromkeys(("min", "minutes"), "min"),
    **dict.fromkeys(("deg", "degrees"), "degrees"),
    **dict.fromkeys(("rad", "radians"), "radians"),
    **{word: word for word in ("cm", "mm", "km", "px", "pixels", "utc", "iso")},
}


def candidates(role: str, columns: Sequence[str]) -> list[str]:
    """The columns that may hold this, likeliest first."""
    ranks = {name: rank for rank, name in enumerate(USUAL[role].split())}
    found = {column: ranks[word] for column in columns for word in _words(column) if word in ranks}
    return sorted(found, key=found.__getitem__)


def unit_in(column: str) -> str | None:
    """The unit that a name ends in, as `x_cm` and `timestamp_ms` do."""
    if re.search(r"frame|step|tick", column):
        return "frame"
    if re.match(r"(location_)?(lat|lon|lng)", column):
        return "degrees"
    joined = re.fullmatch(r"(?:time|timestamp)(ms|us|ns|millis)", column)
    return _UNIT_WORDS.get(joined[1] if joined else column.rpartition("_")[2])


def looks_like_header(columns: Sequence[str]) -> bool:
    return sum(bool(candidates(role, columns)) for role in ("track", "time", "x", "y")) >= 2 and len(columns) >= 3


def _words(column: str) -> list[str]:
    """The name without its unit, and whole."""
    start, _, end = column.rpartition("_")
    without_unit = start if end in _UNIT_WORDS else re.sub(r"(?<=time)(stamp)?(ms|us|ns|millis)$", "", column)
    return [without_unit.replace("_", ""), column.replace("_", "")]
