"""Score a submission, or check it without labels. Neither needs PyTorch."""

from pathlib import Path
from typing import Any

import numpy as np

from wayfan.core.errors import WayfanError
from wayfan.core.forecast import Forecast, Rows, Truth
from wayfan.core.joining import match_rows
from wayfan.data.selection import SampleIndex
from wayfan.data.store import SceneStore
from wayfan.data.views import identify, plain_views
from wayfan.formats import format_of_submission
from wayfan.formats.base import Format
from wayfan.formats.oof import read_provenance, read_whole_oof
from wayfan.metrics.scores import score
from wayfan.workflows.data_root import data_root


def score_submission(submission: Path, truth_path: Path) -> dict[str, Any]:
    """Either file may be an OOF file, which holds both a forecast and its truth."""
    data_format = format_of_submission(submission)
    truth, simulated = _read_truth(truth_path, data_format)
    forecast = read_whole_oof([submission])[0] if _is_oof(submission) else data_format.read_submission(submission)
    _require_steps(forecast, truth.valid.shape[1], submission, str(truth_path))
    forecast = forecast.take(match_rows(forecast, truth, str(submission), str(truth_path)))
    if not truth.valid.any():
        raise WayfanError(f"{truth_path} has no available step, so there are no labels to score against.")
    return {**score(forecast, truth), "simulated": simulated}


def check_submission(submission: Path, data: Path | None) -> Forecast:
    """Refuse what the competition's server would. With `data`, the rows must be exactly its test set's."""
    data_format = format_of_submission(submission)
    forecast = data_format.read_submission(submission)
    data_format.require_complete(submission, forecast)
    wanted = forecast if data is None else _test_rows(data_format, data)
    match_rows(forecast, wanted, str(submission), f"the test set in {data}")
    return forecast


def _test_rows(data_format: Format, data: Path) -> Rows:
    params = data_format.params_type.model_validate({})
    store = SceneStore(data_format.open(params, data_root(data), "test"))
    index = SampleIndex(store, params.min_history, params.min_future)
    return Rows(**identify(store, plain_views(store, *index.locate(np.arange(len(index))))))


def _is_oof(path: Path) -> bool:
    return path.suffix == ".parquet"


def _read_truth(path: Path, data_format: Format) -> tuple[Truth, bool]:
    if path.is_dir():
        raise WayfanError(
            f"{path} is a folder, with no labels to score against. Give a ground-truth file, such as gt.csv."
        )
    if _is_oof(path):
        return read_whole_oof([path])[1], read_provenance(path).simulated
    return data_format.read_truth(path), data_format.is_simulated(path)


def _require_steps(forecast: Forecast, steps: int, path: Path, wanted_by: str) -> None:
    if forecast.modes.shape[2] != steps:
        raise WayfanError(f"{path} has {forecast.modes.shape[2]} steps, but {wanted_by} has {steps}.")
