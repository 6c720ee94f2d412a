"""The members of an ensemble: trained runs, other ensembles and submission files. Their rows are joined by id."""

import hashlib
import logging
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from wayfan.core.errors import WayfanError
from wayfan.core.forecast import Forecast, Rows, Truth
from wayfan.core.joining import match_rows
from wayfan.data.samples import Samples
from wayfan.ensembling.blender import Opinions
from wayfan.ensembling.methods import restore_blender
from wayfan.experiment.schema import Experiment
from wayfan.formats import format_of_submission
from wayfan.formats.base import Split
from wayfan.formats.oof import Provenance, read_provenance, read_whole_oof
from wayfan.training.checkpoints import read_checkpoint
from wayfan.workflows.predict import BEST, predict_test, refresh_oof, trained_folds
from wayfan.workflows.predictor import Predictor
from wayfan.workflows.runs import Run
from wayfan.workflows.splits import open_split

log = logging.getLogger(__name__)

MAX_POOLED_POINTS = 500_000_000  # samples x modes x steps over all members: 4 GB


@dataclass(frozen=True)
class HeldOut:
    forecast: Forecast
    truth: Truth
    made: Provenance
    rows_in_files: dict[str, int]  # by OOF file name, in the order of the rows


class Member(ABC):
    name: str  # as it is given to `find_member`

    @property
    @abstractmethod
    def fingerprint(self) -> str:
        """Changes whenever its forecasts would."""

    @abstractmethod
    def test(self) -> Forecast: ...

    def held_out(self) -> HeldOut | None:
        return None


class FileMember(Member):
    def __init__(self, path: Path) -> None:
        self.path, self.name = path, str(path)

    @property
    def fingerprint(self) -> str:
        return _digest(self.path)

    def test(self) -> Forecast:
        forecast = format_of_submission(self.path).read_submission(self.path)
        return replace(forecast, modes=forecast.modes.astype(np.float32))


class RunMember(Member):
    def __init__(self, run: Run, data: Path | None) -> None:
        self.run, self.name, self._data = run, run.name, data

    @cached_property
    def experiment(self) -> Experiment:
        return self.run.experiment(self._data)

    def _read_oof(self, paths: list[Path]) -> HeldOut | None:
        if not paths:
            return None
        parts = {path.name: read_whole_oof([path]) for path in paths}
        forecasts, truths = zip(*parts.values(), strict=True)
        rows = {name: len(truth) for name, (_, truth) in parts.items()}
        return HeldOut(Forecast.concatenate(forecasts), Truth.concatenate(truths), read_provenance(paths[0]), rows)


class ModelMember(RunMember):
    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.run, self.experiment, trained_folds(self.run, self.experiment), BEST)

    @property
    def fingerprint(self) -> str:
        return self.predictor.weights_fingerprint

    def held_out(self) -> HeldOut | None:
        refresh_oof(self.run, self.experiment, self.predictor.folds)
        return self._read_oof([self.run.oof_file(fold) for fold in self.predictor.folds])

    def test(self) -> Forecast:
        return Forecast.concatenate([batch.forecast for batch in predict_test(self.run, self.experiment)])

    def embedded(self, split: Split, limit: int | None = None) -> tuple[Forecast, Truth, np.ndarray]:
        samples: Samples = open_split(self.experiment, split)
        batches = list(self.predictor.predict(samples, samples.evenly_spaced(limit)))
        embeddings = [batch.embedding for batch in batches if batch.embedding is not None]
        if not embeddings:
            raise WayfanError(f"stack cannot use '{self.name}': its model type gives no embedding.")
        forecasts, truths = [batch.forecast for batch in batches], [batch.truth for batch in batches]
        return Forecast.concatenate(forecasts), Truth.concatenate(truths), np.concatenate(embeddings)


