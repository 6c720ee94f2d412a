"""A run's folder in oof/: its held-out forecasts, and their scores."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wayfan.core.errors import WayfanError
from wayfan.core.files import read_json, require_version, write_json
from wayfan.core.forecast import Forecast, Truth
from wayfan.datasets.base import Format
from wayfan.forecasts.oof import Provenance, join_oof, read_provenance, write_oof
from wayfan.io.parquet import open_parquet
from wayfan.metrics.base import own_values
from wayfan.metrics.scores import Scores, agent_errors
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
        self,
        fold: Fold,
        batches: Iterable[tuple[Forecast, Truth]],
        provenance: Provenance,
        data_format: Format,
        piece_from: int | None = None,
    ) -> None:
        """The fold's file; or, given its first row's number, a piece of it for `join_pieces`."""

        def columns(forecast: Forecast, truth: Truth) -> dict[str, np.ndarray]:
            errors = agent_errors(data_format.as_submitted(forecast), truth, data_format.scorer)
            errors = {name: own_values(values) for name, values in errors.items()}
            return errors if fold is None else {"fold": np.full(len(truth), fold), **errors}

        path = self.file(fold)
        if piece_from is not None:
            path = path.with_name(f".{path.stem}.{piece_from:012d}.piece")
        write_oof(path, ((*batch, columns(*batch)) for batch in batches), provenance)

    def rows_in_pieces(self, fold: Fold, provenance: Provenance) -> int:
        """A piece that is damaged, out of place or of other weights is deleted."""
        rows = 0
        for piece in self._pieces(fold):
            with suppress(WayfanError):
                if int(piece.suffixes[-2][1:]) == rows and read_provenance(piece) == provenance:
                    with open_parquet(piece) as file:
                        rows += file.metadata.num_rows
                    continue
            piece.unlink()
        return rows

    def join_pieces(self, fold: Fold, provenance: Provenance, rows: int) -> bool:
        """Make the fold's file, if the pieces hold that many rows."""
        if self.rows_in_pieces(fold, provenance) < rows:
            return False
        join_oof(self._pieces(fold), self.file(fold))
        return True

    def _pieces(self, fold: Fold) -> list[Path]:
        return sorted(self.folder.glob(f".{self.file(fold).stem}.*.piece"))

    def read_metrics(self) -> Scores:
        """Empty if there are none that can be read: they can always be made again."""
        try:
            metrics = read_json(self.folder / "metrics.json")
        except WayfanError:
            return {}
        require_version(metrics.get("format_version", METRICS_VERSION), METRICS_VERSION, self.folder / "metrics.json")
        return metrics

    def is_scored(self, folds: Iterable[Fold]) -> bool:
        """Whether metrics.json was written after these files were."""
        path = self.folder / "metrics.json"
        return path.exists() and all(path.stat().st_mtime_ns > self.file(fold).stat().st_mtime_ns for fold in folds)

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
