"""What a trained run, an ensemble and a submission file have in common. Every command after training takes any."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property

from wayfan.core.errors import WayfanError
from wayfan.core.forecast import Forecast, Truth
from wayfan.data.layout import Layout
from wayfan.data.off_road import off_road_scorer
from wayfan.data.store import SceneStore
from wayfan.datasets.base import Split
from wayfan.experiment.schema import Experiment
from wayfan.experiment.splits import folds_fingerprint, open_held_out
from wayfan.forecasts.calibration import Calibration, read_calibration
from wayfan.forecasts.oof import Provenance, read_oof
from wayfan.metrics.scores import Scores
from wayfan.models.base import Model
from wayfan.runs.frame_samples import PredictorInput
from wayfan.runs.oof import Fold, OofFolder
from wayfan.runs.run import Run
from wayfan.tasks.baseline import baseline_scores
from wayfan.training.distributed.ranks import SOLO, Ranks
from wayfan.training.inference import Prediction


class NoHeldOutError(WayfanError):
    """A forecaster has no forecasts of the samples that were held out of training."""


class Forecaster(ABC):
    name: str  # as `open_forecaster` takes it
    stem: str  # for the names of its outputs
    model_type: str
    experiment: Experiment  # its data, horizon and metric
    oof: OofFolder
    has_frames = True  # whether its forecasts are in the agents' own frames, which a file's are not
    run: Run | None = None  # its folder of settings, weights and calibration; a file has none

    @property
    @abstractmethod
    def fingerprint(self) -> str:
        """Changes whenever its forecasts would."""

    @abstractmethod
    def predict(
        self, source: Split | PredictorInput, ranks: Ranks = SOLO, limit: int | None = None
    ) -> Iterator[Prediction]:
        """Forecast a data frame, a split, or `limit` evenly spaced samples of one. The first rank gets all."""

    @abstractmethod
    def refresh_oof(self, ranks: Ranks = SOLO) -> list[Fold]:
        """Bring the files in `oof` up to date, and say which folds they are. May raise `NoHeldOutError`."""

    @cached_property
    def calibration(self) -> Calibration | None:
        path = self.run and self.run.calibration_path
        return read_calibration(path, self.fingerprint) if path and path.exists() else None

    def finished(self, forecast: Forecast) -> Forecast:
        """Finish a forecast for a user, with the run's calibration if it has one."""
        return self.experiment.task.finish(forecast, self.calibration)

    def provenance(self, store: SceneStore) -> Provenance:
        """Say what its forecasts of the held-out samples of this store would be made from today."""
        data = store.fingerprint, store.context_fingerprint, folds_fingerprint(self.experiment, store)
        return Provenance(*data, self.fingerprint, store.simulated, self.experiment.task.units)

    def members(self) -> list["Forecaster"]:
        return []

    def at_any_depth(self) -> list["Forecaster"]:
        """List itself, its members, and theirs."""
        return [self, *(part for member in self.members() for part in member.at_any_depth())]

    def network(self, fold: Fold, layout: Layout) -> Callable[[], Model] | None:
        """Give what loads the one network behind a fold's forecasts, if there is one."""
        return None

    def history(self, fold: Fold) -> list[Scores]:
        """Give an entry for each epoch of training."""
        return []

    def validate(self, ranks: Ranks = SOLO) -> Scores:
        """Score the held-out samples, into metrics.json."""
        folds = self.refresh_oof(ranks)
        return ranks.on_first(lambda: self.score_oof(folds))

    def score_oof(self, folds: list[Fold], facts: Scores | None = None) -> Scores:
        """Write metrics.json: the scores of the files as they are, beside constant velocity's and these facts."""
        task = self.experiment.task
        held_out = [open_held_out(self.experiment, fold) for fold in folds]
        store = held_out[0].store
        batches = ((task.finish(forecast), truth) for forecast, truth in self.held_out_batches(folds))
        metrics = replace(
            task.score(batches, off_road_scorer(store), intervals=True),
            facts=facts or {},
            baseline=baseline_scores(task, [(samples, samples.evenly_spaced()) for samples in held_out]),
            folds=None if folds == [None] else folds,
            root=self.experiment.data_params.root,
            data=store.fingerprint,
            simulated=store.simulated,
            made_from=self.oof.made_from(folds),
        ).as_dict()
        self.oof.write_metrics(metrics)
        return metrics

    def held_out_batches(self, folds: Iterable[Fold]) -> Iterator[tuple[Forecast, Truth]]:
        return (batch for fold in folds for batch in read_oof(self.oof.file(fold)))
