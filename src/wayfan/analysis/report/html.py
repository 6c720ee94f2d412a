"""What the pages share: their layout, and figures that lie within them."""

import base64
from typing import Any

import jinja2
from matplotlib.figure import Figure

from wayfan import __version__
from wayfan.analysis.plots.style import encode

_MEDIA_TYPES = {"png": "image/png", "svg": "image/svg+xml"}


def fill(template: str, **values: Any) -> str:
    """Every value is escaped."""
    loader = jinja2.PackageLoader(__package__, ".")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    return environment.get_template(template).render(version=__version__, **values)


def address(figure: Figure, file_format: str = "svg") -> str:
    return f"data:{_MEDIA_TYPES[file_format]};base64,{base64.b64encode(encode(figure, file_format)).decode()}"
