"""keys.md: every key of an experiment, from the settings classes."""

import inspect
import sys
from collections.abc import Iterator
from functools import cache
from typing import Any, get_args

from pages.markdown import link, listed, table
from wayfan.core.settings import DURATION, LENGTH, RESUMABLE, Settings
from wayfan.datasets import DEFAULT_FORMAT, FORMATS
from wayfan.datasets.base import DataParams
from wayfan.experiment.schema import Experiment
from wayfan.experiment.yaml_files import flow_yaml
from wayfan.models.base import ModelParams
from wayfan.models.parts.raster_model import RasterModelParams
from wayfan.models.registry import ALIASES, MODEL_TYPES

INTRODUCTION = """\
An experiment is a YAML file of these sections and keys. Any of them can also be given as
`--set train_params.nb_epochs=3`, or in Python as `overrides={"train_params.nb_epochs": 3}`. An unknown key is an error.

- A blank default means that the key is not set; its meaning says what happens then.
- A key marked † may change when a stopped run goes on.
- Metres and seconds stand for the data's own units, where those are not known."""

_RASTER_KEYS = "Raster keys"
_BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}


def blocks() -> Iterator[str]:
    yield from ("# Experiment keys", INTRODUCTION, "## Top level", _keys(Experiment))
    for name, field in Experiment.model_fields.items():
        if section := _settings_in(field.annotation):
            yield from (f"## `{name}`", field.description or "")
            own_blocks = {"data_params": _data_params, "model_params": _model_params}.get(name)
            yield from own_blocks() if own_blocks else _with_nested(section, name)


def every_section() -> list[type[Settings]]:
    """List the classes that hold an experiment's keys."""
    sections = [Experiment, *(part.params_type for part in (*FORMATS.values(), *MODEL_TYPES.values()))]
    for section in sections:  # it grows
        nested = (_settings_in(field.annotation) for field in section.model_fields.values())
        sections += [one for one in nested if one and one not in sections]
    return sections


def _data_params() -> Iterator[str]:
    names = sorted(FORMATS, key=lambda name: (name != "table", name))
    yield f"Every format has these keys. The default `format` is `{DEFAULT_FORMAT}`."
    yield _keys(DataParams)
    yield "Each format adds keys of its own, and sets these defaults:"
    yield table(["`format`", "`metric`", "`collision_metres`", "`model_params`"], map(_format_row, names))
    parents = {FORMATS[name].params_type: name for name in names}
    for name in names:
        params = FORMATS[name].params_type
        parent = next((owner for owner in params.__mro__[1:] if owner in parents), DataParams)
        inherited = f"It has the keys of {_format_link(parents[parent])} too." if parent in parents else ""
        yield f"### Format `{name}`"
        yield " ".join(filter(None, [_summary(FORMATS[name]), inspect.cleandoc(params.__doc__ or ""), inherited]))
        yield from _with_nested(params, "data_params", parent)


def _format_row(name: str) -> list[str]:
    data_format = FORMATS[name]
    rule = data_format.collision_rule
    model = [f"`{key}: {flow_yaml(value)}`" for key, value in data_format.model_defaults.items()]
    collisions = f"{rule.metres:g}" + (", also between steps" if rule.between_steps else "")
    return [_format_link(name), f"`{data_format.metric}`", collisions, ", ".join(model)]


def _format_link(name: str) -> str:
    return link(f"`{name}`", f"Format {name}")


def _model_params() -> Iterator[str]:
    yield f"Every model type has these keys. {link('The format', 'data_params')} changes some of their defaults."
    yield _keys(ModelParams)
    yield from (f"### {_RASTER_KEYS}", "The model types that read a raster have these too.")
    yield _keys(RasterModelParams, ModelParams)
    for name, model_type in MODEL_TYPES.items():
        is_raster = issubclass(model_type.params_type, RasterModelParams)
        inputs = [f"`{one}`" for one in model_type.inputs_for(model_type.params_type.model_validate({}))]
        remarks = [f"By default it reads {listed(inputs, 'and')}."]
        remarks += [f"It is also called `{old}`." for old in ALIASES if ALIASES[old] == name]
        remarks += [f"It has the {link(_RASTER_KEYS.lower())}."] if is_raster else []
        yield from (f"### Model `{name}`", _module_docstring(model_type), " ".join(remarks))
        yield from _with_nested(model_type.params_type, "model_params", RasterModelParams if is_raster else ModelParams)


