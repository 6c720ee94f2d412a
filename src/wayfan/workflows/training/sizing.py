"""Which models share a machine, and how many threads each gets."""

import sys

from wayfan.experiment.schema import Experiment
from wayfan.experiment.splits import open_training
from wayfan.runs.networks import new_network
from wayfan.runs.run import folds_of
from wayfan.training.distributed.ranks import Ranks
from wayfan.training.threads import thread_share

MOST_WEIGHTS_OF_A_SMALL_MODEL = 5_000_000


def is_small(experiment: Experiment) -> bool:
    """Say whether several of its networks should train at once. One that reads rasters uses a whole machine well."""
    samples = open_training(experiment, folds_of(experiment)[0])[0][0]
    if "image" in samples.inputs:
        return False
    weights = new_network(experiment, samples.layout).parameters()
    return sum(weight.numel() for weight in weights) <= MOST_WEIGHTS_OF_A_SMALL_MODEL


def threads_for(experiment: Experiment, ranks: Ranks) -> int:
    """Count a network's threads. A small model's folds divide the cores, and any other network has them all.

    Sums are rounded by thread, so this must not depend on how many networks happen to train at once.
    """
    folds = len(folds_of(experiment))
    divides = folds > 1 and ranks.size == 1 and sys.platform == "linux" and is_small(experiment)
    return thread_share(folds if divides else 1)
