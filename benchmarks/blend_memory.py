"""Measure `wayfan ensemble` and `wayfan calibrate` on runs with many simulated held-out samples.

python benchmarks/blend_memory.py [CASE...] [--release DIR]     (needs 12 GB of temporary disk space)

DIR is a checkout of the release c0ee0c1. It is measured too, on the cases that it can do in minutes.
"""

import os
import shutil
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import WAYFAN, cost_of_command, in_new_process, parser_for, print_table, scratch_folder

TRACKS = 10
STARTS = 100  # of each track
DISTINCT = 6  # further members' OOF files are links to these, which saves disk space but no memory
EXPERIMENT = """
data_params:
  {{format: table, root: ., train: train.csv, val: val.csv, test: test.csv, scene: scene, time: frame, time_unit: frame,
   frame_rate: 10, metric: {metric}, min_history: 3, min_future: {steps}}}
model_params: {{model_type: constant_velocity, history_num_frames: 3, future_num_frames: {steps}}}
train_params: {{batch_size: 2048, val_epoch_size: 100}}
"""


@dataclass(frozen=True)
class Case:
    members: int
    samples: int
    modes: int = 3
    steps: int = 50
    metric: str = "nll"
    method: str = "paired"
    suits_release: bool = False
    calibrates: bool = False

    def __str__(self) -> str:
        shape = f"{self.modes} modes and {self.steps} steps"
        return f"{self.members} runs of {self.samples:,} samples, {shape}, by `{self.method}`"


CASES = {
    "tenth": Case(2, 100_000, suits_release=True),
    "million": Case(2, 1_000_000, calibrates=True),
    "wide": Case(4, 3_000, 10, 12, "min_ade", "kmeans", suits_release=True),
    "thirty": Case(30, 100_000, method="hill_climb"),
}


def make_members(folder: Path, case: Case) -> None:
    """Runs of constant velocity, whose held-out forecasts are then replaced by noisy copies of the truth."""
    import wayfan
    from wayfan.forecasts.oof import read_oof, read_provenance, write_oof

    for split, scenes in (("train", [-1]), ("test", [-2]), ("val", range(case.samples // (TRACKS * STARTS)))):
        frames = range(4 if split == "test" else 3 + STARTS + case.steps)
        rows = pd.MultiIndex.from_product([scenes, range(TRACKS), frames], names=["scene", "track_id", "frame"])
        table = rows.to_frame().eval("x = frame * track_id / 10").eval("y = 5 * track_id")
        table.to_csv(folder / f"{split}.csv", index=False)
    (folder / "base.yaml").write_text(EXPERIMENT.format(**vars(case)))
    wayfan.train("base.yaml", folder=folder, verbose=False)
    base = wayfan.predict("base", folder=folder, verbose=False).oof
    rng = np.random.default_rng(0)
    ramp = np.linspace(0, 1, case.steps, dtype=np.float32)[:, None]

    def noisy_batches():
        for forecast, truth in read_oof(base / "val.parquet"):
            modes = truth.target[:, None] + ramp * rng.normal(size=(len(truth), case.modes, 1, 2)).astype(np.float32)
            log_confidence = np.log(rng.dirichlet(np.ones(case.modes), len(truth)))
            yield replace(forecast, modes=modes, log_confidence=log_confidence), truth, {}

    for member in range(case.members):
        shutil.copytree(folder / "checkpoints/base", folder / f"checkpoints/m{member}")
        path = folder / f"oof/m{member}/val.parquet"
        path.parent.mkdir()
        if member < DISTINCT:
            write_oof(path, noisy_batches(), read_provenance(base / "val.parquet"))
        else:
            os.link(folder / f"oof/m{member % DISTINCT}/val.parquet", path)
    for member in range(case.members):
        shutil.copy(base / "metrics.json", folder / f"oof/m{member}")


def measure(case: Case, version: str, source: Path) -> list[list[str]]:
    """Each version makes its own members, with the same numbers in them."""
    os.environ["PYTHONPATH"] = str(source)
    with scratch_folder() as folder:
        in_new_process(make_with, source, folder, case)
        members = [f"m{member}" for member in range(case.members)]
        commands = {str(case): ["ensemble", *members, "--method", case.method, "--name", "all"]}
        commands |= {"Calibrating that blend": ["calibrate", "all"]} if case.calibrates else {}
        costs = {name: cost_of_command(*WAYFAN, *command, folder=folder) for name, command in commands.items()}
    print(*(cost.result for cost in costs.values()), sep="", flush=True)
    return [[name, version, f"{cost.cpu:.0f} s", f"{cost.peak_bytes / 1e9:.2f} GB"] for name, cost in costs.items()]


def make_with(source: Path, folder: Path, case: Case) -> None:
    sys.path.insert(0, str(source))  # a spawned process takes its parent's path
    make_members(folder, case)


def main() -> None:
    parser = parser_for(__doc__, data=False)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(CASES)}; by default all")
    parser.add_argument("--release", type=Path, metavar="DIR")
    args = parser.parse_args()
    for case in (CASES[name] for name in args.cases or CASES):
        rows = []
        if args.release and case.suits_release:
            rows += measure(case, "c0ee0c1", args.release.resolve() / "src")
        rows += measure(case, "now", Path(__file__).resolve().parents[1] / "src")
        print_table(["Blending", "Version", "CPU", "Peak memory"], rows)


if __name__ == "__main__":
    main()
