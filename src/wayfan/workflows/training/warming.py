"""Do once, before jobs are forked, what each would otherwise do for itself."""

from contextlib import suppress

import numpy as np
import torch

from wayfan.experiment.schema import Experiment
from wayfan.experiment.splits import open_training
from wayfan.runs.networks import new_network, with_settled_scales
from wayfan.runs.run import folds_of
from wayfan.training.optimisers import build_optimiser
from wayfan.workflows.jobs import start_method
from wayfan.workflows.training.feeding import feed_of


def warm_up(experiment: Experiment) -> None:
    """Import what its model and optimiser need, and compile or load the kernels of its batches."""
    if start_method() != "fork":
        return
    with suppress(Exception):  # the jobs meet the same fault, and report it
        fold = folds_of(experiment)[0]
        experiment = with_settled_scales(experiment, fold)
        parts, _ = open_training(experiment, fold)
        feed_of(experiment, *parts).batch_at(np.arange(2))
        build_optimiser(new_network(experiment, parts[0].layout), experiment.train_params, torch.device("cpu"))
