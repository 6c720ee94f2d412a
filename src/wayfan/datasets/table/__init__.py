"""Users' own tables of tracks: CSV, TSV or Parquet, mapped by `data_params`."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from types import MappingProxyType

from wayfan.core.errors import WayfanError
from wayfan.core.units import Units
from wayfan.datasets.base import DataParams, Format, Source, Split
from wayfan.datasets.data_frames.maps import MapFile
from wayfan.datasets.table.choosing import track_files
from wayfan.datasets.table.files import template_path
from wayfan.datasets.table.maps import read_as_in_training
from wayfan.datasets.table.params import TableParams
from wayfan.datasets.table.source import TableSource
from wayfan.io.containers import is_text
from wayfan.io.text import is_unicode, read_head
from wayfan.submissions.base import Submission
from wayfan.submissions.long_table import LongTable
from wayfan.submissions.template.layout import Template
from wayfan.submissions.templated import Templated

_FILES_TO_OPEN = 200


class TrackTable(Format):
    params_type = TableParams
    model_defaults = MappingProxyType({"num_modes": 6, "loss": "wta", "length_scale": None, "time_scale": None})

    def __init__(self, units: Units = "m", history_frames: int = 0, params: TableParams | None = None) -> None:
        self.units = units
        self._history_frames = history_frames
        self._params = params or TableParams()
        self._root = Path(self._params.root or "")
        self.template_path = template_path(self._params, self._root)

    @cached_property
    def template(self) -> Template:
        template = TableSource(self._params, self._root, "test", 0).template
        assert template is not None
        return template

    @cached_property
    def encoding(self) -> str:
        """The encoding of the ids to forecast: the one that is named, or else the one guessed for their files."""
        params = self._params
        if params.encoding or params.root is None:
            return params.encoding or "utf-8"
        guessed = set()
        with suppress(WayfanError):  # stored forecasts can be written without the data
            files = track_files(self._root, params.test or params.train, params)[:_FILES_TO_OPEN]
            guessed = {read_head(file)[0] for file in files if is_text(file)}
        if len(code_pages := sorted(name for name in guessed if not is_unicode(name))) > 1:
            raise WayfanError(f"The files in {self._root} may be {' or '.join(code_pages)}. Set data_params.encoding.")
        return code_pages[0] if code_pages else "utf-8"

    @property
    def submission(self) -> Submission:
        modes = self._params.submission_modes
        long_table = LongTable(self.units, self.channels, self.leads, lambda: self.encoding, modes)
        return Templated(self.template_path, lambda: self.template, long_table) if self.template_path else long_table

    def params_for(self, data: Path) -> DataParams:
        return self._params

    def with_units(self, units: Units) -> Format:
        return TrackTable(units)

    def at_step(self, params: DataParams, step_seconds: float) -> DataParams:
        return params.model_copy(update={"step_seconds": step_seconds})

    def map_reader(self, params: DataParams) -> Callable[[Path], MapFile] | None:
        assert isinstance(params, TableParams)
        return partial(read_as_in_training, params) if params.map else None

    def configured(self, params: DataParams, history_frames: int) -> Format:
        assert isinstance(params, TableParams)
        if params.has_map_in_metres and not params.has_metres:
            raise WayfanError("The map is in metres, so the tracks' unit must be known. Set data_params.units.")
        return TrackTable(params.units, history_frames, params)

    def open(self, params: DataParams, root: Path, split: Split) -> Source:
        assert isinstance(params, TableParams)
        return TableSource(params, root, split, self._history_frames)

    def open_whole(self, params: DataParams, root: Path, path: Path) -> Source:
        places = (str(path.absolute()),)
        return self.open(params.model_copy(update={"train": places, "val": places, "split_by": "scene"}), root, "train")
