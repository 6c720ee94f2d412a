"""Score a submission, or check it without labels. Neither needs PyTorch."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from wayfan.core.errors import WayfanError
from wayfan.core.forecast import Forecast, Rows, Truth
from wayfan.data.selection import SampleIndex
from wayfan.data.store import SceneStore
from wayfan.data.views import identify, plain_views
from wayfan.datasets import find_format, format_of_labels, format_of_submission
from wayfan.datasets.base import Format
from wayfan.experiment.data_root import data_root
from wayfan.forecasts.joining import match_rows
from wayfan.forecasts.long_table import regridded
from wayfan.forecasts.oof import is_oof, read_provenance, read_whole_oof
from wayfan.io.units import Units
from wayfan.metrics.scores import Scores, score


def score_submission(
    submission: Path, truth_path: Path, units: Units = "m", format_spec: str | None = None
) -> dict[str, Any]:
    """Either file may be an OOF file, which holds both a forecast and its truth, and knows the data's units."""
    units = next((read_provenance(path).units for path in (truth_path, submission) if is_oof(path)), units)
    named = find_format(format_spec).with_units(units) if format_spec else None
    if is_oof(submission):
        forecast = read_whole_oof([submission])[0]
    else:
        forecast = (named or format_of_submission(submission, units)).read_submission(submission)
    labels = _read_labels(truth_path, forecast, units, named)
    truth = labels.truth
    if (steps := forecast.modes.shape[2]) != truth.valid.shape[1]:
        raise WayfanError(f"{submission} has {steps} steps, but {truth_path} has {truth.valid.shape[1]}.")
    order = match_rows(forecast, truth, str(submission), str(truth_path))
    if (np.diff(order) < 0).any():  # most files are in order already, and a copy costs as much as the scoring
        forecast = forecast.take(order)
    if not truth.valid.any():
        raise WayfanError(f"{truth_path} has no available step, so there are no labels to score against.")
    forecast = regridded(forecast, truth, units)
    return {**score_with_subsets(forecast, truth, labels.format), "simulated": labels.simulated}


def score_with_subsets(forecast: Forecast, truth: Truth, data_format: Format | None) -> Scores:
    masks = data_format.subsets(truth) if data_format else {}
    subsets = {name: score(forecast.take(mask), truth.take(mask)) for name, mask in masks.items() if mask.any()}
    return score(forecast, truth) | ({"subsets": subsets} if subsets else {})


def check_submission(submission: Path, data: Path | None, format_spec: str | None = None) -> Forecast:
    """Refuse what the competition's server would. With `data`, the rows must be exactly its test set's."""
    data = data and data_root(data)
    data_format = find_format(format_spec) if format_spec else format_of_submission(submission, data=data)
    forecast = data_format.read_submission(submission)
    data_format.require_complete(submission, forecast)
    wanted = forecast if data is None else _test_rows(data_format, data, forecast)
    match_rows(forecast, wanted, str(submission), f"the test set in {data}")
    return forecast


@dataclass(frozen=True)
class _Labels:
    truth: Truth
    format: Format | None
    simulated: bool


def _read_labels(path: Path, forecast: Forecast, units: Units, named: Format | None) -> _Labels:
    if is_oof(path):
        return _Labels(read_whole_oof([path])[1], None, read_provenance(path).simulated)
    data_format = named or format_of_labels(path, units)
    return _Labels(data_format.truth_for(path, forecast), data_format, data_format.is_simulated(path))


def _test_rows(data_format: Format, data: Path, forecast: Forecast) -> Rows:
    if (rows := data_format.test_rows(data, forecast)) is not None:
        return rows
    params = data_format.params_for(data)
    store = SceneStore(data_format.open(params, data_root(params.root), "test"))
    index = SampleIndex(store, params.min_history, params.min_future)
    return Rows(**identify(store, plain_views(store, *index.locate(np.arange(len(index))))))
