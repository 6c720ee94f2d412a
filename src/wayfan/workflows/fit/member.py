"""Make one member of a fit: time its recipe, write an experiment of a length that fits, and train it."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from wayfan.core.files import write_bytes
from wayfan.core.progress import reporting
from wayfan.datasets.base import DataParams
from wayfan.experiment.loading import load_experiment, with_key
from wayfan.experiment.schema import Experiment
from wayfan.experiment.splits import open_training
from wayfan.onboarding.commented import commented_yaml
from wayfan.runs.networks import new_network, set_starting_weights, with_settled_scales
from wayfan.runs.run import Workspace, folds_of
from wayfan.training.stopping import Stopper
from wayfan.training.threads import using_threads
from wayfan.training.trainer import Trainer
from wayfan.workflows.predict import predict
from wayfan.workflows.train import Process, train
from wayfan.workflows.training.feeding import feed_of

LEAST_STEPS = 30  # of a fold; fewer teach nothing
PREDICTING = 0.5  # a forecast's time, as a share of a training sample's
SIZED_KEYS = tuple(f"train_params.{key}" for key in ("nb_epochs", "epoch_size", "total_steps"))
_PROBING = 0.015  # of a member's time
_WARMING_STEPS = 2


class Pace(NamedTuple):
    sample_seconds: float  # to train on one sample
    training: int  # samples, in one fold
    held_out: int  # samples, in all folds
    folds: int
    batch_size: int

    @property
    def held_out_seconds(self) -> float:
        return PREDICTING * self.sample_seconds * self.held_out

    @property
    def least_seconds(self) -> float:
        return self.held_out_seconds + LEAST_STEPS * self.folds * self.batch_size * self.sample_seconds


@dataclass(frozen=True)
class Order:
    """What a member's job is told."""

    name: str
    base: str  # the experiment that `init` wrote
    keys: dict[str, Any]  # dotted
    passes: float  # at most
    seconds: float  # for its steps and forecasts
    most_seconds: float  # after which it saves and stops
    threads: int
    workspace: Workspace

    @property
    def path(self) -> Path:
        return self.workspace.folder / "experiments" / f"{self.name}.yaml"


def make_member(order: Order, stopper: Stopper) -> float | None:
    """Give the seconds that it took beside those that were planned, or None if it is not finished."""
    began = time.monotonic()
    stopper.stop_after(order.most_seconds)
    folder = order.workspace.folder
    with using_threads(order.threads), reporting(False):
        planned = None if order.path.exists() else _write_experiment(order)
        if not train(order.path, jobs=1, folder=folder, verbose=False, process=Process(stopper)).is_finished:
            return None
        if not order.workspace.run(order.name).experiment().data_params.folds:  # folds have written their forecasts
            predict(order.name, folder=folder, verbose=False)
    return 0 if planned is None else time.monotonic() - began - planned


def measure_pace(experiment: Experiment, seconds: float) -> Pace:
    """Train a throwaway network for about so long."""
    folds = folds_of(experiment)
    experiment = with_settled_scales(experiment, folds[0])
    parts, held_out = open_training(experiment, folds[0])
    model = new_network(experiment, parts[0].layout)
    set_starting_weights(model, experiment, folds[0], held_out)
    feed = feed_of(experiment, *parts)
    trainer = Trainer(model, feed.params, experiment.seed, feed.batch_at, feed.sample_count)
    trainer.time_steps(_WARMING_STEPS, 0)
    samples_a_step = feed.params.batch_size * feed.samples_a_position
    return Pace(
        trainer.time_steps(_WARMING_STEPS, seconds) / samples_a_step,
        sum(map(len, parts)),
        len(held_out or ()) * len(folds),
        len(folds),
        experiment.train_params.batch_size,
    )


def _write_experiment(order: Order) -> float:
    """Size the schedule so that it ends in time, and give the seconds that it should take."""
    began = time.monotonic()
    experiment = load_experiment(order.base, overrides=order.keys, folder=order.workspace.folder)
    pace = measure_pace(experiment, _PROBING * order.seconds)
    probing = time.monotonic() - began
    affordable = (order.seconds - probing - pace.held_out_seconds) / (pace.sample_seconds * pace.folds)
    samples = round(max(min(affordable, order.passes * pace.training), LEAST_STEPS * pace.batch_size))
    # It is validated once, at the end, so that no score chooses its weights.
    length = {"nb_epochs": 1, "epoch_size": samples, "val_epoch_size": 256, "save_seconds": 30}
    tree: dict[str, Any] = {"base": order.base}
    for key, value in ({f"train_params.{key}": value for key, value in length.items()} | order.keys).items():
        tree = with_key(tree, key, value)
    remark = f"Written by wayfan fit: {samples / pace.training:.1f} passes over {pace.training:,} training samples."
    write_bytes(order.path, commented_yaml(tree, [remark], DataParams, experiment.symbols).encode())
    return probing + pace.held_out_seconds + samples * pace.folds * pace.sample_seconds
