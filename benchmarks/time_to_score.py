"""The validation score of a recipe, and the CPU time of its whole `train` command on one thread, over several seeds.

python benchmarks/time_to_score.py DATA --beside OTHER_CHECKOUT [--experiment NAME] [--also "KEY=VALUE KEY=VALUE"]...

Without --experiment, each version trains what its own `init` writes. Each --also is a further row for this version.
Stores and kernels are built first, and the rows take turns, so that a slow spell of the machine meets them all.
"""

import json
import os
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import torch
from measuring import WAYFAN, cost_of_command, parser_for, print_table, scratch_folder

CHECKOUT = Path(__file__).resolve().parents[1]
COUNTED_STEPS = 20
# Run by each version, through its public API. It prints the matrix work of a step, the optimiser's included.
COUNTING = f"""
import sys, wayfan
from torch.utils.flop_counter import FlopCounterMode

def work(steps):
    with FlopCounterMode(display=False) as counter:
        wayfan.train(sys.argv[1], max_steps=steps, verbose=False)
    return counter.get_total_flops()

print((work({COUNTED_STEPS}) - work(0)) / {COUNTED_STEPS})
"""


@dataclass(frozen=True)
class Row:
    label: str
    checkout: Path
    folder: Path
    arguments: list[str]  # of `train`

    def cost(self, *command: str | Path):
        variables = [f"PYTHONPATH={self.checkout / 'src'}", f"WAYFAN_CACHE={self.folder / 'stores'}"]
        return cost_of_command("env", *variables, "OMP_NUM_THREADS=1", *command, folder=self.folder)

    def trained(self, name: str, *flags: str):
        return self.cost(*WAYFAN, "train", *self.arguments, "--name", name, *flags)


def work_of_a_step(row: Row, data: Path, name: str) -> float:
    if row.arguments[0] == "recipe" and not (row.folder / "experiments").exists():
        row.cost(*WAYFAN, "init", data, "--name", "recipe")
    row.trained(name, "--max-steps", "1")
    return float(row.cost(sys.executable, "-c", COUNTING, name).result)


def measured(row: Row, name: str, seed: int) -> dict[str, float]:
    cost = row.trained(name, "--set", f"seed={seed}")
    scores = json.loads((row.folder / "oof" / name / "metrics.json").read_text())
    last = torch.load(row.folder / "checkpoints" / name / "last.pt", weights_only=True)
    plan = last["experiment"]["train_params"]
    samples = plan["nb_epochs"] * plan["epoch_size"]
    return {"score": scores[scores["metric"]], "cpu": cost.cpu, "samples": samples, "steps": last["step"]}


def matrix_peak() -> float:
    """Measure one thread's floating-point operations a second, on large float32 matrices."""
    torch.set_num_threads(1)
    matrix = torch.randn(1024, 1024)
    times = []
    for _ in range(30):
        began = time.process_time()
        matrix @ matrix
        times.append(time.process_time() - began)
    return 2 * len(matrix) ** 3 / min(times)


def main() -> None:
    parser = parser_for(__doc__, data=False)
    parser.add_argument("data", type=lambda text: Path(text).resolve())
    parser.add_argument("--beside", type=Path, required=True, metavar="OTHER_CHECKOUT")
    parser.add_argument("--experiment", help="a bundled one")
    parser.add_argument("--also", action="append", default=[], metavar="SETTINGS")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=1, help="trainings at once")
    args = parser.parse_args()
    os.environ.pop("MKL_NUM_THREADS", None)
    start = [args.experiment, "--data", str(args.data)] if args.experiment else ["recipe"]
    peak = matrix_peak()
    with scratch_folder() as folder, ThreadPoolExecutor(args.jobs) as pool:
        rows = [Row(args.beside.name, args.beside.resolve(), folder / "other", start)]
        for settings in ["", *args.also]:
            sets = [f"--set={text}" for text in settings.split()]
            rows.append(Row(settings or "This version", CHECKOUT, folder / "this", start + sets))
        for row in rows:
            row.folder.mkdir(exist_ok=True)
        work = [work_of_a_step(row, args.data, f"count{number}") for number, row in enumerate(rows)]
        jobs = [(row, f"row{number}_{seed}", seed) for seed in range(args.seeds) for number, row in enumerate(rows)]
        results = list(pool.map(lambda job: measured(*job), jobs))
    lines = []
    for number, row in enumerate(rows):
        runs = results[number :: len(rows)]
        mean = {key: statistics.mean(run[key] for run in runs) for key in runs[0]}
        share = mean["cpu"] / statistics.mean(run["cpu"] for run in results[:: len(rows)])
        lines.append(
            [
                row.label,
                f"{mean['score']:.3f} ({', '.join(format(run['score'], '.3f') for run in runs)})",
                f"{mean['cpu']:.1f} s ({share:.0%})",
                f"{mean['samples'] / mean['cpu']:,.0f}",
                f"{work[number] * mean['steps'] / mean['cpu'] / peak:.0%}",
            ]
        )
    print_table(["Recipe", "Score", "CPU time", "Samples a second", f"Share of {peak / 1e9:.0f} GFLOP/s"], lines)


if __name__ == "__main__":
    main()
