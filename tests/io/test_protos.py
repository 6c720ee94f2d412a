import re
from pathlib import Path

import pytest

import wayfan
from wayfan.io.protos import message_types


@pytest.mark.parametrize("source", sorted(Path(wayfan.__file__).parent.rglob("*.proto")), ids=lambda path: path.name)
def test_a_descriptor_set_has_the_fields_of_its_source(source):
    messages = message_types(source.with_suffix(".binpb")).values()
    compiled = [(field.name, str(field.number)) for message in messages for field in message.DESCRIPTOR.fields]
    assert sorted(compiled) == sorted(re.findall(r"(\w+) = (\d+)", source.read_text()))
