"""Train a run, or carry it on."""

import logging
from functools import partial

import numpy as np

from wayfan.core.errors import WayfanError
from wayfan.data.samples import Samples
from wayfan.experiment.schema import Experiment
from wayfan.metrics.scores import describe
from wayfan.training.checkpoints import read_checkpoint
from wayfan.training.stopping import Stopper
from wayfan.training.trainer import Trainer
from wayfan.workflows.networks import fitting_weights, new_network, set_starting_weights
from wayfan.workflows.predict import refresh_oof
from wayfan.workflows.record import RunRecord
from wayfan.workflows.resuming import Request, is_same_run, make_way, with_data_of
from wayfan.workflows.runs import Fold, Run, folds_of
from wayfan.workflows.splits import fingerprints_of, open_fold, warn_of_filter_mismatch

log = logging.getLogger(__name__)


def train(run: Run, experiment: Experiment, request: Request, stopper: Stopper) -> None:
    """Train every fold asked for, until each is finished or the stopper ends the call."""
    experiment = with_data_of(run, experiment, request)
    folds = _chosen_folds(experiment, request)
    warn_of_filter_mismatch(experiment)
    fingerprints = fingerprints_of(experiment, *open_fold(experiment, folds[0]))
    with run.claimed(folds if is_same_run(run, experiment, fingerprints) else None):
        make_way(run, experiment, fingerprints, request, folds)
        for fold in folds:
            if not _train_fold(run, experiment, fold, request.continue_epoch, stopper):
                return
            if fold is not None:
                scores = refresh_oof(run, experiment, [fold])
                log.info(f"Out of fold, over folds {scores['folds']}: {describe(scores, scores['simulated'])}.")


def _chosen_folds(experiment: Experiment, request: Request) -> list[Fold]:
    folds = folds_of(experiment)
    if isinstance(request.fold, int):
        if request.fold not in folds:
            raise WayfanError(f"There is no fold {request.fold}: data_params.folds gives folds 0 to {folds[-1]}.")
        return [request.fold]
    return folds


def _train_fold(run: Run, experiment: Experiment, fold: Fold, continue_epoch: int | None, stopper: Stopper) -> bool:
    """Returns whether it is finished."""
    title = run.name if fold is None else f"{run.name}, fold {fold}"
    samples, held_out = open_fold(experiment, fold)
    record = RunRecord(run, fold, experiment, samples, held_out, stopper)
    folder = record.checkpoints
    resumed = folder.latest() if continue_epoch is None else read_checkpoint(folder.find(continue_epoch))
    model = new_network(experiment, samples.layout)
    inherited = set_starting_weights(model, experiment, fold, held_out) if resumed is None else resumed
    batch_at = partial(_training_arrays, samples, experiment)
    trainer = Trainer(model, experiment.train_params, experiment.seed, batch_at, len(samples), record, stopper)
    if resumed is not None:
        with fitting_weights(folder.folder):
            trainer.load_state_dict(resumed)
        if continue_epoch is not None:
            folder.rewind_to(resumed)
    run.keep(experiment)
    record.begin(resumed, trainer.is_finished, inherited)
    if not trainer.is_finished:
        log.info(f"{title}: {_plan(trainer, samples, held_out)}")
        with stopper.catching_signals():
            trainer.fit()
    log.info(f"{title} {_outcome(trainer, record, held_out.store.simulated)}")
    return trainer.is_finished and stopper.signal is None


def _training_arrays(samples: Samples, experiment: Experiment, positions: np.ndarray) -> dict[str, np.ndarray]:
    batch = samples.training_batch(positions, experiment.seed, experiment.augment_params)
    return {**batch.inputs, "target": batch.target, "target_valid": batch.target_valid}


def _plan(trainer: Trainer, samples: Samples, held_out: Samples) -> str:
    placement, step = trainer.backend.placement, trainer.position.step
    weights = sum(weight.numel() for weight in trainer.backend.model.parameters())
    return (
        f"{weights:,} parameters on {placement.device} in {placement.precision}; {len(samples):,} training and "
        f"{len(held_out):,} validation samples{' (simulated)' * samples.store.simulated}; "
        f"{trainer.epochs} x {trainer.steps_per_epoch:,} steps{f', resuming at step {step:,}' * (step > 0)}."
    )


def _outcome(trainer: Trainer, record: RunRecord, simulated: bool) -> str:
    if not trainer.is_finished:
        return (
            f"stopped at step {trainer.position.step:,}, saved in {record.checkpoints.last}. Run it again to carry on."
        )
    if record.best is None:
        raise WayfanError("The run is finished, but no validation score was finite. Lower initial_lr, or use fp32.")
    return f"is finished. Best is epoch {record.best['epoch']}: {describe(record.best, simulated)}."