def _with_nested(section: type[Settings], path: str, parent: type[Settings] = Settings) -> Iterator[str]:
    """Give a section's table, and then one for each of its keys that holds keys."""
    keys = _own_keys(section, parent)
    if keys:
        yield _keys(section, parent)
    for key in keys:
        if key in section.model_fields and (nested := _settings_in(section.model_fields[key].annotation)):
            yield f"{'####' if parent is not Settings else '###'} `{path}.{key}`"
            yield from _with_nested(nested, f"{path}.{key}")


def _own_keys(section: type[Settings], parent: type[Settings]) -> list[str]:
    """List the keys that the parent's table lacks, or gives another default or meaning."""

    def facts(owner: type[Settings], key: str) -> tuple[str, str | None] | None:
        return (_default(owner, key), owner.description_of(key)) if key in owner.model_fields else None

    keys = [key for key in section.model_fields if facts(section, key) != facts(parent, key)]
    return [*section.loading_keys, *(key for key in keys if key != "format" or parent is Settings)]


def _keys(section: type[Settings], parent: type[Settings] = Settings) -> str:
    rows = []
    for key in _own_keys(section, parent):
        name = f"`{key}`"
        if key in section.loading_keys:
            rows.append([name, "string", "", section.loading_keys[key]])
            continue
        if section is Experiment and _settings_in(section.model_fields[key].annotation):
            name = link(name)
        name += " †" if key in section.keys_marked(RESUMABLE) else ""
        kind = _type(_schema(section)["properties"][key])
        rows.append([name, kind, _default(section, key), section.description_of(key) or ""])
    return table(["Key", "Type", "Default", "Meaning"], rows)


def _default(section: type[Settings], key: str) -> str:
    field = section.model_fields[key]
    if field.is_required():
        return ""
    value = field.get_default(call_default_factory=True)
    if isinstance(value, Settings) or value in (None, "", (), {}):
        return ""
    scales = {LENGTH: " times `length_scale`", DURATION: " times `time_scale`"}
    return f"`{flow_yaml(_plain(value))}`" + "".join(
        scales[mark] for mark in scales if key in section.keys_marked(mark)
    )


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return list(map(_plain, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value


@cache
def _schema(section: type[Settings]) -> dict[str, Any]:
    return section.model_json_schema()


def _type(schema: dict[str, Any], plural: str = "") -> str:
    """Put a JSON schema into words."""
    if "$ref" in schema:
        return f"mapping{plural}"
    if "anyOf" in schema:
        return "; or ".join(_type(option) for option in schema["anyOf"] if option.get("type") != "null")
    if "enum" in schema:
        return listed([f"`{choice}`" for choice in schema["enum"]])
    if "prefixItems" in schema:
        return f"pair{plural} of {listed([*dict.fromkeys(_type(part, 's') for part in schema['prefixItems'])], 'and')}"
    if schema["type"] == "array":
        return f"list{plural} of {_type(schema['items'], 's')}"
    noun = schema["type"].replace("object", "mapping") + plural
    bounds = {sign: f"{_plain(schema[name]):,}" for name, sign in _BOUNDS.items() if name in schema}
    if bounds.keys() == {"≥", "≤"}:
        return f"{noun}, {bounds['≥']} to {bounds['≤']}"
    return f"{noun} {', '.join(f'{sign} {bound}' for sign, bound in bounds.items())}".strip()


def _settings_in(annotation: Any) -> type[Settings] | None:
    """Find the settings class in a type such as `tuple[Site, ...] | None`."""
    if not get_args(annotation):
        return annotation if isinstance(annotation, type) and issubclass(annotation, Settings) else None
    return next(filter(None, map(_settings_in, get_args(annotation))), None)


def _summary(part: type) -> str:
    """Give the first sentence of the docstring of a format's module. The rest is for developers."""
    return _module_docstring(part).split(". ")[0].rstrip(".") + "."


def _module_docstring(part: type) -> str:
    return " ".join((sys.modules[part.__module__].__doc__ or "").split())
