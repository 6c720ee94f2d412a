"""Protobuf message classes from a compiled descriptor set, which binds to no version of protobuf as `_pb2` modules do.

After a change to NAME.proto, install grpcio-tools and run this in its folder:

    python -m grpc_tools.protoc -I. --descriptor_set_out=NAME.binpb NAME.proto
"""

from functools import cache
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, message_factory


@cache
def message_types(descriptor_set: Path) -> dict[str, Any]:
    return message_factory.GetMessages(descriptor_pb2.FileDescriptorSet.FromString(descriptor_set.read_bytes()).file)
