"""The trainer beside a bare PyTorch loop, on the best device, in each precision and compiled. On a CPU it is tiny.

python benchmarks/gpu.py [--minutes 8] [--device cpu]

It needs no network and no data. Each row is measured by gpu_case.py in a process of its own, which is ended if it
outstays its share of the time.
"""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from measuring import parser_for, print_table, scratch_folder

RECIPES = ("init", "lyft_small_vector", "lyft_xception41")  # the first is what `wayfan init` writes for a table
MODES = ("fp32", "fp16", "bf16", "compiled")  # compiling may take any time, so it comes last
SPARE_SECONDS = 10  # for starting and for clearing up
HEADER = ["Recipe", "Mode", "Trainer, samples/s", "Bare loop", "Share of it", "Waiting for data", "Peak memory", "Note"]


def missing_for_compiling(is_gpu: bool) -> str:
    if is_gpu and not importlib.util.find_spec("triton"):
        return "Triton is not installed"
    variable, default = ("CC", "gcc") if is_gpu else ("CXX", "g++")
    compiler = os.environ.get(variable, default)
    return "" if shutil.which(compiler) else f"there is no compiler ({compiler})"


def measured(recipe: str, mode: str, device: str, folder: Path, seconds: float) -> list[str]:
    """A row's figures and its note, or only a note that says why it has none."""
    command = [sys.executable, Path(__file__).with_name("gpu_case.py"), recipe, mode, device, folder / "data"]
    try:
        case = subprocess.run(command, capture_output=True, text=True, timeout=max(seconds, 0))
    except subprocess.TimeoutExpired:
        return [f"skipped: out of time after {max(seconds, 0):.0f} s"]
    if case.returncode:
        print(case.stderr, file=sys.stderr)
        return [f"failed with status {case.returncode}"]
    figures = json.loads(case.stdout.splitlines()[-1])
    share = figures["trainer"] / figures["bare"]
    meets_goal = share >= 0.95 and figures["waiting"] < 0.02
    return [
        f"{figures['trainer']:,.1f}",
        f"{figures['bare']:,.1f}",
        f"{share:.0%}",
        f"{figures['waiting']:.1%}",
        f"{figures['peak_bytes'] / 2**20:,.0f} MiB",
        f"{figures['precision']}, {'meets' if meets_goal else 'misses'} the goal",
    ]


def main() -> int:
    parser = parser_for(__doc__, data=False)
    parser.add_argument("--minutes", type=float, default=8, help="it ends within this time")
    parser.add_argument("--device", default="auto", help="as train_params.device")
    args = parser.parse_args()
    deadline = time.monotonic() + 60 * args.minutes - SPARE_SECONDS

    import torch  # takes seconds, which count

    from wayfan.training.devices import Placement, native_precisions
    from wayfan.training.params import TrainParams

    device = Placement.choose(TrainParams(device=args.device)).device
    is_gpu = device.type != "cpu"
    name = torch.cuda.get_device_name(device) if is_gpu else "A CPU, at a tiny size"
    print(f"{name}; PyTorch {torch.__version__}; simulated data.")
    print("The goal is 95% of the bare loop, and waiting under 2%.", flush=True)
    lacks = {mode: "" if mode in native_precisions(device) else "the device only emulates it" for mode in MODES}
    lacks["compiled"] = missing_for_compiling(is_gpu)
    cells = {(recipe, mode): [f"skipped: {lacks[mode]}"] for recipe in RECIPES for mode in MODES}
    cases = [(recipe, mode) for mode in MODES for recipe in RECIPES if not lacks[mode]]
    with scratch_folder() as folder:
        for done, case in enumerate(cases):
            print("Measuring", *case, file=sys.stderr)
            share = min(2 / (len(cases) - done), 1)  # most need far less than twice an even share
            cells[case] = measured(*case, str(device), folder, share * (deadline - time.monotonic()))
    print_table(HEADER, [[*case, *[""] * (len(HEADER) - 2 - len(row)), *row] for case, row in cells.items()])
    return int(any(row[-1].startswith("failed") for row in cells.values()))


if __name__ == "__main__":
    sys.exit(main())
