"""Forecast a split: held-out samples into oof/, or the test set as a submission."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from wayfan.core.errors import WayfanError
from wayfan.core.forecast import Forecast
from wayfan.core.progress import reporting
from wayfan.data.off_road import off_road_scorer
from wayfan.data.samples import Samples
from wayfan.experiment.splits import open_split
from wayfan.forecasts.aligning import aligned
from wayfan.metrics.scores import Scores
from wayfan.runs.forecaster import Forecaster
from wayfan.runs.leaks import seen_scenes
from wayfan.runs.opening import open_forecaster
from wayfan.runs.run import Workspace
from wayfan.runs.submitting import record_submission, refuse_to_overwrite, submission_path
from wayfan.runs.trained_run import CheckpointChoice, TrainedRun
from wayfan.tasks.baseline import baseline_scores
from wayfan.training.checkpoints import read_checkpoint
from wayfan.training.distributed.launch import Launch, joined
from wayfan.training.distributed.ranks import SOLO, Ranks
from wayfan.training.inference import truth_of

log = logging.getLogger(__name__)

_SAMPLES_IN_CHUNK = 1 << 14


@dataclass(frozen=True)
class PredictResult:
    """What `wayfan.predict` returns.

    Attributes:
        name: The run's name.
        metrics: The scores, or None for a test split with no labels.
        submission: The file that was written, if any.
        oof: The folder of its held-out forecasts.
        unit: The metres in one unit of the data's own coordinates. Distances in `metrics` are in metres.
    """

    name: str
    metrics: Scores | None
    submission: Path | None
    oof: Path
    unit: float = 1.0


def predict(
    run: str | Path,
    *,
    split: Literal["val", "test"] = "val",
    epoch: int | str | Sequence[int | str] = "best",
    tta: bool = False,
    data: str | Path | None = None,
    like: str | None = None,
    out: str | Path | None = None,
    folder: str | Path = ".",
    verbose: bool = True,
    launch: Launch | None = None,
) -> PredictResult:
    """Forecast a split, as `predict.py` does.

    Args:
        run: A run, an ensemble or a file of forecasts.
        split: "val" scores the held-out samples into `oof/RUN/`, and "test" writes a submission.
        epoch: A number, "best" or "last"; or several, whose forecasts are merged.
        tta: Whether to merge in the forecasts of each scene's mirror image.
        data: Replaces `data_params.root`: a path, or a data frame of tracks.
        like: For a file of forecasts, a run on the same data.
        out: The file to write. The test's is `submissions/RUN` by default, and validation writes none.
        folder: The workspace, which holds `checkpoints/`, `oof/` and `submissions/`.
        verbose: Whether to show progress and notices.
        launch: How the command line was launched on several ranks. Leave it out.

    Returns:
        The scores, if the split has labels, and the file that was written.

    Example:
        >>> wayfan.predict("mine", split="test").submission
    """
    epochs = tuple(dict.fromkeys([epoch] if isinstance(epoch, int | str) else epoch))
    if split not in ("val", "test") or not all(isinstance(one, int) or one in ("best", "last") for one in epochs):
        raise WayfanError(f"split is val or test, and epoch a number, best or last; not {split!r} and {epoch!r}.")
    workspace = Workspace(Path(folder))
    path = None if out is None else Path(out)
    with reporting(verbose), joined(launch) as ranks:
        choice = CheckpointChoice(epochs, tta)
        forecaster = open_forecaster(run, workspace, data=data, choice=choice, like=workspace.experiment_of(like, data))
        if split == "test":
            path = path or submission_path(forecaster.stem, forecaster.experiment, workspace)
        if path is not None:
            refuse_to_overwrite(path, [forecaster], workspace)
        if path is not None and split == "test":
            metrics = _submit(forecaster, path, ranks)
            ranks.on_first(lambda: record_submission(path, forecaster, workspace))
        else:
            metrics = _validate(forecaster, path, ranks)
    return PredictResult(forecaster.name, metrics, path, forecaster.oof.folder, forecaster.experiment.task.metric.unit)


def _validate(forecaster: Forecaster, path: Path | None, ranks: Ranks) -> Scores:
    """Score the held-out forecasts, and write them to `path` as a submission would hold them."""
    metrics = forecaster.validate(ranks)
    if path is not None:
        forecasts = (forecaster.finished(part) for part, _ in forecaster.held_out_batches(metrics.get("folds", [None])))
        ranks.on_first(lambda: forecaster.experiment.without_template().task.write(path, forecasts))
    return metrics


def _submit(forecaster: Forecaster, path: Path, ranks: Ranks = SOLO) -> Scores | None:
    """Write the submission. Returns its scores, on the first rank, if the test split has labels."""
    experiment = forecaster.experiment
    task = experiment.task

    def write_and_score(forecasts: Iterable[Forecast]) -> Scores | None:
        forecasts = map(forecaster.finished, forecasts)
        has_data = forecaster.has_frames or experiment.data_params.root is not None
        samples = open_split(experiment, "test") if has_data else None
        if samples is None or not _has_labels(samples):
            task.write(path, forecasts)
            return None
        parts = list(forecasts)
        task.write(path, parts)
        truth = truth_of(samples.batch(samples.evenly_spaced(), inputs=()))
        if truth.horizon is not None and truth.horizon.max() > truth.valid.shape[1]:
            log.warning("The test split goes past the model's last step, so it is not scored. Use `wayfan score`.")
            return None
        if not _may_score(forecaster, samples):
            return None
        forecast = aligned(Forecast.concatenate(parts), truth, str(path), "the test split", task.units)
        scores = replace(
            task.score_test(forecast, truth, off_road_scorer(samples.store)),
            baseline=baseline_scores(task, [(samples, samples.evenly_spaced())]),
            root=experiment.data_params.root,
            data=samples.store.fingerprint,
            simulated=samples.store.simulated,
        ).as_dict()
        forecaster.oof.write_metrics(scores, "test_metrics.json")
        return scores

    return ranks.consume_on_first((batch.forecast for batch in forecaster.predict("test", ranks)), write_and_score)


def _has_labels(samples: Samples) -> bool:
    """Look a chunk at a time, as most test splits have no labels and may be large."""
    for chunk in np.array_split(samples.evenly_spaced(), -(-len(samples) // _SAMPLES_IN_CHUNK)):
        if samples.batch(chunk, inputs=()).target_valid.any():
            return True
        samples.store.columns.release()
    return False


def _may_score(forecaster: Forecaster, test: Samples) -> bool:
    """Say no if a refit trained on the test's scenes, and warn if the weights that a run started from did."""
    for run in forecaster.at_any_depth():
        params = run.experiment.train_params
        if not isinstance(run, TrainedRun) or not (params.refit_on or params.init_from):
            continue
        if count := max(len(seen_scenes(read_checkpoint(path), test)) for path in run.paths):
            fact = f"The weights of '{run.name}' were trained on {count} of the test's scenes"
            if params.refit_on:
                log.warning(f"{fact}, so the test split is not scored.")
                return False
            log.warning(f"{fact}, so its scores there are too good. Check what {params.init_from} was trained on.")
    return True
