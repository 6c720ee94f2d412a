"""The reference pages are made from the source, which must describe everything that is public."""

import dataclasses
import inspect
import sys
from importlib import import_module
from unittest.mock import patch

import pytest
from helpers import REPOSITORY

from wayfan.core.units import Symbols
from wayfan.datasets.table.params import TableParams
from wayfan.onboarding.commented import comment_on

with patch.object(sys, "path", [str(REPOSITORY / "docs/reference"), *sys.path]):
    generate = import_module("generate")

SECTIONS = generate.keys.every_section()
PUBLIC = {name: thing for things in generate.python.public_things().values() for name, thing in things.items()}
Docstring = generate.python.Docstring


def test_the_pages_are_current():
    stale = [path.name for path, text in generate.current_pages().items() if path.read_text("utf-8") != text]
    assert not stale, "Run: python docs/reference/generate.py"


def test_every_key_has_a_description_whose_first_sentence_is_a_short_comment():
    comments = {
        f"{section.__name__}.{key}": comment_on(section, key, Symbols())
        for section in SECTIONS
        for key in [*section.loading_keys, *section.model_fields]
    }
    assert {"Site.origin", "Entry.authors", "Range.low", "ContrastiveParams.encoder"} < comments.keys()
    assert not [key for key, comment in comments.items() if not comment or len(comment) > 100]


def test_a_comment_is_in_the_datas_own_units():
    pixels = Symbols("px", "frames")
    assert comment_on(TableParams, "min_move", Symbols()).endswith(", in metres")
    assert comment_on(TableParams, "min_move", pixels).endswith(", in pixels")
    assert comment_on(TableParams, "max_gap", pixels).endswith(", in frames")
    assert comment_on(TableParams, "max_speed", pixels).endswith(", in px per frame")


def test_every_argument_of_a_command_has_help():
    parsers = generate.commands.command_parsers()
    actions = {f"{name} {one.dest}": one for name in parsers for one in generate.commands.shown_actions(parsers[name])}
    assert "train max_steps" in actions
    assert not [name for name, action in actions.items() if not action.help]


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_is_described_with_each_of_its_parameters(name):
    thing = PUBLIC[name]
    docstring = Docstring.of(thing)
    assert docstring.text
    if not inspect.isclass(thing) or "Args" in docstring.sections:
        parameters = [parameter for parameter in inspect.signature(thing).parameters if parameter != "self"]
        assert list(docstring.entries("Args")) == parameters
    if inspect.isfunction(thing) and name.startswith("wayfan."):
        assert docstring.sections.get("Example")
    if name.endswith("Result"):
        assert {field.name for field in dataclasses.fields(thing)} <= docstring.entries("Attributes").keys()
