"""From an experiment's training samples to what its trainer steps through: samples, moments or episodes."""

import math
from functools import partial

import numpy as np

from wayfan.adaptation.episodic import episodic_feed
from wayfan.data.mixing import Arrays, mixed_batch
from wayfan.data.samples import Samples
from wayfan.experiment.schema import Experiment
from wayfan.training.feed import Feed, labelled


def feed_of(experiment: Experiment, samples: Samples, *others: Samples) -> Feed:
    """`others` are mixed in, so that every sample is drawn as often."""
    params = experiment.train_params
    seed = experiment.seed
    augmentation = experiment.augment_params
    if experiment.matching_params.enabled and params.train_only != ():
        return episodic_feed(samples, experiment.matching_params, params, augmentation, seed)
    is_by_moment = samples.is_by_moment
    parts = (samples, *others)
    count = sum(map(len, parts))
    sizes = [part.index.moments.mean_samples if is_by_moment else 1 for part in parts]  # samples at a position
    weights = [len(part) / own for part, own in zip(parts, sizes, strict=True)]
    size = float(np.dot(np.divide(weights, sum(weights)), sizes)) if is_by_moment else 1
    if is_by_moment:
        count = max(round((params.epoch_size or count) / size), 1)
        params = params.model_copy(update={"batch_size": math.ceil(params.batch_size / size), "epoch_size": count})
    steps = params.steps_in_run(-(-(params.epoch_size or count) // params.batch_size))

    def draw(part: Samples, positions: np.ndarray, own_seed: int) -> Arrays:
        return labelled((part.moment_batch if is_by_moment else part.training_batch)(positions, own_seed, augmentation))

    def batch_at(positions: np.ndarray) -> Arrays:
        batch = mixed_batch([partial(draw, part) for part in parts], weights, positions, seed)
        progress = (positions / (steps * params.batch_size)).astype(np.float32)  # for losses that follow a schedule
        if not is_by_moment:
            return batch | {"progress": progress}
        rows = len(batch["target"])
        step_start = positions[0] // params.batch_size / steps
        return batch | {
            "progress": np.full(rows, step_start, np.float32),
            # A loss is a mean over samples. This makes every sample count alike, however a batch is divided.
            "loss_weight": np.array(rows / (len(positions) * size), np.float32),
        }

    return Feed(params, batch_at, count, size)
