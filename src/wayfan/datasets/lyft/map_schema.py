"""The protobuf fields of Lyft's map that we read. Parsing skips all others."""

from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, message_factory

from wayfan.core.scene import Light

# A traffic control is a light's face when it has one of these fields: plain, four arrows, U-turn, flashing.
FACE_FIELDS = {
    Light.RED: (11, 30, 32, 38, 41, 44, 10),
    Light.YELLOW: (12, 36, 37, 39, 42, 45, 9),
    Light.GREEN: (13, 31, 33, 40, 43, 46),
}
_FACES = {f"face_{number}": (number, "Empty") for numbers in FACE_FIELDS.values() for number in numbers}

# message: {field: (number, type)}, where a trailing * means repeated
_MESSAGES = {
    "MapFragment": {"elements": (2, "MapElement*")},
    "MapElement": {"id": (1, "GlobalId"), "element": (2, "Element")},
    "GlobalId": {"id": (1, "bytes")},
    "Element": {"lane": (3, "Lane"), "control": (4, "Control")},
    "Lane": {"frame": (2, "GeoFrame"), "left": (3, "Boundary"), "right": (4, "Boundary"), "controls": (8, "GlobalId*")},
    "Boundary": {"east": (1, "sint32*"), "north": (2, "sint32*"), "up": (3, "sint32*")},
    "Control": {
        "frame": (2, "GeoFrame"),
        "east": (3, "sint32*"),
        "north": (4, "sint32*"),
        "up": (5, "sint32*"),
        "crosswalk": (16, "Empty"),
        **_FACES,
    },
    "GeoFrame": {"origin": (1, "GeoLocation")},
    "GeoLocation": {"latitude_e7": (1, "sfixed32"), "longitude_e7": (2, "sfixed32")},
    "Empty": {},
}


@cache
def map_fragment_type() -> Any:
    field_type = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="lyft_map.proto", package="lyft", syntax="proto3")
    for message_name, fields in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for name, (number, spelled) in fields.items():
            label = field_type.LABEL_REPEATED if spelled.endswith("*") else field_type.LABEL_OPTIONAL
            field = message.field.add(name=name, number=number, label=label)
            if (kind := spelled.rstrip("*")) in _MESSAGES:
                field.type = field_type.TYPE_MESSAGE
                field.type_name = f".lyft.{kind}"
            else:
                field.type = getattr(field_type, f"TYPE_{kind.upper()}")
    return message_factory.GetMessages([file])["lyft.MapFragment"]