class EnsembleMember(RunMember):
    @property
    def fingerprint(self) -> str:
        return _digest(self.run.blend_path)

    def held_out(self) -> HeldOut | None:
        self.members()
        return self._read_oof(self.run.oof_files())

    def members(self) -> list[Member]:
        """As they were when it was fitted, or an error."""
        stored, members = read_checkpoint(self.run.blend_path), []
        for name, fingerprint in stored["members"]:
            members.append(find_member(name, self._data or (stored["data"] and Path(stored["data"]))))
            if members[-1].fingerprint != fingerprint:
                raise WayfanError(
                    f"'{name}' has changed since the ensemble '{self.name}' was fitted. Run ensemble.py again."
                )
        return members

    def test(self) -> Forecast:
        return Forecast.concatenate(list(self.test_chunks()))

    def test_chunks(self) -> Iterator[Forecast]:
        stored, members = read_checkpoint(self.run.blend_path), self.members()
        opinions = embeddings_of(members, "test")[0] if stored["method"] == "stack" else test_opinions(members)
        return restore_blender(stored["method"], stored["blender"]).blend_chunks(opinions)


def find_member(text: str, data: Path | None) -> Member:
    path = Path(text)
    if path.is_file() and path.suffix.lower() not in (".yaml", ".yml"):
        return FileMember(path)
    if path.suffix.lower() in (".csv", ".gz") and not (Path("checkpoints") / text).exists():
        raise WayfanError(f"There is no file {path}.")
    run = Run.existing(text)
    return EnsembleMember(run, data) if run.blend_path.exists() else ModelMember(run, data)


def test_opinions(members: Sequence[Member]) -> Opinions:
    """In the frame of a run if there is one: a file knows neither scenes nor headings."""
    forecasts = [member.test() for member in members]
    lead = next((index for index, member in enumerate(members) if isinstance(member, RunMember)), 0)
    return Opinions(joined(forecasts, members, forecasts[lead], members[lead].name))


def embeddings_of(members: Sequence[Member], split: Split, limit: int | None = None) -> tuple[Opinions, Truth]:
    for member in members:
        if not isinstance(member, ModelMember):
            raise WayfanError(f"stack needs trained models, and '{member.name}' is not one. Use gmm.")
        if member.experiment.data_params.folds:
            raise WayfanError(f"stack cannot use '{member.name}': its folds' embeddings are not comparable. Use gmm.")
    forecasts, truths, embeddings = zip(*(member.embedded(split, limit) for member in members), strict=True)  # type: ignore[attr-defined]
    orders = [
        match_rows(own, truths[0], f"'{m.name}'", f"'{members[0].name}'")
        for own, m in zip(forecasts, members, strict=True)
    ]
    embedding = np.concatenate([own[order] for own, order in zip(embeddings, orders, strict=True)], 1)
    return Opinions(joined(list(forecasts), members, truths[0], members[0].name), embedding), truths[0]


def joined(forecasts: list[Forecast], members: Sequence[Member], lead: Rows, lead_name: str) -> list[Forecast]:
    """Put each forecast in the order and the frame of `lead`. The list is changed in place, to hold one copy."""
    steps = {member.name: forecast.modes.shape[2] for member, forecast in zip(members, forecasts, strict=True)}
    if len(set(steps.values())) > 1:
        raise WayfanError(f"The members predict different numbers of steps: {steps}.")
    if sum(forecast.modes.size for forecast in forecasts) > 2 * MAX_POOLED_POINTS:
        raise WayfanError(
            f"The members hold over {MAX_POOLED_POINTS:,} points. Validate on fewer samples, with val_frames."
        )
    identity = lead.identity()
    for index, member in enumerate(members):
        own = forecasts[index].take(match_rows(forecasts[index], lead, f"'{member.name}'", f"'{lead_name}'"))
        if isinstance(member, RunMember) and np.abs(own.origin - lead.origin).max() > 0.01:
            raise WayfanError(
                f"'{member.name}' and '{lead_name}' place the same agents differently: their data differs."
            )
        modes = own.turned_to(lead.yaw).modes.astype(np.float32, copy=False)
        forecasts[index] = Forecast(**identity, modes=modes, log_confidence=own.log_confidence)
    return forecasts


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]
