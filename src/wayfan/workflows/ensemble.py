"""Make an ensemble: keep a fitted blend as a run, and write its OOF forecasts and its submission."""

import logging
import re
import time
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from wayfan.core.errors import WayfanError
from wayfan.core.forecast import Forecast
from wayfan.datasets import format_of_submission, name_of_format
from wayfan.ensembling.blender import Blender
from wayfan.ensembling.gain import Gain
from wayfan.ensembling.methods import NETWORKS, Method, default_method
from wayfan.ensembling.weighted import WeightedBlender
from wayfan.experiment.data_root import data_root
from wayfan.experiment.schema import Experiment, validate_experiment
from wayfan.runs.members import (
    EnsembleMember,
    FileMember,
    HeldOut,
    Member,
    RunMember,
    find_member,
    opinions_of_test,
)
from wayfan.runs.oof import score_oof, write_scored, write_submission
from wayfan.runs.run import Run
from wayfan.training.checkpoints import write_checkpoint
from wayfan.workflows.blend_fitting import fit_on_held_out, fit_without_labels, held_out_opinions, measure

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class BlendRequest:
    members: Sequence[str]
    method: str | None = None
    name: str | None = None
    data: Path | None = None
    out: Path | None = None
    weights: Sequence[float] | None = None
    no_labels: bool = False


@dataclass(frozen=True)
class BlendResult:
    run: Run
    members: list[str]
    weights: Sequence[float] | None
    gain: Gain | None
    simulated: bool
    submission: Path | None


def ensemble(request: BlendRequest) -> BlendResult:
    members = [find_member(text, request.data) for text in request.members]
    experiment = _shared_experiment(members, request.data)
    method = _method(request, experiment, members)
    run = Run(request.name or _default_name(method, members))
    submission = request.out or run.submission(experiment)
    with run.claimed():
        _refuse_to_replace(run, submission, members)
        if (held_out := held_out_opinions(members)) is None:
            test = opinions_of_test(members)
            blender = fit_without_labels(method, test)
            gain = None
            _keep(run, experiment, request, method, members, blender)
            forecasts: Iterator[Forecast] | None = blender.blend_chunks(test)
        else:
            began = time.monotonic()
            blender, blend = fit_on_held_out(method, members, *held_out)
            gain = measure(blend, members, *held_out, experiment.format)
            _keep(run, experiment, request, method, members, blender)
            _write_oof(run, experiment, blend, held_out[1], gain, time.monotonic() - began)
            can_submit = request.out is not None or _has_test_split(experiment)
            forecasts = EnsembleMember(run, None).test_chunks() if can_submit else None
        if forecasts is not None:
            write_submission(submission, experiment, forecasts)
    return BlendResult(
        run,
        [member.name for member in members],
        blender.weights if isinstance(blender, WeightedBlender) else None,
        gain,
        simulated=held_out is not None and held_out[1].provenance.simulated,
        submission=None if forecasts is None else submission,
    )


def _keep(
    run: Run, experiment: Experiment, request: BlendRequest, method: Method, members: Sequence[Member], blender: Blender
) -> None:
    stored = {
        "method": method.name,
        "members": [(member.name, member.fingerprint) for member in members],
        "data": request.data and str(request.data.resolve()),
        "blender": blender.state(),
    }
    run.set_aside()
    write_checkpoint(stored, [run.blend_path])
    run.keep(experiment)


def _shared_experiment(members: Sequence[Member], data: Path | None) -> Experiment:
    """The ensemble keeps its first run's experiment, for its data and its horizon."""
    runs = [member for member in members if isinstance(member, RunMember)]
    if not runs:
        name = name_of_format(format_of_submission(Path(members[0].name)))
        return validate_experiment({"data_params": {"format": name, "root": data and str(data.resolve())}})
    spacing = {member.name: member.experiment.model_params.future_step_size for member in runs}
    if len(set(spacing.values())) > 1:
        raise WayfanError(f"The members differ in future_step_size: {spacing}.")
    return runs[0].experiment


def _method(request: BlendRequest, experiment: Experiment, members: Sequence[Member]) -> Method:
    data_format = experiment.format
    count = len(members)
    are_runs = all(isinstance(member, RunMember) for member in members)
    name = request.method or default_method(data_format.metric, can_be_checked=are_runs)
    if count < 2:
        raise WayfanError("An ensemble needs at least two members.")
    if request.no_labels and name != "set_transformer":
        raise WayfanError("--no-labels goes with --method set_transformer.")
    weights = None
    if request.weights is not None:
        if name in NETWORKS:
            raise WayfanError("--weights goes with --method paired, gmm or kmeans.")
        if len(request.weights) != count or not any(request.weights):
            raise WayfanError(f"--weights needs {count} numbers, one for each member, and not all 0.")
        weights = tuple(weight / sum(request.weights) for weight in request.weights)
    return Method(name, data_format.submission_modes, data_format.metric, weights, uses_labels=not request.no_labels)


def _default_name(method: Method, members: Sequence[Member]) -> str:
    stems = [member.name if isinstance(member, RunMember) else Path(member.name).stem for member in members]
    name = re.sub(r"[^\w.+-]", "_", f"{method.name}-{'+'.join(stems)}")
    return name if len(name) <= 80 else f"{name[:70]}-{zlib.crc32(name.encode()):08x}"


def _refuse_to_replace(run: Run, submission: Path, members: Sequence[Member]) -> None:
    if run.has_checkpoints():
        raise WayfanError(f"'{run.name}' is a trained run. Choose another --name for the ensemble.")
    for member in members:
        if isinstance(member, FileMember) and submission.exists() and submission.samefile(member.path):
            raise WayfanError(f"The blend would overwrite its member {member.path}. Choose another --name or --out.")
        if isinstance(member, EnsembleMember):
            if member.run == run:
                raise WayfanError(f"The ensemble '{run.name}' cannot be a member of itself. Choose another --name.")
            _refuse_to_replace(run, submission, member.members())


def _write_oof(run: Run, experiment: Experiment, blend: Forecast, first: HeldOut, gain: Gain, seconds: float) -> None:
    provenance = replace(first.provenance, weights=EnsembleMember(run, None).fingerprint)
    ends = np.cumsum(list(first.rows_in_files.values()))
    for (name, count), end in zip(first.rows_in_files.items(), ends, strict=True):
        rows = slice(end - count, end)
        fold = re.search(r"\d+", name)
        batches = [(blend.take(rows), first.truth.take(rows))]
        write_scored(run.oof / name, batches, fold and int(fold[0]), provenance, experiment.format)
    scores = score_oof(run.oof_files(), experiment)
    run.write_metrics(scores | {"train_seconds": round(seconds, 1), "ensemble": asdict(gain)})


def _has_test_split(experiment: Experiment) -> bool:
    try:
        experiment.format.open(experiment.data_params, data_root(experiment.data_params.root), "test")
    except WayfanError as error:
        log.warning(f"No submission was written: {error}")
        return False
    return True
