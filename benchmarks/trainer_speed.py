"""The trainer, which builds its own batches, beside a bare PyTorch loop over ready batches of the same model.

python benchmarks/trainer_speed.py DATA [--threads 1 2]
"""

import time
from pathlib import Path
from statistics import median

import numpy as np
import torch
from measuring import L5KIT_SHAPE, Cost, cost_of, parser_for, print_table, scratch_folder

import wayfan
from wayfan.models.base import Model, Tensors
from wayfan.runs.networks import new_network
from wayfan.training.backend import Backend
from wayfan.training.trainer import Callback, Trainer
from wayfan.workflows.training.feeding import feed_of

ROUNDS = 7
RESNET = {**L5KIT_SHAPE, "model_params.model_architecture": "resnet18", "train_params.batch_size": 4}
# Changes to lyft_small_raster, and the samples in a round
MODELS = {"ResNet-18 on 25 x 224 x 224": (RESNET, 8), "`lyft_small_raster`, on 15 x 32 x 64": ({}, 2560)}


class BareLoop(Callback):
    """Takes its turn between the trainer's epochs: no loading, schedule, clipping, guard or statistics."""

    def __init__(self, model: Model, batches: list[Tensors]) -> None:
        self._model, self._batches = model, batches
        self._optimiser = torch.optim.AdamW(model.parameters(), fused=True)
        self._wall = self._cpu = 0.0
        self.rounds: list[tuple[Cost, Cost]] = []  # its own cost, and that of the trainer's epoch before it

    def validate(self, backend: Backend, step: int) -> dict:
        epoch = Cost(time.perf_counter() - self._wall, time.process_time() - self._cpu)
        self.rounds.append((cost_of(self._steps), epoch))
        self._wall, self._cpu = time.perf_counter(), time.process_time()
        return {}

    def _steps(self) -> None:
        for batch in self._batches:
            sum(self._model.loss(self._model(batch), batch).values()).backward()
            self._optimiser.step()
            self._optimiser.zero_grad()


def rounds_of(data: Path, overrides: dict, size: int) -> list[tuple[Cost, Cost]]:
    """Both sides train one and the same network."""
    plain = {"nb_epochs": 1 + ROUNDS, "epoch_size": size, "val_period": 1, "ema_decay": 0, "device": "cpu"}
    changes = overrides | {f"train_params.{key}": value for key, value in plain.items()}
    experiment = wayfan.load_experiment("lyft_small_raster", data, changes)
    samples = wayfan.open_split(experiment, "train")
    feed, model = feed_of(experiment, samples), new_network(experiment, samples.layout)
    ready = map(feed.batch_at, np.arange(size).reshape(-1, feed.params.batch_size))
    bare = BareLoop(model, [{name: torch.from_numpy(array) for name, array in batch.items()} for batch in ready])
    Trainer(model, feed.params, experiment.seed, feed.batch_at, feed.sample_count, bare).fit()
    return bare.rounds[1:]  # the first warms up


def row(name: str, threads: int, size: int, rounds: list[tuple[Cost, Cost]]) -> list[str]:
    rates = (f"{size / median(cost.wall for cost in side):,.1f}" for side in zip(*rounds, strict=True))
    by_clock = median(bare.wall / ours.wall for bare, ours in rounds)
    by_cpu = median(bare.cpu / ours.cpu for bare, ours in rounds)
    return [name, str(threads), *rates, f"{by_clock:.0%}", f"{by_cpu:.0%}"]


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2], help="for PyTorch; the loader has its own")
    args, rows = parser.parse_args(), []
    with scratch_folder():
        for name, (overrides, size) in MODELS.items():
            for threads in args.threads:
                torch.set_num_threads(threads)
                rows.append(row(name, threads, size, rounds_of(args.data, overrides, size)))
    print_table(["Samples a second", "PyTorch threads", "Bare loop", "Trainer", "By the clock", "By CPU time"], rows)


if __name__ == "__main__":
    main()
