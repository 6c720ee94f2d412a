"""Shuffled 25 x 224 x 224 training samples per CPU-second: wayfan beside l5kit, taking turns in one run.

python benchmarks/raster_speed.py DATA --l5kit-python PATH     (docs/benchmarks.md says how to install l5kit)
"""

import argparse
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import wayfan
from wayfan.data.samples import Samples

L5KIT_SHAPE = {
    "raster_params": {"raster_size": [224, 224], "pixel_size": [0.5, 0.5], "ego_center": [0.25, 0.5]},
    "model_params": {"history_num_frames": 10, "history_box_frames": None},
    "data_params": {"min_history": 10, "min_future": 1},
}
BATCH_SIZE, OUR_SAMPLES, THEIR_SAMPLES, ROUNDS = 32, 12_800, 200, 5


def our_rate(samples: Samples, seed: int) -> float:
    order = np.random.default_rng(seed).permutation(len(samples))[:OUR_SAMPLES]
    began = time.process_time()
    for start in range(0, len(order), BATCH_SIZE):
        assert samples.batch(order[start : start + BATCH_SIZE]).image.shape[1:] == (25, 224, 224)
    return len(order) / (time.process_time() - began)


@contextmanager
def l5kit_rates(python: str, data: Path) -> Iterator[Iterator[float]]:
    with tempfile.TemporaryDirectory() as scratch:  # l5kit writes into the store that it opens
        copy = shutil.copytree(data, Path(scratch) / "data", copy_function=shutil.copyfile)
        for folder in [copy, *filter(Path.is_dir, copy.rglob("*"))]:
            folder.chmod(0o755)
        command = [python, Path(__file__).with_name("l5kit_peer.py"), copy, str(THEIR_SAMPLES)]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer:

            def ask() -> float:
                print(file=peer.stdin, flush=True)
                return float(next(line for line in peer.stdout if line.startswith("rate ")).split()[1])

            yield iter(ask, None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--l5kit-python", required=True, help="the Python of an environment that has l5kit")
    args = parser.parse_args()
    samples = wayfan.open_split(wayfan.load_experiment("lyft_small_raster", args.data, L5KIT_SHAPE), "train")
    samples.batch([0])  # compiles
    with l5kit_rates(args.l5kit_python, args.data) as theirs:
        rounds = [(next(theirs), our_rate(samples, seed)) for seed in range(ROUNDS)]
    for their, our in rounds:
        print(f"l5kit {their:6.1f}   wayfan {our:7.0f}   {our / their:5.1f} times")
    print(f"Median: {statistics.median(our / their for their, our in rounds):.1f} times l5kit's samples per CPU-second")


if __name__ == "__main__":
    main()
