"""Data formats. Each is a folder that holds its reader, writer and checker, and only this file names them."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from wayfan.core.channels import Channel
from wayfan.core.registry import Registry
from wayfan.core.scene import Kind, Scene
from wayfan.core.units import Units
from wayfan.datasets.arrays import scene_from_arrays
from wayfan.datasets.base import DataParams, Format, IndexedSource, Source

if TYPE_CHECKING:
    from wayfan.datasets.table.data_frame import TrackFrame

__all__ = ["Channel", "DataParams", "Format", "IndexedSource", "Kind", "Scene", "Source", "scene_from_arrays"]

# In the order in which they are asked to recognise a path
_BUILT_IN = ("waymo", "nuscenes", "lyft", "nfl", "ethucy", "av2", "table")
DEFAULT_FORMAT = "lyft"  # of an experiment that names none, and of the demo
FRAME_FORMAT = "table"  # of a data frame, once it is stored
_ANY_OTHER = "table"

FORMATS: Registry[type[Format]] = Registry("format", {name: f"{__name__}.{name}" for name in _BUILT_IN}, Format)


def format_name(spec: object) -> str:
    """Give a format's name, in lower case if it is built in."""
    name = str(spec or DEFAULT_FORMAT)
    return name.lower() if name.lower() in FORMATS else name


def find_format(spec: str) -> Format:
    return FORMATS[format_name(spec)]()


def format_for(params: DataParams, history_frames: int, leads: np.ndarray | None = None) -> Format:
    """Make the format of one experiment, whose model looks that many frames back."""
    data_format = find_format(params.format).configured(params, history_frames)
    data_format.metric = params.metric or data_format.metric
    data_format.channels = params.channels
    data_format.leads = leads
    rule = {"metres": params.collision_metres, "between_steps": params.collision_between_steps}
    given: dict[str, Any] = {name: value for name, value in rule.items() if value is not None}
    data_format.collision_rule = replace(data_format.collision_rule, **given)
    return data_format


def name_of_format(data_format: Format) -> str:
    return next(name for name, known in FORMATS.items() if known is type(data_format))


def recognise(path: Path) -> str:
    """Name the format of a data set."""
    return next((name for name in FORMATS if find_format(name).recognises(path)), _ANY_OTHER)


def format_of_submission(path: Path, units: Units = "m", data: Path | None = None) -> Format:
    """Tell a submission's format by its columns. For a long table, which any format may write, go by `data`."""
    name = next((name for name in FORMATS if find_format(name).submission.recognises(path)), None)
    return find_format(name or (recognise(data) if data else _ANY_OTHER)).with_units(units)


def format_of_labels(path: Path, units: Units) -> Format:
    """Tell the format of labels: a part of a data set, or a file that is laid out like a submission."""
    name = recognise(path)
    return find_format(name) if path.is_dir() or name != _ANY_OTHER else format_of_submission(path, units)


def read_track_frame(frame: pd.DataFrame, params: DataParams) -> "TrackFrame":
    """Read a data frame as a table, by the rules of the format that a run was trained on."""
    from wayfan.datasets.table.data_frame import TrackFrame

    return TrackFrame(frame, params, format_for(params, history_frames=0))


def write_demo(folder: Path, scenes: int | None = None, seed: int = 0) -> None:
    from wayfan.datasets.lyft import demo

    demo.write_competition(folder, demo.DEFAULT_SCENES if scenes is None else scenes, seed)
