"""Score a submission, or check it without labels. PyTorch is imported only where the tracks are at hand."""

import logging
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from wayfan.core.channels import HEIGHT, Height
from wayfan.core.errors import WayfanError
from wayfan.core.forecast import Forecast, Rows, Truth
from wayfan.core.progress import reporting
from wayfan.core.registry import absolute_spec
from wayfan.core.units import Units, metres_in
from wayfan.data.selection import SampleIndex
from wayfan.data.store import SceneStore
from wayfan.data.views import identify, plain_views
from wayfan.datasets import find_format, format_for, format_of_labels, format_of_submission
from wayfan.datasets.base import Format, Split
from wayfan.datasets.shards import require_all_shards
from wayfan.experiment.data_root import data_root
from wayfan.forecasts.aligning import aligned
from wayfan.forecasts.joining import match_rows
from wayfan.forecasts.oof import is_oof, read_provenance, read_whole_oof
from wayfan.metrics.scores import Scores
from wayfan.onboarding.templates import params_for, templated_format
from wayfan.submissions.long_table import COLUMNS, LongTable
from wayfan.submissions.templated import Templated
from wayfan.tasks.report import Report
from wayfan.tasks.task import Task

if TYPE_CHECKING:
    from wayfan.experiment.schema import Experiment

log = logging.getLogger(__name__)


def score(
    submission: str | Path,
    truth: str | Path,
    *,
    units: Units = "m",
    format: str | None = None,
    metric: str | None = None,
    like: str | None = None,
    folder: str | Path = ".",
    verbose: bool = True,
) -> Scores:
    """Score a file of forecasts against labels, as `wayfan score` does.

    Args:
        submission: A submission, a long table or an OOF file.
        truth: A file of labels, an OOF file, or a data set's folder.
        units: Those of a long table's x and y. An OOF file, a template or `like` says them instead.
        format: As `data_params.format`. By default it is told from the files.
        metric: As `data_params.metric`, in place of the format's.
        like: A run on the same data. It gives the format, the metric, the columns and steps to score, and the tracks
            for constant velocity's scores.
        folder: The workspace, which holds `checkpoints/` and `experiments/`.
        verbose: Whether to show notices.

    Returns:
        The scores, under the keys of metrics.json.

    Example:
        >>> wayfan.score("submissions/mine.csv", "solution.csv", like="mine")["min_ade"]
    """
    return score_with_unit(Path(submission), Path(truth), units, format, metric, like, Path(folder), verbose)[0]


def score_with_unit(
    submission: Path,
    truth_path: Path,
    units: Units,
    format: str | None,
    metric: str | None,
    like: str | None,
    workspace: Path,
    verbose: bool = True,
) -> tuple[Scores, float]:
    """Give the scores, and the metres in one unit of the data's own coordinates."""
    with reporting(verbose):
        experiment = _experiment_behind(like, truth_path, workspace)
        oof = next(filter(is_oof, (truth_path, submission)), None)
        units = read_provenance(oof).units if oof else experiment.task.units if experiment else units
        named: Format | None
        if format:
            named = find_format(absolute_spec(format, Path(), workspace)).with_units(units)
        elif experiment and (like or experiment.task.channels or not _is_every_step(experiment.task.leads)):
            named = experiment.format
        else:
            named = _templated_format(submission, workspace)
        forecast, labels, data_format = _read_pair(submission, truth_path, units, named)
        leads = np.arange(1, labels.valid.shape[1] + 1)
        if data_format.leads is not None and not _is_every_step(data_format.leads):
            leads = data_format.leads
        task = Task.of(data_format, leads, metric and absolute_spec(metric, Path(), workspace))
        report = task.score_test(forecast, labels)
        if is_oof(truth_path):
            report = replace(report, simulated=read_provenance(truth_path).simulated)
        else:
            report = replace(report, simulated=data_format.is_simulated(truth_path))
            for row, further in data_format.further_breakdown(truth_path, forecast).items():
                report.scores.setdefault("breakdown", {}).setdefault(row, {}).update(further)
        try:
            experiment = experiment or _experiment_on_data(data_format, truth_path, task, workspace)
            report = _with_tracks(report, forecast, labels, truth_path, experiment, task)
        except WayfanError:
            log.info("To compare with constant velocity, name a run on this data with --like RUN.")
    return report.as_dict(), task.metric.unit


