"""`--seeds`: the blend of runs that differ only in their seed, and the spread of their scores."""

import logging
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from wayfan.core.errors import WayfanError
from wayfan.metrics.scores import Scores
from wayfan.metrics.wording import Gauge, describe
from wayfan.runs.opening import open_forecaster
from wayfan.runs.run import Run
from wayfan.runs.submitting import is_current_submission, submission_path
from wayfan.workflows.ensemble import can_submit, ensemble

log = logging.getLogger(__name__)


def blend_seeds(runs: Sequence[Run], verbose: bool) -> Run:
    """Blend the seeds' runs with equal weights, as no seed is better than another but by luck."""
    workspace = runs[0].workspace
    blend = Run(f"{runs[0].name}_blend", workspace)
    names = [run.name for run in runs]
    experiment = runs[0].experiment()
    metric = experiment.task.metric
    if not _is_finished(blend, names):
        ensemble(names, name=blend.name, weights=[1] * len(runs), folder=workspace.folder, verbose=verbose)
    if experiment.train_params.refit_on:
        log.info(f"{blend.name} blends {', '.join(names)}.")
        return blend
    scores = {run.name: run.oof.read_metrics()[metric.name] for run in runs}
    values = np.array(list(scores.values()))
    seeds = {"scores": scores, "mean": values.mean(), "std": values.std(ddof=1), "noise": _noise(values)}
    metrics: Scores = blend.oof.read_metrics() | {"seeds": seeds}
    blend.oof.write_metrics(metrics)
    gauge = Gauge.of(metrics)
    shown = {name: gauge.number(seeds[name]) for name in ("mean", "std", "noise")}
    log.info(
        f"{gauge.heading} over {len(runs)} seeds: {', '.join(map(gauge.number, values))}; "
        f"mean {shown['mean']}, standard deviation {shown['std']}.\n"
        f"A gap of under {shown['noise']} between two single runs may be due to their seeds.\n"
        f"Their blend is {blend.name}: {describe(metrics, bool(metrics['simulated']))}."
    )
    return blend


def _is_finished(blend: Run, names: list[str]) -> bool:
    """Say whether it blends these runs as they are now, and has its score and its submission."""
    with suppress(WayfanError):  # as when a member has changed
        blended = open_forecaster(blend.name, blend.workspace)
        if [member.name for member in blended.members()] != names:
            return False
        if not (blended.experiment.train_params.refit_on or blend.oof.is_scored(blended.refresh_oof())):
            return False
        path = submission_path(blend.name, blended.experiment, blend.workspace)
        return not can_submit(blended) or is_current_submission(path, blended, blend.workspace)
    return False


def _noise(scores: np.ndarray) -> float:
    """Bound the difference of two runs' scores, 19 times in 20. The bound is wide when the seeds are few."""
    from scipy.special import stdtrit

    return float(stdtrit(len(scores) - 1, 0.975) * np.sqrt(2) * scores.std(ddof=1))
