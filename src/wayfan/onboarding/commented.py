"""Write an experiment as YAML, with the first sentence of each key's description as its comment."""

import re
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from wayfan.core.migrations import version_of
from wayfan.core.settings import Settings
from wayfan.core.units import Symbols
from wayfan.experiment.schema import Experiment
from wayfan.experiment.yaml_files import flow_yaml
from wayfan.models.registry import MODEL_TYPES

_ONE_OR_MORE = ("train", "val", "test", "skip_files", "scene", "track", "target_values")  # one needs no brackets


def commented_yaml(tree: Mapping[str, Any], remarks: Sequence[str], data_type: type[Settings], symbols: Symbols) -> str:
    """Give the remarks as a comment, and then the experiment. `data_type` is the class of its `data_params`."""
    printable = ("".join(letter if letter.isprintable() else "?" for letter in remark) for remark in remarks)
    lines = [f"# {line}" for remark in printable for line in textwrap.wrap(remark, 116, subsequent_indent="  ")]
    lines.append(f"format_version: {version_of('experiment')}")
    for name, content in sorted(tree.items(), key=lambda item: item[0] != "base"):
        if isinstance(content, Mapping):
            section = _section_type(name, content, data_type)
            keys = dict.fromkeys([*(key for key in getattr(section, "model_fields", ()) if key in content), *content])
            lines += [
                f"{name}:",
                *(f"  {_line(key, content[key], comment_on(section, key, symbols))}" for key in keys),
            ]
        else:
            lines.append(_line(name, content, comment_on(Experiment, name, symbols)))
    return "\n".join(lines) + "\n"


def _section_type(name: str, keys: Mapping[str, Any], data_type: type[Settings]) -> Any:
    if name == "model_params" and keys.get("model_type") in MODEL_TYPES:
        return MODEL_TYPES[keys["model_type"]].params_type
    return data_type if name == "data_params" else getattr(Experiment.model_fields.get(name), "annotation", None)


def comment_on(section: Any, key: str, symbols: Symbols) -> str | None:
    """Give the first sentence of a key's description, in the data's units."""
    text = section.description_of(key) if hasattr(section, "description_of") else None
    if not text:
        return None
    sentence = re.split(r"\.\s|\.$|\n", text)[0].replace("`", "")
    words = {"m/s": symbols.speed, "metres": symbols.lengths, "seconds": symbols.times}
    return re.sub(f"(?<=, in )({'|'.join(words)})$", lambda found: words[found[0]], sentence)


def _line(key: str, value: Any, comment: str | None) -> str:
    value = value[0] if key in _ONE_OR_MORE and isinstance(value, list) and len(value) == 1 else value
    return f"{key}: {flow_yaml(value)}" + (f"  # {comment}" if comment else "")
