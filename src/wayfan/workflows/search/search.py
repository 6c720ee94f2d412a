"""Search for an augmentation policy by weight sharing, then train from scratch with the best one."""

import logging
import math
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np

from wayfan.core.errors import WayfanError
from wayfan.core.files import locked
from wayfan.core.progress import Progress
from wayfan.data.policy import read_policy
from wayfan.experiment.schema import Experiment
from wayfan.experiment.splits import open_fold
from wayfan.models.base import Model
from wayfan.policy_search.ppo import PolicyLearner, Trial
from wayfan.policy_search.reward_data import balanced_by_scene, divide
from wayfan.policy_search.trials import TrialRunner
from wayfan.runs.networks import fitting_weights, new_network, set_starting_weights
from wayfan.runs.resuming import TrainOptions
from wayfan.runs.run import Run
from wayfan.training.checkpoints import Checkpoint
from wayfan.training.devices import Placement
from wayfan.training.distributed.ranks import SOLO, Ranks
from wayfan.training.evaluator import Evaluator
from wayfan.training.loggers.tensorboard import TensorBoardLogger
from wayfan.training.stopping import Stopper
from wayfan.training.trainer import Callback
from wayfan.workflows.search.record import SearchRecord, SearchState, with_policy
from wayfan.workflows.training.train import train_run

log = logging.getLogger(__name__)

WARM_UP_TRIALS = 10  # until then the running reward rests on too few to say which policy is best


def search(run: Run, experiment: Experiment, fresh: bool, stopper: Stopper, ranks: Ranks = SOLO) -> None:
    """Carry on until the retrained run is finished, or the stopper or the stop file ends the call."""
    record = SearchRecord(run)
    stopper.stop_file = record.stop_file
    busy = f"Another process is already searching as '{run.name}'. Wait for it, or choose another --name."
    with ExitStack() as stack:
        ranks.on_first(lambda: stack.enter_context(locked(record.lock, busy)))
        experiment = _searchable(experiment, None if fresh else ranks.on_first(record.kept))
        runner = _trial_runner(experiment, ranks)
        ranks.on_first(lambda: record.begin(experiment, runner.samples.store.fingerprint, fresh))
        with stopper.catching_signals():
            shared = _shared_state(record, experiment, runner, stopper)
            is_done = shared is not None and _run_trials(record, experiment, runner, shared, stopper)
        if is_done:
            _retrain(record, experiment, stopper, ranks)
        else:
            log.info(f"The search stopped, and is saved in {record.folder}. Run it again to carry on.")
        ranks.on_first(lambda: record.stop_file.unlink(missing_ok=True))


def _searchable(experiment: Experiment, kept: Experiment | None) -> Experiment:
    """Without any policy of its own, and with the data folder that the search was begun on."""
    if experiment.data_params.folds:
        raise WayfanError(
            "With folds, every training scene counts in the final score, so none is left to reward a search. Search "
            "with --set data_params.folds=null, then name the policy in the experiment with folds."
        )
    if experiment.matching_params.enabled:
        raise WayfanError("A search trains on samples, not episodes. Search with --set matching_params.enabled=false.")
    root = experiment.data_params.root or (kept.data_params.root if kept else None)
    data = experiment.data_params.model_copy(update={"root": root})
    return with_policy(experiment.model_copy(update={"data_params": data}), None)


def _trial_runner(experiment: Experiment, ranks: Ranks) -> TrialRunner:
    params = experiment.train_params
    settings = experiment.search_params
    seed = experiment.seed
    training, _ = ranks.first_then_rest(lambda: open_fold(experiment, None))
    samples, rewarding = divide(training, experiment.data_params, settings.reward_share, seed)
    evaluator = Evaluator(rewarding, experiment.format, Placement.choose(params, ranks.alone), params)
    chosen = balanced_by_scene(rewarding, settings.reward_samples)
    return TrialRunner(samples, evaluator, chosen, experiment.augment_params, params, settings, seed, ranks)


class _SharedProgress(Callback):
    """Saves one rank's shared training, so that it can be carried on."""

    def __init__(self, record: SearchRecord, rank: int, fingerprint: str) -> None:
        self._record = record
        self._name = f"shared-rank{rank}"
        self._fingerprint = fingerprint
        self._tensorboard = TensorBoardLogger(record.tensorboard / self._name)
        self.resumed = record.read(self._name)
        self._tensorboard.start(self.resumed["step"] + 1 if self.resumed else 0)

    def log_steps(self, reading: Mapping[str, float], step: int) -> None:
        self._tensorboard.scalars({f"shared/{name}": value for name, value in reading.items()}, step)

    def save(self, state: Callable[[], Checkpoint], ends_epoch: bool) -> None:
        self._record.write(self._name, state() | {"data": self._fingerprint})


