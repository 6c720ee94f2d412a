"""Where a run's curves go: TensorBoard, the throughput log, and Weights & Biases if it is asked for."""

from collections.abc import Mapping

import numpy as np

from wayfan.experiment.schema import Experiment
from wayfan.metrics.scores import Scores
from wayfan.runs.run import Fold, Run
from wayfan.training.loggers.tensorboard import TensorBoardLogger
from wayfan.training.loggers.throughput import ThroughputLogger
from wayfan.training.loggers.wandb import WandbLogger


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
