"""From evaluations to the page."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from wayfan.analysis.coverage import coverage_tables
from wayfan.analysis.errors import good_to_poor_cases, worst_cases
from wayfan.analysis.evaluation import Evaluation
from wayfan.analysis.modes import mode_usage
from wayfan.analysis.plots import charts
from wayfan.analysis.plots.scene import plot_gallery
from wayfan.analysis.plots.worlds import plot_worlds
from wayfan.analysis.report import tables
from wayfan.analysis.report.html import address, fill
from wayfan.metrics.built_in import rewards_more_modes
from wayfan.metrics.scores import mode_count

GALLERY_CASES = 3
MAX_CASES = 10_000  # that a page should be given of a run. Its table of scores is still of all samples.


def render(runs: Sequence[Evaluation]) -> str:
    """Runs are compared only with those that were scored on the same cases, by the same rules."""
    contests = [_contest(group) for group in _comparable_groups(runs)]
    return fill("page.html", names=[run.name for run in runs], contests=contests, limit=MAX_CASES)


def _comparable_groups(runs: Sequence[Evaluation]) -> list[list[Evaluation]]:
    groups: list[list[Evaluation]] = []
    for run in runs:
        if group := next((group for group in groups if _have_same_cases(run, group[0])), None):
            group.append(run)
        else:
            groups.append([run])
    return groups


def _have_same_cases(first: Evaluation, second: Evaluation) -> bool:
    def keys(run: Evaluation) -> tuple:
        truth = run.truth
        ends = truth.origin, truth.target[:, -1]  # not the data's fingerprint, which a map would change
        modes = mode_count(run.forecast) if rewards_more_modes(run.metric) else 0
        return run.metric, modes, run.seconds_ahead, truth.timestamp, truth.track_id, truth.scene_id, *ends

    return all(map(np.array_equal, keys(first), keys(second)))


def _contest(runs: list[Evaluation]) -> dict[str, Any]:
    runs = sorted(runs, key=lambda run: run.scorer.sign * run.whole_scores.get(run.metric, run.score))
    best, *others = runs
    baseline = best.baseline
    first_part = best.parts[0]
    means = tables.whole_scores(*runs, baseline)
    with_modes = [run for run in runs if run.forecast.modes.shape[1] > 1]
    return {
        "data": "/".join(first_part.samples.store.path.parts[-2:]),
        "simulated": best.simulated,
        "cases": len(best),
        "held_out": sum(len(part.samples) for part in best.parts),
        "scenes": sum(len(part.samples.index.scenes) for part in best.parts),
        "has_intervals": not np.isnan(means["low"].iloc[0]),
        "seconds": best.seconds_ahead[-1],
        "symbols": best.symbols,
        "has_folds": first_part.fold is not None,
        "metric": best.scorer.label,
        "lower_is_better": best.scorer.lower_is_better,
        "scores": tables.score_table([*runs, baseline], means),
        "joint": tables.joint_table([*runs, baseline]),
        "collision": best.scorer.collision_rule,
        "pairs": tables.pair_table(best, [*others, baseline]),
        "learning": any("train_loss" in run.curves for run in runs) and address(charts.plot_learning(*runs)),
        "horizon": address(charts.plot_horizon(*runs, baseline)),
        "slices": address(charts.plot_slices(*runs, baseline)),
        "calibration": with_modes and address(charts.plot_calibration(*with_modes)),
        "runs": [_details(run) for run in runs],
    }


def _details(run: Evaluation) -> dict[str, Any]:
    def gallery(cases: pd.DataFrame) -> dict[str, Any]:
        return {"picture": address(plot_gallery(run, cases), "png"), "table": tables.case_table(run, cases)}

    usage = mode_usage(run)
    worst = worst_cases(run, GALLERY_CASES)
    usual = good_to_poor_cases(run)
    coverage = coverage_tables(run)
    moments = (usual.index[len(usual) // 2], worst.index[0]) if run.is_joint else ()
    return {
        "name": run.name,
        "slices": tables.slice_table(run),
        "coverage": run.coverage,
        "coverage_tables": [tables.table_of(frame) for frame in coverage],
        "covered_by_step": coverage and coverage[1]["covered"].agg(["min", "max"]),
        "modes": run.unreduced.modes.shape[1] > 1 and tables.table_of(usage),
        "idle_modes": int((usage["status"] != "ok").sum()),
        "worst": gallery(worst),
        "usual": gallery(usual),
        "worlds": [address(plot_worlds(run, case), "png") for case in moments],
    }
