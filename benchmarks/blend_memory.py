"""Measure `wayfan ensemble --method hill_climb` on thirty runs, each with 100,000 simulated held-out samples.

python benchmarks/blend_memory.py     (needs 5 GB of temporary disk space)
"""

import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import WAYFAN, cost_of_command, in_new_process, print_table, scratch_folder

MEMBERS = 30
DISTINCT = 3  # the others' OOF files are links to these, which saves disk space but no memory
SCENES = 100
TRACKS = 10
STARTS = 100  # of each track
MODES = 3
STEPS = 50
EXPERIMENT = f"""
data_params:
  {{format: table, root: ., train: train.csv, val: val.csv, test: test.csv, scene: scene, time: frame, time_unit: frame,
   frame_rate: 10, metric: nll, min_history: 3, min_future: {STEPS}}}
model_params: {{model_type: constant_velocity, history_num_frames: 3, future_num_frames: {STEPS}}}
train_params: {{batch_size: 2048, val_epoch_size: 100}}
"""


def make_members(folder: Path) -> None:
    """Runs of constant velocity, whose held-out forecasts are then replaced by noisy copies of the truth."""
    import wayfan
    from wayfan.forecasts.oof import read_oof, read_provenance, write_oof

    for split, scenes in (("train", [-1]), ("test", [-2]), ("val", range(SCENES))):
        frames = range(4 if split == "test" else 3 + STARTS + STEPS)
        rows = pd.MultiIndex.from_product([scenes, range(TRACKS), frames], names=["scene", "track_id", "frame"])
        table = rows.to_frame().eval("x = frame * track_id / 10").eval("y = 5 * track_id")
        table.to_csv(folder / f"{split}.csv", index=False)
    (folder / "base.yaml").write_text(EXPERIMENT)
    wayfan.train("base.yaml", folder=folder, verbose=False)
    base = wayfan.predict("base", folder=folder, verbose=False).oof
    rng = np.random.default_rng(0)
    ramp = np.linspace(0, 1, STEPS, dtype=np.float32)[:, None]

    def noisy_batches():
        for forecast, truth in read_oof(base / "val.parquet"):
            modes = truth.target[:, None] + ramp * rng.normal(size=(len(truth), MODES, 1, 2)).astype(np.float32)
            log_confidence = np.log(rng.dirichlet(np.ones(MODES), len(truth)))
            yield replace(forecast, modes=modes, log_confidence=log_confidence), truth, {}

    for member in range(MEMBERS):
        shutil.copytree(folder / "checkpoints/base", folder / f"checkpoints/m{member}")
        path = folder / f"oof/m{member}/val.parquet"
        path.parent.mkdir()
        if member < DISTINCT:
            write_oof(path, noisy_batches(), read_provenance(base / "val.parquet"))
        else:
            os.link(folder / f"oof/m{member % DISTINCT}/val.parquet", path)
    for member in range(MEMBERS):
        shutil.copy(base / "metrics.json", folder / f"oof/m{member}")


def main() -> None:
    with scratch_folder() as folder:
        in_new_process(make_members, folder)
        members = [f"m{member}" for member in range(MEMBERS)]
        cost = cost_of_command(*WAYFAN, "ensemble", *members, "--method", "hill_climb", "--name", "all", folder=folder)
    print(cost.result)
    name = f"{MEMBERS} runs of {SCENES * TRACKS * STARTS:,} samples, {MODES} modes and {STEPS} steps, by `hill_climb`"
    print_table(["Blending", "CPU", "Peak memory"], [[name, f"{cost.cpu:.0f} s", f"{cost.peak_bytes / 1e9:.2f} GB"]])


if __name__ == "__main__":
    main()
