"""One row of gpu.py, printed as JSON.

python benchmarks/gpu_case.py RECIPE MODE DEVICE DATA
"""

import json
import os
import sys
import time
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from measuring import cost_of

import wayfan
from wayfan.datasets.lyft.demo import write_competition
from wayfan.models.base import Model
from wayfan.onboarding.survey import RECIPES
from wayfan.runs.networks import new_network
from wayfan.training.devices import Placement
from wayfan.training.feed import Feed
from wayfan.training.optimisers import build_optimiser
from wayfan.training.trainer import Callback, Trainer
from wayfan.workflows.training.feeding import feed_of

SECONDS = {"cuda": 6, "cpu": 0.5}  # that each side is timed for
WARM_UP_STEPS = 3
READY_BATCHES = 2
TINY = {"raster_params.raster_size": [32, 32], "model_params.width": 16, "train_params.batch_size": 2}


class Readings(Callback):
    def __init__(self) -> None:
        self.all: list[Mapping[str, float]] = []

    def log_steps(self, reading: Mapping[str, float], step: int) -> None:
        self.all.append(reading)


def bare_steps_a_second(model: Model, feed: Feed, placement: Placement) -> float:
    """On batches that are already on the device, with no schedule, clipping, guard, EMA or statistics."""
    params = feed.params.model_copy(update={"initial_lr": 1e-9})  # or with no clipping it might diverge
    device = placement.device
    network = torch.compile(model) if params.compile else model
    optimiser = build_optimiser(model, params, device)
    scaler = torch.amp.GradScaler(device.type, enabled=placement.precision == "fp16")
    positions = np.arange(READY_BATCHES * params.batch_size).reshape(READY_BATCHES, -1)
    batches = [model.scaled(placement.send(placement.stage(feed.batch_at(row)))) for row in positions]

    def step(number: int) -> None:
        batch = batches[number % READY_BATCHES]
        with placement.autocast():
            output = network({name: tensor for name, tensor in batch.items() if not name.startswith("target")})
        scaler.scale(sum(model.loss(output, batch).values())).backward()
        scaler.step(optimiser)
        scaler.update()
        optimiser.zero_grad()

    def finished_at() -> float:
        torch.get_device_module(device).synchronize()
        return time.perf_counter()

    for number in range(WARM_UP_STEPS):
        step(number)
    began = finished_at()
    steps = 0
    while time.perf_counter() < began + SECONDS[device.type]:
        step(steps)
        steps += 1
    return steps / (finished_at() - began)


def main(recipe: str, mode: str, device: str, data: str) -> None:
    if not Path(data).exists():
        write_competition(Path(data), scenes=10)
    settings = {
        "train_params.device": device,
        "train_params.precision": "auto" if mode == "compiled" else mode,
        "train_params.compile": mode == "compiled",
        "train_params.num_workers": min(os.cpu_count() or 1, 8),
    }
    source = RECIPES / ("table.yaml" if device == "cpu" else "table_gpu.yaml") if recipe == "init" else recipe
    experiment = wayfan.load_experiment(source, data, settings | (TINY if device == "cpu" else {}))
    samples = wayfan.open_split(experiment, "train")
    feed = feed_of(experiment, samples)
    placement = Placement.choose(feed.params)
    model = placement.place(new_network(experiment, samples.layout))  # with random weights: none are fetched
    bare = bare_steps_a_second(model, feed, placement)

    steps = max(round(bare * SECONDS[placement.device.type]), 2)
    period = min(feed.params.log_period, steps // 2)
    total = period * (1 + steps // period)  # the first period warms up
    length = {"log_period": period, "total_steps": total, "epoch_size": total * feed.params.batch_size}
    readings = Readings()
    params = feed.params.model_copy(update=length)
    size = feed.samples_a_position
    trainer = Trainer(model, params, 0, feed.batch_at, feed.sample_count, readings, samples_a_position=size)
    if device != "cpu":
        torch.cuda.reset_peak_memory_stats()
    host_bytes = cost_of(trainer.fit).peak_bytes
    seconds_a_sample = np.array([1 / reading["samples_per_second"] for reading in readings.all[1:]])
    figures = {
        "precision": placement.precision,
        "bare": bare * params.batch_size * size,
        "trainer": 1 / seconds_a_sample.mean(),
        "waiting": np.average([reading["data_wait_share"] for reading in readings.all[1:]], weights=seconds_a_sample),
        "peak_bytes": host_bytes if device == "cpu" else torch.cuda.max_memory_allocated(),
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])
