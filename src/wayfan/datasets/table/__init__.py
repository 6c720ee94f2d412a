"""Users' own tables of tracks: CSV, TSV or Parquet, mapped by `data_params`."""

from pathlib import Path
from types import MappingProxyType

from wayfan.datasets.base import DataParams, Format, LongTableFormat, Source, Split
from wayfan.datasets.table.params import TableParams
from wayfan.datasets.table.source import TableSource
from wayfan.io.units import Units


class TrackTable(LongTableFormat):
    params_type = TableParams
    model_defaults = MappingProxyType({"num_modes": 6, "loss": "wta"})

    def __init__(self, units: Units = "m", history_frames: int = 0) -> None:
        self.units = units
        self._history_frames = history_frames

    def configured(self, params: DataParams, history_frames: int) -> Format:
        assert isinstance(params, TableParams)
        return TrackTable(params.units, history_frames)

    def open(self, params: DataParams, root: Path, split: Split) -> Source:
        assert isinstance(params, TableParams)
        return TableSource(params, root, split, self._history_frames)

    def open_whole(self, params: DataParams, root: Path, path: Path) -> Source:
        places = (str(path.absolute()),)
        return self.open(params.model_copy(update={"train": places, "val": places, "split_by": "scene"}), root, "train")
