"""Fit a run's temperature and conformal radii on its held-out forecasts, and check them on other scenes."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from wayfan.analysis.coverage import cross_calibrated
from wayfan.analysis.traits import MAX_SAMPLES
from wayfan.core.errors import WayfanError
from wayfan.forecasts.calibration import Calibration, covered, write_calibration
from wayfan.metrics.intervals import Interval, scene_interval
from wayfan.metrics.scores import score
from wayfan.metrics.wording import Gauge
from wayfan.runs.opening import open_forecaster
from wayfan.runs.run import Workspace
from wayfan.workflows.open_run import evaluate

log = logging.getLogger(__name__)

# The samples to fit on are bounded by their points, to keep to about a gigabyte. Labels and radii count as two modes.
MAX_POINTS = 25_000_000
MIN_SAMPLES = 5_000  # which measure a coverage of 90% to within one percent


@dataclass(frozen=True)
class CalibrateResult:
    path: Path
    calibration: Calibration
    samples: int
    simulated: bool
    covered: float | None  # the share of available steps, in scenes not used for the fit; None with a single scene
    ci95: Interval | None  # by scene


def calibrate(name: str, workspace: Workspace, coverage: float, data: Path | None) -> CalibrateResult:
    if not 0 < coverage < 1:
        raise WayfanError(f"--coverage is a share between 0 and 1, such as 0.9; not {coverage:g}.")
    forecaster = open_forecaster(name, workspace, data=data)
    if forecaster.run is None:
        raise WayfanError(f"{name} is a file. Calibrate a run, or an ensemble that the file is a member of.")
    path = forecaster.run.calibration_path
    forecaster.calibration = None  # an older one is not read, as it may be stale or damaged
    first, _ = next(forecaster.held_out_batches(forecaster.refresh_oof()))
    _, modes, steps, _ = first.modes.shape
    run = evaluate(forecaster, int(np.clip(MAX_POINTS // ((modes + 2) * steps), MIN_SAMPLES, MAX_SAMPLES)))
    calibration = Calibration.fit(run.forecast, run.truth, coverage, run.metric)
    write_calibration(path, calibration, forecaster.fingerprint)
    if None in calibration.factors:
        log.warning(
            f"At {calibration.factors.count(None)} steps the radius is infinite: too few held-out samples reach them "
            "for this coverage."
        )
    if (checked := cross_calibrated(run, coverage)) is None:
        log.warning("One held-out scene is too few to both fit and check, so the coverage is not measured.")
        return CalibrateResult(path, calibration, len(run), run.simulated, None, None)
    before, after = (score(forecast, run.truth, run.scorer)[run.metric] for forecast in (run.forecast, checked))
    gauge = Gauge.of_metric(run.scorer)
    if gauge.number(before) != gauge.number(after):
        log.log(
            logging.WARNING if run.scorer.sign * (after - before) > 0 else logging.INFO,
            f"The temperature takes {gauge.label} from {gauge.number(before)} to {gauge.amount(after)}.",
        )
    inside = covered(checked, run.truth)[run.truth.valid]
    interval = scene_interval(inside, pd.factorize(run.truth.scene_id)[0].repeat(run.steps))
    return CalibrateResult(path, calibration, len(run), run.simulated, float(np.mean(inside)), interval)
