"""Blend a fit's finished members, and write and check the submission and the report."""

import logging
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from wayfan.core.errors import WayfanError
from wayfan.core.forecast import Forecast
from wayfan.core.progress import reporting
from wayfan.forecasts.mixture import reduce_forecast
from wayfan.forecasts.worlds import whole_slices
from wayfan.runs.opening import open_forecaster
from wayfan.runs.run import Run, folds_of
from wayfan.workflows.ensemble import ensemble
from wayfan.workflows.report import write_report
from wayfan.workflows.submissions import check_submission

log = logging.getLogger(__name__)

_SAMPLES_TO_TIME = 256
_SEARCHED_SAMPLES = (500, 20_000)  # at least, and at most
_TRIALS = (16, 7)  # blends that a search scores: in any case, and for each member


def blend(run: Run, members: Sequence[str], out: Path | None, search_seconds: float) -> Path | None:
    """Give the submission, if the data has a test split."""
    workspace = run.workspace
    samples = _samples_to_search(run, members, search_seconds)
    if run.is_ensemble:
        with reporting(False):
            run.set_aside()  # `ensemble` would move its submission away too, before the new one is there
    result = ensemble(
        members,
        method="hill_climb",
        name=run.name,
        out=out,
        search_samples=samples,
        folder=workspace.folder,
        verbose=False,
    )
    if result.submission:
        check_submission(result.submission, workspace.folder, None, run.experiment().data_params.format)
    try:
        write_report([run.name], workspace, None, None)
    except WayfanError as error:
        log.warning(f"No report was written: {error}")
    return result.submission


def _samples_to_search(run: Run, members: Sequence[str], seconds: float) -> int:
    """Time one reduction of as many modes as the blend may pool."""
    last = open_forecaster(members[-1], run.workspace)
    task = last.experiment.task
    forecast, truth = next(last.held_out_batches(folds_of(last.experiment)))
    pooled = Forecast.pooled([forecast.take(next(whole_slices(truth.moments(), _SAMPLES_TO_TIME)))] * len(members))
    for _ in range(2):  # the first call loads the kernels
        began = time.monotonic()
        reduce_forecast(pooled, task.max_modes or forecast.modes.shape[1], task.metric.reducer)
    sample_seconds = (time.monotonic() - began) / len(pooled) * (_TRIALS[0] + _TRIALS[1] * len(members))
    return int(np.clip(seconds / max(sample_seconds, 1e-9), *_SEARCHED_SAMPLES))
