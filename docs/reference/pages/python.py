"""python.md: the public functions and classes, from their signatures and docstrings."""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from pkgutil import resolve_name
from typing import Any

import wayfan
from pages.markdown import code, link, table

INTRODUCTION = """\
These are the public names: those in `__all__` of `wayfan` and of the packages below. `wayfan.cli.main` runs a command
line. Anything else may move. Expected failures raise `wayfan.WayfanError`."""

# What the functions return, with the methods that are public
RESULTS = {
    "wayfan.workflows.fit.fit:FitResult": ["predict"],
    "wayfan.workflows.train:TrainResult": [],
    "wayfan.workflows.predict:PredictResult": [],
    "wayfan.workflows.ensemble:EnsembleResult": [],
    "wayfan.ensembling.gain:Gain": [],
    "wayfan.workflows.serving:TrackPredictor": ["predict", "forecast"],
    "wayfan.core.forecast:Forecast": [],
    "wayfan.experiment.schema:Experiment": [],
    "wayfan.data.samples:Samples": ["batch"],
    "wayfan.core.batch:Batch": [],
}
PACKAGES = {
    "Analysis": ["wayfan.analysis"],
    "Your own parts": ["wayfan.models", "wayfan.metrics", "wayfan.datasets", "wayfan.ensembling"],
}
_ANALYSIS = """\
Each `plot_` function returns a matplotlib figure, which a notebook shows and `savefig` writes. The examples follow
`from wayfan import analysis` and `run = wayfan.open_run("mine")`."""
_WIDTH = 100


@dataclass(frozen=True)
class Docstring:
    """A docstring in Google's style: some text, and then sections such as `Args:`."""

    text: str
    sections: dict[str, str]

    @classmethod
    def of(cls, thing: Any) -> "Docstring":
        """Read it from the source, as a class without one is given its parent's or a made-up one."""
        source = ast.get_docstring(_definition(thing)) or ""
        text, *rest = re.split(r"^(Args|Attributes|Returns|Example):\n", source, flags=re.MULTILINE)
        bodies = (textwrap.dedent(body).strip() for body in rest[1::2])
        return cls(text.strip(), dict(zip(rest[::2], bodies, strict=True)))

    @property
    def summary(self) -> str:
        return re.split(r"(?<=\.) ", " ".join(self.text.split("\n\n")[0].split()))[0]

    def entries(self, section: str) -> dict[str, str]:
        found = re.findall(r"^\**(\w+): (.*(?:\n .*)*)", self.sections.get(section, ""), re.MULTILINE)
        return {name: " ".join(text.split()) for name, text in found}


def blocks() -> Iterator[str]:
    yield from ("# Python API", INTRODUCTION)
    chapters = public_things()
    for title, things in chapters.items():
        yield f"## {title}"
        if title == "Analysis":
            yield _ANALYSIS
        if title != "Results":
            rows = [[link(f"`{name}`"), Docstring.of(thing).summary] for name, thing in things.items()]
            yield table(["Name", "Summary"], rows)
        for name, thing in things.items():
            yield from _entry(name, thing)


def public_things() -> dict[str, dict[str, Any]]:
    """Give each chapter's functions and classes, by the names under which they are shown."""
    results = {}
    for place, methods in RESULTS.items():
        result = resolve_name(place)
        results[result.__name__] = result
        results |= {f"{result.__name__}.{method}": getattr(result, method) for method in methods}
    packages = {title: _exported(*names) for title, names in PACKAGES.items()}
    return {"Functions": _exported(wayfan.__name__), "Results": results, **packages}


def _exported(*packages: str) -> dict[str, Any]:
    modules = map(import_module, packages)
    things = {f"{module.__name__}.{name}": getattr(module, name) for module in modules for name in module.__all__}
    # This leaves out type aliases, which have no source.
    return {name: thing for name, thing in things.items() if thing.__module__.startswith("wayfan")}


def _entry(name: str, thing: Any) -> Iterator[str]:
    docstring = Docstring.of(thing)
    is_method = "." in name and not name.startswith("wayfan.")
    yield f"{'####' if is_method else '###'} `{name}`"
    if not inspect.isclass(thing) or "Args" in docstring.sections:
        yield code(_signature(name, thing), "python")
    yield docstring.text
    for section, title in {"Args": "Parameter", "Attributes": "Attribute"}.items():
        if entries := docstring.entries(section):
            yield table([title, "Meaning"], [[f"`{key}`", text] for key, text in entries.items()])
    if returned := docstring.sections.get("Returns"):
        kind = ast.unparse(_definition(thing).returns).strip("'")
        is_shown = any(place.endswith(f":{kind}") for place in RESULTS)
        yield f"**Returns** {link(f'`{kind}`') if is_shown else f'`{kind}`'}. {returned}"
    if example := docstring.sections.get("Example"):
        yield code(example, "pycon")


def _signature(name: str, thing: Any) -> str:
    """Give the parameters with their defaults. Their types are in their meanings."""
    signature = inspect.signature(thing)
    parameters = [one.replace(annotation=one.empty) for one in signature.parameters.values() if one.name != "self"]
    text = name + str(inspect.Signature(parameters)).replace("'", '"')
    text = re.sub(r"<(\w+\.\w+): \w+>", r"\1", text)  # a member of an enum
    return textwrap.fill(text, _WIDTH, subsequent_indent="    ", break_on_hyphens=False)


def _definition(thing: Any) -> Any:
    return ast.parse(textwrap.dedent(inspect.getsource(thing))).body[0]
