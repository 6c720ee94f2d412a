"""The trained networks of a run, merged into one forecast: over folds, checkpoints and mirror images."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import chain

import numpy as np
import torch

from wayfan.core.errors import WayfanError
from wayfan.core.forecast import Forecast, Truth
from wayfan.core.progress import Progress
from wayfan.core.registry import short_name
from wayfan.core.staleness import stale_sources
from wayfan.data.layout import Layout
from wayfan.data.samples import Samples
from wayfan.datasets.base import Split
from wayfan.experiment.schema import Experiment
from wayfan.experiment.splits import open_held_out, open_split, open_training
from wayfan.forecasts.checks import require_finite
from wayfan.forecasts.mixture import reduce_forecast
from wayfan.metrics.scores import Scores
from wayfan.models.base import Model
from wayfan.runs.forecaster import Forecaster, NoHeldOutError
from wayfan.runs.frame_samples import FrameSamples, PredictorInput
from wayfan.runs.leaks import refuse_leak, was_trained_on
from wayfan.runs.networks import trained_network
from wayfan.runs.oof import Fold
from wayfan.runs.run import Run, folds_of, weights_fingerprint
from wayfan.training.checkpoints import read_checkpoint
from wayfan.training.devices import Placement
from wayfan.training.distributed.ranks import SOLO, Ranks
from wayfan.training.inference import Prediction, predict_with_each

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CheckpointChoice:
    """Which checkpoints to predict with, and whether to add their forecasts of the mirrored scene."""

    epochs: tuple[int | str, ...] = ("best",)
    tta: bool = False

    @property
    def variant(self) -> str:
        """A name that keeps these outputs apart from the best checkpoint's own, for which it is empty."""
        epochs = [] if self.epochs == ("best",) else ["epoch-" + "+".join(map(str, self.epochs))]
        return "-".join([*epochs, "tta"] if self.tta else epochs)


BEST = CheckpointChoice()


