"""A sweep on Lyft data that is killed midway, and its best recipe against its start on new seeds. See docs/results.md.

python benchmarks/study_sweep.py DATA [--seeds 1 2 3 4 5]
"""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from studies import arguments, metrics, print_table, wayfan, with_interval

from wayfan.runs.run import Workspace
from wayfan.workflows.sweep.record import SweepRecord, Trial

START = """\
base: lyft_small_social_mlp
train_params: {nb_epochs: 3, epoch_size: 25600, ema_decay: 0.99}
"""
RECORD = SweepRecord("short", Workspace(Path()))
KILLED_IN_TRIAL = 4


def ended_before_a_kill(data: Path) -> list[Trial]:
    """SIGKILL comes once that trial has been validated."""
    with subprocess.Popen([sys.executable, "-m", "wayfan", "sweep", "short", "--data", data]) as process:
        while not any(trial.number >= KILLED_IN_TRIAL and trial.curve for trial in RECORD.trials()):
            if process.poll() is not None:
                raise SystemExit("The sweep ended before it could be killed.")
            time.sleep(1)
        process.kill()
    return [trial for trial in RECORD.trials() if trial.state != "running"]


def main() -> None:
    parser = arguments(__doc__)
    parser.set_defaults(seeds=[1, 2, 3, 4, 5])  # the trials have 0
    args = parser.parse_args()
    Path("short.yaml").write_text(START)
    if not RECORD.trials():
        ended = ended_before_a_kill(args.data)
        wayfan("sweep", "short", "--data", args.data)
        kept = sum(trial in RECORD.trials() for trial in ended)
        print(f"{kept} of the {len(ended)} trials that had ended before the kill are unchanged.")
    wayfan("sweep", "short", "--data", args.data)
    nll = {"short": [], "short_best": []}
    for seed in args.seeds:
        for recipe, scores in nll.items():
            wayfan("train", recipe, "--name", f"{recipe}_{seed}", "--data", args.data, seed=seed)
            scores.append(metrics(f"{recipe}_{seed}")["nll"])
    rows = [[recipe, *(f"{score:.1f}" for score in [*scores, np.mean(scores)])] for recipe, scores in nll.items()]
    print_table(["", *(f"Seed {seed}" for seed in args.seeds), "Mean"], rows)
    print(f"\nGain, paired by seed: {with_interval(np.subtract(*nll.values()), 1)}")


if __name__ == "__main__":
    main()
