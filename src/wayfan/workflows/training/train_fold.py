"""Train one network of a run, or carry it on. Every rank runs this."""

import logging
import math
from contextlib import closing

from wayfan.core.errors import WayfanError, first_few
from wayfan.data.extra_samples import ExtraSamples
from wayfan.data.samples import Samples
from wayfan.experiment.schema import Experiment
from wayfan.experiment.splits import open_extra, open_training
from wayfan.metrics.wording import describe
from wayfan.runs.networks import fitting_weights, new_network, set_starting_weights
from wayfan.runs.resuming import TrainOptions
from wayfan.runs.run import Fold, Run
from wayfan.runs.trained_run import TrainedRun
from wayfan.training.checkpoints import read_checkpoint
from wayfan.training.distributed.ranks import Ranks
from wayfan.training.stopping import Stopper
from wayfan.training.trainer import Trainer
from wayfan.workflows.training.callback import RunCallback
from wayfan.workflows.training.feeding import feed_of

log = logging.getLogger(__name__)


def title_of(run: Run, fold: Fold) -> str:
    return run.name if fold is None else f"{run.name}, fold {fold}"


def train_fold(
    run: Run, experiment: Experiment, fold: Fold, options: TrainOptions, stopper: Stopper, ranks: Ranks
) -> bool:
    """Train a fold and write its OOF file, or train a run that has no folds. Say whether it is finished."""
    return _train(run, experiment, fold, options, stopper, ranks) and (
        fold is None or _forecast(TrainedRun(run, experiment, folds=[fold]), stopper, ranks)
    )


def _train(run: Run, experiment: Experiment, fold: Fold, options: TrainOptions, stopper: Stopper, ranks: Ranks) -> bool:
    title = title_of(run, fold)
    parts, held_out = open_training(experiment, fold)
    extras = open_extra(experiment, parts)
    folder = run.checkpoints(fold)
    continue_epoch = options.continue_epoch
    resumed = ranks.on_first(
        lambda: folder.latest() if continue_epoch is None else read_checkpoint(folder.find(continue_epoch))
    )
    model = new_network(experiment, parts[0].layout)
    inherited = resumed or ranks.on_first(lambda: set_starting_weights(model, experiment, fold, held_out))
    record = RunCallback(run, fold, experiment, parts, held_out, stopper, options, extras)
    feed = feed_of(experiment, *parts, extras=extras)
    if feed.samples_a_position > 1 and feed.params.batch_size < ranks.size:
        raise WayfanError(
            f"Each of the {ranks.size} ranks needs a whole moment, of about {feed.samples_a_position:.0f} samples. "
            f"Raise train_params.batch_size to {math.ceil(ranks.size * feed.samples_a_position)} or more."
        )
    trainer = Trainer(
        model,
        feed.params,
        experiment.seed,
        feed.batch_at,
        feed.sample_count,
        record,
        stopper,
        ranks,
        feed.samples_a_position,
    )
    if resumed is not None:
        with fitting_weights(folder.folder):
            trainer.load_state_dict(resumed)
        if continue_epoch is not None:
            ranks.on_first(lambda: folder.rewind_to(resumed))
    with closing(record), stopper.catching_signals():
        record.begin(trainer, resumed, inherited)
        if not trainer.is_finished:
            log.info(f"{title}: {_plan(trainer, parts, held_out)}")
            _log_extras(experiment, extras)
        trainer.fit()
    stopper.signal = max(ranks.gather(stopper.signal or 0)) or None
    if not trainer.is_finished:
        log.info(
            f"{title} stopped at step {trainer.position.step:,}, saved in {folder.last}. Run it again to carry on."
        )
    elif held_out is None:
        log.info(f"{title} is finished. It held nothing out, so it has no validation score.")
    elif record.best is None:
        raise WayfanError("The run is finished, but no validation score was finite. Lower initial_lr, or use fp32.")
    else:
        scores = describe(record.best, held_out.store.simulated)
        log.info(f"{title} is finished, and epoch {record.best['epoch']} is its best.\n{scores}.")
    return trainer.is_finished and stopper.signal is None


def _forecast(trained: TrainedRun, stopper: Stopper, ranks: Ranks) -> bool:
    """Write a finished fold's OOF file. Returns whether the call may go on."""
    with stopper.catching_signals():
        is_written = trained.write_oof(ranks, lambda: ranks.any(stopper.is_out_of_time))
    stopper.signal = max(ranks.gather(stopper.signal or 0)) or None
    if not is_written or stopper.signal is not None:
        stopper.lease.note_saved(0)
        log.info(f"{trained.name}, fold {trained.folds[0]} stopped in its OOF forecasts. Run it again to carry on.")
        return False
    return True


def _log_extras(experiment: Experiment, extras: list[ExtraSamples]) -> None:
    total = 1 + sum(extra.weight for extra in extras)
    for entry, extra in zip(experiment.extra_data, extras, strict=False):
        simulated = " (simulated)" if extra.store.simulated else ""
        lacking = [name for name in experiment.features.names if name not in extra.shared_features]
        log.info(
            f"  {extra.weight / total:.1%} of each batch is from {entry.name}: {len(extra):,} samples{simulated} at "
            f"{1 / extra.store.step_seconds:.3g} Hz" + (f", without {first_few(lacking)}." if lacking else ".")
        )


def _plan(trainer: Trainer, parts: list[Samples], held_out: Samples | None) -> str:
    backend = trainer.backend
    step = trainer.position.step
    weights = sum(weight.numel() for weight in backend.model.parameters())
    shared = f", {trainer.ranks.size} ranks under {backend.name}" if trainer.ranks.size > 1 else ""
    simulated = " (simulated)" if parts[0].store.simulated else ""
    epochs = f"{trainer.epochs:,} epoch{'s' * (trainer.epochs != 1)} of {trainer.steps_per_epoch:,} steps"
    resuming = f", resuming at step {step:,}" if step else ""
    return (
        f"{sum(map(len, parts)):,} training and {len(held_out or ()):,} validation samples{simulated}.\n"
        f"{weights:,} parameters on {backend.placement.device} in {backend.placement.precision}{shared}; "
        f"{epochs}{resuming}."
    )
