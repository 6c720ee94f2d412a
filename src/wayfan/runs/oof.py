"""A run's folder in oof/: its held-out forecasts, and their scores."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wayfan.core.errors import WayfanError
from wayfan.core.files import read_json, require_version, write_json
from wayfan.core.forecast import Forecast, Truth
from wayfan.datasets.base import Format
from wayfan.forecasts.oof import Provenance, write_oof
from wayfan.metrics.scores import Scores, sample_errors
from wayfan.training.checkpoints import set_aside

METRICS_VERSION = 1

Fold = int | None  # None for a run with a plain validation split


@dataclass(frozen=True)
class OofFolder:
    folder: Path
    shelf: Path  # where forecasts that no longer stand are moved to

    def variant(self, name: str) -> "OofFolder":
        return OofFolder(self.folder / name, self.shelf)

    def file(self, fold: Fold) -> Path:
        return self.folder / ("val.parquet" if fold is None else f"fold{fold}.parquet")

    def write(
        self, fold: Fold, batches: Iterable[tuple[Forecast, Truth]], provenance: Provenance, data_format: Format
    ) -> None:
        def columns(forecast: Forecast, truth: Truth) -> dict[str, np.ndarray]:
            errors = sample_errors(data_format.as_submitted(forecast), truth, data_format.scorer)
            return errors if fold is None else {"fold": np.full(len(truth), fold), **errors}

        write_oof(self.file(fold), ((*batch, columns(*batch)) for batch in batches), provenance)

    def read_metrics(self) -> Scores:
        """Empty if there are none that can be read: they can always be made again."""
        try:
            metrics = read_json(self.folder / "metrics.json")
        except WayfanError:
            return {}
        require_version(metrics.get("format_version", METRICS_VERSION), METRICS_VERSION, self.folder / "metrics.json")
        return metrics

    def write_metrics(self, metrics: Scores, name: str = "metrics.json") -> None:
        write_json(self.folder / name, {**metrics, "format_version": METRICS_VERSION})

    def retire(self, fold: Fold) -> None:
        """For when the best checkpoint changes: what was forecast and scored with the former one no longer stands."""
        (self.folder / "test_metrics.json").unlink(missing_ok=True)
        metrics = self.folder / "metrics.json"
        if self.file(fold).exists():
            set_aside(list(filter(Path.exists, [self.file(fold), metrics])), self.shelf)
        elif fold is None:
            metrics.unlink(missing_ok=True)
