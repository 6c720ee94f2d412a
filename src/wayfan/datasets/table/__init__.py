"""Users' own tables of tracks: CSV, TSV or Parquet, mapped by `data_params`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any

from wayfan.datasets.base import DataParams, Format, Source, Split
from wayfan.datasets.survey import Findings
from wayfan.datasets.table.params import TableParams
from wayfan.datasets.table.source import TableSource
from wayfan.io.units import Units


class TrackTable(Format):
    params_type = TableParams
    model_defaults = MappingProxyType({"num_modes": 6, "loss": "wta"})

    def __init__(self, units: Units = "m", history_frames: int = 0) -> None:
        self.units = units
        self._history_frames = history_frames

    def survey(self, paths: Sequence[Path], given: Mapping[str, Any]) -> Findings:
        from wayfan.datasets.table.guessing import guess_params, starter

        return starter.survey_table(guess_params(paths, given))

    def params_for(self, data: Path) -> DataParams:
        from wayfan.datasets.table.guessing import guess_params

        return guess_params([data], {}).params

    def with_units(self, units: Units) -> Format:
        return TrackTable(units)

    def at_step(self, params: DataParams, step_seconds: float) -> DataParams:
        return params.model_copy(update={"step_seconds": step_seconds})

    def configured(self, params: DataParams, history_frames: int) -> Format:
        assert isinstance(params, TableParams)
        return TrackTable(params.units, history_frames)

    def open(self, params: DataParams, root: Path, split: Split) -> Source:
        assert isinstance(params, TableParams)
        return TableSource(params, root, split, self._history_frames)

    def open_whole(self, params: DataParams, root: Path, path: Path) -> Source:
        places = (str(path.absolute()),)
        return self.open(params.model_copy(update={"train": places, "val": places, "split_by": "scene"}), root, "train")
