"""Steps a second of one training alone, and of two at once, with wayfan's threads and with PyTorch's own.

python benchmarks/busy_machine.py DATA [--rounds 6]
"""

import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path
from statistics import mean, median

from measuring import parser_for, print_table, scratch_folder

import wayfan

MODELS = ("lyft_small_vector", "lyft_small_raster")
SETTLING_SECONDS = 0.5  # for the threads to notice that the load has changed
TIMED_SECONDS = 1.5
# Who decides how threads wait, the trainings at once, and the threads of each if not the default
SIDES = {
    "Alone, PyTorch's waiting": ("pytorch", 1, None),
    "Alone, wayfan": ("wayfan", 1, None),
    "Two at once, one thread each": ("wayfan", 2, 1),
    "Two at once, wayfan": ("wayfan", 2, None),
    "Two at once, PyTorch's waiting": ("pytorch", 2, None),
}
VARIABLES = {"wayfan": {}, "pytorch": {"GOMP_SPINCOUNT": "300000"}}  # its default, which wayfan then leaves alone


def set_variables(variables: dict[str, str]) -> None:
    """In a new process, before PyTorch is imported."""
    for name in list(os.environ):
        if name.startswith(("OMP_", "GOMP_", "MKL_")):
            del os.environ[name]
    os.environ.update(variables)


@cache
def parts_of(name: str, data: Path) -> tuple:
    from wayfan.runs.networks import new_network
    from wayfan.workflows.training.feeding import feed_of

    experiment = wayfan.load_experiment(name, data, {"train_params.device": "cpu"})
    samples = wayfan.open_split(experiment, "train")
    feed = feed_of(experiment, samples)
    return new_network(experiment, samples.layout), feed


def steps_a_second(name: str, data: Path, threads: int | None) -> float:
    import torch

    from wayfan.training.stopping import Stopper
    from wayfan.training.trainer import Trainer

    model, feed = parts_of(name, data)
    stopper = Stopper()
    trainer = Trainer(model, feed.params, 0, feed.batch_at, feed.sample_count, stopper=stopper)
    default = torch.get_num_threads()
    torch.set_num_threads(threads or default)
    began = time.perf_counter()
    ends = []  # of the steps after settling

    def count_step() -> None:
        if time.perf_counter() - began > SETTLING_SECONDS:
            ends.append(time.perf_counter())

    stopper.lease.count_step = count_step
    stopper.lease.forbids_step = lambda: len(ends) > 1 and ends[-1] - ends[0] > TIMED_SECONDS
    trainer.fit()
    torch.set_num_threads(default)
    return (len(ends) - 1) / (ends[-1] - ends[0])


def mean_rate(processes: list[ProcessPoolExecutor], *arguments: object) -> float:
    trainings = [process.submit(steps_a_second, *arguments) for process in processes]
    return mean(training.result() for training in trainings)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--rounds", type=int, default=6, help="the sides take turns in each")
    args = parser.parse_args()
    spawn = multiprocessing.get_context("spawn")
    rates = {side: {name: [] for name in MODELS} for side in SIDES}
    with scratch_folder():
        processes = {
            waiting: [ProcessPoolExecutor(1, spawn, set_variables, (variables,)) for _ in range(2)]
            for waiting, variables in VARIABLES.items()
        }
        for name in MODELS:
            mean_rate(processes["wayfan"] + processes["pytorch"], name, args.data, 1)  # warms up
            for _ in range(args.rounds):
                for side, (waiting, count, threads) in SIDES.items():
                    rates[side][name].append(mean_rate(processes[waiting][:count], name, args.data, threads))

    def kept(side: str, baseline: str, name: str) -> str:
        shares = [ours / theirs for ours, theirs in zip(rates[side][name], rates[baseline][name], strict=True)]
        return f"{median(shares):.0%} ({min(shares):.0%} to {max(shares):.0%})"

    sides = list(SIDES)
    rows = [[side, *(f"{median(rates[side][name]):.1f}" for name in MODELS)] for side in sides]
    rows.append(["Alone: wayfan over PyTorch's waiting", *(kept(sides[1], sides[0], name) for name in MODELS)])
    rows.append(["Two at once: wayfan over one thread each", *(kept(sides[3], sides[2], name) for name in MODELS)])
    print_table(["Steps a second, for each training", *(f"`{name}`" for name in MODELS)], rows)


if __name__ == "__main__":
    main()
