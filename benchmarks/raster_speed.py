"""Shuffled training samples a second: 25 x 224 x 224 rasters beside l5kit, on one core and on two; and vector batches.

python benchmarks/raster_speed.py DATA --l5kit-python PATH
"""

from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
from measuring import L5KIT_SHAPE, Cost, cost_of, parser_for, peer, print_table, scratch_folder, writable_copy

import wayfan
from wayfan.core.prefetch import prefetch
from wayfan.data.layout import VectorParams
from wayfan.data.samples import Samples

RASTER_BATCH, OUR_RASTERS, THEIR_RASTERS = 32, 6400, 100  # the last two are for each round
VECTOR_BATCH, VECTOR_SAMPLES = 128, 25_600
ROUNDS = 7


class Round(NamedTuple):
    """Samples a second. The sides take turns, so that both meet the same moods of the machine."""

    l5kit: float  # per CPU-second
    wayfan: float  # per CPU-second
    one_thread: float  # by the clock
    two_threads: float  # by the clock


def draw(samples: Samples, numbers: np.ndarray, threads: int) -> None:
    for batch in prefetch(samples.batch, numbers.reshape(-1, RASTER_BATCH), threads):
        assert batch.image.shape == (RASTER_BATCH, 25, 224, 224)


def raster_round(samples: Samples, l5kit: Callable[..., Cost], seed: int) -> Round:
    ours, more, theirs = np.random.default_rng(seed).integers(len(samples), size=(3, OUR_RASTERS))
    peer = l5kit("draw", theirs[:THEIR_RASTERS].tolist())
    alone, paired = cost_of(draw, samples, ours, 0), cost_of(draw, samples, more, 2)
    return Round(THEIR_RASTERS / peer.cpu, *(OUR_RASTERS / seconds for seconds in (alone.cpu, alone.wall, paired.wall)))


def vector_rate(data: Path, overrides: dict) -> float:
    """As the trainer asks for them: shuffled and augmented, with their targets."""
    experiment = wayfan.load_experiment("lyft_small_vector", data, overrides)
    samples = wayfan.open_split(experiment, "train")

    def build(seed: int) -> None:
        for positions in np.arange(VECTOR_SAMPLES).reshape(-1, VECTOR_BATCH):
            samples.training_batch(positions, seed, experiment.augment_params)

    return median(VECTOR_SAMPLES / cost_of(build, seed).cpu for seed in range(3))


def row(name: str, values: list[float], style: str) -> list[str]:
    return [name, f"{median(values):{style}}", f"{min(values):{style}} to {max(values):{style}}"]


def main() -> None:
    args = parser_for(__doc__, l5kit=True).parse_args()
    with scratch_folder() as folder, peer(args.l5kit_python, "l5kit") as l5kit:
        samples = wayfan.open_split(wayfan.load_experiment("lyft_small_raster", args.data, L5KIT_SHAPE), "train")
        assert l5kit("open", writable_copy(args.data, folder)).result == len(samples)
        _warm_up, *rounds = (raster_round(samples, l5kit, seed) for seed in range(1 + ROUNDS))
        print_table(
            ["Rasters", "Median", "Range"],
            [
                row("l5kit, samples per CPU-second", [each.l5kit for each in rounds], ",.0f"),
                row("wayfan, samples per CPU-second", [each.wayfan for each in rounds], ",.0f"),
                row("wayfan over l5kit", [each.wayfan / each.l5kit for each in rounds], ".0f"),
                row("wayfan on two threads, samples a second", [each.two_threads for each in rounds], ",.0f"),
                row("Two threads over one", [each.two_threads / each.one_thread for each in rounds], ".2f"),
            ],
        )
        sizes = {
            "`lyft_small_vector`: 8 agents, 20 map pieces": {},
            "The defaults: 16 agents, 32 map pieces": {"vector_params": VectorParams().model_dump()},
        }
        rates = [[name, f"{vector_rate(args.data, overrides):,.0f}"] for name, overrides in sizes.items()]
        print_table(["Vector batches", "Samples per CPU-second"], rates)


if __name__ == "__main__":
    main()
