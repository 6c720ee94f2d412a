"""File formats. Each data set format is a subpackage that holds its reader, writer and checker."""

from pathlib import Path

from wayfan.core.errors import WayfanError, suggest
from wayfan.formats.base import Format
from wayfan.formats.lyft import Lyft

FORMATS: dict[str, Format] = {"lyft": Lyft()}


def format_of_submission(path: Path) -> Format:
    """Whose submission file this is. Kaggle's CSV is the only kind, and its reader refuses any other."""
    return FORMATS["lyft"]


def find_format(name: str) -> Format:
    if name not in FORMATS:
        raise WayfanError(f"Unknown data format '{name}'. {suggest(name, FORMATS)}")
    return FORMATS[name]