class TrainedRun(Forecaster):
    run: Run

    def __init__(
        self, run: Run, experiment: Experiment, choice: CheckpointChoice = BEST, folds: list[Fold] | None = None
    ) -> None:
        self.name = run.name
        self.stem = f"{run.name}-{choice.variant}" if choice.variant else run.name
        self.model_type = short_name(experiment.model_params.model_type)
        self.experiment = experiment
        self.oof = run.oof.variant(choice.variant)
        self.folds = folds or _trained_folds(run, experiment)
        self.paths = [run.checkpoints(fold).find(epoch) for fold in self.folds for epoch in choice.epochs]
        self.run = run
        self._choice = choice
        self._served: list[Model] = []  # kept between data frames

    @cached_property
    def fingerprint(self) -> str:
        return weights_fingerprint(self.paths, self._choice.variant)

    def predict(
        self, source: Split | PredictorInput, ranks: Ranks = SOLO, limit: int | None = None
    ) -> Iterator[Prediction]:
        if isinstance(source, PredictorInput):
            samples = self._frame_samples(source)
            place = Placement.choose(self.experiment.train_params).place
            self._served = self._served or list(map(place, self.networks(samples.layout)))
            return self.forecast(samples, models=self._served)
        return self.forecast(ranks.first_then_rest(lambda: open_split(self.experiment, source)), ranks, limit)

    @cached_property
    def _frame_samples(self) -> FrameSamples:
        return FrameSamples(self.experiment)

    def forecast(
        self,
        samples: Samples,
        ranks: Ranks = SOLO,
        limit: int | None = None,
        models: list[Model] | None = None,
        start: int = 0,
    ) -> Iterator[Prediction]:
        """Forecast the samples in order, a batch at a time. Several ranks share the work, and each is given the whole.

        `models` are its networks, if they are already on the device.
        """
        if self._choice.tta and self.experiment.model_params.use_place:
            raise WayfanError("--tta does not go with use_place, as a mirror image of a site is no real place.")
        params = self.experiment.train_params
        chosen = samples.to_score(limit)
        placement = Placement.choose(params, ranks)
        models = models or list(map(placement.place, self.networks(samples.layout)))
        streams = [
            predict_with_each(models, placement, params, samples, chosen[start:], mirror, ranks)
            for mirror in ((False, True) if self._choice.tta else (False,))
        ]
        with Progress("Predicting", len(chosen), "samples", start) as bar:
            for by_mirror in zip(*streams, strict=True):
                first, *others = chain.from_iterable(zip(*by_mirror, strict=True))
                forecasts = [part.forecast for part in (first, *others)]
                try:
                    for forecast in forecasts:
                        require_finite(forecast)
                except WayfanError as error:
                    raise WayfanError(f"{self.paths[0]}: {error} Try another --epoch.") from None
                if others:
                    reducer = self.experiment.task.metric.reducer
                    yield Prediction(
                        reduce_forecast(Forecast.pooled(forecasts), forecasts[0].modes.shape[1], reducer), first.truth
                    )
                else:
                    yield first
                bar.advance(len(first.truth))

    def networks(self, layout: Layout) -> list[Model]:
        with torch.random.fork_rng(devices=[]):  # making a network seeds the caller's generator
            return [trained_network(self.experiment, layout, read_checkpoint(path), path) for path in self.paths]

    def network(self, fold: Fold, layout: Layout) -> Callable[[], Model]:
        path = self.run.checkpoints(fold).find("best").absolute()
        return cache(lambda: trained_network(self.experiment, layout, read_checkpoint(path), path))

    def history(self, fold: Fold) -> list[Scores]:
        return read_checkpoint(self.run.checkpoints(fold).find("last"))["history"]

    def refresh_oof(self, ranks: Ranks = SOLO) -> list[Fold]:
        if self.experiment.train_params.refit_on:
            raise NoHeldOutError(
                f"'{self.name}' was refitted with nothing held out, so it has no validation score. Score the run that "
                "it was refitted from, or predict with --split test."
            )
        for fold in self.folds:
            TrainedRun(self.run, self.experiment, self._choice, [fold]).write_oof(ranks)
        return self.folds

    def write_oof(self, ranks: Ranks = SOLO, must_stop: Callable[[], bool] = lambda: False) -> bool:
        """Write one fold's file, and say whether it is whole. If it is not, the next call goes on from there."""
        (fold,) = self.folds
        samples = ranks.first_then_rest(lambda: open_held_out(self.experiment, fold))
        checkpoint = read_checkpoint(self.paths[0])
        if fold is not None and stale_sources(
            {"train": checkpoint["fingerprints"]["train"]},
            {"train": samples.store.fingerprint},
            lambda: was_trained_on(checkpoint, open_training(self.experiment, fold)[0]),
        ):
            raise WayfanError(
                f"{samples.store.path} is not the data that the folds of '{self.name}' divide. Check --data."
            )
        refuse_leak(checkpoint, self.paths[0], samples, "Check --data.")
        task = self.experiment.task
        provenance = self.provenance(samples.store)
        if ranks.on_first(lambda: self.oof.is_current(fold, provenance, samples)):
            return True
        start = ranks.on_first(lambda: self.oof.rows_in_pieces(fold, provenance))

        def batches() -> Iterator[tuple[Forecast, Truth]]:
            for batch in self.forecast(samples, ranks, start=start):
                yield batch.forecast, batch.truth
                if must_stop():
                    return

        if start < len(samples):
            ranks.consume_on_first(batches(), lambda rows: self.oof.write(fold, rows, provenance, task, start))
        return ranks.on_first(lambda: self.oof.join_pieces(fold, provenance, len(samples)))

    def score_oof(self, folds: list[Fold], facts: Scores | None = None) -> Scores:
        """Score these folds, and any that other processes have finished."""
        if not self._choice.variant:
            folds = [fold for fold in folds_of(self.experiment) if self.oof.file(fold).exists()]
        entries = {}
        seconds = 0.0
        last_entries: list[Scores] = []
        for fold in folds:
            # Of several merged checkpoints, the last one named is recorded, without scores that its weights outran.
            used = read_checkpoint(self.run.checkpoints(fold).find(self._choice.epochs[-1]))
            entry = used["history"][-1] if used["history"] else {}
            entries[fold] = entry if entry.get("step") == used["step"] else {"epoch": used["epoch"]}
            last = read_checkpoint(self.run.checkpoints(fold).find("last"))
            seconds += last["seconds"]
            last_entries += last["history"][-1:] or [{}]
        if None in entries:  # with the scores that only the model's type can make, such as recall
            facts = {name: value for name, value in entries[None].items() if name not in ("train_loss", "step")}
        else:
            facts = {"fold_epochs": {fold: entry["epoch"] for fold, entry in entries.items()}}
            metric = self.experiment.task.metric
            best = np.mean([entry.get(metric.name, np.nan) for entry in entries.values()])
            gap = metric.sign * (np.mean([entry.get(metric.name, np.nan) for entry in last_entries]) - best)
            if self._choice.epochs == ("best",) and np.isfinite(gap):  # no score chose the last epoch
                facts["selection_gap"] = float(gap)
        return super().score_oof(folds, facts | {"train_seconds": round(seconds, 1)})


def _trained_folds(run: Run, experiment: Experiment) -> list[Fold]:
    every = folds_of(experiment)
    if not (folds := run.folds_to_predict_with()):
        raise WayfanError(f"{run.folder} holds no checkpoint yet. Train first.")
    if every != [None] and (finished := run.finished_folds()) != every:
        log.warning(f"{len(finished)} of the {len(every)} folds of '{run.name}' are finished. Using {folds}.")
    return folds
