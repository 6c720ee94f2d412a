"""Tell by a file's name how it is stored."""

import re
from pathlib import Path

from wayfan.core.errors import WayfanError
from wayfan.io.parquet import is_parquet

_PACKED = r"(\.(gz|bz2|zst))?$"
TABLE_ENDING = rf"\.(csv|tsv|tab|txt|plt|parquet|pq|jsonl|ndjson|npy|npz){_PACKED}"
_NOT_READ = {
    "GPX": "gpx",
    "KML": "kml|kmz",
    "XML": "xml|tcx",
    "a JSON document": "json",
    "a spreadsheet": "xlsx|xlsm|xls|ods",
    "HDF5": "h5|hdf5|hdf",
    "NetCDF": "nc",
    "a MATLAB file": "mat",
    "a pickle": "pkl|pickle|joblib|pt|pth",
    "an Arrow file": "feather|arrow",
    "a database": "db|db3|sqlite|sqlite3|duckdb|gpkg",
    "a shapefile": "shp",
    "a ROS recording": "bag|mcap",
    "an R file": "rds|rda|rdata",
    "an archive": "zip|tar|tgz|7z|rar|xz",
}


def is_array(path: Path) -> bool:
    return path.suffix.lower() in (".npy", ".npz")


def is_json_lines(path: Path) -> bool:
    return bool(re.search(rf"\.(jsonl|ndjson){_PACKED}", path.name, re.I))


def is_text(path: Path) -> bool:
    return not (is_array(path) or is_parquet(path))


def unread_container(path: Path) -> str | None:
    """Name the kind of file, if it is one that may hold tracks but is not read."""
    return next((kind for kind, ends in _NOT_READ.items() if re.search(rf"\.({ends}){_PACKED}", path.name, re.I)), None)


def refuse_unread_container(path: Path) -> None:
    if (kind := unread_container(path)) == "an archive":
        raise WayfanError(f"{path} is an archive. Unpack it, and give the folder.")
    if kind:
        raise WayfanError(
            f"{path} is {kind}, which wayfan does not read. It reads CSV, Parquet, JSON lines (.jsonl) and NumPy "
            "arrays. Load it into a pandas or Polars data frame, with a row for each agent and time, and pass that: "
            'wayfan.init(frame, name="mine").'
        )
