"""Make an ensemble: fit a blend on what its members did not train on, measure its gain, and keep it as a run."""

import logging
import re
import time
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wayfan.core.errors import WayfanError
from wayfan.core.forecast import Forecast
from wayfan.core.progress import reporting
from wayfan.core.registry import absolute_spec, short_name
from wayfan.ensembling.blend import Blend, default_method
from wayfan.ensembling.blender import Blender
from wayfan.ensembling.gain import Gain
from wayfan.experiment.schema import EnsembleParams
from wayfan.experiment.splits import open_source
from wayfan.forecasts.selection import SELECTIONS
from wayfan.metrics.scores import Scores
from wayfan.runs.blending import Fitted, Members, score_blend
from wayfan.runs.ensemble import EnsembleCheckpoint, write_blend
from wayfan.runs.forecaster import Forecaster
from wayfan.runs.opening import open_forecaster
from wayfan.runs.run import SET_ASIDE, Run, Workspace
from wayfan.runs.submission_file import SubmissionFile
from wayfan.runs.submitting import record_submission, refuse_to_overwrite, submission_path
from wayfan.training.checkpoints import set_aside

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class EnsembleResult:
    """What `wayfan.ensemble` returns.

    Attributes:
        name: The new run's name.
        members: The members' names.
        weights: One for each member, or None for a method that has none.
        gain: How the blend compares with its members, or None if one of them has no held-out forecasts.
        metrics: Its held-out scores, or None in the same case.
        submission: The file that was written, if any.
        reduction: The number of modes, the method and the temperature of the reduction, if one was chosen.
        modes: The number of modes, if one was asked for. Members with more are then scored by their likeliest.
    """

    name: str
    members: list[str]
    weights: Sequence[float] | None
    gain: Gain | None
    metrics: Scores | None
    submission: Path | None
    reduction: tuple[int, str, float] | None = None
    modes: int | None = None


def ensemble(
    members: Sequence[str | Path],
    *,
    method: str | None = None,
    name: str | None = None,
    data: str | Path | None = None,
    out: str | Path | None = None,
    weights: Sequence[float] | None = None,
    no_labels: bool = False,
    modes: int | None = None,
    metric: str | None = None,
    search_samples: int | None = None,
    folder: str | Path = ".",
    verbose: bool = True,
) -> EnsembleResult:
    """Blend forecasters into a new run, measure its gain, and write its submission, as `ensemble.py` does.

    Args:
        members: Runs, ensembles or files of forecasts. One is enough with `modes`, `metric` or `method`.
        method: paired, gmm, kmeans, mean, reduce, hill_climb, set_transformer, stack, or a blender of your own. By
            default it is the one that suits the metric.
        name: The new run's name. By default it is made of the method's and the members'.
        data: Replaces the members' `data_params.root`: a path, or a data frame of tracks.
        out: The submission's file, in place of `submissions/NAME`.
        weights: One for each member, in place of fitted ones.
        no_labels: Whether set_transformer is fitted on the members' forecasts alone.
        modes: How many modes the blend has. By default it has as many as a submission holds.
        metric: The metric to fit and score it by, in place of the first run's.
        search_samples: The most held-out samples on which weights and reductions are tried. The search takes time in
            proportion. By default it is 10,000 for reduce and hill_climb, and 20,000 for paired, gmm and kmeans.
        folder: The workspace, which holds `checkpoints/`, `oof/` and `submissions/`.
        verbose: Whether to show progress and notices.

    Returns:
        Its name, weights, gain, held-out scores and submission.

    Example:
        >>> wayfan.ensemble(["a", "b"], name="both").gain
    """
    if isinstance(members, str) or not members or (len(members) < 2 and not (modes or metric or method)):
        raise WayfanError("An ensemble needs at least two members; or one, with --modes to choose for the metric.")
    if search_samples is not None and search_samples < 1:
        raise WayfanError(f"search_samples must be at least 1, not {search_samples}.")
    workspace = Workspace(Path(folder))
    data = workspace.data_path(data)
    with reporting(verbose):
        blended = Members(members, workspace, data, metric)
        usual = default_method(blended.experiment.task.metric, can_be_checked=blended.held_out is not None)
        method = absolute_spec(method or ("reduce" if modes or len(members) == 1 else usual), Path(), workspace.folder)
        run = Run(name or _default_name(method, blended.forecasters), workspace)
        path = Path(out) if out else submission_path(run.name, blended.experiment, workspace)
        with run.claimed():
            _refuse_to_replace(run, blended.forecasters)
            refuse_to_overwrite(path, blended.forecasters, workspace)
            began = time.monotonic()
            fitted = blended.fit(method, weights, modes, no_labels, search_samples)
            kept = _keep(run, blended, method, fitted.blender, data)
            gain, metrics = None, None
            if blended.held_out and fitted.blend and not blended.has_refits:
                gain, metrics = score_blend(kept, fitted.blend, blended.held_out, modes, time.monotonic() - began)
            elif blended.held_out:
                parents = ", ".join(parent.name for parent in blended.parents)
                log.info(f"The blend is fitted on {parents}, and has no score.")
            if is_submitted := bool(out or blended.held_out is None or can_submit(kept)):
                _submit(kept, fitted, path, workspace)
    names = [member.name for member in blended.forecasters]
    weights = fitted.blender.weights if isinstance(fitted.blender, Blend) else None
    submission = path if is_submitted else None
    return EnsembleResult(run.name, names, weights, gain, metrics, submission, _reduction_of(fitted.blender), modes)


