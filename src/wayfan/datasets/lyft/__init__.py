"""Lyft Level 5 prediction data, in the layout of its Kaggle competition."""

import logging
from collections.abc import Iterable
from pathlib import Path

from wayfan.core.errors import WayfanError
from wayfan.core.forecast import Forecast, Truth
from wayfan.datasets.base import DataParams, Format, Source, Split
from wayfan.datasets.lyft import kaggle_csv
from wayfan.datasets.lyft.reader import LyftParams, LyftSource, is_simulated

log = logging.getLogger(__name__)


class Lyft(Format):
    params_type = LyftParams
    metric = "nll"
    submission_suffix = ".csv"
    submission_modes = kaggle_csv.MODES
    submission_steps = 50
    test_filter = (0, 10)

    def open(self, params: DataParams, root: Path, split: Split) -> Source:
        assert isinstance(params, LyftParams)
        return LyftSource(params, root, split)

    def write_submission(self, path: Path, forecasts: Iterable[Forecast]) -> None:
        kaggle_csv.write_submission(path, forecasts)

    def read_submission(self, path: Path) -> Forecast:
        return kaggle_csv.read_submission(path)

    def require_complete(self, path: Path, forecast: Forecast) -> None:
        _, modes, steps, _ = forecast.modes.shape
        if (modes, steps) != (self.submission_modes, self.submission_steps):
            wanted = f"{self.submission_modes} modes of {self.submission_steps} steps"
            raise WayfanError(f"{path} has {modes} modes of {steps} steps, but Kaggle wants columns for {wanted}.")
        if departures := kaggle_csv.departures_from_plain_csv(path):
            log.warning(f"{path} has {' and '.join(departures)}. Kaggle may not read that: upload plain CSV.")

    def read_truth(self, path: Path) -> Truth:
        return kaggle_csv.read_truth(path)

    def is_simulated(self, path: Path) -> bool:
        return any(is_simulated(folder / "meta.json") for folder in path.absolute().parents[:2])