def _shared_state(
    record: SearchRecord, experiment: Experiment, runner: TrialRunner, stopper: Stopper
) -> Checkpoint | None:
    """Every rank trains a model under the uniform policy, and the median one is shared. None if stopped before."""
    ranks = runner.ranks
    fingerprint = runner.samples.store.fingerprint
    if (shared := ranks.on_first(lambda: record.read("shared"))) is not None:
        return shared
    model = _learning_network(experiment, runner)
    progress = _SharedProgress(record, ranks.rank, fingerprint)
    if progress.resumed is None:
        set_starting_weights(model, experiment, None, runner.evaluator.samples)
    trainer = runner.shared_trainer(model, progress, stopper)
    if progress.resumed is not None:
        with fitting_weights(record.folder):
            trainer.load_state_dict(progress.resumed)
    log.info(
        f"{record.run.name}: training the shared model on {len(runner.samples):,} samples. Rewards come from "
        f"{len(runner.reward_samples):,} others of the training split. To stop, create {record.stop_file}."
    )
    trainer.fit()
    if ranks.any(not trainer.is_finished):
        return None
    errors = ranks.gather(runner.error_of(model))
    median = int(np.argsort(errors, kind="stable")[(ranks.size - 1) // 2])
    own = _on_host(trainer.backend.state_dict()) if ranks.rank == median else {}
    shared = ranks.gather(own)[median] | {"data": fingerprint, "rank": median, "errors": errors}
    ranks.on_first(lambda: record.write("shared", shared))
    return shared


def _learning_network(experiment: Experiment, runner: TrialRunner) -> Model:
    model = new_network(experiment, runner.samples.layout)
    if experiment.train_params.train_only == () or not any(weight.requires_grad for weight in model.parameters()):
        raise WayfanError(f"This {experiment.model_params.model_type} learns nothing, so augmentation cannot help it.")
    return model


def _on_host(state: Any) -> Any:
    """A tensor that another rank unpickles would land on this rank's GPU."""
    if isinstance(state, dict):
        return {key: _on_host(value) for key, value in state.items()}
    if isinstance(state, list):
        return [_on_host(value) for value in state]
    return state.cpu() if hasattr(state, "cpu") else state


def _run_trials(
    record: SearchRecord, experiment: Experiment, runner: TrialRunner, shared: Checkpoint, stopper: Stopper
) -> bool:
    """Returns whether all are done. Each rank holds the same learner, and updates it with all ranks' trials."""
    ranks = runner.ranks
    settings = experiment.search_params
    metric = runner.evaluator.metric
    learner = PolicyLearner(settings.operations, settings.policy_lr)
    logger = TensorBoardLogger(record.tensorboard)
    state = ranks.on_first(record.read_trials) or SearchState(metric=metric.name, history=[])
    history = state["history"]
    if history:
        learner.load_state_dict(state["learner"])
        ranks.on_first(lambda: record.save_trials(state))
    ranks.on_first(lambda: logger.start(len(history) + 1))
    with Progress("Searching", settings.trials, "trials", len(history)) as bar:
        while len(history) < settings.trials:
            if ranks.any(stopper.forbids_step):
                return False
            model = _learning_network(experiment, runner)
            trials = ranks.gather(runner.trial(model, shared, learner.policy, len(history), stopper))
            if len(finished := [trial for trial in trials if trial is not None]) < ranks.size:
                return False
            _learn(learner, finished, state)
            ranks.on_first(lambda: _save(record, logger, state))
            bar.show(f"running {metric.name} {-metric.sign * history[-1]['baseline']:.4g}")
            bar.advance()
    return True


def _learn(learner: PolicyLearner, trials: list[Trial], state: SearchState) -> None:
    """The best policy is the one held when the running reward was highest: a single trial's is mostly luck."""
    history = state["history"]
    rewards = [trial.reward for trial in trials]
    if not all(map(math.isfinite, rewards)):
        raise WayfanError(f"Trial {len(history) + 1} has no finite score. Lower search_params.trial_rate.")
    moved = learner.update(trials)
    policy = learner.policy
    shares = dict(zip(map(str, policy.operations), policy.shares.tolist(), strict=True))
    history.append(
        {"trial": len(history) + 1, "rewards": rewards, "baseline": learner.baseline, "kl": moved, "shares": shares}
    )
    if len(history) <= WARM_UP_TRIALS or learner.baseline >= history[state["best_trial"] - 1]["baseline"]:
        state["best_trial"] = len(history)
        state["best_policy"] = policy.model_dump(mode="json")
    state["learner"] = learner.state_dict()


def _save(record: SearchRecord, logger: TensorBoardLogger, state: SearchState) -> None:
    record.save_trials(state)
    entry = state["history"][-1]
    scalars = {"reward": float(np.mean(entry["rewards"])), "baseline": entry["baseline"], "kl": entry["kl"]}
    logger.scalars({f"search/{name}": value for name, value in scalars.items()}, entry["trial"])
    logger.scalars({f"policy/{name}": share for name, share in entry["shares"].items()}, entry["trial"])


def _retrain(record: SearchRecord, experiment: Experiment, stopper: Stopper, ranks: Ranks) -> None:
    """On the whole training split. If more trials have found another policy, the earlier retraining is set aside."""
    run = record.run
    policy = ranks.on_first(lambda: read_policy(record.policy_path))
    is_outdated = ranks.on_first(lambda: run.exists() and run.experiment().augment_params.policy != policy)
    favourites = [f"{policy.operations[own]} ({policy.shares[own]:.0%})" for own in np.argsort(-policy.shares)[:4]]
    log.info(f"The best policy is in {record.policy_path}. It draws most: {', '.join(favourites)}.")
    train_run(run, with_policy(experiment, policy), TrainOptions(fresh=is_outdated), stopper, ranks)
