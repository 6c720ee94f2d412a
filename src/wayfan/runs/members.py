"""The members of an ensemble: trained runs, other ensembles and submission files."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from wayfan.core.errors import WayfanError
from wayfan.core.forecast import Forecast, Truth
from wayfan.datasets import format_of_submission
from wayfan.datasets.base import Split
from wayfan.ensembling.aligning import align
from wayfan.ensembling.blender import MemberForecasts
from wayfan.ensembling.methods import restore_blender
from wayfan.experiment.schema import Experiment
from wayfan.experiment.splits import open_split
from wayfan.forecasts.joining import match_rows
from wayfan.forecasts.oof import Provenance, read_provenance, read_whole_oof
from wayfan.io.units import Units
from wayfan.runs.oof import BEST, predict_test, refresh_oof, trained_folds
from wayfan.runs.predictor import Predictor
from wayfan.runs.run import CHECKPOINTS, Run
from wayfan.training.checkpoints import read_checkpoint
from wayfan.training.inference import Prediction


@dataclass(frozen=True)
class HeldOut:
    forecast: Forecast
    truth: Truth
    provenance: Provenance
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
        self.path = path
        self.name = str(path)

    @property
    def fingerprint(self) -> str:
        return _digest(self.path)

    def test(self, units: Units = "m") -> Forecast:
        forecast = format_of_submission(self.path, units).read_submission(self.path)
        return replace(forecast, modes=forecast.modes.astype(np.float32))


class RunMember(Member):
    def __init__(self, run: Run, data: Path | None) -> None:
        self.run = run
        self.name = run.name
        self._data = data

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

    def embedded(self, split: Split, limit: int | None = None) -> Prediction:
        samples = open_split(self.experiment, split)
        batches = list(self.predictor.predict(samples, samples.evenly_spaced(limit)))
        embeddings = [batch.embedding for batch in batches if batch.embedding is not None]
        if not embeddings:
            raise WayfanError(f"stack cannot use '{self.name}': its model type gives no embedding.")
        forecasts = [batch.forecast for batch in batches]
        truths = [batch.truth for batch in batches]
        return Prediction(Forecast.concatenate(forecasts), Truth.concatenate(truths), np.concatenate(embeddings))


class EnsembleMember(RunMember):
    @property
    def fingerprint(self) -> str:
        return _digest(self.run.blend_path)

    def held_out(self) -> HeldOut | None:
        self.members()
        return self._read_oof(self.run.oof_files())

    def members(self) -> list[Member]:
        """As they were when it was fitted, or an error."""
        stored = read_checkpoint(self.run.blend_path)
        members = []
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
        stored = read_checkpoint(self.run.blend_path)
        members = self.members()
        is_stack = stored["method"] == "stack"
        member_forecasts = opinions_with_embeddings(members, "test")[0] if is_stack else opinions_of_test(members)
        return restore_blender(stored["method"], stored["blender"]).blend_chunks(member_forecasts)


def find_member(text: str, data: Path | None) -> Member:
    path = Path(text)
    if path.is_file() and path.suffix.lower() not in (".yaml", ".yml"):
        return FileMember(path)
    if path.suffix.lower() in (".csv", ".gz", ".parquet") and not (CHECKPOINTS / path.name).exists():
        raise WayfanError(f"There is no file {path}.")
    run = Run.existing(text)
    return EnsembleMember(run, data) if run.blend_path.exists() else ModelMember(run, data)


def opinions_of_test(members: Sequence[Member]) -> MemberForecasts:
    files = [index for index, member in enumerate(members) if isinstance(member, FileMember)]
    units: Units = next((member.experiment.format.units for member in members if isinstance(member, RunMember)), "m")
    if files and units == "degrees":
        raise WayfanError(f"{members[files[0]].name} is a file, and forecasts in degrees are blended from runs only.")
    forecasts = [member.test(units) if isinstance(member, FileMember) else member.test() for member in members]
    if len(files) == len(members) and _might_be_degrees(forecasts[0]):
        raise WayfanError(f"{members[0].name} seems to be in degrees. Such forecasts are blended from runs only.")
    return MemberForecasts(align(forecasts, [member.name for member in members], files))


def _might_be_degrees(forecast: Forecast) -> bool:
    """Nothing that is measured in metres stays within a few centimetres in every mode."""
    return forecast.knows_places and np.abs(forecast.origin).max() <= 180 and np.abs(forecast.modes).max() < 0.05


def opinions_with_embeddings(
    members: Sequence[Member], split: Split, limit: int | None = None
) -> tuple[MemberForecasts, Truth]:
    parts = [_stackable(member).embedded(split, limit) for member in members]
    names = [member.name for member in members]
    forecasts = align([part.forecast for part in parts], names)
    truth = parts[0].truth
    orders = [match_rows(part.forecast, truth, name, names[0]) for part, name in zip(parts, names, strict=True)]
    embeddings = [np.asarray(part.embedding)[order] for part, order in zip(parts, orders, strict=True)]
    return MemberForecasts(forecasts, np.concatenate(embeddings, 1)), truth


def _stackable(member: Member) -> ModelMember:
    if not isinstance(member, ModelMember):
        raise WayfanError(f"stack needs trained models, and '{member.name}' is not one. Use gmm.")
    if member.experiment.data_params.folds:
        raise WayfanError(f"stack cannot use '{member.name}': its folds' embeddings are not comparable. Use gmm.")
    return member


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]