def _keep(run: Run, members: Members, method: str, blender: Blender, data: Path | None) -> Forecaster:
    """Store the blend as a run, in place of any older ensemble of its name, and open it."""
    stored: EnsembleCheckpoint = {
        "method": short_name(method),
        "members": [(member.name, member.fingerprint) for member in members.forecasters],
        "data": None if data is None else str(data),
        "blender": _state_of(blender),
    }
    _set_aside(run, submission_path(run.name, members.experiment, run.workspace), members.forecasters)
    run.settings.keep(members.experiment.model_copy(update={"ensemble_params": EnsembleParams(method=method)}))
    write_blend(run, stored)
    return open_forecaster(run.name, run.workspace)


def _submit(kept: Forecaster, fitted: Fitted, path: Path, workspace: Workspace) -> None:
    if fitted.blend is None:  # it was fitted on the test's forecasts, which are still at hand
        forecasts: Iterable[Forecast] = fitted.blender.blend_chunks(fitted.forecasts)
    else:
        forecasts = (batch.forecast for batch in kept.predict("test"))
    kept.experiment.task.write(path, map(kept.finished, forecasts))
    record_submission(path, kept, workspace)


def _reduction_of(blender: Blender) -> tuple[int, str, float] | None:
    if not (isinstance(blender, Blend) and blender.searches_reduction):
        return None
    label = SELECTIONS[blender.reduction].label if blender.reduction in SELECTIONS else blender.reduction
    return blender.modes, label, blender.temperature


def _default_name(method: str, members: Sequence[Forecaster]) -> str:
    name = re.sub(r"[^\w.+-]", "_", f"{short_name(method)}-{'+'.join(member.stem for member in members)}")
    return name if len(name) <= 80 else f"{name[:70]}-{zlib.crc32(name.encode()):08x}"


def _refuse_to_replace(run: Run, members: Iterable[Forecaster]) -> None:
    if run.has_checkpoints():
        raise WayfanError(f"'{run.name}' is a trained run. Choose another --name for the ensemble.")
    if any(part.name == run.name for member in members for part in member.at_any_depth()):
        raise WayfanError(f"The ensemble '{run.name}' cannot be a member of itself. Choose another --name.")


def _set_aside(run: Run, submission: Path, members: Iterable[Forecaster]) -> None:
    """Move an older ensemble away. Its submission goes first, so that it can never pass for the new one's."""
    files = [part.path for member in members for part in member.at_any_depth() if isinstance(part, SubmissionFile)]
    if run.exists() and submission.is_file() and not any(map(submission.samefile, files)):
        log.info(f"Moved {submission} to {set_aside([submission], submission.parent / SET_ASIDE)}.")
    run.set_aside()


def _state_of(blender: Blender) -> dict[str, Any]:
    """Take its state, and check that it can be restored before an older ensemble is set aside for it."""
    try:
        blender.restore(state := blender.state())
    except (AttributeError, TypeError) as error:
        raise WayfanError(
            f"The blender {type(blender).__name__} cannot be stored: {error}. Keep its attributes to numbers, text and "
            "lists, and take them back in its constructor."
        ) from error
    return state


def can_submit(kept: Forecaster) -> bool:
    try:
        for part in kept.at_any_depth():
            if isinstance(part, SubmissionFile) and not part.holds_test():
                raise WayfanError(
                    f"{part.name} does not hold forecasts of the test set. Give such a member as HELD_OUT+TEST."
                )
        open_source(kept.experiment, "test")
    except WayfanError as error:
        log.warning(f"No submission was written: {error}")
        return False
    return True
