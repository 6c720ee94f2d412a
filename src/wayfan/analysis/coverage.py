"""Whether a calibrated run's radii hold the truth as often as they say, on scenes that they were not fitted on."""

import numpy as np
import pandas as pd

from wayfan.analysis.evaluation import Evaluation
from wayfan.core.forecast import Forecast
from wayfan.data.folds import assign_folds
from wayfan.forecasts.calibration import Calibration, covered

PARTS = 4


def cross_calibrated(run: Evaluation, coverage: float) -> Forecast | None:
    """Each case under a calibration that was fitted on other scenes only. None with a single scene."""
    part_of_row = assign_folds(run.truth.scene_id, PARTS)
    if not part_of_row.any():
        return None
    parts = []
    for part in np.unique(part_of_row):
        is_other = part_of_row != part
        calibration = Calibration.fit(run.forecast.take(is_other), run.truth.take(is_other), coverage, run.metric)
        parts.append(calibration.apply(run.forecast.take(~is_other)))
    return Forecast.concatenate(parts).take(np.argsort(np.argsort(part_of_row, kind="stable")))


def coverage_tables(run: Evaluation) -> list[pd.DataFrame]:
    """By step and by class: the available `points`, the share `covered`, and their mean `radius` in metres."""
    if run.coverage is None or (forecast := cross_calibrated(run, run.coverage)) is None:
        return []
    assert forecast.radius is not None
    case, step = np.nonzero(run.truth.valid)
    points = pd.DataFrame(
        {
            "step": step + 1,
            "class": run.cases["kind"].array[case],
            "covered": covered(forecast, run.truth)[case, step],
            "radius": forecast.radius[case, step],
        }
    )
    columns = {"points": ("covered", "size"), "covered": ("covered", "mean"), "radius": ("radius", "mean")}
    return [points.groupby(by, observed=True).agg(**columns) for by in ("class", "step")]
