"""Costs at 1, 10 and 100 times a Lyft training split, and those of one Argoverse 2 scenario.

python benchmarks/scale.py DATA [--av2 DIR] [--times 1 10 100]     (Linux; 3 GB of temporary disk space for lyft100)
"""

import os
import shutil
import subprocess
import time
import tracemalloc
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from measuring import L5KIT_SHAPE, WAYFAN, Cost, cost_of, in_new_process, parser_for, print_table, scratch_folder
from repeated_data import repeat_av2, repeat_lyft

import wayfan
from wayfan.core.files import cache_folder
from wayfan.core.prefetch import prefetch
from wayfan.data.order import shuffled

ROUNDS, TRAINING_STEPS, FLAT_BATCHES, AV2_TIMES = 7, 6, 5000, 15
FULL_LYFT_SAMPLES = 198_000_000


@dataclass(frozen=True)
class Split:
    """Its experiments are loaded in child processes only. They import PyTorch, which would swell every child's peak."""

    root: Path
    path: Path
    family: str = "lyft_small"

    def experiment(self, kind: str) -> Any:
        name = f"{self.family}_{kind}"
        changes = {"data_params.train": str(self.path), "train_params.epoch_size": None, "train_params.device": "cpu"}
        return wayfan.load_experiment(name, self.root, changes | (L5KIT_SHAPE if name == "lyft_small_raster" else {}))

    def open(self, split: str = "train") -> tuple[str, int, int]:
        """Builds the store if need be. Gives its fingerprint, and the numbers of its scenes and samples."""
        samples = wayfan.open_split(self.experiment("vector"), split)
        return samples.store.fingerprint, samples.store.scene_count, len(samples)

    def build_and_reopen(self) -> tuple[Cost, Cost]:
        self.open("val")  # loads the kernels, and builds Lyft's map, which every size shares
        return cost_of(self.open), cost_of(self.open)

    def store(self) -> Path:
        return next(cache_folder(Path()).glob(f"{self.path.stem}-*/"))

    def loader(self, kind: str, batch_size: int) -> Callable[[int], Any]:
        """From a step to its batch, shuffled and augmented."""
        experiment = self.experiment(kind)
        samples, first = wayfan.open_split(experiment, "train"), np.arange(batch_size)
        return lambda step: samples.training_batch(first + step * batch_size, 0, experiment.augment_params)


