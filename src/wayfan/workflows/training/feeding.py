"""From an experiment's training samples to what its trainer steps through: samples, moments or episodes."""

import math

import numpy as np

from wayfan.adaptation.episodic import episodic_feed
from wayfan.data.samples import Samples
from wayfan.experiment.schema import Experiment
from wayfan.training.feed import Feed, labelled


def feed_of(experiment: Experiment, samples: Samples) -> Feed:
    params = experiment.train_params
    seed = experiment.seed
    augmentation = experiment.augment_params
    if experiment.matching_params.enabled and params.train_only != ():
        return episodic_feed(samples, experiment.matching_params, params, augmentation, seed)
    is_by_moment = samples.is_by_moment
    count = len(samples)
    size = samples.index.moments.mean_samples if is_by_moment else 1  # samples at a position
    if is_by_moment:
        count = max(round((params.epoch_size or count) / size), 1)
        params = params.model_copy(update={"batch_size": math.ceil(params.batch_size / size), "epoch_size": count})
    steps = params.steps_in_run(-(-(params.epoch_size or count) // params.batch_size))

    def batch_at(positions: np.ndarray) -> dict[str, np.ndarray]:
        progress = (positions / (steps * params.batch_size)).astype(np.float32)  # for losses that follow a schedule
        if not is_by_moment:
            return labelled(samples.training_batch(positions, seed, augmentation)) | {"progress": progress}
        batch = samples.moment_batch(positions, seed, augmentation)
        step_start = positions[0] // params.batch_size / steps
        return labelled(batch) | {
            "progress": np.full(len(batch), step_start, np.float32),
            # A loss is a mean over samples. This makes every sample count alike, however a batch is divided.
            "loss_weight": np.array(len(batch) / (len(positions) * size), np.float32),
        }

    return Feed(params, batch_at, count, size)