def _is_every_step(leads: np.ndarray) -> bool:
    return leads[-1] == len(leads)


def _experiment_behind(like: str | None, truth: Path, workspace: Path) -> "Experiment | None":
    """Load the named run's experiment; or else that of the run in whose folder the labels lie, as its OOF file."""
    folder = truth.resolve().parent
    runs = folder.parent.parent / "checkpoints"
    if like is None and not (is_oof(truth) and (runs / folder.name / "experiment.yaml").exists()):
        return None
    from wayfan.runs.run import Workspace

    if like is not None:
        return Workspace(workspace).existing(like).without_model()
    with suppress(WayfanError):  # the OOF file can be scored without it
        return Workspace(workspace, runs).run(folder.name).without_model()
    return None


def _read_pair(
    submission: Path, truth_path: Path, units: Units, named: Format | None
) -> tuple[Forecast, Truth, Format]:
    """Read both files, and align the forecast to the labels. Give the format that scores them too."""
    if is_oof(truth_path):
        data_format = named or Format()
        data_format.units = units
    else:
        data_format = named or format_of_labels(truth_path, units)
    reader = named or (data_format if is_oof(submission) else format_of_submission(submission, units))
    if named is None and not is_oof(submission) and isinstance(reader.submission, LongTable):
        _take_shape_from_files(reader, submission, truth_path)
        data_format.channels, data_format.leads = reader.channels, reader.leads
    forecast = read_whole_oof([submission])[0] if is_oof(submission) else reader.read_submission(submission)
    if is_oof(truth_path):
        truth = read_whole_oof([truth_path])[1]
        if truth.channel_names and not forecast.channel_names and named is None:
            raise WayfanError(f"{truth_path} has more than x and y. Name the run that wrote it, with --like RUN.")
    else:
        data_format = data_format.for_submission(forecast)
        truth = data_format.truth_for(truth_path, forecast)
    forecast = aligned(forecast, truth, str(submission), str(truth_path), data_format.units)
    if not truth.valid.any():
        raise WayfanError(f"{truth_path} has no available step, so there are no labels to score against.")
    return forecast, truth, data_format


def _take_shape_from_files(reader: Format, submission: Path, truth: Path) -> None:
    """Describe two long tables by their content: score z if both have it, and let both leave out the same steps."""
    table = LongTable(reader.units)
    with suppress(WayfanError):  # the labels may be no long table, and reading them explains any fault
        steps = table.steps_in(truth) if truth.is_file() else np.array([])
        if not len(steps) or steps[0] < 1:
            return
        if not _is_every_step(steps) and np.array_equal(steps, table.steps_in(submission)):
            reader.leads = steps
        shared = set(table.open(submission).columns) & set(table.open(truth).columns) - {*COLUMNS, "horizon"}
        if HEIGHT in shared:
            reader.channels = (Height(HEIGHT, metres_in(reader.units)),)
        if others := sorted(shared - {HEIGHT}):
            log.warning(f"The columns {', '.join(others)} are not scored. --like RUN names a run that forecasts them.")


def _experiment_on_data(data_format: Format, truth: Path, task: Task, workspace: Path) -> "Experiment":
    """Describe the data set in whose folder the labels lie."""
    data = truth if truth.is_dir() else truth.parent
    if is_oof(truth) or not data_format.recognises(data):
        raise WayfanError(f"{truth} lies apart from its tracks.")
    from wayfan.experiment.schema import validate_experiment

    keys = params_for(data_format, data.resolve()).model_dump()
    window = (
        {"future_num_frames": len(task.leads)} if _is_every_step(task.leads) else {"future_steps": task.leads.tolist()}
    )
    return validate_experiment({"data_params": keys, "model_params": window}, workspace)


