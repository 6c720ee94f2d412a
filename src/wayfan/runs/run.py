"""A run: a name, the experiment that it keeps, and the folders of its outputs."""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from wayfan.core.errors import WayfanError, suggest
from wayfan.core.files import locked, read_json, write_json
from wayfan.core.registry import short_name
from wayfan.experiment.loading import SUFFIXES, load_experiment
from wayfan.experiment.schema import Experiment
from wayfan.experiment.yaml_files import write_yaml
from wayfan.training.checkpoints import CheckpointFolder, set_aside

log = logging.getLogger(__name__)

CHECKPOINTS, OOF, SUBMISSIONS, TENSORBOARD = map(Path, ("checkpoints", "oof", "submissions", "tensorboard"))
SET_ASIDE = "set-aside"
TEST_METRICS = "test_metrics.json"
METRICS_VERSION = 1

Fold = int | None  # None for a run with a plain validation split


def folds_of(experiment: Experiment) -> list[Fold]:
    return [*range(experiment.data_params.folds or 0)] or [None]


@dataclass(frozen=True)
class Run:
    name: str
    home: Path = Path()  # the folder that holds checkpoints/, oof/ and the rest

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\w[\w .,+=@()-]{0,99}", self.name) or self.name == SET_ASIDE:
            raise WayfanError(f"'{self.name}' cannot name a run. Use letters, digits, '_', '-' and '.', with --name.")

    @classmethod
    def named_after(cls, text: str) -> Self:
        """From a run's name, its folder, or an experiment's path."""
        path = Path(text)
        return cls(path.stem if path.suffix.lower() in SUFFIXES else path.name)

    @classmethod
    def existing(cls, text: str) -> Self:
        run = cls.named_after(text)
        if not run.exists():
            hint = suggest(run.name, [other.name for other in cls.all()]) or "Train it first."
            raise WayfanError(f"There is no run '{run.name}' in {CHECKPOINTS.absolute()}. {hint}")
        return run

    @classmethod
    def all(cls) -> list[Self]:
        return [cls(path.parent.name) for path in sorted(CHECKPOINTS.glob("*/experiment.yaml"))]

    @property
    def folder(self) -> Path:
        return self.home / CHECKPOINTS / self.name

    @property
    def experiment_path(self) -> Path:
        return self.folder / "experiment.yaml"

    @property
    def blend_path(self) -> Path:
        """Only an ensemble has this file."""
        return self.folder / "ensemble.pt"

    @property
    def oof(self) -> Path:
        return self.home / OOF / self.name

    def exists(self) -> bool:
        return self.experiment_path.is_file()

    def experiment(self, data: str | Path | None = None) -> Experiment:
        return load_experiment(self.experiment_path, data)

    def keep(self, experiment: Experiment) -> None:
        write_yaml(self.experiment_path, experiment.as_dict())

    def checkpoints(self, fold: Fold) -> CheckpointFolder:
        return CheckpointFolder(self.folder if fold is None else self.folder / f"fold{fold}")

    def has_checkpoints(self) -> bool:
        return bool({*self.folder.glob("*.pt"), *self.folder.glob("fold*/*.pt")} - {self.blend_path})

    def tensorboard(self, experiment: Experiment, fold: Fold) -> Path:
        folder = self.home / TENSORBOARD / short_name(experiment.model_params.model_type) / self.name
        return folder if fold is None else folder / f"fold{fold}"

    def oof_file(self, fold: Fold, variant: str = "") -> Path:
        return self.oof / variant / ("val.parquet" if fold is None else f"fold{fold}.parquet")

    def oof_files(self, variant: str = "") -> list[Path]:
        folder = self.oof / variant
        return [
            *folder.glob("val.parquet"),
            *sorted(folder.glob("fold?.parquet")),
            *sorted(folder.glob("fold??.parquet")),
        ]

    def submission(self, experiment: Experiment, variant: str = "") -> Path:
        name = f"{self.name}{'-' if variant else ''}{variant}{experiment.format.submission_suffix}"
        return self.home / SUBMISSIONS / name

    def metrics_path(self, variant: str = "") -> Path:
        return self.oof / variant / "metrics.json"

    def read_metrics(self) -> dict[str, Any]:
        """Empty if there are none that can be read: they can always be made again."""
        try:
            return read_json(self.metrics_path())
        except WayfanError:
            return {}

    def retire_forecasts(self, fold: Fold) -> None:
        """For when the best checkpoint changes: what was forecast and scored with the former one no longer stands."""
        (self.oof / TEST_METRICS).unlink(missing_ok=True)
        if self.oof_file(fold).exists():
            stale = list(filter(Path.exists, [self.oof_file(fold), self.metrics_path()]))
            set_aside(stale, self.home / OOF / SET_ASIDE / self.name)
        elif fold is None:
            self.metrics_path().unlink(missing_ok=True)

    def write_metrics(self, metrics: dict[str, Any], variant: str = "") -> None:
        write_json(self.metrics_path(variant), {**metrics, "format_version": METRICS_VERSION})

    @contextmanager
    def claimed(self, folds: Sequence[Fold] | None = None) -> Iterator[None]:
        """Keep other processes from writing these folds, or any part of the run. Two folds may train at once."""
        locks = self.home / CHECKPOINTS / ".locks" / self.name
        names = {f"{fold}.lock" for fold in folds or [None]}
        busy = f"Another process is already writing the run '{self.name}'. Wait for it, or choose another --name."
        with ExitStack() as stack:
            for name in sorted(names if folds else names | {path.name for path in locks.glob("*.lock")}):
                stack.enter_context(locked(locks / name, busy))
            yield

    def set_aside(self) -> None:
        for folder in [self.oof, *(self.home / TENSORBOARD).glob(f"*/{self.name}"), self.folder]:
            if folder.exists():
                shelf = set_aside([folder], self.home / folder.relative_to(self.home).parts[0] / SET_ASIDE)
                log.info(f"Moved {folder} to {shelf / self.name}.")
