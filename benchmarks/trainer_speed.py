"""The trainer, which builds its own batches, beside a bare PyTorch loop over ready batches of the same model.

python benchmarks/trainer_speed.py DATA [--threads 1 2]
"""

from pathlib import Path
from statistics import median

import numpy as np
import torch
from measuring import L5KIT_SHAPE, Cost, cost_of, parser_for, print_table, scratch_folder

import wayfan
from wayfan.models.base import Model, Tensors
from wayfan.training.trainer import Trainer
from wayfan.workflows.feeding import feed_of
from wayfan.workflows.networks import new_network

ROUNDS = 7
RESNET = {**L5KIT_SHAPE, "model_params.model_architecture": "resnet18", "train_params.batch_size": 4}
# Changes to lyft_small_raster, and the steps in a round
MODELS = {"ResNet-18 on 25 x 224 x 224": (RESNET, 2), "`lyft_small_raster`, on 15 x 32 x 64": ({}, 25)}


def bare_loop(model: Model, optimiser: torch.optim.Optimizer, batches: list[Tensors]) -> None:
    """No loading, schedule, clipping, guard against non-finite steps, or statistics."""
    for batch in batches:
        sum(model.loss(model(batch), batch).values()).backward()
        optimiser.step()
        optimiser.zero_grad()


def rounds_of(data: Path, overrides: dict, steps: int) -> tuple[int, list[tuple[Cost, Cost]]]:
    """The samples in a round, and what each round cost the bare loop and the trainer."""
    plain = {"train_params.total_steps": steps, "train_params.ema_decay": 0, "train_params.device": "cpu"}
    experiment = wayfan.load_experiment("lyft_small_raster", data, overrides | plain)
    samples = wayfan.open_split(experiment, "train")
    feed, model = feed_of(experiment, samples), new_network(experiment, samples.layout)
    positions = np.arange(steps * feed.params.batch_size).reshape(steps, -1)
    ready = [{name: torch.from_numpy(array) for name, array in feed.batch_at(row).items()} for row in positions]
    optimiser = torch.optim.AdamW(model.parameters(), fused=True)
    rounds = []
    for _ in range(1 + ROUNDS):
        trainer = Trainer(model, feed.params, experiment.seed, feed.batch_at, feed.sample_count)
        rounds.append((cost_of(bare_loop, model, optimiser, ready), cost_of(trainer.fit)))
    return positions.size, rounds[1:]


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
        for name, (overrides, steps) in MODELS.items():
            for threads in args.threads:
                torch.set_num_threads(threads)
                rows.append(row(name, threads, *rounds_of(args.data, overrides, steps)))
    print_table(["Samples a second", "PyTorch threads", "Bare loop", "Trainer", "By the clock", "By CPU time"], rows)


if __name__ == "__main__":
    main()
