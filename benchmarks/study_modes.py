"""Modes chosen for the metric, and calibrated radii, on real data. See docs/results.md.

python benchmarks/study_modes.py DATA      # a folder that holds ethucy, nba and lyft100
"""

import argparse
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from studies import metrics, print_table, wayfan

from wayfan.analysis.coverage import coverage_tables
from wayfan.ensembling.blender import MemberForecasts
from wayfan.ensembling.gain import measure_gain
from wayfan.forecasts.calibration import covered
from wayfan.forecasts.selection import likeliest
from wayfan.metrics.scores import score
from wayfan.runs.opening import open_forecaster
from wayfan.runs.run import Workspace
from wayfan.training.inference import Prediction
from wayfan.workflows.calibrate import calibrate
from wayfan.workflows.open_run import open_run

WIDE = 20  # modes
SHORT = {"nb_epochs": 1, "epoch_size": 100_000, "val_period": 1, "val_epoch_size": 1000}
HERE = Workspace(Path())


@dataclass(frozen=True)
class Case:
    experiment: str
    folder: str
    modes: int = 6
    has_test_labels: bool = True


CASES = {
    "zara1": Case("ethucy_scene", "ethucy"),
    "nba": Case("nba", "nba"),
    "lyft100": Case("lyft_small_scene", "lyft100", modes=3, has_test_labels=False),
}


def trained(name: str, root: Path, modes: int) -> str:
    case = CASES[name]
    keys = {"model": {"num_modes": modes}, "train": SHORT, "data": {"site": name} if case.folder == "ethucy" else {}}
    wayfan("train", case.experiment, "--name", run := f"{name}_{modes}", "--data", root / case.folder, **keys)
    return run


@cache
def test_forecasts(run: str) -> Prediction:
    return Prediction.concatenate(list(open_forecaster(run, HERE).predict("test")))


def reduction_row(name: str, metric: str, wide: str, narrow: str) -> list[str]:
    case = CASES[name]
    if not Path("oof", run := f"{wide}_{metric}", "metrics.json").exists():
        out = f"{run}.parquet" if case.has_test_labels else f"{run}.csv"
        wayfan("ensemble", wide, "--modes", case.modes, "--metric", metric, "--name", run, "--out", out)
    reduced = open_forecaster(run, HERE)
    scorer = reduced.experiment.task.metric
    gains = [metrics(run)["ensemble"]]
    rivals = [open_run(narrow)]
    if case.has_test_labels:
        test = test_forecasts(wide)
        blend = reduced.blender.blend(MemberForecasts([test.forecast]))
        gains.append(vars(measure_gain([(blend, [likeliest(test.forecast, case.modes)], test.truth)], scorer)))
        rivals.append(test_forecasts(narrow))
    scores = (gains[-1]["members"][0], gains[-1]["blend"], score(rivals[-1].forecast, rivals[-1].truth, scorer)[metric])
    chosen = f"{reduced.blender.reduction}, at {reduced.blender.temperature:g}"
    cells = [*map(gain_cell, gains), ""][:2]
    return [f"{name}, {case.modes}", f"`{metric}`", chosen, *cells, *(f"{own:.3f}" for own in scores)]


def gain_cell(gain: dict) -> str:
    interval = " ({:.3f} to {:.3f})".format(*gain["ci95"]) if gain["ci95"] else ""
    return f"**{gain['gain'] / gain['members'][0]:.0%}**: {gain['gain']:.3f}{interval}"


def coverage_row(name: str, run: str) -> list[str]:
    result = calibrate(run, HERE, 0.9, None)
    by_class, by_step = coverage_tables(open_run(run))
    print(by_class)
    on_test = ""
    if CASES[name].has_test_labels:
        test = test_forecasts(run)
        on_test = f"{np.nanmean(covered(result.calibration.apply(test.forecast), test.truth)):.1%}"
    return [
        name,
        "{:.1%} ({:.1%} to {:.1%})".format(result.covered, *result.ci95),
        "{:.1%} to {:.1%}".format(*by_step["covered"].agg(["min", "max"])),
        on_test,
        f"{by_step['radius'].iloc[-1]:.2f} m",
        f"{result.calibration.temperature:.2f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    args = parser.parse_args()
    reductions = []
    coverages = []
    for name in args.cases:
        wide, narrow = (trained(name, args.data, modes) for modes in (WIDE, CASES[name].modes))
        reductions += [reduction_row(name, metric, wide, narrow) for metric in ("min_fde", "miss_rate")]
        coverages.append(coverage_row(name, narrow))
    gains = ["Gain, validation", "Gain, test"]
    print_table(["Data, K", "Metric", "Chosen", *gains, "Likeliest", "Reduced", "Trained with K"], reductions, 3)
    print_table(["Data", "Validation", "By step", "Test", "Last radius", "Temperature"], coverages)


if __name__ == "__main__":
    main()
