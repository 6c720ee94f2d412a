"""Where a run's curves go: the terminal, TensorBoard, the throughput log, and Weights & Biases if it is asked for."""

import logging
from collections.abc import Mapping

import numpy as np

from wayfan.core.terminal import duration
from wayfan.experiment.schema import Experiment
from wayfan.metrics.scores import Scores, figure
from wayfan.metrics.wording import Gauge, describe_others
from wayfan.runs.run import Fold, Run
from wayfan.training.loggers.tensorboard import TensorBoardLogger
from wayfan.training.loggers.throughput import ThroughputLogger
from wayfan.training.loggers.wandb import WandbLogger

log = logging.getLogger(__name__)


def log_epoch(entry: Scores, seconds: float, is_best: bool) -> None:
    """Give an entry of the history a row. Each names its cells, as the rows of folds may be mixed in one log."""
    cells = [f"Epoch {entry['epoch']}:".ljust(9)]
    if "train_loss" in entry:
        cells.append(f"loss {figure(entry['train_loss'], 'loss'):>7}")
    gauge = Gauge.of(entry)
    if is_scored := gauge.name in entry:
        cells.append(f"{gauge.label} {gauge.number(entry[gauge.name]):>7} {gauge.symbol}".rstrip())
    if gauge.name in entry.get("baseline", {}):
        cells.append(f"baseline {gauge.amount(entry['baseline'][gauge.name])}")
    cells += [f"after {duration(seconds):>4}", "best" if is_best and is_scored else ""]
    log.info("   ".join(cells).rstrip())
    if is_scored:
        interval = [f"  95% interval by scene: {gauge.span(entry['ci95'])}."] if entry.get("ci95") else []
        for line in [*interval, *describe_others(entry)]:
            log.debug(line)


class RunLogs:
    def __init__(self, run: Run, fold: Fold, experiment: Experiment, first_step: int, rank_count: int) -> None:
        self._wandb = None
        if project := experiment.train_params.wandb_project:
            name = run.name if fold is None else f"{run.name}/fold{fold}"
            memory = run.checkpoints(fold).folder / "wandb.json"
            self._wandb = WandbLogger(memory, run.workspace.folder, project, name, experiment.as_dict())
        folder = run.tensorboard(experiment, fold)
        self._tensorboard = TensorBoardLogger(folder)
        self._tensorboard.start(first_step)
        self._throughput = ThroughputLogger(folder / "throughput.csv", first_step, rank_count)

    def steps(self, reading: Mapping[str, float], step: int) -> None:
        self._throughput.add(reading, step)
        self._scalars(
            "train", {name if "/" in name else f"train/{name}": value for name, value in reading.items()}, step
        )

    def validation(self, scores: Scores, picture: np.ndarray, step: int) -> None:
        self._scalars("val", {f"val/{name}": value for name, value in scores.items() if isinstance(value, float)}, step)
        self._tensorboard.picture("val/predictions", picture, step)
        if self._wandb:
            self._wandb.picture("val/predictions", picture, step)

    def close(self) -> None:
        if self._wandb:
            self._wandb.close()

    def _scalars(self, kind: str, values: Mapping[str, float], step: int) -> None:
        self._tensorboard.scalars(values, step)
        if self._wandb:
            self._wandb.scalars(kind, values, step)
