"""A fitted blend of other forecasters, kept as a run."""

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypedDict, cast

import numpy as np

from wayfan.core.errors import WayfanError
from wayfan.core.files import digest_of
from wayfan.core.forecast import Forecast, Truth
from wayfan.core.registry import names_code
from wayfan.core.staleness import stale_sources
from wayfan.datasets.base import Split
from wayfan.ensembling.blender import MemberForecasts
from wayfan.ensembling.methods import BLENDERS
from wayfan.ensembling.spilling import MAX_BYTES_IN_MEMORY, Spilled, SpilledMembers
from wayfan.experiment.schema import Experiment
from wayfan.experiment.splits import open_held_out
from wayfan.forecasts.aligning import shaped_like
from wayfan.forecasts.joining import match_rows
from wayfan.forecasts.worlds import as_joint, whole_slices
from wayfan.metrics.base import Metric
from wayfan.metrics.scores import Scores
from wayfan.runs.forecaster import Forecaster, NoHeldOutError
from wayfan.runs.frame_samples import PredictorInput
from wayfan.runs.oof import Fold
from wayfan.runs.run import Run, folds_of
from wayfan.training.checkpoints import read_checkpoint, write_checkpoint
from wayfan.training.distributed.ranks import SOLO, Ranks
from wayfan.training.inference import Prediction


class EnsembleCheckpoint(TypedDict):
    method: str  # a plain name. The file or module of a user's blender is named in the experiment alone
    members: list[tuple[str, str]]  # the name and the fingerprint of each
    data: str | None  # the --data that it was fitted with
    blender: dict[str, Any]


def read_blend(run: Run) -> EnsembleCheckpoint:
    return cast(EnsembleCheckpoint, read_checkpoint(run.blend_path, "blend"))


def write_blend(run: Run, blend: EnsembleCheckpoint) -> None:
    write_checkpoint(dict(blend), [run.blend_path], "blend")


class Ensemble(Forecaster):
    run: Run
    model_type = "ensemble"

    def __init__(self, run: Run, experiment: Experiment, open_member: Callable[[str, str | None], Forecaster]) -> None:
        """`open_member` takes a name and a data folder. Members that have changed since the fit are refused."""
        stored = read_blend(run)
        self.name = run.name
        self.stem = run.name
        self.experiment = experiment
        self.oof = run.oof
        named = run.experiment().ensemble_params.method
        method = named or stored["method"]
        if not named and names_code(method):
            raise WayfanError(
                f"{run.blend_path} names code to run, {method!r:.200}, which only an experiment may do. If you trust "
                f"that code, add `ensemble_params: {{method: THAT_NAME}}` to {run.experiment_path}."
            )
        self.method = method
        self.blender = BLENDERS[method].restore(stored["blender"])
        self.run = run
        self._members = []
        for name, fingerprint in stored["members"]:
            try:
                self._members.append(open_member(name, stored["data"]))
            except WayfanError as error:
                raise WayfanError(
                    f"The ensemble '{self.name}' needs '{name}' in {run.folder.parent}. Copy its folder there. {error}"
                ) from None
            if stale_sources({name: fingerprint}, {name: self._members[-1].fingerprint}):
                raise WayfanError(
                    f"'{name}' has changed since the ensemble '{self.name}' was fitted. Blend them again."
                )
        self.has_frames = any(member.has_frames for member in self._members)

    @property
    def fingerprint(self) -> str:
        return digest_of(self.run.blend_path)

    def members(self) -> list[Forecaster]:
        return self._members

    def predict(
        self, source: Split | PredictorInput, ranks: Ranks = SOLO, limit: int | None = None
    ) -> Iterator[Prediction]:
        gathered: list[tuple[MemberForecasts, Spilled[Truth]]] = []
        metric = self.experiment.task.metric
        with_embedding = self.blender.needs_embedding
        ranks.on_first(lambda: gathered.append(gather(self._members, source, metric, with_embedding, limit)))
        for forecasts, truth in gathered:
            start = 0
            for blend in self.blender.blend_chunks(forecasts):
                yield Prediction(blend, truth.take(slice(start, start + len(blend))))
                start += len(blend)

    def refresh_oof(self, ranks: Ranks = SOLO) -> list[Fold]:
        """List the folds whose files were written at the fit. The fitted blender has seen their samples."""
        folds = [fold for fold in folds_of(self.experiment) if self.oof.file(fold).exists()]
        if not folds:
            raise NoHeldOutError(
                f"The ensemble '{self.name}' has no held-out forecasts, as one of its members has none."
            )
        samples = ranks.first_then_rest(lambda: open_held_out(self.experiment, folds[0]))
        if not self.oof.is_current(folds[0], self.provenance(samples.store), samples):
            raise WayfanError(
                f"The ensemble '{self.name}' was fitted on other data, or {self.oof.file(folds[0])} was replaced. Run "
                "`wayfan ensemble` again, with this --data."
            )
        return folds

    def score_oof(self, folds: list[Fold], facts: Scores | None = None) -> Scores:
        return super().score_oof(folds, facts or self.oof.read_metrics())


