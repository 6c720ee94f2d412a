"""From an experiment's training samples to what its trainer steps through: shuffled samples, or episodes."""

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
    steps = params.steps_in_run(-(-(params.epoch_size or len(samples)) // params.batch_size))

    def batch_at(positions: np.ndarray) -> dict[str, np.ndarray]:
        progress = (positions / (steps * params.batch_size)).astype(np.float32)  # for losses that follow a schedule
        return labelled(samples.training_batch(positions, seed, augmentation)) | {"progress": progress}

    return Feed(params, batch_at, len(samples))
