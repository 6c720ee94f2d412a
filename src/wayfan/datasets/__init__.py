"""File formats. Each data set format is a subpackage that holds its reader, writer and checker."""

from pathlib import Path

from wayfan.core.errors import WayfanError, suggest
from wayfan.datasets.av2 import Av2
from wayfan.datasets.av2.scenarios import scenario_files
from wayfan.datasets.base import Format
from wayfan.datasets.ethucy import EthUcy, recordings_in
from wayfan.datasets.lyft import Lyft
from wayfan.datasets.table import TrackTable
from wayfan.io.parquet import is_parquet
from wayfan.io.typed_tables import open_table
from wayfan.io.units import Units

FORMATS: dict[str, Format] = {"lyft": Lyft(), "av2": Av2(), "ethucy": EthUcy(), "table": TrackTable()}


def find_format(name: str) -> Format:
    if name not in FORMATS:
        raise WayfanError(f"Unknown data format '{name}'. {suggest(name, FORMATS)}")
    return FORMATS[name]


def name_of_format(data_format: Format) -> str:
    return next(name for name, known in FORMATS.items() if type(known) is type(data_format))


def format_of_submission(path: Path, units: Units = "m") -> Format:
    """Whose submission or ground-truth file this is, by its columns. A long table does not say what its units are."""
    columns = open_table(path, () if is_parquet(path) else ("timestamp", "track_id")).columns
    if "step" in columns:
        return TrackTable(units)
    if is_parquet(path):
        return FORMATS["av2" if "scenario_id" in columns or "scene_id" not in columns else "table"]
    return TrackTable(units) if {"scene_id", "x"} <= set(columns) else FORMATS["lyft"]


def recognise(path: Path) -> str:
    """The name of the format of a data set. Whatever is none of the benchmarks is taken for a table."""
    if path.suffix == ".zarr" or any(next(path.glob(place), None) for place in ("*.zarr", "scenes/*.zarr")):
        return "lyft"
    if recordings_in(path):
        return "ethucy"
    return "av2" if scenario_files(path, first_only=True) else "table"
