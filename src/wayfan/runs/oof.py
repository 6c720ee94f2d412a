"""A run's folder in oof/: its held-out forecasts, and their scores."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wayfan.core.errors import WayfanError
from wayfan.core.files import read_json, write_stored
from wayfan.core.forecast import Forecast, Truth
from wayfan.core.ids import as_text
from wayfan.core.migrations import upgrade
from wayfan.core.staleness import Fingerprints, stale_sources
from wayfan.data.samples import Samples
from wayfan.forecasts.oof import Provenance, join_oof, read_oof, read_provenance, write_oof
from wayfan.io.parquet import open_parquet
from wayfan.metrics.base import own_values
from wayfan.metrics.scores import Scores, agent_errors
from wayfan.tasks.task import Task
from wayfan.training.checkpoints import set_aside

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
        task: Task,
        piece_from: int | None = None,
    ) -> None:
        """Write the fold's file; or, given its first row's number, a piece of it for `join_pieces`."""

        def columns(forecast: Forecast, truth: Truth) -> dict[str, np.ndarray]:
            errors = agent_errors(task.finish(forecast), truth, task.metric)
            errors = {name: own_values(values) for name, values in errors.items()}
            return errors if fold is None else {"fold": np.full(len(truth), fold), **errors}

        path = self.file(fold)
        if piece_from is not None:
            path = path.with_name(f".{path.stem}.{piece_from:012d}.piece")
        write_oof(path, ((*batch, columns(*batch)) for batch in batches), provenance)

    def is_current(self, fold: Fold, provenance: Provenance, samples: Samples) -> bool:
        """Say whether the fold's file is whole, and holds these weights' forecasts of these samples."""
        path = self.file(fold)
        try:
            recorded = read_provenance(path).made_from
            is_stale = stale_sources(recorded, provenance.made_from, lambda: _has_rows_of(path, samples))
            if is_stale or self.rows(fold) != len(samples):
                return False
            # Scoring reads a file whole, so one that has not been written since is sound.
            scores = self.folder / "metrics.json"
            was_read = scores.exists() and scores.stat().st_mtime_ns > path.stat().st_ctime_ns
            return was_read or all(len(truth) for _, truth in read_oof(path))
        except WayfanError:
            return False

    def rows(self, fold: Fold) -> int:
        with open_parquet(self.file(fold)) as file:
            return file.metadata.num_rows

    def rows_in_pieces(self, fold: Fold, provenance: Provenance) -> int:
        """Count the rows so far, and delete any piece that is damaged, out of place or of other weights."""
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
        """Read metrics.json. Give nothing if it is missing or damaged, as it can be made again."""
        try:
            metrics = read_json(self.folder / "metrics.json")
        except WayfanError:
            return {}
        return upgrade("metrics", metrics, self.folder / "metrics.json")

    def made_from(self, folds: Iterable[Fold]) -> Fingerprints:
        """Fingerprint these folds' files, for the metrics.json that scores them."""
        sources = {self.file(fold).name: read_provenance(self.file(fold)).made_from for fold in folds}
        return {name: " ".join(map(str, fingerprints.values())) for name, fingerprints in sources.items()}

    def is_scored(self, folds: Iterable[Fold]) -> bool:
        return not stale_sources(self.read_metrics().get("made_from", {}), self.made_from(folds))

    def write_metrics(self, metrics: Scores, name: str = "metrics.json") -> None:
        write_stored("metrics", self.folder / name, metrics)

    def retire(self, fold: Fold) -> None:
        """Set aside what was forecast and scored with a checkpoint that is no longer the best."""
        (self.folder / "test_metrics.json").unlink(missing_ok=True)
        metrics = self.folder / "metrics.json"
        if self.file(fold).exists():
            set_aside(list(filter(Path.exists, [self.file(fold), metrics])), self.shelf)
        elif fold is None:
            metrics.unlink(missing_ok=True)


def _has_rows_of(path: Path, samples: Samples) -> bool:
    """Compare an OOF file's ids and labels with the samples'."""
    start = 0
    for _, truth in read_oof(path):
        if start + len(truth) > len(samples):
            return False
        batch = samples.batch(np.arange(start, start + len(truth)), inputs=())
        ids = ("scene_id", "track_id", "timestamp")
        if not all(np.array_equal(as_text(getattr(batch, key)), as_text(getattr(truth, key))) for key in ids):
            return False
        if batch.target.shape != truth.target.shape or not np.allclose(batch.target, truth.target, atol=0.01):
            return False
        start += len(truth)
    return start == len(samples)