def gather(
    members: Sequence[Forecaster],
    source: Split | PredictorInput,
    metric: Metric,
    with_embedding: bool = False,
    limit: int | None = None,
) -> tuple[MemberForecasts, Spilled[Truth]]:
    """Predict with each member, join their forecasts by id, and give the truth too."""

    def predicted(member: Forecaster) -> Iterator[Prediction]:
        for batch in member.predict(source, limit=limit):
            if with_embedding and batch.embedding is None:
                raise WayfanError(
                    f"'{member.name}' gives no embedding to stack: only one trained network without folds can. Use gmm."
                )
            yield batch if with_embedding else replace(batch, embedding=None)

    lead = next((member for member in members if member.has_frames), members[0])
    return join(members, predicted, lead, metric, [member for member in members if not member.has_frames])


def join(
    members: Sequence[Forecaster],
    batches_of: Callable[[Forecaster], Iterable[Prediction]],
    lead: Forecaster,
    metric: Metric,
    files: Container[Forecaster] = (),
) -> tuple[MemberForecasts, Spilled[Truth]]:
    """Align each member's forecasts to the lead's, and give the lead's labels. Each member is read once, in batches.

    Under a joint metric all are given worlds, as a blend of single agents would mix up those that a file holds.
    """
    labels: Spilled[Truth] = Spilled()
    first, first_embeddings = _spilled(batches_of(lead), labels)
    rows = first.ids
    groups = rows.moments() if metric.is_joint else np.arange(len(rows))
    chunks = list(whole_slices(groups, first.rows_in(MAX_BYTES_IN_MEMORY)))

    def in_leads_order(member: Forecaster, given: Spilled[Forecast], order: np.ndarray) -> Iterator[Forecast]:
        units = lead.experiment.task.units if member in files else None
        for chunk in chunks:
            like = first.take(chunk)
            forecast = shaped_like(given.take(order[chunk]), like, f"'{member.name}'", f"'{lead.name}'", units)
            forecast = forecast.with_paths(lambda paths: paths.astype(np.float32, copy=False), **like.identity())
            yield replace(as_joint(forecast) if metric.is_joint and forecast.world is None else forecast, radius=None)

    joined = []
    embeddings = []
    for member in members:
        given, embedding = (first, first_embeddings) if member is lead else _spilled(batches_of(member))
        try:
            order = match_rows(given.ids, rows, f"'{member.name}'", f"'{lead.name}'")
        except WayfanError as error:
            raise WayfanError(f"{error} Members must forecast the same samples: compare their data_params.") from None
        joined.append(Spilled(in_leads_order(member, given, order), ids=rows))
        if embedding:
            embeddings.append(np.concatenate(embedding)[order])
    return SpilledMembers.of(joined, np.hstack(embeddings) if embeddings else None), labels


def _spilled(
    batches: Iterable[Prediction], labels: Spilled[Truth] | None = None
) -> tuple[Spilled[Forecast], list[np.ndarray]]:
    """Keep the forecasts and any embeddings, and add the labels to `labels`."""
    forecasts: Spilled[Forecast] = Spilled()
    embeddings = []
    for batch in batches:
        forecasts.add(batch.forecast)
        if labels is not None:
            labels.add(batch.truth)
        if batch.embedding is not None:
            embeddings.append(batch.embedding)
    return forecasts, embeddings