def _with_tracks(
    report: Report, forecast: Forecast, truth: Truth, path: Path, experiment: "Experiment", task: Task
) -> Report:
    """Find the labels' samples in the experiment's data, and add the baseline and the off-road rate."""
    from wayfan.data.off_road import off_road_score
    from wayfan.experiment.splits import open_split
    from wayfan.tasks.baseline import constant_velocity

    at_real_starts = experiment.data_params.model_copy(update={"earlier_starts": 0})
    experiment = experiment.model_copy(update={"data_params": at_real_starts})
    splits: list[Split] = ["test", "train" if experiment.data_params.folds else "val"]
    for split in splits[1:] if is_oof(path) else splits:
        with suppress(WayfanError):
            samples = open_split(experiment, split)
            rows = samples.rows()
            numbers = match_rows(rows, truth, split, str(path), may_have_more=True)
            steady = aligned(constant_velocity(samples, numbers), truth, split, str(path), experiment.task.units)
            off_road = partial(off_road_score, samples.store, truth=truth, rows=rows.take(numbers))
            baseline = task.score([(steady, truth)]).numbers | off_road(steady)
            return replace(report, scores=report.scores | off_road(forecast), baseline=baseline)
    raise WayfanError(f"No split has the samples of {path}.")


def check_submission(submission: Path, workspace: Path, data: Path | None, format_spec: str | None = None) -> str:
    """Refuse what the competition's server would, or say what was checked. `data` rules the rows."""
    data = data and data_root(data, workspace)
    data_format = _templated_format(submission, workspace, data)
    if data_format is None:
        data_format = find_format(format_spec) if format_spec else format_of_submission(submission, data=data)
    if (workspace / "oof" / ".submissions").is_dir():
        _compare_with_its_run(submission, data_format, workspace)
    if isinstance(templated := data_format.submission_in_use, Templated):
        templated.read_checked(submission)
        return f"Its rows, order and columns are those of {templated.template_path}."
    forecast = data_format.read_submission(submission)
    data_format = data_format.for_submission(forecast)
    data_format.submission_in_use.check(submission, forecast)
    wanted = forecast if data is None else _test_rows(data_format, workspace, data, forecast)
    match_rows(forecast, wanted, str(submission), f"the test set in {data}")
    ids = f"exactly the test set of {data}" if data else "not compared with a test set, as --data was not given"
    rows = len(forecast) if forecast.horizon is None else forecast.horizon.sum() * forecast.modes.shape[1]
    return f"Its {rows:,} rows are {ids}."


def _templated_format(submission: Path, workspace: Path, data: Path | None = None) -> Format | None:
    """Find the template that a file follows. Many have the same columns, so that of the run that wrote it wins."""
    found = templated_format(submission, workspace, data)
    if found is None or data is not None or not (workspace / "oof" / ".submissions").is_dir():
        return found
    from wayfan.runs.run import Workspace
    from wayfan.runs.submitting import run_behind

    with suppress(WayfanError):  # its data may have moved since
        if run := run_behind(submission, Workspace(workspace)):
            own = format_for(run.without_model().data_params, 0)
            if own.submission.template_path and own.submission.recognises(submission):
                return own
    return found


def _compare_with_its_run(submission: Path, data_format: Format, workspace: Path) -> None:
    """Warn if the run that wrote a file has changed since, and have a long table read with its columns and steps."""
    from wayfan.runs.run import Workspace
    from wayfan.runs.submitting import run_behind, why_submission_is_stale

    if reason := why_submission_is_stale(submission, Workspace(workspace)):
        log.warning(reason)
    if isinstance(data_format.submission, LongTable) and (run := run_behind(submission, Workspace(workspace))):
        with suppress(WayfanError):
            task = run.without_model().task
            data_format.channels, data_format.leads = task.channels, task.leads


def _test_rows(data_format: Format, workspace: Path, data: Path, forecast: Forecast) -> Rows:
    if (rows := data_format.test_rows(data, forecast)) is not None:
        return rows
    params = params_for(data_format, data)
    source = data_format.open(params, data_root(params.root, workspace), "test")
    require_all_shards(source.scene_files)
    store = SceneStore(source, workspace)
    index = SampleIndex(store, params.min_history, params.min_future)
    return Rows(**identify(store, plain_views(store, *index.locate(np.arange(len(index))))))
