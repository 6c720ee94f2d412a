"""From an experiment's training samples to what its trainer steps through: shuffled samples, or episodes."""

from wayfan.data.samples import Samples
from wayfan.experiment.schema import Experiment
from wayfan.training.feed import Feed, labelled
from wayfan.transfer.episodic import episodic_feed


def feed_of(experiment: Experiment, samples: Samples) -> Feed:
    params, seed, augmentation = experiment.train_params, experiment.seed, experiment.augment_params
    if experiment.matching_params.enabled and params.train_only != ():
        return episodic_feed(samples, experiment.matching_params, params, augmentation, seed)
    return Feed(params, lambda positions: labelled(samples.training_batch(positions, seed, augmentation)), len(samples))