def size_of(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def in_turns(jobs: list[Callable[[int], Any]], steps: int) -> list[float]:
    """The median CPU-seconds of a step of each job. They take turns, to meet the same moods of the machine."""

    def run(job: Callable[[int], Any], turn: int) -> None:
        for step in range(turn * steps, (turn + 1) * steps):
            job(step)

    _warm_up, *rounds = ([cost_of(run, job, turn).cpu / steps for job in jobs] for turn in range(1 + ROUNDS))
    return [median(seconds) for seconds in zip(*rounds, strict=True)]


def rates(splits: list[Split]) -> tuple[list[float], list[float]]:
    """Samples per CPU-second, for rasters and for vectors."""
    rasters = in_turns([split.loader("raster", 32) for split in splits], steps=40)
    vectors = in_turns([split.loader("vector", 128) for split in splits], steps=100)
    return [32 / seconds for seconds in rasters], [128 / seconds for seconds in vectors]


def step_seconds(splits: list[Split]) -> list[float]:
    """Of the real trainer, loading included, in a run that is as long as its data asks for."""
    import torch

    from wayfan.runs.networks import new_network
    from wayfan.training.stopping import Stopper
    from wayfan.training.trainer import Trainer
    from wayfan.workflows.training.feeding import feed_of

    def steps_of(split: Split) -> Callable[[int], None]:
        experiment = split.experiment("vector")
        samples = wayfan.open_split(experiment, "train")
        model = new_network(experiment, samples.layout)

        def take_steps(seed: int) -> None:
            feed = feed_of(experiment.model_copy(update={"seed": seed}), samples)
            Trainer(model, feed.params, seed, feed.batch_at, len(samples), stopper=Stopper(TRAINING_STEPS)).fit()

        return take_steps

    torch.set_num_threads(1)
    return [seconds / TRAINING_STEPS for seconds in in_turns([steps_of(split) for split in splits], steps=1)]


def own_memory() -> int:
    """Resident bytes, less mapped files, which the system shares between processes and drops when it needs room."""
    _, resident, shared, *_ = map(int, Path("/proc/self/statm").read_text().split())
    return (resident - shared) * os.sysconf("SC_PAGE_SIZE")


def memory_while_loading(split: Split) -> list[int]:
    return [own_memory() for _ in prefetch(split.loader("raster", 32), range(FLAT_BATCHES), workers=2)]


def killed_and_resumed(split: Split) -> Cost:
    """Builds the store again, killing the first attempt when half of it is written. Gives the cost of the second."""
    store = split.store()
    half = bytes_of_positions(store) / 2
    shutil.rmtree(store)
    command = [*WAYFAN, "train", "lyft_small_vector", "--data", split.root, f"--set=data_params.train={split.path}"]
    with subprocess.Popen(command, cwd=split.path.parent, stderr=subprocess.DEVNULL) as process:
        while bytes_of_positions(store) < half and process.poll() is None:
            time.sleep(0.1)
        process.kill()
    return in_new_process(split.build_and_reopen)[0]


def bytes_of_positions(store: Path) -> int:
    return sum(column.stat().st_size for column in store.glob("*/offset"))


def order_bytes() -> int:
    """The most memory that it takes to place a batch in the tenth pass over Lyft's full training set."""
    positions = np.arange(1024) + 9 * FULL_LYFT_SAMPLES
    shuffled(positions, FULL_LYFT_SAMPLES, 0)  # loads the kernel
    tracemalloc.start()
    shuffled(positions, FULL_LYFT_SAMPLES, 0)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


def row(name: str, values: Iterable[float], style: str) -> list[str]:
    return [name, *(style.format(value) for value in values)]


def measure_sizes(data: Path, folder: Path, times: list[int]) -> tuple[Split, Cost]:
    """Returns the last split, and the cost of building it."""
    splits = [Split(data, folder / f"times{count}.zarr") for count in times]
    for split, count in zip(splits, times, strict=True):
        in_new_process(repeat_lyft, data / "scenes/train.zarr", split.path, count)
    builds, openings = zip(*(in_new_process(split.build_and_reopen) for split in splits), strict=True)
    rasters, vectors = in_new_process(rates, splits)
    print_table(
        ["", *(f"{count} x" for count in times)],
        [
            row("Samples", (build.result[2] for build in builds), "{:,}"),
            row("Raw scenes", (size_of(split.path) / 1e6 for split in splits), "{:,.1f} MB"),
            row("Stored scenes", (size_of(split.store()) / 1e6 for split in splits), "{:,.1f} MB"),
            row("Building, CPU time", (build.cpu for build in builds), "{:.1f} s"),
            row("Building, for each scene", (1e3 * build.cpu / build.result[1] for build in builds), "{:.1f} ms"),
            row("Building, peak memory", (build.peak_bytes / 1e9 for build in builds), "{:.2f} GB"),
            row("Opening it again, CPU time", (opening.cpu for opening in openings), "{:.2f} s"),
            row("Rasters per CPU-second", rasters, "{:,.0f}"),
            row("Vector samples per CPU-second", vectors, "{:,.0f}"),
            row("A training step", (1e3 * seconds for seconds in in_new_process(step_seconds, splits)), "{:.1f} ms"),
        ],
    )
    return splits[-1], builds[-1]


def measure_largest(split: Split, whole_build: Cost) -> None:
    resumed, held = killed_and_resumed(split), in_new_process(memory_while_loading, split)
    assert resumed.result == whole_build.result
    print_table(
        ["At the largest size", ""],
        [
            row("Finishing a build that was killed half way, CPU time", [resumed.cpu], "{:.1f} s"),
            row("Most memory in raster batches 1 to 1,000", [max(held[:1000]) / 1e6], "{:,.0f} MB"),
            row(f"Most memory in batches 1,001 to {FLAT_BATCHES:,}", [max(held[1000:]) / 1e6], "{:,.0f} MB"),
            row("Memory to place 1,024 samples among 198 million", [order_bytes() / 1e3], "{:.0f} kB"),
        ],
    )


def measure_av2(data: Path, folder: Path) -> None:
    split = Split(data, folder / "scenarios", "av2")
    repeat_av2(data / "train", split.path, AV2_TIMES)
    in_new_process(split.open, "val")
    before = size_of(cache_folder(Path()))
    (build, opening), (rasters, vectors) = in_new_process(split.build_and_reopen), in_new_process(rates, [split])
    scenes = build.result[1]
    print_table(
        [f"Argoverse 2, over {scenes} scenarios", ""],
        [
            row("Raw files, for each", [size_of(split.path) / scenes / 1e3], "{:.0f} kB"),
            row("Stored, for each", [(size_of(cache_folder(Path())) - before) / scenes / 1e3], "{:.0f} kB"),
            row("Building, for each", [1e3 * build.cpu / scenes], "{:.1f} ms"),
            row("Opening it again, for each", [1e3 * opening.cpu / scenes], "{:.2f} ms"),
            row("`av2_raster` samples per CPU-second", rasters, "{:,.0f}"),
            row("`av2_vector` samples per CPU-second", vectors, "{:,.0f}"),
        ],
    )


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--av2", type=lambda text: Path(text).resolve(), help="Argoverse 2, with train/ and val/")
    parser.add_argument("--times", type=int, nargs="+", default=[1, 10, 100])
    args = parser.parse_args()
    with scratch_folder() as folder:
        measure_largest(*measure_sizes(args.data, folder, args.times))
        if args.av2:
            measure_av2(args.av2, folder)


if __name__ == "__main__":
    main()
