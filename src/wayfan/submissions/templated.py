"""A submission in the layout of the organiser's sample file."""

from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from wayfan.core.forecast import Forecast, Truth
from wayfan.io.parquet import is_parquet
from wayfan.submissions.base import Submission
from wayfan.submissions.long_table import KEYS, LongTable
from wayfan.submissions.template.cells import open_sheet
from wayfan.submissions.template.layout import Template
from wayfan.submissions.template.submission import read_filled, read_solution, write_filled
from wayfan.submissions.template.times import frames_to_forecast


class Templated(Submission):
    """It reads long tables too, since forecasts of anything but the test split are written so."""

    step_size = None
    template_path: Path

    def __init__(self, path: Path, template: Callable[[], Template], long_table: LongTable) -> None:
        """`template` is called only when a file is written or read, as it opens the test split."""
        self.template_path = path
        self.suffix = ".parquet" if is_parquet(path) else ".csv"
        self.max_modes = long_table.max_modes
        self.long_table = long_table
        self._template = template

    def write(self, path: Path, forecasts: Iterable[Forecast]) -> None:
        write_filled(path, self._template(), forecasts, self.long_table.leads)

    def read(self, path: Path) -> Forecast:
        if self._is_long_table(path):
            return self.long_table.read(path)
        return read_filled(path, self._template(), self.long_table.leads)

    def read_truth(self, path: Path) -> Truth:
        if self._is_long_table(path):
            return self.long_table.read_truth(path)
        return read_solution(path, self._template(), self.long_table.leads)

    def read_checked(self, path: Path) -> Forecast:
        """Read a submission, and refuse one whose rows, order or columns are not the template's."""
        return read_filled(path, self._template(), self.long_table.leads, exact=True)

    def recognises(self, path: Path) -> bool:
        columns = set(open_sheet(path).columns)
        # Its header is enough, unless the template only lists the rows. Reading all of it opens the test split too.
        return columns >= set(open_sheet(self.template_path).columns) or columns >= set(self._template().header)

    def frames_to_forecast(self) -> np.ndarray:
        return frames_to_forecast(self._template().leads)

    def _is_long_table(self, path: Path) -> bool:
        return set(open_sheet(path).columns) >= {*KEYS, "step"} and not self.recognises(path)
