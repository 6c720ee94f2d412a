"""The names that columns of tracks usually have, likeliest first."""

import re
from collections.abc import Callable, Sequence

_AGENTS = """track agent object obj vehicle veh pedestrian ped person player nfl car actor tracker entity animal
    trajectory traj vessel ship flight device tag trip particle instance user"""
_WHOLE_SCENES = "scene scenario sequence seq episode"  # their ids mean something alone, as a play's or a half's do not
_SCENES = f"{_WHOLE_SCENES} case recording clip video game match play period half session trial run"
_POSITIONS = """# pos# position# #pos #position center# centre# #center #centre centroid# c# local# world# global# map#
    loc# #loc location# #coord coord# #coordinate utm# p# #est translation# bbox# bb#"""
_CORNERS = {"x": "xmin x1 xtl bbleft bboxleft left", "y": "ymin y1 ytl bbtop bboxtop top"}
_ID_ENDINGS = ("id", "token", "", "no", "number", "idx", "index", "name")


def _with(words: str, endings: Sequence[str]) -> str:
    return " ".join(word + ending for ending in endings for word in words.split())


# In lower case, without a unit and without underscores. Pose tools number the frames under `coords`.
_USUAL = {
    "scene": f"{_with(_SCENES, _ID_ENDINGS)} date day",
    "track": f"""{_with(_AGENTS, _ID_ENDINGS[:2])} targetid id uid uuid tid mmsi icao24 icao hex callsign
        {_with(_AGENTS, _ID_ENDINGS[2:])} individuallocalidentifier individual identity name jersey jerseynumber""",
    "time": f"""timestamp time t ts datetime basedatetime globaltime unixtime epoch stamp utc recordedat eventtime
        gpstime elapsed elapsedtime seconds sec millis ms
        {_with("frame timestep step tick", ("id", "", "no", "num", "number", "idx", "index"))} fr date f coords""",
    "x": f"{_POSITIONS.replace('#', 'x')} easting east longitude lon lng long locationlong {_CORNERS['x']}",
    "y": f"{_POSITIONS.replace('#', 'y')} northing north latitude lat locationlat {_CORNERS['y']}",
    "z": f"{_POSITIONS.replace('#', 'z')} altitude alt geoaltitude baroaltitude elevation depth height",
    "heading": "heading yaw psi orientation theta course cog bearing direction dir angle",
    "length": "length vlength vehiclelength len extentx",
    "width": "width vwidth vehiclewidth extenty",
    "agent_class": """agenttype objecttype class type category label kind agentclass objectclass vehicletype vclass
        classname categoryname typeid classid""",
    "target": """istarget target isfocal focal topredict tracktopredict playertopredict predict toforecast
        agenttopredict""",
    "box_width": "bbwidth bboxwidth boxwidth bbw bboxw width w",
    "box_height": "bbheight bboxheight boxheight bbh bboxh height h",
    "box_right": "xmax x2 xbr bbright bboxright right",
    "box_bottom": "ymax y2 ybr bbbottom bboxbottom bottom",
    "site": _with("site location city airport airfield port harbour venue intersection camera", _ID_ENDINGS),
    "team": "team teamid club side camera cameraid",
}
_RANKS = {role: {name: rank for rank, name in enumerate(words.split())} for role, words in _USUAL.items()}
_LOOSE_ROLES = ("track", "time", "x", "y", "heading")
# A long name with one of these words is about something else, as `velocity_x` and `lane_id` are
_OTHER_THINGS = re.compile(
    r"(^|_)(v|a|d|vel\w*|speed|acc\w*|linear|angular|orientation|size|extent|std|var|err\w*|start|end|initial|final"
    r"|lane|road|edge|link|event|sensor|header_frame|child_frame)_"
)
_ANGLES = re.compile(r"(^|_)(o|facing|heading|yaw|psi|orientation|course|bearing|direction|dir)(_rad|_deg)?$")
_UNIT_WORDS = {
    **dict.fromkeys(("m", "meter", "meters", "metre", "metres"), "m"),
    **dict.fromkeys(("ft", "feet"), "ft"),
    **dict.fromkeys(("yd", "yards"), "yd"),
    **dict.fromkeys(("px", "pixel", "pixels"), "px"),
    **dict.fromkeys(("s", "sec", "secs", "seconds"), "s"),
    **dict.fromkeys(("ms", "msec", "millis", "milliseconds"), "ms"),
    **dict.fromkeys(("us", "\N{GREEK SMALL LETTER MU}s", "usec", "micros", "microseconds"), "us"),
    **dict.fromkeys(("ns", "nsec", "nanos", "nanoseconds"), "ns"),
    **dict.fromkeys(("min", "minutes"), "min"),
    **dict.fromkeys(("deg", "degrees"), "degrees"),
    **dict.fromkeys(("rad", "radians"), "radians"),
    **{word: word for word in ("cm", "mm", "km", "utc", "iso")},
}


def candidates(role: str, columns: Sequence[str]) -> list[str]:
    """List the columns that may have this role, likeliest first."""
    return usual(role, columns) or loose(role, columns)


def usual(role: str, columns: Sequence[str]) -> list[str]:
    return _ranked(role, columns, lambda column: [_words(column), column.split("_")])


def loose(role: str, columns: Sequence[str]) -> list[str]:
    """List the columns that end in a usual name, as `vehicle_x` and `fish_id` do, and that have no other role."""

    def endings(column: str) -> list[list[str]]:
        words = _words(column)
        return [words[start:] for start in range(1, len(words))]

    if role not in _LOOSE_ROLES:
        return []
    taken = {name for other in _USUAL for name in usual(other, columns)}
    return _ranked(role, [name for name in columns if name not in taken and not is_other_thing(name)], endings)


def unit_in(column: str) -> str | None:
    """Find the unit that a name ends in, as `x_cm` and `timestamp_ms` do, or that it implies."""
    if joined := re.fullmatch(r"(?:time|timestamp)(ms|us|ns|millis)", column):
        return _UNIT_WORDS[joined[1]]
    if unit := _UNIT_WORDS.get(column.rpartition("_")[2]):
        return unit
    if re.search(r"(^|_)(lat|latitude|lon|long|lng|longitude)$", column):
        return "degrees"
    return "frame" if re.search(r"frame|step|tick|^coords$", column) and not column.endswith("time") else None


def is_corner(x: str) -> bool:
    return x.replace("_", "") in (*_CORNERS["x"].split(), "bbx", "bboxx")


def is_angle(column: str) -> bool:
    return bool(_ANGLES.search(column))


def is_other_thing(column: str) -> bool:
    return bool(_OTHER_THINGS.search(column))


def is_whole_scene(column: str) -> bool:
    return column.startswith(tuple(_WHOLE_SCENES.split()))


def _ranked(role: str, columns: Sequence[str], spellings: Callable[[str], list[list[str]]]) -> list[str]:
    ranks = _RANKS[role]
    found = {name: ranks[key] for name in columns for words in spellings(name) if (key := "".join(words)) in ranks}
    return sorted(found, key=found.__getitem__)


def _words(column: str) -> list[str]:
    """Split a name into words, without its unit."""
    *start, end = re.sub(r"(?<=time)(stamp)?(ms|us|ns|millis)$", "", column).split("_")
    return start if end in _UNIT_WORDS else [*start, end]
