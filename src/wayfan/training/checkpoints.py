"""A run's folder of checkpoints: `NNN.pt` after an epoch, `best.pt` and `last.pt`. None is ever deleted."""

import copy
import io
import logging
import time
import zipfile
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

import torch

from wayfan.core.errors import WayfanError, first_few
from wayfan.core.files import PARTIAL_SUFFIX, explaining_write_errors, write_bytes
from wayfan.core.migrations import stamped, upgrade
from wayfan.metrics.base import Metric

log = logging.getLogger(__name__)

Checkpoint = dict[str, Any]


class DamagedCheckpointError(WayfanError):
    pass


def read_checkpoint(path: Path, kind: str = "checkpoint") -> Checkpoint:
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.testzip():  # torch.load does not look at checksums
                raise ValueError("a checksum fails")
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
        if "format_version" not in checkpoint:
            raise ValueError("another program wrote it")
    except (PermissionError, FileNotFoundError) as error:
        raise WayfanError(f"Cannot read {path}: {error.strerror}.") from error
    except Exception as error:  # damage surfaces as almost any type
        message = f"{path} is damaged, or is not a wayfan checkpoint ({type(error).__name__})."
        raise DamagedCheckpointError(message) from error
    return upgrade(kind, checkpoint, path)


def write_checkpoint(checkpoint: Checkpoint, paths: list[Path], kind: str = "checkpoint") -> None:
    # Serialised in memory first, as torch.save hides why a write to disk failed.
    torch.save(_on_cpu(stamped(kind, checkpoint)), content := io.BytesIO())
    for path in paths:
        write_bytes(path, content.getbuffer())


def _on_cpu(content: Any) -> Any:
    """Copy a GPU's tensors to the host, so that a plain `torch.load` reads the file on any machine."""
    if isinstance(content, torch.Tensor):
        return content.cpu()
    if type(content) in (list, tuple):
        return type(content)(map(_on_cpu, content))
    if isinstance(content, dict):
        content = copy.copy(content)  # with the attribute in which a state dict keeps its modules' versions
        content.update({key: _on_cpu(value) for key, value in content.items()})
    return content


def weights_to_predict_with(checkpoint: Checkpoint) -> dict[str, torch.Tensor]:
    return checkpoint["ema_state_dict" if "ema_state_dict" in checkpoint else "model_state_dict"]


def set_aside(paths: list[Path], shelf_parent: Path) -> Path:
    """Move files or folders into a new, dated folder, and return it. Several processes may do so at once."""
    stamp = time.strftime("%Y%m%d-%H%M%S")
    with explaining_write_errors(shelf_parent):
        shelf_parent.mkdir(parents=True, exist_ok=True)
        for number in count():
            shelf = shelf_parent / (f"{stamp}-{number}" if number else stamp)
            with suppress(FileExistsError):
                shelf.mkdir()
                break
        for path in paths:
            with suppress(FileNotFoundError):  # another fold has moved the metrics.json that they share
                path.rename(shelf / path.name)
    return shelf


class CheckpointFolder:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.best = folder / "best.pt"
        self.last = folder / "last.pt"

    def numbered(self, epoch: int) -> Path:
        return self.folder / f"{epoch:03d}.pt"

    def epochs(self) -> list[int]:
        return sorted(int(path.stem) for path in self.folder.glob("*.pt") if path.stem.isdecimal())

    def files(self) -> list[Path]:
        return [path for path in (self.last, self.best, *map(self.numbered, self.epochs())) if path.exists()]

    def find(self, which: int | str) -> Path:
        """The file for an epoch's number, 'best' or 'last'."""
        if not self.files():
            raise WayfanError(f"{self.folder} holds no checkpoint yet. Train first.")
        if which == "best" and self.best.exists():
            return self.best
        if isinstance(which, str):
            if which == "best":
                log.warning(f"{self.folder} has no best.pt, as no validation has finished. Using the latest weights.")
            return self.last if self.last.exists() else self.files()[-1]
        if which not in self.epochs():
            saved = first_few(self.epochs(), limit=30) or "none"
            raise WayfanError(f"Epoch {which} was never saved in {self.folder}. Saved epochs: {saved}.")
        return self.numbered(which)

    def latest(self) -> Checkpoint | None:
        """The checkpoint that is furthest on. Damaged ones are set aside, provided that a sound one is left."""
        for leftover in self.folder.glob(f".*{PARTIAL_SUFFIX}"):
            leftover.unlink()
        sound = {}
        damaged = {}
        for path in filter(Path.exists, [self.last, self.best, *map(self.numbered, reversed(self.epochs()))]):
            try:
                sound[path] = read_checkpoint(path)
            except DamagedCheckpointError as error:
                damaged[path] = str(error)
                continue
            if path.stem.isdecimal():
                break
        if damaged and not sound:
            raise WayfanError(f"{' '.join(damaged.values())} Restore a copy, or start again with --fresh.")
        if damaged:
            shelf = set_aside(list(damaged), self.folder / "set-aside")
            log.warning(f"{' '.join(damaged.values())} Moved to {shelf}; going on from the latest sound checkpoint.")
        return max(sound.values(), key=_progress, default=None)

    def last_is(self, checkpoint: Checkpoint) -> bool:
        return self.last.exists() and _progress(read_checkpoint(self.last)) == _progress(checkpoint)

    def rewind_to(self, checkpoint: Checkpoint) -> None:
        """Set aside everything later than this epoch's checkpoint."""
        later = [self.numbered(epoch) for epoch in self.epochs() if epoch > checkpoint["epoch"]]
        later += [path for path in (self.best, self.last) if path.exists() and _is_after(path, checkpoint["step"])]
        if later:
            shelf = set_aside(later, self.folder / "set-aside")
            log.info(f"Moved {first_few([path.name for path in later])} to {shelf}.")

    def restore_best(self, history: list[dict[str, float]], metric: Metric) -> Checkpoint | None:
        """The best checkpoint. If `best.pt` was set aside, the best of the numbered ones takes its place."""
        if not self.best.exists():
            saved = [entry for entry in history if metric.name in entry and entry["epoch"] in self.epochs()]
            if not saved:
                return None
            epoch = min(saved, key=lambda entry: metric.sign * entry[metric.name])["epoch"]
            write_checkpoint(read_checkpoint(self.numbered(int(epoch))), [self.best])
        return read_checkpoint(self.best)


def _progress(checkpoint: Checkpoint) -> tuple[int, int]:
    return checkpoint["step"], checkpoint["epoch"]


def _is_after(path: Path, step: int) -> bool:
    try:
        return read_checkpoint(path)["step"] > step
    except DamagedCheckpointError:
        return True
